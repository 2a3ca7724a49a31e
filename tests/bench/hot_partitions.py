"""The ceilings that short sessions and `app:` state set, from counts of table calls and units."""

import math
import tempfile
from collections import Counter
from contextlib import closing, contextmanager
from pathlib import Path

from tests.support.api import SessionStore, noise
from tests.support.servers import Server
from tests.support.tables import WRITES, row_bytes
from turnlog.core.base.shards import COUNT as SHARDS
from turnlog.table.contract import Row
from turnlog.table.sqlite import SqliteTable

_SESSIONS = 100
_APP_BYTES, _LARGE_APP = 133_000, "`app:` state of 133 KB"


def ceilings(sweeper_calls_a_second):
    """Rows of a limit, its turns a second, and what lifts it."""
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(SqliteTable(Path(folder, "table"))) as table,
        Server(table) as server,
    ):
        store = SessionStore.create(server.http)
        short = {
            "that expire": _short_sessions(server, store, ttl_seconds=3600),
            "that stay": _short_sessions(server, store),
        }
        session = store.session("stateful")
        bare, _ = _state_loads(server, session)
        changes = {"Small `app:` state": _app_changes(server, session)}
        session.append(state_delta={"app:rules": noise(_APP_BYTES)})
        warm, cold = _state_loads(server, session)
        changes[_LARGE_APP] = _app_changes(server, session)
    return [
        *(
            row
            for kind, counts in short.items()
            for row in _of_short_sessions(kind, *counts, sweeper_calls_a_second)
        ),
        (
            "Loads with state, whether the store has no `app:` state or 133 KB that is cached: "
            "3,000 read units a second on its head",
            3000 / max(bare, warm),
            "more stores",
        ),
        (f"{_LARGE_APP}, if no instance ever has it cached", 3000 / cold, "less of it"),
        *(
            (
                f"{state}, changed each turn: 1,000 write units a second on its partition",
                1000 / units,
                "changing it less",
            )
            for state, units in changes.items()
        ),
    ]


def _of_short_sessions(kind, job_units, actor_units, sweeper_calls, sweeper_calls_a_second):
    short = f"Sessions of one turn {kind}"
    return [
        (
            f"{short}: the job queue's {SHARDS} partitions of 1,000 write units a second",
            SHARDS * 1000 / job_units,
            "more tables",
        ),
        (
            f"{short}, all of one actor, such as `default`: 1,000 write units a second on its list",
            1000 / actor_units,
            "more actors",
        ),
        (
            f"{short}: one sweeper; beyond it, its jobs wait",
            sweeper_calls_a_second / sweeper_calls,
            "more sweepers",
        ),
    ]


@contextmanager
def _write_units(server):
    """By partition. A write or a delete costs the larger of the old row and the new."""
    units, sizes = Counter(), {}

    def count(name, args):
        for each in (args[0] if name.endswith("_many") else args[:1]) if name in WRITES else ():
            key, size = (each.key, row_bytes(each)) if isinstance(each, Row) else (each, 1)
            units[key.partition] += math.ceil(max(size, sizes.get(key, 0)) / 1024)
            sizes[key] = size

    server.table.after = count
    yield units
    server.table.after = None


def _short_sessions(server, store, **expiry):
    """For each: write units in the job queue and its actor's directory; the sweeper's calls."""
    with _write_units(server) as units:
        for number in range(_SESSIONS):
            store.session(f"s{number}", **expiry).append("Hello.", "Hello to you.")
        with server.table.metered() as usage:
            server.settle()
            server.clock.advance(3600)
            server.settle()
    assert len(store.ids()) == (0 if expiry else _SESSIONS)
    queued, listed = (sum(units[p] for p in units if p.startswith(kind)) for kind in ("j#", "a#"))
    return queued / _SESSIONS, listed / _SESSIONS, len(usage.calls) / _SESSIONS


def _state_loads(server, session):
    """Read units on its busiest partition for one load, with a warm cache and with none."""
    units = []
    for prepare in (session.state, server.forget):
        prepare()
        rows = []
        server.table.after = lambda name, args, rows=rows: rows.extend(
            args[0] if name == "get_many" else args[:1] if name == "get" else ()
        )
        session.state()
        server.table.after, by_partition = None, Counter()
        for key in rows:
            row = server.table.get(key)
            by_partition[key.partition] += math.ceil(row_bytes(row) / 4096) if row else 1
        units.append(max(by_partition.values()))
    return units


def _app_changes(server, session):
    """Write units on its busiest partition for a change of one small key, which rewrites it all."""
    with _write_units(server) as units:
        session.append(state_delta={"app:count": 0})  # so that the old rows' sizes are known
        units.clear()
        session.append(state_delta={"app:count": 1})
    return max(units.values())
