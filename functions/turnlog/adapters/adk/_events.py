"""Events as items, in the shape that the Google dialect stores and serves."""

from contextlib import suppress
from datetime import UTC, datetime
from math import isfinite
from typing import Any

import msgspec
from google.adk.events import Event, EventActions
from google.adk.sessions import State

from turnlog.client import Item, NewItem, RawJSON

_OUTER_FIELDS = ("author", "invocationId", "content", "actions", "errorCode", "errorMessage")
_LATEST_TIME = datetime(9999, 1, 1, tzinfo=UTC).timestamp()


class _Stored(msgspec.Struct, rename="camel", gc=False):
    author: str
    raw_event: RawJSON


_decode = msgspec.json.Decoder(_Stored).decode


def fields_of(event: Event) -> dict[str, Any]:
    """The event as JSON, without its `temp:` state."""
    delta = event.actions.state_delta
    kept = {key: value for key, value in delta.items() if not key.startswith(State.TEMP_PREFIX)}
    if delta:  # as ADK's services store it: a model in the state keeps its fields that are None
        plain = EventActions(state_delta=kept).model_dump(mode="json", by_alias=True)["stateDelta"]
        actions = event.actions.model_copy(update={"state_delta": plain})
        event = event.model_copy(update={"actions": actions})
    fields: dict[str, Any] = _finite(
        event.model_dump(mode="json", by_alias=True, exclude_none=True)
    )
    return fields


def _finite(value: Any) -> Any:
    """NaN and Infinity become null, as in ADK's own JSON."""
    if isinstance(value, dict):
        return {key: _finite(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_finite(each) for each in value]
    return None if isinstance(value, float) and not isfinite(value) else value


# Parts that most events have with nothing in them, and that ADK makes again when it reads one.
_BLANK = {key: each for key, each in fields_of(Event()).items() if isinstance(each, dict)}


def time_of(timestamp: float) -> datetime:
    """ADK takes any number, such as one in milliseconds."""
    return datetime.fromtimestamp(min(max(timestamp, 0), _LATEST_TIME), UTC)


def item_of(fields: dict[str, Any]) -> NewItem:
    """The content stands only in `rawEvent`, which is where ADK's Vertex client reads it."""
    time = time_of(fields["timestamp"])
    data = {
        "author": fields["author"],
        "invocationId": fields["invocationId"],
        "timestamp": time.isoformat().replace("+00:00", "Z"),
        "rawEvent": {k: each for k, each in fields.items() if k not in _BLANK or each != _BLANK[k]},
    }
    return NewItem(data, event_time=time)


def event_of(item: Item) -> Event:
    with suppress(ValueError, msgspec.DecodeError):
        stored = _decode(item.raw)
        event = Event.model_validate_json(bytes(stored.raw_event), extra="ignore")
        if event.author == stored.author and "timestamp" in event.model_fields_set:
            return event
    return _unusual(item)


def _unusual(item: Item) -> Event:
    """An event with a lone surrogate, one from another of Google's clients, or any item at all."""
    data = item.data
    known = {"id": item.item_id, "timestamp": (item.event_time or item.create_time).timestamp()}
    if item.event_time and isinstance(data, dict):
        with suppress(ValueError, TypeError, KeyError):
            if data["rawEvent"]["author"] == data["author"]:
                return Event.model_validate(known | data["rawEvent"], extra="ignore")
        with suppress(ValueError, TypeError, AttributeError):
            fields = {name: data[name] for name in _OUTER_FIELDS if data.get(name) is not None}
            if agent := fields.get("actions", {}).pop("transferAgent", None):
                fields["actions"]["transferToAgent"] = agent
            return Event.model_validate(
                data.get("eventMetadata", {}) | fields | known, extra="ignore"
            )
    other = {"author": "turnlog", "invocationId": item.item_id, "customMetadata": {"item": data}}
    return Event.model_validate(other | known)
