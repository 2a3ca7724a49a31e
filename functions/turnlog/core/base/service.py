"""What a process shares between requests."""

import logging
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeVar

from turnlog import limits
from turnlog.cache import Cache
from turnlog.core.base.caller import Identity
from turnlog.core.base.rates import Rates
from turnlog.runtime import Runtime
from turnlog.table.contract import Table

if TYPE_CHECKING:
    from turnlog.models import Models

T = TypeVar("T")
R = TypeVar("R")

logger = logging.getLogger("turnlog")


def _no_models() -> "Models":
    from turnlog.models import Models

    return Models()


@dataclass
class Service:
    table: Table
    runtime: Runtime = field(default_factory=Runtime)
    admin_token: str | None = field(default=None, repr=False)
    identity: Identity | None = None
    body_bytes: int = limits.SERVE_BODY_BYTES
    reply_bytes: int = limits.SERVE_BODY_BYTES
    fan_out: int = 1  # how many sessions are purged at once; more pays where the table is remote
    background: Executor | None = None  # for work after a reply, which may never be done
    blocks: Cache[Any] = field(default_factory=lambda: Cache(96 * limits.MIB))
    heads: Cache[Any] = field(default_factory=lambda: Cache(16 * limits.MIB))
    access: Cache[Any] = field(default_factory=lambda: Cache(16 * limits.MIB))
    memories: Cache[Any] = field(default_factory=lambda: Cache(384 * limits.MIB))
    waiting_writes: dict[Any, str] = field(default_factory=dict)  # to memory, with their heads' IDs
    waiting_appends: dict[Any, str] = field(default_factory=dict)  # the same, to sessions
    rates: Rates = field(default_factory=Rates)
    models: Callable[[], "Models"] = _no_models  # called late, so that a cold start imports none

    def each(self, work: Callable[[T], R], values: Sequence[T]) -> list[R]:
        """In no order. A failure is raised once the work under way has ended."""
        if self.fan_out == 1 or len(values) < 2:
            return [work(value) for value in values]
        with ThreadPoolExecutor(self.fan_out) as threads:
            return list(threads.map(work, values))
