"""A Strands agent's messages as items, and what to store when its context changes."""

from collections import defaultdict, deque
from typing import Any, NamedTuple

from strands.types.content import Message

from turnlog.adapters.strands import _values


class Held(NamedTuple):
    """A message of the agent's, and a copy of it as it is stored."""

    position: int
    live: Message
    stored: Message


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
