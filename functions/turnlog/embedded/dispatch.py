"""Giving a client's request straight to the handler that the server would run."""

import os
import re
from collections.abc import Callable
from functools import cache, lru_cache
from typing import NamedTuple
from urllib.parse import unquote

from turnlog import client
from turnlog.api import endpoint, groups
from turnlog.api.databricks.dialect import DIALECT
from turnlog.api.inline import Inline, NeedsThread
from turnlog.api.routes import Operation, Request, Routes
from turnlog.core.base.caller import Caller
from turnlog.core.base.context import RequestContext
from turnlog.core.base.service import Service

Group = Callable[[], list[Routes]]


class Dispatcher:
    """A client's transport to a `Service`. With a `caller`, requests need no token.

    `inline_reads` says that the table's reads wait for neither a disk sync nor the network.
    `make_room` is that of a server's request on whose behalf these are made.
    """

    def __init__(
        self,
        service: Service,
        caller: Caller | None = None,
        *,
        inline_reads: bool = False,
        make_room: Callable[[int], None] | None = None,
    ) -> None:
        self._service, self._caller, self._make_room = service, caller, make_room
        self._inline = Inline(service) if inline_reads else None

    def send(self, request: client.Request) -> client.Response:
        # The sessions' routes come first, since the others take long to import.
        where = request.method, request.path
        if route := _route(groups.sessions, *where) or _route(groups.everything, *where):
            ctx = RequestContext(self._service)
            ctx.make_room = self._make_room
            return self._run(ctx, route, request)
        path = unquote(request.path)
        wrong_method = any(pattern.fullmatch(path) for _, pattern in _patterns(groups.everything))
        reply = endpoint.no_route(DIALECT, wrong_method)
        return client.Response(reply.status, reply.body)

    def send_now(self, request: client.Request) -> client.Response | None:
        """For an event loop. None if the request needs a thread, and then it has done nothing."""
        route = _route(groups.sessions, request.method, request.path)
        if not (self._inline and route and route.operation.runs_inline):
            return None
        try:
            return self._run(self._inline.context(), route, request)
        except NeedsThread:  # it is large, or must finish what a crashed writer left undone
            return None

    def close(self) -> None:
        """The service is its opener's to close."""

    def _run(self, ctx: RequestContext, route: "_Route", sent: client.Request) -> client.Response:
        operation, path, path_params = route
        headers = {name.lower().encode(): text.encode() for name, text in sent.headers.items()}
        request = Request(
            path,
            path_params,
            sent.query,
            headers,
            sent.body or b"",
            sent.path.encode(),
            self._caller,
        )
        try:
            reply = endpoint.handle(ctx, operation, request)
        except Exception as error:
            reply = endpoint.failed(ctx, operation, error, os.urandom(8).hex())
        return client.Response(reply.status, reply.body)


class _Route(NamedTuple):
    operation: Operation
    path: str
    path_params: dict[str, str]


@lru_cache(1024)
def _route(group: Group, method: str, escaped_path: str) -> _Route | None:
    path = unquote(escaped_path)
    for operation, pattern in _patterns(group):
        if operation.method == method and (match := pattern.fullmatch(path)):
            return _Route(operation, path, match.groupdict())
    return None


@cache
def _patterns(group: Group) -> list[tuple[Operation, re.Pattern[str]]]:
    return [
        (operation, re.compile(re.sub(r"\\{(\w+)\\}", r"(?P<\1>[^/]+)", re.escape(operation.path))))
        for routes in group()
        if routes.dialect is DIALECT
        for operation in routes.operations
    ]
