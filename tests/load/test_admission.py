"""A caller holds a bounded share of the threads, and of the bytes in flight."""

import asyncio
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from tests.load.conftest import Gate, until
from tests.support.api import SessionStore, noise, ok, refused
from tests.support.memory import MemoryStore
from tests.support.servers import BASE, Server
from turnlog import limits
from turnlog.api import admission, groups
from turnlog.api.app import create_app
from turnlog.api.routes import Request
from turnlog.log import reader
from turnlog.mcp import route as mcp
from turnlog.server.connections import Connection
from turnlog.server.pacing import STARTS, Pacing


@pytest.fixture
def server(sqlite_table):
    running = Server(sqlite_table)
    running.app = create_app(
        running.service,
        groups.everything(mcp.routes),
        threads=ThreadPoolExecutor(40),
        inline_reads=True,
    )
    running.protocol = Connection
    with running:
        SessionStore.create(running.http).session("other", "bob")
        yield running


@pytest.fixture
def session(server):
    token = server.mint(actor_id="ann", stores=["chats"])
    return SessionStore(server.client(token)).session()


def users(server):
    return sum(lane.users for lane in list(server.app.state.admission.lanes.values()))


def in_flight(server):
    return sum(dict(server.app.state.admission.bytes).values())


def connected(server):
    peer = socket.socket()
    peer.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    peer.settimeout(30)
    peer.connect(("127.0.0.1", int(server.url.rpartition(":")[2])))
    return peer


def raw(server, session, method, path, length=0):
    """A socket that has sent a request's head."""
    (peer := connected(server)).sendall(
        f"{method} {BASE}{session.path}/{path} HTTP/1.1\r\nHost: x\r\nContent-Length: {length}\r\n"
        f"Authorization: {session.http.headers['authorization']}\r\n\r\n".encode()
    )
    return peer


def takes_a_turn(server):
    other = SessionStore(server.http)["other"]
    other.append(text := noise(300_000))
    assert other.page(page_size=1)["session_items"][0]["data"] == text
    ok(server.client(None, "").get("/health"))


def test_an_actors_slow_reads_hold_two_threads_whichever_token_they_use(server, session, pool):
    second = SessionStore(server.client(server.mint(actor_id="ann", stores=["chats"])))
    second.ids()
    server.table.before = gate = Gate("listed")
    lists = [pool.submit(store.ids) for store in (session.store, second) * 30]
    until(lambda: users(server) == 60 and len(gate.stopped) == admission.BOUND_READS)
    takes_a_turn(server)
    assert len(gate.stopped) == admission.BOUND_READS
    gate.opened.set()
    assert [each.result() for each in lists] == [["s1"]] * 60
    assert not users(server)


def test_waiters_for_an_actors_lock_gain_no_threads_from_new_tokens(server, session, pool):
    tokens = [server.mint(actor_id="ann", stores=["chats"]) for _ in range(6)]
    sessions = [SessionStore(server.client(token))["s1"] for token in tokens]
    server.table.before = gate = Gate("put_if")
    appends = [pool.submit(each.append, "Hello.") for each in sessions * admission.WRITES]
    until(lambda: users(server) == 48 and len(server.app.state.admission.lanes) == 1)
    until(lambda: gate.stopped)
    server.table.before = None
    takes_a_turn(server)  # on a pool of 40
    gate.opened.set()
    assert len({each.result()["revision"] for each in appends}) == 48


def test_a_backends_writes_to_one_session_leave_room_for_its_others(server, session, pool):
    busy = SessionStore(server.http)["s1"]
    server.table.before = gate = Gate("put_if")
    appends = [pool.submit(busy.append, number) for number in range(60)]
    until(lambda: users(server) == 60 + admission.WRITES and gate.stopped)
    server.table.before = None
    takes_a_turn(server)
    gate.opened.set()
    assert len({each.result()["revision"] for each in appends}) == 60


def test_a_full_line_is_refused_at_once(server, session, pool, monkeypatch):
    monkeypatch.setattr(admission, "WAITING", 3)
    server.table.before = gate = Gate("listed")
    lists = [pool.submit(session.store.ids) for _ in range(5)]
    until(lambda: users(server) == 5)
    refused(reply := session.http.get(f"{session.store.path}/sessions"), 429, "at once")
    assert reply.headers["Retry-After"] == "1"
    gate.opened.set()
    assert all(each.result() for each in lists)


@pytest.mark.slow
def test_stalled_uploads_hold_one_claim_and_time_out(server, session, monkeypatch):
    monkeypatch.setattr(limits, "STALL_SECONDS", 2)
    monkeypatch.setattr(admission, "WAIT_SECONDS", 1)
    with ExitStack() as stack:
        size = 63 * limits.MIB
        peers = [
            stack.enter_context(raw(server, session, "POST", "items:append", size))
            for _ in range(5)
        ]
        until(lambda: in_flight(server) == size)
        takes_a_turn(server)
        assert sorted(peer.recv(12)[-3:] for peer in peers) == [b"408", *[b"429"] * 4]
    assert (in_flight(server), users(server)) == (0, 0)


@pytest.mark.slow
def test_a_reply_that_is_never_read_is_dropped(server, session, monkeypatch):
    session.append("x" * (size := 20 * limits.MIB), echo=False)
    monkeypatch.setattr(limits, "STALL_SECONDS", 1)
    with raw(server, session, "GET", "items"), raw(server, session, "GET", "items"):
        until(lambda: users(server) == 2 and in_flight(server))
        assert size < in_flight(server) < size + 1000
        until(lambda: not (in_flight(server) or users(server)))


def test_what_an_mcp_tool_reads_counts_as_bytes_in_flight(server):
    MemoryStore.create(server.http).add("/a", "tea " + noise(size := 600_000))
    http = server.client(server.mint(actor_id="ann", stores=["notes"]), base="")
    call = {"name": "recall", "arguments": {"query": "tea"}}
    body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call}
    server.forget()
    held = []
    server.table.before = lambda *_: held.append(in_flight(server))
    reply = http.post("/mcp?memory_store=notes", json=body, headers={"Accept": "application/json"})
    assert "/a: tea" in reply.text
    assert max(held) > size


@pytest.mark.parametrize(
    "start",
    [
        b"GET /health HTTP/1.1\r\nHost: x\r\nSlow: ",
        b"GET /health HTTP/1.1\r\nHost: x\r\n\r\nGET /",
        b"POST /nowhere HTTP/1.1\r\nHost: x\r\nContent-Length: 1000000\r\n\r\n",
    ],
)
def test_a_request_that_drips_is_dropped(server, monkeypatch, start):
    monkeypatch.setattr(limits, "STALL_SECONDS", 0.1)
    with connected(server) as peer:
        peer.sendall(start)
        with pytest.raises(ConnectionError):
            until(lambda: peer.sendall(b"x"))


def test_headers_that_come_in_pieces_leave_no_time_out_behind(server, monkeypatch):
    monkeypatch.setattr(limits, "STALL_SECONDS", 1)
    with connected(server) as peer:
        for pause in (1.1, 0):
            peer.sendall(b"GET /health HTTP/1.1\r\n")
            time.sleep(0.02)
            peer.sendall(b"Host: x\r\n\r\n")
            until(lambda: b"200 OK" in peer.recv(1000))
            time.sleep(pause)


def test_a_connection_that_sends_nothing_is_closed(server):
    server._server.config.timeout_keep_alive = 0.05
    with connected(server) as peer:
        assert peer.recv(1) == b""


def test_headers_past_their_limit_are_refused(server):
    with connected(server) as peer:
        peer.sendall(b"GET /health HTTP/1.1\r\nLong: ".ljust(limits.HEAD_BYTES + 1, b"x"))
        assert b"headers may take 131072 bytes" in peer.recv(1000)


@pytest.mark.parametrize(("excess", "reply"), [(0, b"200 OK"), (1, b"URL may take 65535 bytes")])
def test_a_url_past_its_limit_is_refused_with_the_reason(server, excess, reply):
    with connected(server) as peer:
        url = b"/health?a=".ljust(limits.URL_BYTES + excess, b"x")
        peer.sendall(b"GET " + url + b" HTTP/1.1\r\nHost: localhost\r\n\r\n")
        assert reply in peer.recv(1000)


async def test_a_request_does_not_wait_for_the_whole_of_anothers_burst():
    started = []

    async def app(scope, *_):
        started.append(scope["headers"])

    paced, ann, bob = Pacing(app), *([(b"authorization", b"Bearer " + t)] for t in (b"a", b"b"))
    await asyncio.gather(*(paced({"headers": h}, None, None) for h in [ann] * 100 + [bob, []]))
    assert started == [ann] * STARTS + [bob, []] + [ann] * (100 - STARTS)


@pytest.mark.parametrize(("size", "on_loop"), [(100_000, True), (300_000, False)])
def test_only_small_reads_run_on_the_event_loop(server, session, size, on_loop):
    session.append(text := noise(size))
    server.service.blocks.__init__(0)
    threads = []
    server.table.before = lambda *_: threads.append(threading.current_thread().name)
    assert session.data() == [text]
    assert threads[-1].startswith("ThreadPoolExecutor") != on_loop


def on_a_thread(server, read):
    """Whether `read` ended on one, with everything cached."""
    read()
    threads = []
    server.table.before = lambda *_: threads.append(threading.current_thread().name)
    read()
    return threads[-1].startswith("ThreadPoolExecutor")


@pytest.mark.parametrize(("count", "size"), [(2000, 1), (3, 100_000)])
def test_a_large_page_leaves_the_event_loop_though_it_is_cached(server, session, count, size):
    session.append(*[noise(size)] * count)
    assert on_a_thread(server, lambda: session.page(max_items=count))
    assert not on_a_thread(server, lambda: session.page(max_items=2))


@pytest.mark.parametrize("value", [noise(300_000), " " * 300_000], ids=["blob", "in the head"])
def test_large_state_leaves_the_event_loop_though_it_is_cached(server, session, value):
    session.append(state_delta={"key": value})
    assert on_a_thread(server, session.state)
    assert not on_a_thread(server, session.get)


def test_a_search_by_time_in_a_long_session_leaves_the_event_loop(server, session):
    session.append(*range(2000))
    http = server.client(base="/v1beta1/reasoningEngines/chats/sessions/s1")
    since = {"filter": 'timestamp>="2000-01-01T00:00:00Z"'}
    assert on_a_thread(server, lambda: ok(http.get("/events", params={"pageSize": 1} | since)))
    assert not on_a_thread(server, lambda: ok(http.get("/events", params={"pageSize": 1})))


def test_a_session_that_is_loaded_whole_is_claimed_whole(server, session, monkeypatch):
    monkeypatch.setattr(reader, "_RUN_BYTES", 300_000)
    session.append(*[{"role": "user", "content": noise(100_000)}] * 20)
    server.forget()
    held = []
    server.table.before = lambda *_: held.append(in_flight(server))
    body = {"query": "tea", "actor_id": "ann"}
    ok(session.http.post(f"{session.store.path}/sessions:search", json=body))
    assert max(held) > 1_500_000


async def test_of_a_callers_requests_only_one_grows_past_its_share():
    shared, operation = admission.Admission(), SimpleNamespace(public=True, reads=False)
    tickets = [admission.Ticket(shared, operation, Request("", {}, b"", {})) for _ in range(3)]
    for ticket in tickets:
        await ticket.reserve(limits.MIB)
    growing = [asyncio.create_task(ticket.reserve(100 * limits.MIB)) for ticket in tickets]
    for left, ticket, task in zip((2, 1, 0), tickets, growing, strict=True):
        await task
        await ticket.reserve(110 * limits.MIB)  # it must not wait for those that wait for it
        assert shared.bytes.total() == (110 + left) * limits.MIB
        ticket.close()


@pytest.mark.parametrize("body", [b"{}", [b"{}"]], ids=["whole", "chunked"])
def test_unknown_tokens_share_a_few_threads(server, session, pool, body):
    strangers = [server.client(f"tl_{number:048x}") for number in range(45)]
    server.table.before = gate = Gate("get", "get_many")
    replies = [
        pool.submit(each.post, f"{session.path}/items:clear", content=body) for each in strangers
    ]
    until(lambda: len(server.app.state.admission.lanes) >= 45 and len(gate.stopped) >= 32)
    server.table.before = None
    try:
        pool.submit(takes_a_turn, server).result(10)  # on a pool of 40
    finally:
        gate.opened.set()
    assert {each.result().status_code for each in replies} == {401}


def test_a_read_that_moves_to_a_thread_counts_once(server, session):
    session.append(text := noise(300_000))
    server.service.rates.__init__(requests_per_minute=8)
    assert [session.data(), session.data()] == [[text]] * 2
    refused(session.http.get(f"{session.path}/items"), 429, "a minute")


def test_a_read_larger_than_the_whole_budget_runs_alone(server, session, monkeypatch):
    session.append(text := noise(600_000))
    monkeypatch.setattr(admission, "BYTES", 400_000)
    monkeypatch.setattr(admission, "_SPARE_BYTES", 100_000)
    assert session.data() == [text]
    until(lambda: not in_flight(server))


def test_a_chunked_body_with_no_token_holds_no_place(server):
    with connected(server) as peer:
        head = b"GET /.well-known/databricks-config HTTP/1.1\r\nHost: x\r\n"
        peer.sendall(head + b"Transfer-Encoding: chunked\r\n\r\n10001\r\n" + b"x" * 0x10001)
        assert peer.recv(12).endswith(b"413")
    assert not users(server)
