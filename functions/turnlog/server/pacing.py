"""Sharing the event loop between tokens."""

import asyncio
from weakref import WeakValueDictionary

from starlette.types import ASGIApp, Receive, Scope, Send

from turnlog.api import arguments
from turnlog.api.routes import Request

STARTS = 4  # of one token's requests, in each pass of the loop


class Pacing:
    """The loop would otherwise route a whole burst, and run its short reads, before any other."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._starts: WeakValueDictionary[str, asyncio.Semaphore] = WeakValueDictionary()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if token := arguments.token_of(Request("", {}, b"", dict(scope.get("headers", ())))):
            starts = self._starts.setdefault(token, asyncio.Semaphore(STARTS))
            await starts.acquire()
            asyncio.get_running_loop().call_soon(starts.release)
        await self._app(scope, receive, send)
