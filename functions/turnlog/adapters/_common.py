"""What every adapter needs: a client, an actor, and a store and session made on first use."""

from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any, TypeVar

from turnlog.client import AsyncClient, Client, Operations, Session, Steps, settings
from turnlog.errors import (
    AlreadyExistsError,
    DeniedError,
    NotFoundError,
    SessionNotFoundError,
    shown,
)
from turnlog.limits import DEFAULT_ACTOR as DEFAULT_ACTOR
from turnlog.wire.digests import digest
from turnlog.wire.framework_ids import SHARED_WITH
from turnlog.wire.session_ids import text_of

T = TypeVar("T")
AnyClient = Client | AsyncClient

_NOTED_SPEAKERS = 400  # fit the metadata; the server also remembers earlier ones


def clients(client: AnyClient | None) -> tuple[Client, AsyncClient]:
    """Both faces of one client. Adapters given none share one, and so share its cache."""
    client = client or _default_client(*settings())
    return (client, client.as_async()) if isinstance(client, Client) else (client.as_sync(), client)


def token_actor(api: Operations) -> Steps[str | None]:
    """The actor that the token is bound to."""
    return (yield from api.own_token(cached=True)).actor_id or None


def check_owner(session: Session | None, actor_id: str | None) -> None:
    """A token that is bound to nobody reaches every session, so the adapter has to look."""
    if not session or actor_id is None or session.actor_id == text_of(actor_id, "actor_id"):
        return
    if session.actor_id == DEFAULT_ACTOR:
        raise DeniedError(
            f"Session {shown(session.session_id)} was made with no actor, so it belongs to "
            f"{DEFAULT_ACTOR!r}. If it is this actor's, give it to them first: "
            "client.transfer_session(STORE, SESSION, to=ACTOR)."
        )
    raise DeniedError(f"Session {shown(session.session_id)} belongs to another actor.")


def note_speaker(
    api: Operations, store: str, session: Session, user_id: str | None
) -> Steps[Session]:
    """Before a user writes to another's session, so that the user's erasure can name it."""
    noted = session.metadata.get(SHARED_WITH, "").split()
    if not user_id or user_id == session.actor_id or digest(user_id) in noted:
        return session
    if (yield from token_actor(api)):  # it owns all that it writes
        return session
    delta = {SHARED_WITH: " ".join([*noted, digest(user_id)][-_NOTED_SPEAKERS:])}
    return (yield from api.update_session(store, session.session_id, metadata_delta=delta))


def in_store(api: Operations, store: str, work: Callable[[], Steps[T]]) -> Steps[T]:
    """Do `work`, creating the store if it is missing. Name a memory store `memory-stores/ID`."""
    try:
        return (yield from work())
    except SessionNotFoundError:
        raise
    except NotFoundError as missing:
        try:
            with suppress(AlreadyExistsError):
                yield from api.create_store(store)
        except DeniedError as denied:
            raise NotFoundError(f"{missing} This token may not create it.") from denied
    return (yield from work())


def in_session(
    api: Operations,
    store: str,
    session_id: str,
    actor_id: str | None,
    work: Callable[[], Steps[T]],
    *,
    user_id: str | None = None,
    **new_session: Any,
) -> Steps[T]:
    """Do `work`, creating the session and its store if they are missing.

    A new session is `actor_id`'s, else the token's actor's, else `user_id`'s, else nobody's.
    """
    with suppress(NotFoundError):
        return (yield from work())
    if actor_id is None:
        actor_id = (yield from token_actor(api)) or user_id or DEFAULT_ACTOR
    owner = text_of(actor_id, "actor_id")
    create = partial(api.create_session, store, session_id, actor_id=owner, exist_ok=True)
    try:
        yield from in_store(api, store, partial(create, **new_session))
    except AlreadyExistsError:
        with suppress(NotFoundError):  # another actor was first, and `work` may allow that
            return (yield from work())
        raise
    return (yield from work())


def if_found(api: Operations, store: str, work: Callable[[], Steps[T]]) -> Steps[T | None]:
    """Do `work`, or give None if its session is missing. A missing store is created."""
    with suppress(SessionNotFoundError):
        return (yield from in_store(api, store, work))
    return None


@lru_cache(8)
def _default_client(*_settings: str | None) -> Client:
    """It finds the settings itself, so that they are no part of a pickle."""
    return Client()
