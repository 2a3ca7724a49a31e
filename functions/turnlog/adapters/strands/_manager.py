"""The session manager."""

import asyncio
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from strands import Agent, hooks
from strands.multiagent.base import MultiAgentBase
from strands.session import SessionManager
from strands.types.content import Message
from strands.types.exceptions import SessionException

from turnlog.adapters import _common
from turnlog.adapters.strands._writer import Writer
from turnlog.client import Expiry, Session, Steps
from turnlog.wire.framework_ids import ADAPTER

_MANAGER = "conversation_manager_state"
_PAUSED_AT = "paused_at"  # the message at which an interrupt waits


class TurnlogSessionManager(SessionManager):
    """One session, made by its first write. `title`, `metadata` and `expiry` count only then.

    With an `actor_id`, another actor's session of the same ID is refused.
    """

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
    ) -> None:
        self.session_id, self.store, self.actor_id = session_id, store, actor_id
        self.client = _common.clients(client)[0]
        marked = {**(metadata or {}), ADAPTER: "strands"}
        self._new: dict[str, Any] = {"display_name": title, "metadata": marked, "expiry": expiry}
        self._writers: dict[tuple[str, str], Writer] = {}

    def __getstate__(self) -> dict[str, Any]:
        """A copy serves no agent yet, and holds no messages."""
        return vars(self) | {"_writers": {}}

    def register_hooks(self, registry: hooks.HookRegistry, **kwargs: Any) -> None:
        """Writes run on a thread, so they block no event loop and outlive a cancelled run."""

        def name_user(event: hooks.BeforeInvocationEvent) -> None:
            self._writer("agent", event.agent.agent_id).user_id = _user_in(event.invocation_state)

        def name_graphs_user(event: hooks.BeforeMultiAgentInvocationEvent) -> None:
            self._writer("graph", event.source.id).user_id = _user_in(event.invocation_state)

        async def sync(event: hooks.MessageAddedEvent | hooks.AfterInvocationEvent) -> None:
            await asyncio.to_thread(self.sync_agent, event.agent)

        async def sync_graph(
            event: hooks.AfterNodeCallEvent | hooks.AfterMultiAgentInvocationEvent,
        ) -> None:
            await asyncio.to_thread(self._save_graph, event.source, event.source.serialize_state())

        add = registry.add_callback
        add(hooks.AgentInitializedEvent, lambda event: self.initialize(event.agent))
        add(hooks.BeforeInvocationEvent, name_user)
        add(hooks.MessageAddedEvent, sync)
        add(hooks.AfterInvocationEvent, sync)
        add(
            hooks.MultiAgentInitializedEvent,
            lambda event: self.initialize_multi_agent(event.source),
        )
        add(hooks.BeforeMultiAgentInvocationEvent, name_graphs_user)
        add(hooks.AfterNodeCallEvent, sync_graph)
        add(hooks.AfterMultiAgentInvocationEvent, sync_graph)

    def initialize(self, agent: Agent, **kwargs: Any) -> None:
        if not isinstance(agent, Agent):
            raise SessionException(f"TurnlogSessionManager cannot serve a {type(agent).__name__}.")
        writer, context = self._new_writer("agent", agent.agent_id), agent.context_manager
        archive = context.archive if context and not context.archive_is_durable else None
        messages, said = self.client.run(writer.load_messages(whole=archive is not None))
        self._writers["agent", agent.agent_id] = writer
        if not (messages or writer.fields):
            return
        snapshot = agent.take_snapshot(preset="session", exclude=["messages"])
        snapshot.data = _restored(snapshot.data, writer.fields)
        if writer.fields.get(_PAUSED_AT) not in (None, _last_id(messages)):
            snapshot.data.pop("interrupt_state", None)  # its call was popped or closed
        agent.load_snapshot(snapshot)
        agent.messages = [] if agent.model.stateful else messages

        async def refill() -> None:
            """An archive in memory only repeats the messages, so it is not stored."""
            assert archive is not None
            for message in said:
                await archive.store_message(message)

        if said:
            with ThreadPoolExecutor(1) as thread:  # the caller's thread may be running a loop
                thread.submit(asyncio.run, refill()).result()

    def append_message(self, message: Message, agent: Agent, **kwargs: Any) -> None:
        is_held = any(each is message for each in reversed(agent.messages))
        self._save(agent, agent.messages if is_held else [*agent.messages, message])

    def sync_agent(self, agent: Agent, **kwargs: Any) -> None:
        self._save(agent, agent.messages)

    def redact_latest_message(self, redact_message: Message, agent: Agent, **kwargs: Any) -> None:
        writer = self._writer("agent", agent.agent_id)
        with writer.lock:
            self.client.run(writer.overwrite(redact_message))

    def initialize_multi_agent(self, source: MultiAgentBase, **kwargs: Any) -> None:
        writer = self._new_writer("graph", source.id)
        self.client.run(writer.load_fields())
        self._writers["graph", source.id] = writer
        if state := writer.fields.pop("state", None):
            source.deserialize_state(state)

    def sync_multi_agent(self, source: MultiAgentBase, **kwargs: Any) -> None:
        self._save_graph(source, source.serialize_state())

    async def delete_session(self) -> None:
        """With every agent's messages and state."""
        api, where = self.client.steps, (self.store, self.session_id)

        def delete() -> Steps[None]:
            _common.check_owner((yield from api.get_session(*where)), self.actor_id)
            yield from api.delete_session(*where)

        await self.client.as_async().run(_common.if_found(api, self.store, delete))

    def _save(self, agent: Agent, messages: list[Message]) -> None:
        writer = self._writer("agent", agent.agent_id)
        with writer.lock:
            fields = agent.take_snapshot(preset="session", exclude=["messages"]).data
            is_paused = fields["interrupt_state"]["activated"]
            fields[_PAUSED_AT] = _last_id(messages) if is_paused else None
            traced = _user_in(agent.trace_attributes, "user.id")
            user_id = writer.user_id or _user_in(fields["state"]) or traced
            self.client.run(writer.save(list(messages), fields, user_id, self._create))

    def _save_graph(self, source: MultiAgentBase, state: dict[str, Any]) -> None:
        writer = self._writer("graph", source.id)
        with writer.lock:
            writer.fields.pop("state", None)  # which may share values with the running graph
            self.client.run(writer.save([], {"state": state}, writer.user_id, self._create))

    def _create(self, user_id: str | None) -> Steps[Session]:
        api, where = self.client.steps, (self.store, self.session_id)
        read = partial(api.get_session, *where)
        return _common.in_session(api, *where, self.actor_id, read, user_id=user_id, **self._new)

    def _new_writer(self, kind: str, name: str) -> Writer:
        if kind == "agent" and (kind, name) in self._writers:
            raise SessionException(
                f"This manager already serves an agent with the agent_id {name!r}. "
                "Give each agent its own ID, or its own manager."
            )
        return Writer(self.client.steps, self.store, self.session_id, kind, name, self.actor_id)

    def _writer(self, kind: str, name: str) -> Writer:
        if (kind, name) not in self._writers:
            raise SessionException(f"The {kind} {name!r} was not made with this session manager.")
        return self._writers[kind, name]


def _restored(fresh: dict[str, Any], stored: dict[str, Any]) -> dict[str, Any]:
    """A redaction may have met one of Strands' own names, which the new agent still has."""
    data = {key: stored[key] for key in fresh if key in stored}
    for key in data.keys() & {_MANAGER, "interrupt_state"}:
        data[key] = fresh[key] | data[key]
    if _MANAGER in data and not str(data[_MANAGER].get("__name__")).isidentifier():
        data[_MANAGER]["__name__"] = fresh[_MANAGER].get("__name__")
    return data


def _user_in(values: Mapping[str, Any] | None, key: str = "user_id") -> str | None:
    user = (values or {}).get(key)
    return None if user is None else str(getattr(user, "value", user))


def _last_id(messages: list[Message]) -> str:
    return messages[-1].get("tracking_id", "") if messages else ""
