"""Trying a read on an event loop. It is given up at its first wait, write or large work."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NoReturn

from turnlog.core.base.context import RequestContext
from turnlog.core.base.service import Service

_TABLE_READS = frozenset({"get", "get_many", "query", "listed"})
_CLOCKS = frozenset({"now", "monotonic", "random", "name"})


class NeedsThread(BaseException):
    """The request has done nothing. No `Exception`, so that no handler takes it for a failure."""


class Inline:
    """For a table whose reads wait for neither a disk sync nor the network."""

    def __init__(self, service: Service) -> None:
        table: Any = _Only(service.table, _TABLE_READS)
        runtime: Any = _Only(service.runtime, _CLOCKS)
        self._service = replace(service, table=table, runtime=runtime)

    def context(self) -> RequestContext:
        ctx = RequestContext(self._service)
        ctx.make_room = ctx.leave_loop = _refuse
        return ctx


class _Only:
    """Stands for an object, and refuses each method but the named ones."""

    def __init__(self, inner: object, names: frozenset[str]) -> None:
        vars(self).update({name: getattr(inner, name) for name in names})

    def __getattr__(self, name: str) -> Callable[..., NoReturn]:
        return _refuse


def _refuse(*_args: object, **_options: object) -> NoReturn:
    raise NeedsThread
