"""Sessions that grow at random in each format, and now and then turn back."""

from itertools import count

from langgraph.checkpoint.base import empty_checkpoint
from langgraph.types import Interrupt

from tests.conversations.support import event, rewind, turn
from turnlog.adapters.langgraph import TurnlogSaver


class Writer:
    """`odds` are those of a step that turns back."""

    def __init__(self, client, session_id, random, odds):
        self.client, self.session_id, self.random, self.odds = client, session_id, random, odds
        self.numbers = count()
        client.create_store("chats", exist_ok=True)
        client.create_session("chats", session_id, actor_id="ann")

    def write(self, steps):
        items = [self.item(next(self.numbers)) for _ in range(steps)]
        for at in range(0, steps, 10):
            self.client.append("chats", self.session_id, items[at : at + 10])

    def happens(self):
        return self.random.random() < self.odds

    def back(self, number):
        return max(number - self.random.choice((1, 2, 5, 9, 30, 100, 250)), 0)


class Chat(Writer):
    def item(self, number):
        return turn(number)


class Adk(Writer):
    def item(self, number):
        time = {"timestamp": 1_700_000_000 + number}
        if self.happens():
            return rewind(self.back(number)) | time | {"invocationId": f"i{number}"}
        if self.happens():
            since, until = 1_700_000_000 + self.back(number), time["timestamp"] - 2
            span = {"startTimestamp": since, "endTimestamp": until}
            summary = span | {"compactedContent": {"parts": [{"text": "Short"}]}}
            return event(number, content=None, actions={"compaction": summary}, **time)
        return event(number, **time)


class Claude(Writer):
    def item(self, number):
        parent = f"u{self.back(number) if self.happens() else number - 1}" if number else None
        if self.random.random() < self.odds / 4:
            boundary = {"type": "system", "subtype": "compact_boundary", "parentUuid": None}
            return boundary | {"uuid": f"u{number}", "logicalParentUuid": parent}
        message = turn(number)
        return {
            "type": message["role"],
            "uuid": f"u{number}",
            "parentUuid": parent,
            "message": message,
        }


class PydanticAI(Writer):
    def item(self, number):
        if self.happens():
            return {"kind": "branch", "from_entry_id": f"e{self.back(number)}"}
        parts = [{"part_kind": "user-prompt", "content": f"turn {number}"}]
        return {"kind": "request", "parts": parts, "entry_id": f"e{number}"}


class Graph(Writer):
    """It keeps all its messages. Each step is an item of writes, and one with a checkpoint."""

    keeps = None

    def __init__(self, client, session_id, random, odds):
        self.random, self.odds, self.numbers = random, odds, count(1)
        self.saver = TurnlogSaver(store="chats", client=client)
        place = {"thread_id": session_id, "checkpoint_ns": "", "actor_id": "ann"}
        self.steps = [({"configurable": place}, [], {"status": "new"})]

    def write(self, steps):
        for number in (next(self.numbers) for _ in range(steps // 2)):
            at = self.back(len(self.steps)) if self.happens() else -1
            config, messages, state = self.steps[at or min(1, len(self.steps) - 1)]
            messages = [*self._edited(messages, number), self._message(messages, number)]
            messages = messages[-self.keeps :] if self.keeps else messages
            if number % 7 == 0:  # a value that comes back is stored once, far from the page
                state = {"status": f"status {number % (3 + number // 50) if self.odds else number}"}
            others = range(40 * (number % 9 == 0))  # with which its fields are stored in parts
            versions = dict.fromkeys(["messages", *map(str, others)], number)
            values = {"channel_values": {"messages": messages, **state}}
            checkpoint = empty_checkpoint() | values | {"channel_versions": versions}
            saved = self.saver.put(config, checkpoint, {"step": number}, versions)
            config = {"configurable": config["configurable"] | saved["configurable"]}
            write = "messages", [_said("ai", "Soon", f"p{number}")]
            if number % 5 == 0:
                write = "__interrupt__", [Interrupt("Sure?", id="i" if self.odds else f"i{number}")]
            self.saver.put_writes(config, [write], f"task {number}")
            self.steps.append((config, messages, state))

    def _edited(self, messages, number):
        if not (messages and self.happens()):
            return messages
        at, new = self.back(len(messages)), _said("human", "Short", f"s{number}")
        before, after = messages[:at], messages[at + 1 :]
        return self.random.choice([[*before, new, *after], [*before, *after], [new, *after]])

    def _message(self, messages, number):
        if messages and "tool_calls" in messages[-1]:
            call_id = messages[-1]["tool_calls"][0]["id"]
            return _said("tool", "Found", f"m{number}", tool_call_id=call_id)
        if number % 3 == 0:
            call = {"name": "look", "args": {}, "id": f"c{number}"}
            return _said("ai", "", f"m{number}", tool_calls=[call])
        return _said("human", f"turn {number}", f"m{number}")


def _said(kind, text, message_id, **fields):
    return {"type": kind, "content": text, "id": message_id, **fields}


class TrimmingGraph(Graph):
    keeps = 10
