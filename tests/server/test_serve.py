"""`turnlog serve` as an operator meets it: probes, metrics, logs, CORS and shutdown."""

import http.client
import json
import os
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support.api import SessionStore, ok, refused
from tests.support.servers import ADMIN_TOKEN, BASE, TURNLOG, http_client, server_process

ORIGIN = "https://app.example"


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    env = {"TURNLOG_CORS_ORIGINS": ORIGIN}
    with (
        (folder / "log").open("wb") as log,
        server_process("--data", folder, "--workers", 2, env=env, log=log) as server,
        http_client(server.url) as server.http,
        http_client(server.url, base="") as server.root,
    ):
        server.log = folder / "log"
        server.store = SessionStore.create(server.http, "private-store")
        yield server


def total(text, name, **labels):
    samples = (s for family in text_string_to_metric_families(text) for s in family.samples)
    return sum(s.value for s in samples if s.name == name and labels.items() <= s.labels.items())


def test_probes_need_no_token(served):
    with http_client(served.url, None, "") as stranger:
        assert ok(stranger.get("/health")) == {"status": "ok"}
        assert ok(stranger.get("/ready")) == {"status": "ready"}


def test_the_description_has_the_servers_own_routes(served):
    paths = ok(served.root.get("/openapi.json"))["paths"]
    assert paths["/ready"]["get"]["security"] == []
    assert "security" not in paths["/metrics"]["get"]  # so the document's, which asks for a token


def test_metrics_take_any_token_but_an_actors(served):
    def scrape(token):
        with http_client(served.url, token, "") as client:
            return client.get("/metrics")

    def mint(**limits):
        return ok(served.http.post("/tokens", json={"principal": "p", **limits}))["token"]

    refused(scrape(None), 401)
    refused(scrape(mint(actor_id="ann")), 403)
    assert "turnlog_requests_total" in scrape(mint(read_only=True)).text


def test_every_worker_reports_the_counts_of_all(served):
    session = served.store.session("counted")

    def send(method, path):
        with http_client(served.url, base="") as fresh:  # a new connection may meet any worker
            return fresh.request(method, path, json={}).raise_for_status().text

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(send, ["POST"] * 100, [f"{BASE}{session.path}/items:pop"] * 100))
        scrapes = list(pool.map(send, ["GET"] * 16, ["/metrics"] * 16))
    for text in scrapes:
        assert total(text, "turnlog_requests_total", operation="pop_item", status="200") == 100
        assert total(text, "turnlog_request_seconds_count", operation="pop_item") == 100
        assert total(text, "turnlog_table_calls_total", operation="pop_item") >= 100
        assert "private" not in text


def test_the_log_has_the_replys_request_id_and_nothing_of_the_caller(served):
    session = served.store.session("private-session", "private-actor")
    reply = session.post("append", items=[{"data": "private words"}])
    served.http.get("/private-path", params={"q": "private"})
    text = served.log.read_text()
    [line] = [
        json.loads(each) for each in text.splitlines() if reply.headers["x-request-id"] in each
    ]
    assert (line["operation"], line["status"], line["conflicts"]) == ("append_items", 200, 0)
    assert line["table_calls"] > 0
    assert line["milliseconds"] > 0
    assert "private" not in text
    assert ADMIN_TOKEN not in text


def test_only_a_listed_origin_is_allowed(served):
    def allowed(origin):
        reply = served.http.get("/session-stores", headers={"origin": origin})
        return reply.headers.get("access-control-allow-origin")

    assert allowed(ORIGIN) == ORIGIN
    assert allowed("https://other.example") is None


def test_a_bad_setting_is_named_before_any_worker_starts(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = str(probe.getsockname()[1])
    command = [TURNLOG, "serve", "--data", tmp_path, "--port", port, "--workers", "2"]
    env = os.environ | {"TURNLOG_CORS_ORIGINS": "app.example"}
    result = subprocess.run(command, env=env, capture_output=True, text=True, timeout=60)
    assert result.returncode != 0
    assert "TURNLOG_CORS_ORIGINS" in result.stderr
    assert "Traceback" not in result.stderr


@pytest.mark.parametrize("workers", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_a_shutdown_finishes_the_request_under_way(tmp_path, workers):
    data, scratch = tmp_path / "data", tmp_path / "tmp"
    scratch.mkdir()
    with server_process(
        "--data", data, "--workers", workers, env={"TMPDIR": str(scratch)}
    ) as server:
        with http_client(server.url) as client:
            session = SessionStore.create(client).session()
        body = b'{"items": [{"data": "last words"}]}'
        connection = socket.create_connection(("127.0.0.1", server.port))
        connection.sendall(
            f"POST {BASE}{session.path}/items:append HTTP/1.1\r\nHost: x\r\n"
            f"Authorization: Bearer {ADMIN_TOKEN}\r\nExpect: 100-continue\r\n"
            f"Content-Length: {len(body)}\r\n\r\n".encode()
        )
        assert connection.recv(100).startswith(b"HTTP/1.1 100")
        server.process.terminate()
        time.sleep(1)
        connection.sendall(body)
        with connection, http.client.HTTPResponse(connection) as reply:
            reply.begin()
            assert (reply.status, json.load(reply)["item_count"]) == (200, 1)
        server.process.wait(30)
    assert list(scratch.iterdir()) == []
    if workers == 1:  # workers that close at the same moment may each leave the log to the other
        assert [path.name for path in data.iterdir()] == ["turnlog.sqlite3"]
