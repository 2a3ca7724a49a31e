"""Which of a session's items an agent has in its context.

Every message stays in the session. When a context manager drops, shortens or sums up some, what it
wrote is added as `revised` items, and a window in the state lists the positions in use. Messages
after the window's end belong to it too, so a plain append leaves it as it is.
"""

from collections import defaultdict, deque
from contextlib import suppress
from itertools import groupby
from typing import Any, NamedTuple, Self

from strands.types.content import Message

from turnlog.adapters.strands import _values


class Held(NamedTuple):
    """A message of the agent's, and a copy of it as it is stored."""

    position: int
    live: Message
    stored: Message


class Window(NamedTuple):
    runs: tuple[range, ...] = ()
    end: int = 0
    last_id: str = ""  # of the item before `end`, which shows that no item has moved

    @classmethod
    def of(cls, positions: list[int], end: int, last_id: str) -> Self:
        groups = groupby(enumerate(positions), lambda pair: pair[1] - pair[0])
        runs = [[position for _, position in group] for _, group in groups]
        return cls(tuple(range(run[0], run[-1] + 1) for run in runs), end, last_id)

    def dump(self) -> dict[str, str]:
        """As text, since redacting some digits would turn a number into another valid one."""
        runs = " ".join(f"{run.start}-{run.stop}" for run in self.runs)
        return {"runs": runs, "end": str(self.end), "last_id": self.last_id}

    @classmethod
    def load(cls, value: Any) -> Self:
        with suppress(ValueError, TypeError, KeyError):
            runs = (range(*map(int, run.split("-"))) for run in value["runs"].split())
            return cls(tuple(runs), int(value["end"]), value["last_id"])
        return cls()

    @property
    def start(self) -> int:
        return min((run.start for run in self.runs), default=max(self.end - 1, 0))

    def fits(self, items: dict[int, Any]) -> bool:
        last = items.get(self.end - 1)
        return not self.end or (last is not None and last.get("tracking_id", "") == self.last_id)

    def positions(self, items: dict[int, Any]) -> list[int]:
        later = [at for at in items if at >= self.end and not items[at].get("revised")]
        return [at for run in self.runs for at in run if at in items] + later


def item_of(message: Message, agent_id: str, revised: bool = False) -> dict[str, Any]:
    item = {**_values.encoded(message), "agent_id": agent_id}
    return item | {"revised": True} if revised else item


def message_of(item: dict[str, Any]) -> Message:
    fields = {key: item[key] for key in item if key not in ("agent_id", "revised")}
    message: Message = _values.decoded(fields)
    return message


def held_of(position: int, item: dict[str, Any]) -> Held:
    """The item is used up."""
    item.pop("agent_id", None)
    item.pop("revised", None)
    return Held(position, *_values.decoded_with_copy(item))


def is_of(value: Any, agent_id: str) -> bool:
    return type(value) is dict and value.get("agent_id") == agent_id and "content" in value


def changes(
    held: list[Held], messages: list[Message], agent_id: str, count: int
) -> tuple[list[Held], list[dict[str, Any]]]:
    """What is held once `messages` are stored, and the items to put after the first `count`."""
    if [each.stored for each in held] == messages[: len(held)]:
        new = list(enumerate(messages[len(held) :], count))
        added = [Held(at, message, _values.copied(message)) for at, message in new]
        return held + added, [item_of(message, agent_id) for _, message in new]
    by_id: defaultdict[str | None, deque[Held]] = defaultdict(deque)
    for each in held:
        by_id[each.stored.get("tracking_id")].append(each)
    found: list[Held | None] = []
    first_new = 0  # what comes before it was edited or put in, and not said
    for at, message in enumerate(messages):
        same_id = by_id.get(own_id := message.get("tracking_id"))
        match = next((each for each in same_id or () if each.stored == message), None)
        if match or (same_id and (own_id or any(each.live is message for each in same_id))):
            first_new = at + 1
        if same_id and match:
            same_id.remove(match)
        found.append(match)
    now: list[Held] = []
    items: list[dict[str, Any]] = []
    for at, (message, match) in enumerate(zip(messages, found, strict=True)):
        if match:
            now.append(Held(match.position, message, match.stored))
        else:
            now.append(Held(count + len(items), message, _values.copied(message)))
            items.append(item_of(message, agent_id, revised=at < first_new))
    return now, items
