"""The sweeper: leases, back-off, fairness and cost."""

import logging
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.api import SessionStore, noise, ok
from tests.support.tables import content_rows
from turnlog.core import sweeper
from turnlog.core.auth.store_record import Kind, StoreRef
from turnlog.core.base.caller import SYSTEM
from turnlog.core.base.context import RequestContext
from turnlog.core.base.service import Service
from turnlog.core.jobs import queue
from turnlog.core.sessions import creation


class Probe(queue.Job, frozen=True, tag=1000):
    name: str
    store: str = ""

    def store_uid(self):
        return self.store

    def run(self, ctx):
        return self.act(ctx)


class LongProbe(Probe, frozen=True, tag=1001):
    seconds = 600


@pytest.fixture
def ran(monkeypatch):
    names = []
    for kind in (Probe, LongProbe):
        monkeypatch.setitem(queue.KINDS, kind.__struct_config__.tag, kind)
    monkeypatch.setattr(Probe, "act", lambda job, ctx: names.append(job.name), raising=False)
    return names


def enqueue(server, *jobs):
    ctx = RequestContext(server.service, SYSTEM)
    ctx.put_many([queue.row_of(ctx, job, ctx.now()) for job in jobs])


def test_a_job_that_fails_backs_off_alone_and_is_reported(sqlite_server, ran, monkeypatch, caplog):
    def act(job, _):
        ran.append(job.name)
        if job.name == "bad":
            raise KeyError("private text")

    monkeypatch.setattr(Probe, "act", act)
    enqueue(sqlite_server, Probe("bad"), Probe("good"))
    with caplog.at_level(logging.ERROR, "turnlog"):
        report = sweeper.sweep(sqlite_server.service)
    assert (sorted(ran), report.kinds) == (["bad", "good"], {"Probe": {"done": 1, "failed": 1}})
    assert "Probe failed on try 1 with KeyError" in caplog.text
    assert "private text" not in caplog.text.replace('raise KeyError("private text")', "")

    tries = []
    for _ in range(10):
        sqlite_server.clock.advance(4)
        tries.append(sweeper.sweep(sqlite_server.service).failed)
    assert tries == [0, 1, 0, 0, 1, 0, 0, 0, 0, 1]
    assert sweeper.sweep(sqlite_server.service).behind_seconds >= 40


def test_sweepers_share_the_jobs_and_run_each_once(sqlite_server, ran):
    enqueue(sqlite_server, *(Probe(str(number)) for number in range(600)))
    services = [Service(sqlite_server.table, sqlite_server.clock) for _ in range(3)]
    with ThreadPoolExecutor(3) as threads:
        reports = list(threads.map(sweeper.sweep, services))
    assert sorted(ran, key=int) == [str(number) for number in range(600)]
    assert sum(report.ran for report in reports) == 600
    assert content_rows(sqlite_server.table) == []


def test_a_dead_sweepers_job_is_taken_up_once_its_lease_ends(sqlite_server, ran, monkeypatch):
    enqueue(sqlite_server, Probe("one"))
    with monkeypatch.context() as patch, pytest.raises(SystemExit):  # noqa: PT012
        patch.setattr(Probe, "act", lambda *_: exit())
        sweeper.sweep(sqlite_server.service)
    assert sqlite_server.sweep().ran == 0
    sqlite_server.clock.advance(60)
    assert (sqlite_server.sweep().ran, ran) == (1, ["one"])


def test_a_long_job_keeps_its_lease_and_goes_on_after_a_requests_time(
    sqlite_server, ran, monkeypatch
):
    def act(job, ctx):
        sqlite_server.clock.advance(400)
        ran.append(sweeper.sweep(sqlite_server.service).ran)
        ctx.restart_deadline()
        ran.append(ctx.get(queue.pointer_to("none", queue.row_of(ctx, job).key)))

    monkeypatch.setattr(Probe, "act", act)
    enqueue(sqlite_server, LongProbe("long"))
    assert sweeper.sweep(sqlite_server.service, 100, overtime=0).ran == 0
    assert (sweeper.sweep(sqlite_server.service, 10).ran, ran) == (1, [0, None])


def test_a_store_with_a_long_queue_does_not_hold_up_another(sqlite_server, ran):
    enqueue(sqlite_server, *(Probe("busy", "a") for _ in range(1500)))
    sqlite_server.clock.advance(1)
    enqueue(sqlite_server, Probe("quiet", "b"))
    sqlite_server.sweep()
    assert (len(ran), ran.index("quiet") < 2) == (1501, True)


@pytest.mark.slow
def test_deleting_a_large_store_does_not_hold_up_an_expiry(sqlite_server, sqlite_store, caplog):
    SessionStore.create(sqlite_server.http, "large")
    for _ in range(700):
        ctx, new = (
            RequestContext(sqlite_server.service, SYSTEM),
            creation.NewSession(actor_id="ann"),
        )
        creation.create(ctx, StoreRef(Kind.SESSIONS, "large"), new)
    sqlite_server.settle()
    sqlite_store.session(ttl_seconds=1).append("perishable")

    def use_up_the_request(name, args):
        if name == "query" and args[0].partition.startswith("d#"):
            sqlite_server.table.before = None
            sqlite_server.clock.advance(3)

    sqlite_server.table.before = use_up_the_request
    ok(sqlite_server.http.delete("/session-stores/large"))
    (expiring,) = (row.key for row in sqlite_server.table.scan() if row.expires_at)
    heads = []
    sqlite_server.table.after = lambda name, args: (
        name == "put_if" and args[0].key.sort == "h" and heads.append(args[0].key)
    )
    with caplog.at_level(logging.INFO, "turnlog"):
        sqlite_server.sweep()
    assert (len(heads), heads.index(expiring) <= 300) == (701, True)
    assert "more parts of a deleted store" in caplog.text


@pytest.mark.parametrize("ttl_seconds", [60, 86400])
def test_expiring_a_small_session_takes_ten_table_calls_at_most(
    sqlite_server, sqlite_store, ttl_seconds
):
    for number in range(100):
        session = sqlite_store.session(f"s{number}", ttl_seconds=ttl_seconds)
        session.append(noise(1500))
        session.append("the first is now in a block")
    with sqlite_server.table.metered() as usage:
        for seconds in (181, ttl_seconds, 181):
            sqlite_server.clock.advance(seconds)
            sqlite_server.sweep()
    assert content_rows(sqlite_server.table) == []
    assert len(usage.calls) / 100 <= 10
