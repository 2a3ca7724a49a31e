"""Requests a second from one worker on SQLite."""

import json
import os
import subprocess
import sys
import uuid
from collections import defaultdict
from contextlib import contextmanager
from pathlib import Path
from statistics import median

import urllib3

from tests.bench import load, peers
from tests.bench.conversations import flat, take_items, text_of
from tests.bench.host import STORE, embedded, hosted, listening
from tests.bench.ours import turnlog
from tests.bench.results import Comparison, Section, check
from tests.bench.sides import APP, USER
from tests.bench.timing import interleaved
from tests.support.engines import HOST, free_port

SESSIONS = f"/api/2.0/agents/session-stores/{STORE}/sessions"
_OLDEST_FIRST = "order_by=create_time%20asc"


async def reads(run):
    section, folder = Section(), run.scratch / "api-server"
    with hosted(run, embedded(run)) as host, _adk_api_server(folder) as port:
        for count, target in [(30, 10), (300, 30)]:
            turns = take_items(run.conversations.turns(), count)
            peer = peers.on_sqlite(folder)["ADK"]
            await peer.start(turns)
            await turnlog(host, "ADK").start(turns)
            stored = next(iter(host.client.list_sessions(STORE, order_by="create_time"))).server_id
            google = f"/v1beta1/reasoningEngines/{STORE}/sessions/{stored}/events"
            places = {
                "Databricks": (host.port, f"{SESSIONS}/{stored}/items?{_OLDEST_FIRST}", host.token),
                "Google": (host.port, google, host.token),
                "peer": (port, f"/apps/{APP}/users/{USER}/sessions/{peer.id}", ""),
            }
            for name, place in places.items():
                check(_texts(_get(*place)), list(map(text_of, flat(turns))), f"{name}'s reply")
            rates = await _rates(run, {name: _same(*place) for name, place in places.items()})
            theirs = rates.pop("peer")
            section.comparisons += [
                Comparison(
                    f"{count} items, {name} dialect", "/s", r, "adk api_server", theirs, target
                )
                for name, r in rates.items()
            ]
    return section


async def requests(run):
    port, history = free_port(), take_items(run.conversations.turns(), 30)
    uvicorn = [sys.executable, "-m", "uvicorn", "tests.bench.empty_app:app", "--no-access-log"]
    uvicorn += ["--host", HOST, "--port", port, "--log-level", "warning"]
    with hosted(run, embedded(run)) as host, listening(uvicorn, port):
        side = turnlog(host, "OpenAI Agents")
        await side.start(history)
        newest = host.port, f"{SESSIONS}/{side.id}/items?page_size=3", host.token
        found = [item["data"] for item in _get(*newest)["session_items"]]
        check(found, flat(history)[:-4:-1], "The newest page")
        appends = _Appends(run, host)
        sides = {"empty": _same(port, "/"), "read": _same(*newest), "append": (host.port, appends)}
        rates = await _rates(run, sides)
        appends.verify()
    theirs = "an empty `def` route", rates["empty"]
    return Section(
        [
            Comparison("Append one item", "/s", rates["append"], *theirs, 0.25),
            Comparison("Read the newest 3 items", "/s", rates["read"], *theirs, 0.5),
        ]
    )


class _Appends:
    """A session for each connection, and a key for each request, as our client sends."""

    def __init__(self, run, host):
        self._host = host
        self._messages = flat(take_items(run.conversations.turns(), 1000))
        self._bodies = [json.dumps({"items": [{"data": m}]}).encode() for m in self._messages]
        self._sent = [0] * load.CONNECTIONS
        for number in range(load.CONNECTIONS):
            host.client.create_session(STORE, f"w{number}", actor_id=USER)

    def __call__(self, number):
        body = self._bodies[self._sent[number] % len(self._bodies)]
        self._sent[number] += 1
        path = f"{SESSIONS}/w{number}/items:append"
        return load.request(path, self._host.token, body, uuid.uuid4().hex)

    def verify(self):
        for number, count in enumerate(self._sent):
            sent = [self._messages[n % len(self._messages)] for n in range(count)]
            check(self._host.client.history(STORE, f"w{number}").values, sent, "The history")


async def _rates(run, sides):
    rates = defaultdict(list)
    for side in sides.values():
        await load.rate(*side, 0.2)
    for _, name in interleaved(sides, run.pick(5, 3)):
        rates[name].append(await load.rate(*sides[name], run.pick(1, 0.5)))
    return {name: median(rates[name]) for name in sides}


def _same(port, path, token=""):
    request = load.request(path, token)
    return port, lambda _: request


def _get(port, path, token):
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    reply = urllib3.request("GET", f"http://{HOST}:{port}{path}", headers=headers, timeout=60)
    check(reply.status, 200, f"The status of {path}")
    return reply.json()


def _texts(reply):
    events = reply.get("events") or reply.get("sessionEvents")
    events = events or [item["data"] for item in reply["session_items"]]
    return [e.get("rawEvent", e)["content"]["parts"][0].get("text", "") for e in events]


@contextmanager
def _adk_api_server(folder):
    """Serves the file that `peers.on_sqlite` writes for ADK in this folder."""
    port, agents, database = free_port(), folder / "agents", folder / "adk.sqlite3"
    (agents / APP).mkdir(parents=True)
    command = [Path(sys.executable).with_name("adk"), "api_server", "--host", HOST, "--port", port]
    command += ["--no-reload", "--log_level", "error"]
    command += [f"--session_service_uri=sqlite:///{database}", agents]
    quiet = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.DEVNULL)
    env = os.environ | {"HOME": str(agents)}  # where ADK would find a consent to telemetry
    with listening(command, port, env=env, **quiet):
        yield port
