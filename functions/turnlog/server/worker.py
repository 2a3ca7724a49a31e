"""One server process. Its settings come through the environment, as uvicorn's workers need."""

import ctypes
import gc
import os
import platform
import sys
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from importlib import import_module

from fastapi import FastAPI

from turnlog import local
from turnlog.api import groups
from turnlog.api.admission import THREADS
from turnlog.api.app import create_app
from turnlog.api.endpoint import Served
from turnlog.core.base.service import Service
from turnlog.hosting import cors, logs, services, sweeper_thread
from turnlog.mcp import route as mcp
from turnlog.server import probes
from turnlog.server.metrics import Metrics
from turnlog.server.pacing import Pacing

# A thread that wants the interpreter waits this long for a busy one, after each call that it makes.
_SWITCH_SECONDS = 0.0003
_M_MMAP_THRESHOLD, _MAPPED_BYTES = -3, 160 * 1024
# What only some Lambda functions need is imported late. Here that would hold up every request.
_LATE_IMPORTS = "pyrate_limiter", "turnlog.core.memory.entry_index", "turnlog.core.recall.searching"


def app() -> FastAPI:
    logs.configure(os.environ)
    sys.setswitchinterval(_SWITCH_SECONDS)
    if platform.libc_ver()[0] == "glibc":
        # Or it raises this to 32 MiB, and each thread's heap keeps the large buffers that it frees.
        ctypes.CDLL(None).mallopt(_M_MMAP_THRESHOLD, _MAPPED_BYTES)
    for name in _LATE_IMPORTS:
        import_module(name)
    service, metrics, threads = _service(), Metrics(), ThreadPoolExecutor(THREADS)

    def observe(served: Served) -> None:
        metrics.request(served)
        logs.request(served)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        gc.freeze()  # or each full collection would walk every module, in the middle of a request
        with threads, sweeper_thread.in_background(service, metrics.sweep):
            yield
        services.close(service)

    routes = groups.everything(probes.routes_for(service, metrics), mcp.routes)
    local_only = services.reads_inline(service)
    served = create_app(service, routes, threads=threads, inline_reads=local_only, observe=observe)
    cors.allow(served, os.environ)
    served.add_middleware(Pacing)
    served.router.lifespan_context = lifespan
    return served


def _service() -> Service:
    location = os.environ.get("TURNLOG_TABLE") or local.table_path()
    return services.create(location, admin_token=os.environ.get("TURNLOG_ADMIN_TOKEN") or None)
