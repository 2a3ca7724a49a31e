"""A `Session` for the OpenAI Agents SDK."""

from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from copy import copy
from datetime import UTC, datetime
from functools import cache, partial
from itertools import dropwhile
from typing import Any, NamedTuple, Self, TypeVar

from agents import TResponseInputItem
from agents.memory import (
    SessionSettings,
    await_session_mutation,
    coerce_session_settings,
    resolve_session_limit,
)
from agents.models import get_default_model
from agents.result import RunResultBase

from turnlog.adapters import _common
from turnlog.adapters._texts import title_of
from turnlog.client import Expiry, History, Item, NewItem, RawJSON, Steps, Written
from turnlog.errors import InvalidError, SessionNotFoundError, StaleRevisionError
from turnlog.wire.framework_ids import USAGE_PREFIX

T = TypeVar("T")
Items = list[TResponseInputItem]

_MISSING = 0  # the revision of a session that does not exist
_NULL = RawJSON(b"null")


class _Hooks(NamedTuple):
    current_tail: Any
    tail: Any
    snapshot: Any


@cache
def _compaction_hooks() -> _Hooks | None:
    """The SDK compacts atomically only through these private names. Else it clears, then adds."""
    try:
        from agents.memory.session import _compaction_tail, _CompactionSnapshot, _CompactionTail
    except ImportError:
        return None
    return _Hooks(_compaction_tail, _CompactionTail, _CompactionSnapshot)


def _current_tail() -> Any:
    return (hooks := _compaction_hooks()) and hooks.current_tail.get()


class TurnlogSession:
    """One conversation, made by its first write. `title`, `metadata` and `expiry` count only then.

    With an `actor_id`, another actor's session of the same ID is refused.
    `whole_turns` widens a limited read back to the user message that began its oldest turn.
    `keep_compacted` leaves the turns that a compaction replaces in the transcript, for people.
    """

    _preserves_history_on_append = True

    def __init__(
        self,
        session_id: str,
        *,
        store: str,
        client: _common.AnyClient | None = None,
        actor_id: str | None = None,
        title: str | None = None,
        metadata: Mapping[str, str] | None = None,
        expiry: Expiry | None = None,
        session_settings: SessionSettings | dict[str, Any] | None = None,
        whole_turns: bool = False,
        keep_compacted: bool = False,
    ) -> None:
        self.session_id, self.store, self.actor_id = session_id, store, actor_id
        self.session_settings: SessionSettings | None = coerce_session_settings(
            session_settings or SessionSettings()
        )
        self.client = _common.clients(client)[1]
        self._api = self.client.steps
        self._new_session: dict[str, Any] = {
            "display_name": title_of(title),
            "metadata": metadata,
            "expiry": expiry,
        }
        self._whole_turns, self._keep_compacted = whole_turns, keep_compacted
        self._owned_at: int | None = None  # a revision at which the session was the actor's
        # A subclass that transforms items must not have them compacted behind its back.
        kind, own = type(self), TurnlogSession
        plain = (kind.get_items, kind.add_items) == (own.get_items, own.add_items)
        self._compaction_scope = (store,) if plain and _compaction_hooks() else None

    async def get_items(self, limit: int | None = None) -> Items:
        """The newest `limit` items, or all, oldest first."""
        limit = resolve_session_limit(limit, self.session_settings)
        found = await self.client.run(self._window(None if limit is None else max(limit, 0)))
        if tail := _current_tail():
            tail.row_id = found.revision
        return found.values

    async def add_items(self, items: Items) -> None:
        """All or nothing, and never interleaved with another writer's batch."""
        if not (items := [item for item in items if item is not None]):
            return
        written = await self._mutate(self._append(items))
        if tail := _current_tail():
            first = tail.row_id == _MISSING and written.item_count == len(items)
            alone = first or tail.row_id == written.revision - 1
            tail.row_id = written.revision if alone and not written.replayed else None

    async def pop_item(self) -> TResponseInputItem | None:
        while item := await self._mutate(self._if_owned(self._api.pop)):
            if (data := item.data) is not None:
                return data  # type: ignore[no-any-return]
        return None

    async def clear_session(self) -> None:
        await self._mutate(self._if_owned(self._api.clear))

    async def compact(self, summarize: Callable[[Items], Awaitable[Items]]) -> bool:
        """Replace the history by `summarize(history)`. False if it changed meanwhile."""
        found = await self.client.run(self._read(None))
        if not found.values:
            return False
        summary = await summarize(found.values)
        return await self._mutate(self._replace(found.revision, 0, summary)) is not None

    async def record_usage(self, result: RunResultBase, *, model: str | None = None) -> None:
        """Count a finished run's tokens for `turnlog usage`, under its last agent's model.

        They go into the session's state, so the history stays as the SDK wrote it.
        """
        used, own = result.context_wrapper.usage, result.last_agent.model or get_default_model()
        model = model or (own if isinstance(own, str) else str(getattr(own, "model", "")))
        counts = {
            "input_tokens": used.input_tokens,
            "output_tokens": used.output_tokens,
            "cached_tokens": used.input_tokens_details.cached_tokens,
            "reasoning_tokens": used.output_tokens_details.reasoning_tokens,
        }
        key = f"{USAGE_PREFIX}{datetime.now(UTC).date()}/{model}"
        await self._mutate(self._add_usage(key, counts))

    async def fork(
        self, session_id: str | None = None, *, items: int | None = None, title: str | None = None
    ) -> Self:
        """A new session with a copy of the history, or of its first `items` items.

        It has this session's title, unless one is given.
        """
        fork = copy(self)
        fork._owned_at = None
        fork.session_id = await self._mutate(self._fork(session_id, items, title_of(title)))
        return fork

    async def _get_compaction_snapshot(
        self, limit: int, *, prune_prefix: Callable[[TResponseInputItem], bool] | None = None
    ) -> Any:
        if self._compaction_scope is None or not (hooks := _compaction_hooks()):
            return None
        found, tail = await self.client.run(self._read(None)), hooks.tail()
        hidden = max(len(found.values) - limit, 0)

        async def replace_suffix(start: int, output: Items) -> bool:
            kept = hidden + start
            if kept < len(found.values):
                replacing = self._replace(found.revision, kept, output, prune_prefix)
                tail.row_id = await self._mutate(replacing)
            return tail.row_id is not None

        items = found.values[hidden:]
        return hooks.snapshot(items, not hidden, replace_suffix, tail, found.revision)

    async def _mutate(self, steps: Steps[T]) -> T:
        return await await_session_mutation(self.client.run(steps))

    def _read(self, last: int | None) -> Steps[History]:
        """Without the nulls that another writer may have stored, which no model takes."""
        count = last
        while True:
            found = yield from self._stored(count)
            if None not in found.values:
                return found
            values = [each for each in found.values if each is not None]
            if not (last and count) or len(values) >= last or len(found.values) < count:
                return found._replace(values=values[-last:] if last else values)
            count *= 2

    def _items(self) -> Steps[list[Item]]:
        stored = yield from self._api.read_after(self.store, self.session_id)
        return [item for item in stored.items if item.raw != _NULL]

    def _stored(self, last: int | None) -> Steps[History]:
        checked = self.actor_id is not None
        read = partial(
            self._api.history, self.store, self.session_id, last=last, with_session=checked
        )
        found = yield from _common.if_found(self._api, self.store, read)
        self._owned_at = None
        if found is None:
            return History([], _MISSING, "", None)
        _common.check_owner(found.session, self.actor_id)
        self._owned_at = found.revision
        return found

    def _window(self, limit: int | None) -> Steps[History]:
        if not (self._whole_turns and limit):
            return (yield from self._read(limit))
        count = limit
        while True:
            count *= 4
            found = yield from self._read(count)
            items = found.values
            starts = [n for n, item in enumerate(items[: 1 - limit or None]) if _is_user(item)]
            if starts or len(items) < count:
                return found._replace(values=items[max(starts, default=0) :])

    def _check_owner(self) -> Steps[None]:
        if self.actor_id is not None:
            session = yield from self._api.get_session(self.store, self.session_id)
            _common.check_owner(session, self.actor_id)

    def _if_owned(self, change: Callable[[str, str], Steps[T]]) -> Steps[T | None]:
        def work() -> Steps[T]:
            yield from self._check_owner()
            self._owned_at = None
            return (yield from change(self.store, self.session_id))

        return (yield from _common.if_found(self._api, self.store, work))

    def _append(self, items: Items) -> Steps[Written]:
        append = partial(self._api.append, self.store, self.session_id, items)

        def work() -> "Steps[Written]":  # quoted, or each append would build the type
            # The ID may have passed to another actor since, which the revision would show.
            revision, self._owned_at = self._owned_at, None
            if self.actor_id is not None and revision is not None:
                with suppress(StaleRevisionError):
                    return (yield from append(expected_revision=revision))
            yield from self._check_owner()
            return (yield from append())

        written = yield from _common.in_session(
            self._api, self.store, self.session_id, self.actor_id, work, **self._new_session
        )
        self._owned_at = written.revision
        return written

    def _replace(
        self,
        revision: int,
        kept: int,
        output: Items,
        expired: Callable[[TResponseInputItem], bool] | None = None,
    ) -> Steps[int | None]:
        """Put `output` after the first `kept` items, and give the new revision, if any."""
        where = self.store, self.session_id
        try:
            prefix = (yield from self._items())[:kept] if kept else []
            live = dropwhile(lambda item: expired and expired(item.data), prefix)
            items = [*(NewItem(item.raw, None, item.event_time) for item in live), *output]
            written = yield from self._api.replace_items(
                *where, items, expected_revision=revision, keep_replaced=self._keep_compacted
            )
        except (StaleRevisionError, SessionNotFoundError):
            return None
        return written.revision

    def _add_usage(self, key: str, counts: dict[str, int]) -> Steps[None]:
        where = self.store, self.session_id
        while True:
            session = yield from self._api.get_session(*where, with_state=True)
            _common.check_owner(session, self.actor_id)
            before = (session.state or {}).get(key, {})
            if before.get("session_id") != session.server_id:  # a fork starts from nothing
                before = {}
            total = {name: before.get(name, 0) + count for name, count in counts.items()}
            delta = {key: {"session_id": session.server_id, **total}}
            with suppress(StaleRevisionError):
                yield from self._api.append(
                    *where, [], state_delta=delta, expected_revision=session.revision
                )
                return

    def _fork(self, session_id: str | None, count: int | None, title: str | None) -> Steps[str]:
        where, last = (self.store, self.session_id), None
        source = yield from self._api.get_session(*where)
        _common.check_owner(source, self.actor_id)
        name = source.display_name if title is None else title
        new = {**self._new_session, "actor_id": source.actor_id, "display_name": name}
        if count == 0:
            return (yield from self._api.create_session(self.store, session_id, **new)).session_id
        if count is not None:
            items = yield from self._items()
            if not 0 < count <= len(items):
                raise InvalidError(f"items must be between 0 and {len(items)}.")
            last = items[count - 1].item_id
        fork = yield from self._api.fork_session(*where, session_id, up_to_item_id=last, **new)
        return fork.session_id


def _is_user(item: object) -> bool:
    return isinstance(item, dict) and item.get("role") == "user"
