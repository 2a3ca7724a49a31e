"""Which of a session's items a Strands agent has in its context.

Every message stays in the session. When a context manager drops, shortens or sums up some, what it
wrote is added as `revised` items, and a window in the state lists the positions in use. Messages
after the window's end belong to it too, so a plain append leaves it as it is.
"""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import cache
from itertools import groupby
from typing import Any, NamedTuple, Self

from turnlog.transcript._model import Item
from turnlog.transcript._values import Object, decode, mapping, string
from turnlog.transcript.formats import format_of

FIELD = "window"


def state_prefix(kind: str, name: str) -> str:
    """Of the keys of one `agent` or `graph`."""
    return f"turnlog.strands:{kind}:{name}:"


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
        with suppress(ValueError, TypeError, KeyError, AttributeError):
            runs = (range(*map(int, run.split("-"))) for run in value["runs"].split())
            return cls(tuple(runs), int(value["end"]), value["last_id"])
        return cls()

    @property
    def start(self) -> int:
        return min((run.start for run in self.runs), default=max(self.end - 1, 0))

    def fits(self, items: dict[int, Any]) -> bool:
        last = items.get(self.end - 1)
        return not self.end or (last is not None and last.get("tracking_id", "") == self.last_id)

    def holds(self, position: int, item: Object) -> bool:
        if position >= self.end:
            return not item.get("revised")
        return any(position in run for run in self.runs)

    def positions(self, items: dict[int, Any]) -> list[int]:
        later = [at for at in items if at >= self.end and self.holds(at, items[at])]
        return [at for run in self.runs for at in run if at in items] + later


def outside(
    items: Iterable[tuple[int, Item]],
    state: Callable[[], Mapping[str, bytes]],
    item_at: Callable[[int], Item | None],
) -> set[str]:
    """The IDs of those that their agents no longer see. Other formats cost no call."""

    @cache
    def window_of(agent_id: str) -> Window:
        window = Window.load(decode(state().get(state_prefix("agent", agent_id) + FIELD, b"{}")))
        last = item_at(window.end - 1) if window.end > 0 else None
        known = {window.end - 1: mapping(decode(last.data))} if last else {}
        return window if window.fits(known) else Window()

    found = set()
    for position, item in items:
        data = mapping(decode(item.data)) if b'"agent_id"' in item.data else {}
        agent_id = string(data.get("agent_id")) if format_of(data) == "strands" else ""
        if agent_id and not window_of(agent_id).holds(position, data):
            found.add(item.id)
    return found
