"""What one instance of a function keeps between invocations."""

import os

from turnlog import limits
from turnlog.cache import Cache
from turnlog.core.base.service import Service
from turnlog.hosting import logs, services

_RESERVED_MIB = 256  # for the code, and one request with the largest item
_LEAST_SPARE_MIB = 32


def start() -> Service:
    logs.configure(os.environ)
    memory_mib = int(os.environ.get("AWS_LAMBDA_FUNCTION_MEMORY_SIZE", 1024))
    spare = max(memory_mib - _RESERVED_MIB, _LEAST_SPARE_MIB) * limits.MIB
    return services.create(
        os.environ["TURNLOG_TABLE"],
        body_bytes=limits.LAMBDA_BODY_BYTES,
        reply_bytes=limits.PAGE_BYTES,
        background=None,  # an instance is frozen once it has replied
        blocks=Cache(spare // 4),
        heads=Cache(spare // 32),
        access=Cache(spare // 32),
        memories=Cache(spare // 2),
    )
