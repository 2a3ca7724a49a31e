"""What happens around every handler, by HTTP or not: the token, the reply and the errors."""

import math
import traceback
from typing import NamedTuple

import msgspec

from turnlog import limits
from turnlog.api import arguments
from turnlog.api.routes import NOT_CACHED, Dialect, Operation, Reply, Request
from turnlog.core.auth import access
from turnlog.core.base.context import RequestContext
from turnlog.core.base.service import logger
from turnlog.errors import (
    NoSuchMethodError,
    NotFoundError,
    OutcomeUnknownError,
    RateLimitError,
    ThrottledError,
    TurnlogError,
    UnavailableError,
)
from turnlog.table.contract import TableError

_RETRY = {"Retry-After": "1"}
_ERROR_HEADERS = {
    401: {"WWW-Authenticate": "Bearer"},
    408: {"Connection": "close"},
    429: _RETRY,
    503: _RETRY,
}
_encode = msgspec.json.Encoder().encode


class Served(NamedTuple):
    """One request, for logs and metrics. It holds no token and no content."""

    request_id: str
    operation: Operation
    status: int
    seconds: float
    ctx: RequestContext


def admit(ctx: RequestContext, operation: Operation, request: Request) -> None:
    if operation.method == "GET":
        ctx.reads_session = request.path_params.get("session_id")
    if request.caller:
        ctx.caller = request.caller
    elif not operation.public:
        access.admit(ctx, arguments.token_of(request), arguments.store_of(request))


def handle(ctx: RequestContext, operation: Operation, request: Request) -> Reply:
    """Give what it raises to `failed`."""
    admit(ctx, operation, request)
    if len(request.body) > ctx.service.body_bytes:
        raise arguments.too_large(ctx.service.body_bytes)
    if ctx.caller.actor_id is not None and not ctx.is_counted:
        ctx.is_counted = True
        ctx.service.rates.count_request(ctx.caller, ctx.runtime.monotonic())
        if not operation.reads:
            ctx.count_written(len(request.body) + limits.WRITE_OVERHEAD_BYTES)
    ctx.idempotency_key = arguments.idempotency_key_of(operation, request)
    result = operation.handler(**arguments.bind(operation, ctx, request))
    if isinstance(result, Reply):
        return result
    if isinstance(result, bytes):
        return Reply(result, "application/octet-stream")
    return Reply(_encode({} if result is None else result))


def failed(ctx: RequestContext, operation: Operation, error: Exception, request_id: str) -> Reply:
    return failure(operation.dialect, _explained(error, ctx, request_id))


def no_route(dialect: Dialect, wrong_method: bool) -> Reply:
    if wrong_method:
        return failure(dialect, NoSuchMethodError("This path does not take that method."))
    return failure(dialect, NotFoundError("No route has this path. /openapi.json lists them."))


def failure(dialect: Dialect, error: TurnlogError) -> Reply:
    status, envelope = dialect.failure(error)
    headers = NOT_CACHED | _ERROR_HEADERS.get(status, {})
    if isinstance(error, RateLimitError):
        headers["Retry-After"] = str(math.ceil(error.retry_seconds))
    return Reply(_encode(envelope), status=status, headers=headers)


def _explained(error: Exception, ctx: RequestContext, request_id: str) -> TurnlogError:
    if isinstance(error, TableError):
        logger.warning("Request %s: %s", request_id, error)
        kind = ThrottledError if error.throttled else UnavailableError
        error = kind(f"The table failed. {error}")
    if isinstance(error, UnavailableError) and ctx.committed:
        # Vendors' clients resend blindly on 429 and 503.
        return OutcomeUnknownError(f"The write was applied, and a later step failed. {error}")
    if isinstance(error, TurnlogError):
        return error
    # The exception's own text may quote a caller's content.
    frames = "".join(traceback.format_tb(error.__traceback__))
    logger.error("Request %s failed with %s\n%s", request_id, type(error).__name__, frames)
    return TurnlogError(f"The server failed. Its log has the details, under request {request_id}.")
