"""Declaring operations.

A handler is a plain function that asks for what it needs by parameter name: `ctx`, `store`,
`session`, `query` and `body` (msgspec structs, or bytes), `text` (the body as it came),
`request`, or a parameter of its path. It returns a struct, bytes, None or a `Reply`.

No handler imports FastAPI, so a client can call the same handlers with no HTTP.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

from turnlog import limits
from turnlog.core.auth.store_record import Kind
from turnlog.core.base.caller import Caller
from turnlog.errors import TurnlogError

NOT_CACHED = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}

# What an MCP tool writes is counted by the operation that it calls.
_READING_VERBS = (":search", ":retrieve", ":describe", ":export", ":read", "/mcp")

Handler = TypeVar("Handler", bound=Callable[..., object])

# A path parameter of one of these names says which store the request is about.
STORE_PARAMETERS = {
    "session_store": Kind.SESSIONS,
    "memory_store": Kind.MEMORY,
    "engine": Kind.SESSIONS,
}


class Request(NamedTuple):
    path: str
    path_params: Mapping[str, str]
    query: bytes | Mapping[str, str]  # as a URL has it, or as a caller in this process gave it
    headers: Mapping[bytes, bytes]  # by names in lower case
    body: bytes = b""
    raw_path: bytes = b""  # before its escapes were decoded
    caller: Caller | None = None  # one who needs no token


class Reply(NamedTuple):
    body: bytes
    media_type: str | None = "application/json"
    status: int = 200
    headers: Mapping[str, str] = NOT_CACHED


class Dialect(NamedTuple):
    name: str
    envelope: type
    failure: Callable[[TurnlogError], tuple[int, object]]
    owns: Callable[[str], bool]  # whether a path that matches no route is this dialect's
    query_name: Callable[[str], str] = str  # for a dialect that spells a name in several ways
    respell: Callable[[bytes, type], bytes] = lambda text, _: text  # the same, for a body
    decoded_levels: int = limits.JSON_DEPTH  # of a body; what lies deeper is opaque
    is_api: bool = True  # the console's pages are for no other program, and are not described


@dataclass(frozen=True)
class Operation:
    dialect: Dialect
    method: str
    path: str
    handler: Callable[..., object]
    public: bool = False  # needs no token, and so may reach no data
    runs_inline: bool = False  # is brief if it is small, so a local table needs no thread
    probe: bool = False  # is polled by an orchestrator, so it waits behind no other request
    ignores_input: bool = False  # answers the same whatever the query and the body hold

    @property
    def name(self) -> str:
        return self.handler.__name__

    @cached_property
    def reads(self) -> bool:
        return self.method == "GET" or self.path.endswith(_READING_VERBS)

    @cached_property
    def parameters(self) -> dict[str, Any]:
        return {
            name: kind for name, kind in self.handler.__annotations__.items() if name != "return"
        }


@dataclass
class Routes:
    """Operations of one subject, each served under every prefix."""

    dialect: Dialect
    prefixes: Sequence[str] = ("",)
    operations: list[Operation] = field(default_factory=list)

    def add(self, method: str, path: str, **traits: bool) -> Callable[[Handler], Handler]:
        def register(handler: Handler) -> Handler:
            for prefix in self.prefixes:
                self.operations.append(
                    Operation(self.dialect, method, prefix + path, handler, **traits)
                )
            return handler

        return register

    def get(self, path: str, **traits: bool) -> Callable[[Handler], Handler]:
        return self.add("GET", path, **traits)

    def post(self, path: str, **traits: bool) -> Callable[[Handler], Handler]:
        return self.add("POST", path, **traits)

    def put(self, path: str) -> Callable[[Handler], Handler]:
        return self.add("PUT", path)

    def patch(self, path: str) -> Callable[[Handler], Handler]:
        return self.add("PATCH", path)

    def delete(self, path: str, **traits: bool) -> Callable[[Handler], Handler]:
        return self.add("DELETE", path, **traits)
