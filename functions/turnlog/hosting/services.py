"""Making the `Service` of a server, a Lambda function, a command or an embedded client."""

import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from turnlog.core.auth import identity
from turnlog.core.base import rates
from turnlog.core.base.service import Service
from turnlog.hosting import DYNAMODB_FAN_OUT
from turnlog.table import OpenTable, open_table
from turnlog.table.contract import Key, TableError

if TYPE_CHECKING:
    from turnlog.models import Models

BACKGROUND_THREADS = 4


def create(location: str | Path, **settings: Any) -> Service:
    """`location` is as for `open_table`, and `settings` are the service's other fields."""
    provider = identity.from_settings(os.environ)
    fan_out = 1 if isinstance(location, Path) else DYNAMODB_FAN_OUT
    settings.setdefault("models", cache(partial(_models, dict(os.environ))))
    settings.setdefault("background", ThreadPoolExecutor(BACKGROUND_THREADS, "turnlog-seal"))
    settings.setdefault("rates", rates.from_settings(os.environ))
    return Service(open_table(location), identity=provider, fan_out=fan_out, **settings)


def _models(settings: dict[str, str]) -> "Models":
    from turnlog.hosting import secrets
    from turnlog.models import from_settings

    secret_id = settings.get("TURNLOG_MODEL_KEY_SECRET", "").strip()
    return from_settings(settings, partial(secrets.model_key, secret_id) if secret_id else None)


def checked(service: Service) -> Service:
    """A missing table or setting shows here, by its own name. The table is then closed."""
    try:
        service.table.get(Key("-", "-"))
    except TableError:
        cast(OpenTable, service.table).close()
        raise
    return service


def reads_inline(service: Service) -> bool:
    """Whether an event loop may run a short read. Checking a JWT may have to fetch keys."""
    from turnlog.table.sqlite import SqliteTable

    return isinstance(service.table, SqliteTable) and service.identity is None


def close(service: Service) -> None:
    if service.background:
        service.background.shutdown(cancel_futures=True)
    with closing(cast(OpenTable, service.table)) as table, suppress(TableError):
        table.release_space()
