"""Turnlog's sides: an adapter, a server or none, and a state of the caches."""

from enum import Enum
from functools import partial

from tests.bench.framework_sides import ArtifactSide, PydanticSide, StrandsSide
from tests.bench.host import STORE, TURN_GAP_SECONDS
from tests.bench.sides import AdkSide, AgentsSide, GraphSide
from turnlog import Client
from turnlog.adapters.adk import TurnlogArtifactService, TurnlogSessionService
from turnlog.adapters.langgraph import TurnlogSaver
from turnlog.adapters.openai_agents import TurnlogSession
from turnlog.adapters.pydantic_ai import TurnlogConversationStore
from turnlog.adapters.strands import TurnlogSessionManager
from turnlog.client import HttpTransport

_SLOW_GAP_SECONDS = 180  # so that every turn moves the index keys

ADAPTERS = {
    "OpenAI Agents": (AgentsSide, lambda id_, **where: TurnlogSession(id_, **where)),
    "ADK": (AdkSide, lambda _, **where: TurnlogSessionService(**where)),
    "LangGraph": (GraphSide, lambda _, **where: TurnlogSaver(**where)),
    "Pydantic AI": (PydanticSide, lambda _, **where: TurnlogConversationStore(**where)),
    "Strands": (StrandsSide, lambda id_, **where: partial(TurnlogSessionManager, id_, **where)),
    "ADK artifacts": (ArtifactSide, lambda _, **where: TurnlogArtifactService(**where)),
}


class Caches(Enum):
    """The last two empty the server's caches, so such a side needs a server to itself."""

    LAPSED = "warm, access lapsed"
    FRESH = "warm, access fresh"
    SLOW = "warm, turns 3 minutes apart"
    SCATTERED = "each request on a cold server"
    COLD = "every cache cold"


class _Connections(HttpTransport):
    """They outlive a cold client, as the peers' connections to the table do."""

    requests = 0
    before_each = None

    def send(self, request):
        self.requests += 1
        if self.before_each:
            self.before_each()
        return super().send(request)


def name_of(adapter, caches=Caches.LAPSED, *, in_process=False):
    return f"Turnlog{' in process' * in_process}, {adapter}, {caches.value}"


def turnlog(host, adapter, caches=Caches.LAPSED):
    kind, make = ADAPTERS[adapter]
    in_process = host.url is None
    connections = host.client.transport if in_process else _Connections(host.url)
    if caches is Caches.SCATTERED:
        connections.before_each = host.forget

    def connect(session_id):
        client = Client(host.url, host.token or "", transport=connections)
        return make(session_id, store=STORE, client=client)

    def pause():
        host.advance(_SLOW_GAP_SECONDS if caches is Caches.SLOW else TURN_GAP_SECONDS)
        if caches is Caches.FRESH:
            host.client.get_store(STORE)
        if caches is Caches.COLD:
            host.forget()
            side.restart()

    side = kind(name_of(adapter, caches, in_process=in_process), connect)
    side.ours, side.seeded_by_turn = True, kind is not GraphSide
    side.pause, side.settle, side.connections = pause, host.settle, connections
    return side
