"""The replies that are more than one resource."""

from typing import Literal

from msgspec import Raw, field

from turnlog.wire.extraction import EntryVersion
from turnlog.wire.resources import Entry, Item, Resource, Session, Store


class Error(Resource):
    """A gateway's own JSON has no `error_code`."""

    error_code: str | None = None
    message: str = ""
    reason: str | None = None
    revision: int | None = None


class Written(Resource):
    """`items` have data only if the write asked for an echo. A batch too long to list has none."""

    items: list[Item] = field(name="session_items")
    revision: int
    item_count: int
    cursor: str | None = None  # the history's end after this write, unless it was `replayed`
    replayed: bool = False


class Popped(Resource):
    """Empty if the session had no item."""

    item: Item | None = None
    revision: int | None = None
    item_count: int | None = None
    cursor: str | None = None  # the history's end after the pop, unless that was a resend


class ItemPage(Resource):
    items: list[Item] = field(name="session_items")
    revision: int
    item_count: int
    next_page_token: str | None = None
    cursor: str = ""
    cursor_void: bool = False
    session: Session | None = None


class ForkReply(Resource):
    session: Session


class TransferredSessions(Resource):
    session_ids: list[str]


class ApplyExpiryReply(Resource):
    changed: int
    next_page_token: str | None = None


class SharedState(Resource):
    state: dict[str, Raw]


class TransferredEntry(Resource):
    """An entry with no new ID stayed: the actor has one at its path, or it changed meanwhile."""

    entry_id: str
    new_entry_id: str | None = None


class Match(Resource):
    entry: Entry = field(name="managed_memory_entry")
    score: float
    ranking: Literal["keywords", "hybrid"] = "keywords"


class ForkHeldByOther(Resource):
    """Another actor's session with this one's words: a fork, or a session that they shared."""

    session_id: str
    actor_id: str


class StoreReceipt(Resource):
    store: str
    complete: bool
    sessions: int
    state_keys: int
    memory_entries: int
    forks: list[ForkHeldByOther]
    fork_count: int
    unowned_sessions: int
    unowned_entries: int


class ActorReceipt(Resource):
    """`found` is false if no store had anything under this actor's ID."""

    actor_id: str
    erased: bool
    complete: bool
    found: bool
    stores: list[StoreReceipt]


class Descendants(Resource):
    """The fingerprint changes when one of them is added, changed or removed."""

    count: int
    fingerprint: str


class Damage(Resource):
    session_id: str
    actor_id: str
    lost_items: int
    lost_state: bool
    repaired: bool = False


class CheckPage(Resource):
    checked: int
    damaged: list[Damage]
    next_page_token: str | None = None


class ExportRecord(Resource):
    """`type` says which fields are set. `session_id` is the server's ID of an item's session.

    A `damage` record names a session, or else an actor's memory, of which rows are missing.
    """

    type: Literal["store", "session", "item", "shared_state", "entry", "damage"]
    store_name: str
    store: Store | None = None
    session: Session | None = None
    session_id: str | None = None
    item: Item | None = None
    actor_id: str | None = None
    state: dict[str, Raw] | None = None
    entry: Entry | None = None
    earlier_versions: list[EntryVersion] = []  # noqa: RUF012
