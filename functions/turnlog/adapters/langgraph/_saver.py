"""The checkpointer."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import islice
from typing import Any, TypeVar

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import (
    BaseCheckpointSaver,
    ChannelVersions,
    Checkpoint,
    CheckpointMetadata,
    CheckpointTuple,
    DeltaChannelHistory,
    get_checkpoint_id,
    get_checkpoint_metadata,
)
from langgraph.checkpoint.serde.base import SerializerProtocol
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer

from turnlog import limits
from turnlog.adapters import _common
from turnlog.adapters.langgraph._cache import Threads
from turnlog.adapters.langgraph._callers import Caller, caller_of
from turnlog.adapters.langgraph._changes import (
    Place,
    checkpoint_change,
    delta_channels,
    writes_change,
)
from turnlog.adapters.langgraph._history import History
from turnlog.adapters.langgraph._records import Record
from turnlog.adapters.langgraph._thread import Settings
from turnlog.adapters.langgraph._view import View, config_of
from turnlog.client import Expiry
from turnlog.per_process import PerProcess

T = TypeVar("T")

_CONCURRENT_CALLS = 64


class TurnlogSaver(BaseCheckpointSaver[int]):
    """Keeps each thread in one session of `store`, and stores only what each step changed.

    A new thread belongs to the `actor_id` in its run's config, else to the one given here, else to
    the token's, else to the run's `user_id`. Only a call that names an `actor_id` is refused
    another's thread. `expiry` is for new threads.
    """

    def __init__(
        self,
        store: str,
        *,
        client: _common.AnyClient | None = None,
        actor_id: str | None = None,
        expiry: Expiry | None = None,
        serde: SerializerProtocol | None = None,
        cache_bytes: int = 256 * limits.MIB,
    ) -> None:
        super().__init__(serde=serde)
        cipher = self.serde.cipher if isinstance(self.serde, EncryptedSerializer) else None
        settings = Settings(_common.clients(client)[0], store, cipher, expiry)
        self._own_threads = PerProcess(partial(Threads, settings, cache_bytes))
        self._actor_id = actor_id
        self._workers = PerProcess(partial(ThreadPoolExecutor, _CONCURRENT_CALLS, "turnlog-saver"))

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        at = _place(config)
        root_id = (config["configurable"].get("checkpoint_map") or {}).get("") or ""

        def suffices(history: History) -> bool:
            return history.answers(at.namespace, at.checkpoint_id, root_id)

        return self._view(at.thread_id, config, suffices).checkpoint(at.namespace, at.checkpoint_id)

    def list(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> Iterator[CheckpointTuple]:
        """Each thread's newest first. With no `thread_id`, it reads every thread in reach."""
        given = (config or {}).get("configurable", {})
        named = given.get("thread_id")
        actor_id = self._actor(caller_of(config))
        thread_ids = self._threads.ids(actor_id) if named is None else [str(named)]
        found = (
            each
            for thread_id in thread_ids
            for each in self._view(thread_id, config).checkpoints(
                given.get("checkpoint_ns"),
                given.get("checkpoint_id"),
                get_checkpoint_id(before) if before else None,
                filter or {},
            )
        )
        yield from islice(found, None if limit is None else max(limit, 0))

    def put(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        parent, described = _place(config), get_checkpoint_metadata(config, metadata)
        named = caller_of(config)
        with self._threads.using(parent.thread_id) as thread:
            serde = thread.messages.through(self._plain)
            change = checkpoint_change(serde, parent, checkpoint, described)
            # A delta channel is rebuilt from the ancestors, so a load would read them anyway.
            thread.write(change, self._caller(named), may_start=not delta_channels(described))
        return config_of(Place(*parent[:2], checkpoint["id"]), named.actor_id)

    def put_writes(
        self,
        config: RunnableConfig,
        writes: Sequence[tuple[str, Any]],
        task_id: str,
        task_path: str = "",
    ) -> None:
        """All or none, in one request."""
        at = _place(config)
        with self._threads.using(at.thread_id) as thread:
            serde = thread.messages.through(self._plain)
            change = writes_change(serde, at, writes, task_id, task_path)
            thread.write(change, self._caller(caller_of(config)), linger=True)

    def get_delta_channel_history(
        self, *, config: RunnableConfig, channels: Sequence[str]
    ) -> Mapping[str, DeltaChannelHistory]:
        at = _place(config)
        return self._view(at.thread_id, config).pasts(at.namespace, at.checkpoint_id, channels)

    def delete_thread(self, thread_id: str) -> None:
        with self._threads.using(thread_id) as thread:
            thread.delete(self._actor_id)

    def copy_thread(self, source_thread_id: str, target_thread_id: str) -> None:
        """The server makes the copy. `AlreadyExistsError` if the target exists."""
        with self._threads.using(source_thread_id) as thread:
            thread.copy_to(str(target_thread_id), self._actor_id)

    def prune(self, thread_ids: Sequence[str], *, strategy: str = "keep_latest") -> None:
        """Each thread changes at once, and keeps only data that its remaining checkpoints need."""
        if strategy == "keep_latest":
            self._rewrite(_several(thread_ids), View.only_latest)
        elif strategy == "delete":
            for thread_id in _several(thread_ids):
                self.delete_thread(thread_id)
        else:
            raise ValueError(f"strategy must be 'keep_latest' or 'delete', not {strategy!r}.")

    def delete_for_runs(self, run_ids: Sequence[str]) -> None:
        """Runs have no index, so this reads every thread in reach."""
        if runs := set(_several(run_ids)):
            self._rewrite(self._threads.ids(self._actor_id), lambda view: view.without_runs(runs))

    def get_next_version(self, current: Any, channel: None) -> Any:
        if isinstance(current, str):  # a thread that was copied from one of LangGraph's savers
            return f"{int(current.partition('.')[0]) + 1:032}"
        return super().get_next_version(current, channel)

    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        return await self._off_loop(self.get_tuple, config)

    async def alist(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> AsyncIterator[CheckpointTuple]:
        found = self.list(config, filter=filter, before=before, limit=limit)
        while each := await self._off_loop(lambda: next(found, None)):
            yield each

    async def aput(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        return await self._off_loop(self.put, config, checkpoint, metadata, new_versions)

    async def aput_writes(
        self,
        config: RunnableConfig,
        writes: Sequence[tuple[str, Any]],
        task_id: str,
        task_path: str = "",
    ) -> None:
        await self._off_loop(self.put_writes, config, writes, task_id, task_path)

    async def aget_delta_channel_history(
        self, *, config: RunnableConfig, channels: Sequence[str]
    ) -> Mapping[str, DeltaChannelHistory]:
        read = partial(self.get_delta_channel_history, config=config, channels=channels)
        return await self._off_loop(read)

    async def adelete_thread(self, thread_id: str) -> None:
        await self._off_loop(self.delete_thread, thread_id)

    async def acopy_thread(self, source_thread_id: str, target_thread_id: str) -> None:
        await self._off_loop(self.copy_thread, source_thread_id, target_thread_id)

    async def aprune(self, thread_ids: Sequence[str], *, strategy: str = "keep_latest") -> None:
        await self._off_loop(partial(self.prune, thread_ids, strategy=strategy))

    async def adelete_for_runs(self, run_ids: Sequence[str]) -> None:
        await self._off_loop(self.delete_for_runs, run_ids)

    async def _off_loop(self, work: Callable[..., T], *arguments: Any) -> T:
        """A thread's lock is shared with blocking callers, so no event loop may wait for it."""
        loop = asyncio.get_running_loop()
        return await loop.run_in_executor(self._workers.get(), work, *arguments)

    @property
    def _threads(self) -> Threads:
        return self._own_threads.get()

    @property
    def _plain(self) -> SerializerProtocol:
        """Whole items are encrypted, since equal values would not give equal ciphertexts."""
        return self.serde.serde if isinstance(self.serde, EncryptedSerializer) else self.serde

    def _actor(self, named: Caller) -> str | None:
        return self._actor_id if named.actor_id is None else named.actor_id

    def _caller(self, named: Caller) -> Caller:
        return Caller(self._actor(named), named.user_id, title=named.title)

    def _view(
        self,
        thread_id: str,
        config: RunnableConfig | None,
        suffices: Callable[[History], bool] | None = None,
    ) -> View:
        named = caller_of(config)
        with self._threads.using(thread_id) as thread:
            history, owner = thread.read(self._actor(named), suffices)
            serde = thread.messages.through(self._plain)
        return View(serde, thread_id, history, named.actor_id, owner)

    def _rewrite(self, thread_ids: Iterable[str], plan: Callable[[View], Record | None]) -> None:
        def planned(thread_id: str, history: History) -> Record | None:
            return plan(View(self._plain, thread_id, history))

        for thread_id in thread_ids:
            with self._threads.using(thread_id) as thread:
                thread.rewrite(partial(planned, thread_id), self._actor_id)


def _place(config: RunnableConfig) -> Place:
    given = config.get("configurable", {})
    if given.get("thread_id") is None:
        raise ValueError("The config needs a thread_id under 'configurable'.")
    namespace, checkpoint_id = given.get("checkpoint_ns") or "", given.get("checkpoint_id") or None
    return Place(str(given["thread_id"]), namespace, checkpoint_id)


def _several(ids: Sequence[str]) -> Sequence[str]:
    if isinstance(ids, str):
        raise TypeError("Give a list of IDs, not one string.")
    return [str(each) for each in ids]
