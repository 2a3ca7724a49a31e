"""One HTTP request, from its first byte until its reply is sent."""

import asyncio
import math
from collections.abc import Callable
from concurrent.futures import Executor
from contextlib import suppress
from functools import partial
from typing import NamedTuple, TypeVar

import fastapi

from turnlog.api import arguments, endpoint
from turnlog.api.admission import Admission, Ticket
from turnlog.api.bodies import Incoming, Outgoing, response
from turnlog.api.inline import Inline, NeedsThread
from turnlog.api.routes import Operation, Reply, Request
from turnlog.core.base.caller import Caller
from turnlog.core.base.context import RequestContext
from turnlog.core.base.service import Service
from turnlog.table.io import LARGE_BYTES

T = TypeVar("T")

# In the ASGI scope: when a gateway that will stop waiting took the request, in Unix seconds.
RECEIVED = "turnlog.received"
_UNCHECKED_BODY_BYTES = 64 * 1024  # no more is read before the token is checked


class Workers(NamedTuple):
    """Where an operation runs. With no threads, that is the event loop."""

    threads: Executor | None = None
    admission: Admission | None = None
    inline: Inline | None = None  # is tried first


class Exchange:
    def __init__(
        self, http: fastapi.Request, operation: Operation, service: Service, workers: Workers
    ) -> None:
        self.ctx = workers.inline.context() if workers.inline else RequestContext(service)
        self._http, self._operation, self._service = http, operation, service
        self._workers = workers
        self._ticket: Ticket | None = None

    async def reply(self) -> Reply:
        scope = self._http.scope
        request = Request(
            scope["path"],
            scope["path_params"],
            scope["query_string"],
            dict(scope["headers"]),
            raw_path=scope.get("raw_path") or b"",
        )
        incoming = Incoming(self._http, request)
        if incoming.declared == math.inf and not self._operation.public:
            await self._check_token(request)  # a stranger's body may never end
        has_body = incoming.declared or self._operation.method != "GET"
        body = await incoming.within(_UNCHECKED_BODY_BYTES) if has_body else b""
        if body:
            request = request._replace(body=body)
        if self._workers.inline:
            with suppress(NeedsThread):
                if body == b"":
                    return endpoint.handle(self.ctx, self._operation, request)
            tried, self.ctx = self.ctx, RequestContext(self._service)
            self.ctx.is_counted = tried.is_counted
        self._start_deadline()
        await self._enter(request)
        if body is None:
            request = request._replace(body=await self._large_body(incoming, request))
            self._start_deadline()  # a slow upload does not count against it
        return await self._run(endpoint.handle, request)

    def response(self, reply: Reply) -> fastapi.Response:
        """A large one keeps the request's place and bytes while it is sent."""
        self.ctx.make_room = None
        if self._ticket and len(reply.body) > LARGE_BYTES:
            self._ticket.hold(len(reply.body))
            return Outgoing(reply, self._ticket.close)
        self.close()
        return response(reply)

    def close(self) -> None:
        if self._ticket:
            self._ticket.close()

    async def _check_token(self, request: Request) -> None:
        self.ctx = RequestContext(self._service)
        self._workers = self._workers._replace(inline=None)
        check = partial(self._caller, request)
        admission = self._workers.admission
        await (
            Ticket(admission, self._operation, request).identify(check) if admission else check()
        )

    async def _caller(self, request: Request) -> Caller:
        await self._run(endpoint.admit, request)
        return self.ctx.caller

    def _start_deadline(self) -> None:
        """A gateway's time-out invites a resend, so nothing may be written after it."""
        self.ctx.restart_deadline()
        if received := self._http.scope.get(RECEIVED):
            self.ctx.deadline -= max(self.ctx.now().timestamp() - received, 0)

    async def _enter(self, request: Request) -> None:
        if self._workers.admission is None:
            return
        ticket = self._ticket = Ticket(self._workers.admission, self._operation, request)
        loop = asyncio.get_running_loop()

        def make_room(size: int) -> None:
            asyncio.run_coroutine_threadsafe(ticket.reserve(size), loop).result()

        self.ctx.make_room = make_room
        await ticket.enter(request, partial(self._caller, request))

    async def _large_body(self, incoming: Incoming, request: Request) -> bytes:
        await self._run(endpoint.admit, request)
        limit = _UNCHECKED_BODY_BYTES if self._operation.public else self._service.body_bytes
        if limit < incoming.declared < math.inf:
            raise arguments.too_large(limit)
        if self._ticket:
            await self._ticket.reserve(int(min(incoming.declared, limit)))
        return await incoming.whole(limit)

    async def _run(
        self, work: Callable[[RequestContext, Operation, Request], T], request: Request
    ) -> T:
        given, threads = (self.ctx, self._operation, request), self._workers.threads
        if threads is None:
            return work(*given)
        return await asyncio.get_running_loop().run_in_executor(threads, work, *given)
