"""The operations on one store through each interface. Each returns what it can be checked by."""

import json
import os
import subprocess

from tests.support.api import ok, paged
from tests.support.servers import TURNLOG, http_client


class Interface:
    def __init__(self, host, store, actor):
        self.host, self.store, self.actor = host, store, actor

    def close(self):
        pass


class OurClient(Interface):
    name = "Client"

    def first_page(self):
        return next(iter(self.host.client.list_sessions(self.store, page_size=10))).actor_id

    def list_sessions(self):
        return len(list(self.host.client.list_sessions(self.store)))

    def list_items(self, session):
        return [item.data for item in self.host.client.list_items(self.store, session)]

    def fork(self, session, copy):
        self.host.client.fork_session(self.store, session, copy, actor_id=self.actor)

    def delete(self, session):
        self.host.client.delete_session(self.store, session)

    def export(self):
        return sum(record.type == "item" for record in self.host.client.export_store(self.store))

    def erase(self):
        self.host.client.erase_actor(self.actor, stores=[self.store])


class _OverHttp(Interface):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.http = http_client(self.host.url, self.host.token, self.base)
        self.path = f"/{self.stores}/{self.store}"

    def delete(self, session):
        ok(self.http.delete(f"{self.path}/sessions/{session}"))

    def close(self):
        self.http.close()


class Databricks(_OverHttp):
    name, base, stores = "Databricks dialect", "/api/2.0/agents", "session-stores"

    def first_page(self):
        page = ok(self.http.get(f"{self.path}/sessions", params={"page_size": 10}))
        return page["sessions"][0]["actor_id"]

    def list_sessions(self):
        return len(list(paged(self.http, f"{self.path}/sessions", "sessions", page_size=100)))

    def list_items(self, session):
        path = f"{self.path}/sessions/{session}/items"
        items = paged(self.http, path, "session_items", order_by="create_time asc")
        return [item["data"] for item in items]

    def fork(self, session, copy):
        body = {"source_session_id": session, "session_id": copy, "actor_id": self.actor}
        ok(self.http.post(f"{self.path}/sessions:fork", json=body))

    def export(self):
        records = paged(self.http, f"{self.path}/export", "records")
        return sum(record["type"] == "item" for record in records)

    def erase(self):
        ok(self.http.post("/actors:erase", json={"actor_id": self.actor, "stores": [self.store]}))


class Google(_OverHttp):
    name, base, stores = "Google dialect", "/v1beta1", "reasoningEngines"

    def first_page(self):
        page = ok(self.http.get(f"{self.path}/sessions", params={"pageSize": 10}))
        return page["sessions"][0]["userId"]

    def list_sessions(self):
        return len(list(self._paged("/sessions", "sessions", pageSize=100)))

    def list_items(self, session):
        events = self._paged(f"/sessions/{session}/events", "sessionEvents")
        return [event["eventMetadata"]["customMetadata"]["item"] for event in events]

    def _paged(self, path, field, **params):
        while True:
            page = ok(self.http.get(self.path + path, params=params))
            yield from page.get(field, [])
            if "nextPageToken" not in page:
                return
            params["pageToken"] = page["nextPageToken"]


class Cli(Interface):
    """Each time includes the start of a Python process."""

    name = "CLI"

    def import_file(self, path):
        self._run("import", self.store, path, "--actor", self.actor)

    def first_page(self):
        return self._json("session", "list", self.store, "--limit", 10)[0]["actor_id"]

    def list_sessions(self):
        return len(self._json("session", "list", self.store))

    def list_items(self, session):
        return [
            item["data"] for item in self._json("session", "show", self.store, session)["items"]
        ]

    def fork(self, session, copy):
        self._run("session", "fork", self.store, session, "--id", copy, "--exact")

    def delete(self, session):
        self._run("session", "delete", self.store, session, "--yes")

    def export(self):
        return self._run("export", self.store).count(b'\n{"type":"item"')

    def erase(self):
        self._run("actor", "erase", self.actor, "--store", self.store, "--yes")

    def _json(self, *arguments):
        return json.loads(self._run(*arguments, "--json"))

    def _run(self, *arguments):
        env = os.environ | {"TURNLOG_URL": self.host.url, "TURNLOG_TOKEN": self.host.token}
        done = subprocess.run([TURNLOG, *map(str, arguments)], env=env, capture_output=True)
        if done.returncode:
            raise RuntimeError(f"turnlog {arguments[0]} failed: {done.stderr.decode()[-300:]}")
        return done.stdout


INTERFACES = (Databricks, Google, OurClient, Cli)
