"""The FastAPI app around a set of operations.

FastAPI routes each request, and `arguments` binds it: FastAPI's dependencies would add a third to
a turn's CPU time, and its parsing would rebuild JSON that must be kept byte for byte.
"""

import os
import time
from collections.abc import Callable, Coroutine, Iterable
from concurrent.futures import Executor, ThreadPoolExecutor
from typing import Any

import fastapi
from fastapi import FastAPI, Response
from fastapi.routing import APIRoute
from fastapi.telemetry import TelemetryConfig
from starlette.routing import Match
from starlette.types import Scope

from turnlog.api import endpoint
from turnlog.api.admission import Admission
from turnlog.api.bodies import response
from turnlog.api.endpoint import Served
from turnlog.api.exchange import Exchange, Workers
from turnlog.api.inline import Inline
from turnlog.api.routes import Operation, Routes
from turnlog.core.base.service import Service

Observer = Callable[[Served], None]

_PROBE_THREADS = 4
# FastAPI's own traces would hold paths, and so users' IDs.
_NO_TELEMETRY: TelemetryConfig = {"tracing": False, "metrics": False, "logs": False}


def _unused() -> None:
    """FastAPI wants an endpoint and inspects each new one, so all routes share this one."""


class OperationRoute(APIRoute):
    def __init__(
        self, operation: Operation, service: Service, workers: Workers, observe: Observer
    ) -> None:
        self.operation = operation
        self._service, self._workers, self._observe = service, workers, observe
        super().__init__(operation.path, _unused, methods=[operation.method], name=operation.name)

    def matches(self, scope: Scope) -> tuple[Match, Scope]:
        """FastAPI passes this quickly over routes of its own class, but not of a subclass."""
        return super().matches(scope) if self.path_regex.match(scope["path"]) else (Match.NONE, {})

    def get_route_handler(self) -> Callable[[fastapi.Request], Coroutine[Any, Any, Response]]:
        return self._respond

    async def _respond(self, http: fastapi.Request) -> Response:
        started, request_id = time.perf_counter(), os.urandom(8).hex()
        exchange = Exchange(http, self.operation, self._service, self._workers)
        try:
            try:
                reply = await exchange.reply()
            except Exception as error:
                reply = endpoint.failed(exchange.ctx, self.operation, error, request_id)
            sent = exchange.response(reply)
            sent.raw_headers.append((b"x-request-id", request_id.encode()))
            elapsed = time.perf_counter() - started
            self._observe(Served(request_id, self.operation, reply.status, elapsed, exchange.ctx))
        except BaseException:
            exchange.close()
            raise
        return sent


def create_app(
    service: Service,
    routes: Iterable[Routes],
    *,
    threads: Executor | None = None,
    inline_reads: bool = False,
    observe: Observer = lambda _: None,
) -> FastAPI:
    """Without `threads`, handlers block the event loop, which suits one request at a time.

    With `inline_reads`, short reads do so anyway: on a local table, a thread costs more than they.
    """
    # A trailing slash is never redirected: it is what is left of a session ID such as '..'.
    app = FastAPI(
        title="Turnlog", openapi_url=None, redirect_slashes=False, telemetry=_NO_TELEMETRY
    )
    operations = [operation for each in routes for operation in each.operations]
    dialects = list(dict.fromkeys(operation.dialect for operation in operations))
    admission = app.state.admission = Admission() if threads else None
    inline, probes = Inline(service), threads and ThreadPoolExecutor(_PROBE_THREADS)
    for operation in operations:
        if operation.probe:
            workers = Workers(None if operation.runs_inline else probes)
        else:
            runs_inline = inline_reads and operation.runs_inline
            workers = Workers(threads, admission, inline if runs_inline else None)
        app.routes.append(OperationRoute(operation, service, workers, observe))

    async def unrouted(http: fastapi.Request, cause: Exception) -> Response:
        dialect = next((d for d in dialects if d.owns(http.scope["path"])), dialects[0])
        wrong_method = getattr(cause, "status_code", None) == 405
        return response(endpoint.no_route(dialect, wrong_method))

    for status in (404, 405):
        app.add_exception_handler(status, unrouted)
    return app
