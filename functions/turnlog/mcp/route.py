"""`/mcp`, an operation like any other: its token is checked, and its tools act as its caller."""

from msgspec import Struct

from turnlog.api.databricks.dialect import routes_under
from turnlog.api.routes import Reply, Request
from turnlog.core.base.context import RequestContext
from turnlog.errors import DeniedError
from turnlog.mcp import require_sdk

routes = routes_under("")

_RETRY_SECONDS = 2.0


class McpQuery(Struct, forbid_unknown_fields=True):
    session_store: str | None = None
    memory_store: str | None = None


@routes.post("/mcp")
def mcp(ctx: RequestContext, query: McpQuery, request: Request, body: bytes) -> Reply:
    """The Model Context Protocol, for the actor that the token is bound to."""
    if (actor_id := ctx.caller.actor_id) is None:
        raise DeniedError(
            "MCP needs a token that is bound to an actor. Mint one with "
            "`turnlog token create --actor ID`."
        )
    require_sdk()
    from turnlog.client import Client
    from turnlog.embedded import Dispatcher
    from turnlog.mcp import exchange, server, toolbox

    transport = Dispatcher(ctx.service, ctx.caller, make_room=ctx.make_room)
    tools = toolbox.tools_for(
        Client("Turnlog", "", transport=transport, retry_seconds=_RETRY_SECONDS),
        actor_id,
        session_store=query.session_store,
        memory_store=query.memory_store,
        read_only=ctx.caller.read_only,
    )
    return exchange.answer(server.server_of(tools), request._replace(body=body))
