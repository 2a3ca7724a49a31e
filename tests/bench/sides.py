"""One way to drive each framework's storage interface, for Turnlog and its peers alike."""

import uuid
from contextlib import contextmanager

from google.adk.events import Event
from google.genai import types
from langchain_core.messages import AIMessage, HumanMessage
from langgraph.graph import START, MessagesState, StateGraph

from tests.bench.conversations import flat, text_of
from tests.bench.results import check

APP, USER = "bench", "ann"


class Side:
    """Holds one session at a time. `make` gives the storage object of a new process."""

    ours = False
    seeded_by_turn = False  # for stores whose layout depends on how the history arrived

    def __init__(self, name, make):
        self.name, self.make = name, make
        self.failure = None

    async def start(self, turns=()):
        """Begin another session, with this history."""
        self.id, self.sent = uuid.uuid4().hex, []
        await self.create()
        for turn in turns if self.seeded_by_turn else filter(None, [flat(turns)]):
            await self.append(self.prepared(turn))

    def prepared(self, turn):
        self.sent += turn
        return [self.native(message) for message in turn]

    def pause(self):
        """What happens between turns. It is not timed."""

    def settle(self):
        """Wait for work that a turn leaves behind, so that it slows no other side."""

    async def turn(self, items):
        await self.load()
        await self.append(items)

    async def verify(self):
        found = [self.plain(item) for item in await self.load()]
        check(found, [self.expected(message) for message in self.sent], f"{self.name}'s history")

    async def verify_stored(self):
        """Through a new storage object too, since a client's cache could hide a lost write."""
        await self.verify()
        self.restart()
        await self.verify()

    @contextmanager
    def may_fail(self):
        """A peer's failure is a result, and Turnlog's ends the run."""
        try:
            yield
        except Exception as error:
            if self.ours:
                raise
            self.failure = " ".join(f"{type(error).__name__}: {error}".split())[:170]

    def restart(self):
        self.storage = self.make(self.id)

    async def create(self):
        self.restart()

    def expected(self, message):
        return message["role"] == "user", text_of(message)


class AgentsSide(Side):
    """The OpenAI Agents SDK's `Session`, which takes the messages as they are."""

    async def load(self):
        return await self.storage.get_items()

    async def append(self, items):
        await self.storage.add_items(items)

    def native(self, message):
        return message

    plain = expected = native


class AdkSide(Side):
    """Events are appended one at a time, as ADK's runner does."""

    async def create(self):
        self.restart()
        self.session = await self.storage.create_session(**self._address())

    async def load(self):
        self.session = await self.storage.get_session(**self._address())
        return self.session.events

    async def append(self, items):
        for event in items:
            await self.storage.append_event(self.session, event)

    def native(self, message):
        role = "user" if message["role"] == "user" else "model"
        content = types.Content(role=role, parts=[types.Part(text=text_of(message))])
        return Event(author=role, invocation_id=f"e-{self.id}", content=content)

    def plain(self, event):
        return event.author == "user", event.content.parts[0].text

    def _address(self):
        return {"app_name": APP, "user_id": USER, "session_id": self.id}


class LangChainSide(Side):
    async def load(self):
        return self.storage.messages

    async def append(self, items):
        self.storage.add_messages(items)

    def native(self, message):
        return (HumanMessage if message["role"] == "user" else AIMessage)(text_of(message))

    def plain(self, message):
        return message.type == "human", message.content


class GraphSide(LangChainSide):
    """A turn is one run of a graph whose only node gives the answers. The run loads for itself."""

    def restart(self):
        builder = StateGraph(MessagesState).add_node("answer", lambda _: {"messages": self._rest})
        self._graph = builder.add_edge(START, "answer").compile(checkpointer=self.make(self.id))
        self._config = {"configurable": {"thread_id": self.id}}

    async def load(self):
        return self._graph.get_state(self._config).values["messages"]

    async def append(self, items):
        self._rest = items[1:]
        self._graph.invoke({"messages": items[:1]}, self._config)

    turn = append


def working(sides):
    return [side for side in sides if not side.failure]
