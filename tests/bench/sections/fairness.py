"""One bound token loads a server, while another actor takes turns and a probe polls."""

import asyncio
import json
import os
import re
import shutil
import socket
import sqlite3
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path
from typing import NamedTuple

from tests.bench import hogs, seeds
from tests.bench.hogs import Peer
from tests.bench.results import MismatchError, Section, check, figure
from tests.support.engines import HOST, dynalite
from tests.support.partitions import partitioned
from tests.support.servers import BASE, server_process
from turnlog import Client, errors, limits, local

TARGET_MS = 100
CAP_MIB = 1024  # the bound that docs/limits.md states. A server that passes it is killed
_PAUSE_SECONDS = 0.02
_PATIENCE_SECONDS = 90  # for a load that runs to its end
_OTHER = f"{BASE}/session-stores/other/sessions/s"
_CANCELS = """
import asyncio, sys, time, turnlog
async def main():
    client = turnlog.AsyncClient(sys.argv[1], "token")
    await asyncio.wait([asyncio.create_task(client.append("chats", "s", [1]))], timeout=0.2)
    print(time.monotonic())
asyncio.run(main())
"""


class Case(NamedTuple):
    name: str
    hog: Callable
    seed: Callable | None = None  # of a SQLite file. Without one, the table is dynalite
    seconds: float = _PATIENCE_SECONDS
    throttled: float = 0  # the share of the table's calls
    as_admin: bool = False
    space: Callable | None = None  # says what became of the file, given a gauge of its growth


def _cases():
    sessions, items, long = seeds.sessions, seeds.items, seeds.long_session
    return [
        Case("200 searches of 44 KB at once, on 3,000 entries", hogs.searches, seeds.entries, 3),
        Case("150 memory writes at once, on dynalite", hogs.memory_writes),
        Case(
            "50 memory writes at once, 20% of table calls throttled",
            lambda peer: hogs.memory_writes(peer, 50),
            throttled=0.2,
        ),
        Case("70 lists by metadata at once, over 50,000 sessions", hogs.lists, sessions, 8),
        Case("An admin deletes those", hogs.store_deletion, sessions, 13, as_admin=True),
        Case("40 unread replies of 32 MiB, 20 uploads stalled at 63", hogs.stalls, items, 3),
        Case("Reads of a 32 MiB item", hogs.large_reads, items, 3),
        Case("300 unread pages of 4 MB, from the cache", hogs.unread_pages, long, 3),
        Case("8 readers of such a page, of 10,000 items", hogs.page_reads, long, 3),
        Case("8 readers of a state of 200,000 keys", hogs.state_reads, long, 3),
        Case("Appends of a 32 MiB item", hogs.large_writes(), items, 4),
        Case(
            "50 searches of 99,900 entries of 530 characters",
            hogs.repeated_searches(hogs.words),
            seeds.most_entries,
        ),
        Case(
            "50 searches of 59 MiB of Chinese", hogs.repeated_searches(hogs.chinese), seeds.chinese
        ),
        Case("20,000 `user:` keys set and removed, then 1,000 reads", hogs.state_churn, items),
        Case("60 forks of 8 MiB", hogs.forks, items, space=_after_erasure),
        Case("2,000 clears of an empty session", hogs.empty_clears, items, space=_after_clears),
        Case(
            f"{hogs.SMALL} sessions of two items",
            hogs.small_sessions,
            seeds.nothing,
            space=_against(hogs.small_session),
        ),
        Case(
            f"{hogs.SMALL} small memory entries",
            hogs.small_entries,
            seeds.nothing,
            space=_against(hogs.small_entry),
        ),
    ]


async def fairness(run, only=""):
    header = ["One caller's load", "Its replies", "Seconds", "To its first OK"]
    rows = [
        [*header, "Other's turn, p50, ms", "p99", "`/health`, slowest, ms", "Peak RSS, MiB", ""]
    ]
    space, client = [["After", "The SQLite file"]], [["The client, by default", "Seconds"]]
    # It only waits, so it does so beside the loads.
    hung = re.search(only, "The client") and asyncio.create_task(asyncio.to_thread(_hung))
    for case in (case for case in _cases() if re.search(only, case.name)):
        with ExitStack() as stack:
            server = _serve(run, case, stack)
            before = case.space and _file_bytes(run)
            rows.append([case.name, *await _measure(case, server)])
            if case.space:
                space.append([case.name, case.space(lambda b=before: _file_bytes(run) - b, server)])
    if hung:
        with ExitStack() as stack:
            plain = _not_tls(_serve(run, Case("", None, seeds.nothing), stack))
        client += [
            ["Gives up on a server that never answers", figure(await hung)],
            ["Lets its program exit, once a request to that server is cancelled", figure(_exit())],
            ["Says that a server does not speak TLS", figure(plain)],
        ]
    return Section(tables=[rows, space, client])


def _serve(run, case, stack):
    env, folder = {"TURNLOG_EMBEDDING_MODEL": "none"}, run.scratch / "fairness"
    stack.callback(shutil.rmtree, folder, ignore_errors=True)
    if case.seed is None:
        engine = stack.enter_context(dynalite())
        if case.throttled:
            engine = stack.enter_context(partitioned(engine))
        server = stack.enter_context(
            server_process(env=env | engine.env | {"TURNLOG_DATA": folder})
        )
        with Client(server.url, server.token) as client:
            _open_stores(client)
        if case.throttled:
            engine.partitions.throttled_share = case.throttled
        return server
    if not (seeded := run.scratch / case.seed.__name__).exists():
        with Client(data=seeded) as client:
            _open_stores(client)
            case.seed(client, seeded)
    shutil.copytree(seeded, folder)
    with local.table_path(folder).open("rb") as copy:
        os.fsync(copy)  # or the server's first sync would write all of it, while writers wait
    return stack.enter_context(server_process("--data", folder, env=env))


def _open_stores(client):
    for store in ("chats", "other", "memory-stores/notes"):
        client.create_store(store)
    client.create_session("other", "s", actor_id="bob")


async def _measure(case, server):
    with Client(server.url, server.token) as admin:
        stores = ["chats", "other", "notes"]
        ann, bob = (admin.create_token(actor_id=a, stores=stores).token for a in ("ann", "bob"))
    hog = Peer(server.port, server.token if case.as_admin else ann)
    other, probe = Peer(server.port, bob), Peer(server.port, "")
    turn = [
        other.asking(f"{_OTHER}/items:append", {"items": [{"data": "Hello."}]}),
        other.asking(f"{_OTHER}/items"),
    ]
    await other.in_turn(turn * 5)
    turns, probes, started = [], [], time.perf_counter()
    tasks = [
        asyncio.create_task(_poll(other, turn, turns)),
        asyncio.create_task(_poll(probe, [probe.asking("/health")], probes)),
        asyncio.create_task(_cap(server)),
        asyncio.create_task(case.hog(hog)),
    ]
    done, _ = await asyncio.wait(tasks, timeout=case.seconds, return_when=asyncio.FIRST_COMPLETED)
    ended = time.perf_counter()
    for task in done:
        task.result()
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
    peak = _status_mib(server, "VmHWM")
    for peer in (hog, other, probe):
        peer.close()
    check(case.throttled or set(other.statuses), case.throttled or {200}, "The other's statuses")
    turns.sort()
    p50, p99 = turns[len(turns) // 2], turns[len(turns) * 99 // 100]
    verdict = "met" if max(p99, *probes) < TARGET_MS and peak < CAP_MIB else "**missed**"
    replies = ", ".join(
        f"{count:,} OK" if status == 200 else f"{count:,} with status {status}"
        for status, count in sorted(hog.statuses.items())
    )
    first = figure(hog.first_success - started) if hog.first_success else ""
    figures = [figure(ended - started), first, *map(figure, (p50, p99, max(probes), peak))]
    return [replies or "none read", *figures, "no target" if case.throttled else verdict]


async def _poll(peer, texts, milliseconds):
    """A round that is cut off counts too, for as long as it had taken."""
    connection = await peer.connect()
    while True:
        started = time.perf_counter()
        try:
            for text in texts:
                await peer.ask(connection, text)
        finally:
            milliseconds.append((time.perf_counter() - started) * 1000)
        await asyncio.sleep(_PAUSE_SECONDS)


async def _cap(server):
    while _status_mib(server, "VmRSS") < CAP_MIB:
        await asyncio.sleep(_PAUSE_SECONDS)
    server.kill()
    raise MemoryError(f"The server passed {CAP_MIB} MiB.")


def _status_mib(server, field):
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(re.search(rf"{field}:\s*(\d+)", status)[1]) / 1024


def _file_bytes(run):
    """As it will be once its write-ahead log has been emptied."""
    with closing(sqlite3.connect(local.table_path(run.scratch / "fairness"))) as db:
        query = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
        return db.execute(query).fetchone()[0]


def _after_clears(growth, server):
    with Client(server.url, server.token) as admin:
        records = len(list(admin.list_audit_records(action="session.clear")))
    return f"grew by {growth() // limits.KIB:,} KiB, and has {records:,} audit records of them"


def _against(value):
    def say(growth, _):
        raw = sum(len(json.dumps(value(number))) for number in range(hogs.SMALL))
        return f"grew by {growth() / raw:.1f} times the {raw // limits.KIB} KiB of content"

    return say


def _after_erasure(growth, server):
    grown = growth()
    with Client(server.url, server.token) as admin:
        admin.erase_actor("ann")
    freed = grown - growth()
    return f"grew by {grown // limits.MIB} MiB; erasing the actor freed {freed // limits.MIB} MiB"


def _seconds_to_fail(url, cause):
    started = time.monotonic()
    try:
        with Client(url, "token") as client:
            client.append("chats", "s", [1])
    except errors.TurnlogError as error:
        check(cause in str(error), True, "The client's error")
        return time.monotonic() - started
    raise MismatchError("The client did not fail.")


def _hung():
    with socket.create_server((HOST, 0)) as silent:
        return _seconds_to_fail(f"http://{HOST}:{silent.getsockname()[1]}", "No answer")


def _not_tls(server):
    return _seconds_to_fail(server.url.replace("http:", "https:"), "does not speak TLS")


def _exit():
    with socket.create_server((HOST, 0)) as silent:
        command = [sys.executable, "-c", _CANCELS, f"http://{HOST}:{silent.getsockname()[1]}"]
        cancelled = float(subprocess.check_output(command))
        return time.monotonic() - cancelled
