"""What every format's reader gives: conversations, in terms that fit them all."""

import json
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from hashlib import blake2b
from typing import Any, NamedTuple

from turnlog.client import NewItem

_MILLISECONDS_FROM = 1e11  # as seconds, the year 5138
_UNIX_TIME = re.compile(r"\s*\d{9,13}(\.\d*)?\s*")


class Name(NamedTuple):
    """A session's ID, and the metadata by which an adapter finds it."""

    session_id: str
    metadata: Mapping[str, str] = {}


@dataclass
class Conversation:
    """`items` are read once, before the next conversation is asked for. Any time may be missing.

    `origin` tells this conversation from others of its ID, and stays the same as it grows. With
    none, the ID is unique in the world. A conversation whose ID is taken by one of another origin
    gets a longer ID, unless it `keeps_id`.
    """

    where: str
    id: str | None
    items: Iterable[NewItem]
    origin: str | None
    keeps_id: bool = False
    name: Callable[[str], Name] = Name
    actor_id: str | None = None
    parent_id: str | None = None
    title: str | None = None
    metadata: Mapping[str, str] = field(default_factory=dict)
    state: Mapping[str, Any] | None = None
    create_time: datetime | None = None
    update_time: datetime | None = None
    speakers: Sequence[str] = ()  # the users other than its actor


class SharedState(NamedTuple):
    where: str
    actor_id: str | None
    state: Mapping[str, Any]


class Unreadable(NamedTuple):
    """A conversation that cannot be imported, in a file whose others can."""

    where: str
    cause: str


Found = Conversation | SharedState | Unreadable


def digest(*values: object) -> str:
    return blake2b(json.dumps(values).encode(), digest_size=8).hexdigest()


def time_of(value: object) -> datetime | None:
    """From ISO 8601, in UTC unless it names a zone, or from (milli)seconds since 1970."""
    if isinstance(value, str) and _UNIX_TIME.fullmatch(value):
        value = float(value)
    try:
        if isinstance(value, str):
            time = datetime.fromisoformat(value.strip())
            return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
        if isinstance(value, int | float) and value > 1:
            return datetime.fromtimestamp(value / (1000 if value > _MILLISECONDS_FROM else 1), UTC)
    except (ValueError, OverflowError, OSError):
        pass
    return None
