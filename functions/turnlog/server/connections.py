"""Dropping the connections whose peer stops reading, or never finishes a request's headers."""

import asyncio

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from turnlog import limits


class Connection(HttpToolsProtocol):
    """An ASGI app sees only whole headers, and its close waits for what is still unsent."""

    _unread: asyncio.TimerHandle | None = None
    _unfinished: asyncio.TimerHandle | None = None
    _head_bytes = 0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        # uvicorn starts to time an idle connection only after its first reply.
        idle = self.loop.call_later(self.timeout_keep_alive, self.timeout_keep_alive_handler)
        self.timeout_keep_alive_task = idle

    def data_received(self, data: bytes) -> None:
        self._head_bytes += len(data)
        super().data_received(data)
        if self._head_bytes > limits.HEAD_BYTES and not self.transport.is_closing():
            self.send_400_response(f"A request's headers may take {limits.HEAD_BYTES} bytes.")
        elif not (self._unfinished or (self.cycle and not self.cycle.response_complete)):
            # Part of the next request, or the rest of a body that was refused.
            self._unfinished = self.loop.call_later(limits.STALL_SECONDS, self.transport.close)

    def on_headers_complete(self) -> None:
        if self._unfinished:
            self._unfinished.cancel()
        self._unfinished, self._head_bytes = None, 0
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._head_bytes = 0
        super().on_body(body)

    def send_400_response(self, msg: str) -> None:
        if len(getattr(self, "url", b"")) > limits.URL_BYTES:  # unset until a request begins
            msg = f"A request's URL may take {limits.URL_BYTES} bytes."
        super().send_400_response(msg)

    def pause_writing(self) -> None:
        super().pause_writing()
        self._unread = self.loop.call_later(limits.STALL_SECONDS, self.transport.abort)

    def resume_writing(self) -> None:
        super().resume_writing()
        if self._unread:
            self._unread.cancel()
