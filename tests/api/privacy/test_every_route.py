"""Tries each route of the app with no token, a stranger's, a read-only one and another actor's.

A route with no entry in `REQUESTS` fails, and so does an entry that its owner cannot use.
"""

import re
from typing import NamedTuple

import pytest

from tests.support.api import SessionStore, ok
from tests.support.memory import MemoryStore
from tests.support.servers import Server
from turnlog.api import groups
from turnlog.api.app import OperationRoute, create_app
from turnlog.api.google.operations import _sealed
from turnlog.console.rendering import stamp
from turnlog.core.base.service import Service
from turnlog.mcp import route as mcp
from turnlog.models import Models
from turnlog.server import probes
from turnlog.server.metrics import Metrics
from turnlog.table.sqlite import SqliteTable

SECRET = "anns-secret"
PUBLIC = {
    "/health",
    "/ready",
    "/openapi.json",
    "/.well-known/databricks-config",
    "/",
    "/console",
    "/console/{file:path}",
}
UNUSED_CHAT = object()  # Ann's item is no turn, so no model is asked
ITEMS = {"items": [{"data": 1}]}
ANN = {"actor_id": "ann"}
NAMED = {**ANN, "stores": ["chats", "notes"]}
INTO = {"memory_store": "notes"}
SCOPE = {"scope": {"user_id": "ann"}}
GRANT = {"principal": {"name": "team", "principal_type": "USER"}, "permission": "READ"}
EVENT = {"author": "user", "invocationId": "1", "timestamp": "2027-01-01T00:00:00Z"}
MCP_CALL = {
    "jsonrpc": "2.0",
    "id": 1,
    "method": "tools/call",
    "params": {"name": "search_conversations", "arguments": {"query": "secret"}},
}


class Ask(NamedTuple):
    """`allowed` says which of the three outsiders succeed, without reaching Ann's data."""

    allowed: str = ""
    query: str = ""
    body: object = None
    works: int = 200
    operation_of: str = ""


READS, LISTS, ANYONE = "reader", "reader bob", "stranger reader bob"
REQUESTS = {
    "databricks": {
        "current_user": Ask(ANYONE),
        "metrics": Ask("stranger reader"),
        "discard_telemetry": Ask(ANYONE),
        "create_session_store": Ask("stranger", "session_store_id=new"),
        "create_memory_store": Ask("stranger", "managed_memory_store_id=new"),
        "list_session_stores": Ask(ANYONE),
        "list_memory_stores": Ask(ANYONE),
        "get_store": Ask(LISTS),
        "update_store": Ask("", "update_mask=description"),
        "delete_store": Ask(),
        "export_store": Ask(LISTS),
        "read_import_marks": Ask("bob", body={"marks": ["m"]}),
        "write_import_marks": Ask("bob", body={"counts": {}}),
        "grant_permission": Ask(body=GRANT),
        "revoke_permission": Ask(body={"principal": GRANT["principal"]}),
        "list_permissions": Ask(),
        "get_own_permission": Ask(ANYONE),
        "create_session": Ask(body=ANN),
        "fork_session": Ask(body={"actor_id": "bob", "source_session_id": "s1"}),
        "get_session": Ask(READS, "view=FULL"),
        "list_sessions": Ask(LISTS, "view=FULL&first_message=true"),
        "update_session": Ask("", "update_mask=metadata"),
        "delete_session": Ask(),
        "apply_default_expiry": Ask(),
        "transfer_session": Ask(body={**ANN, "session_id": "s1"}),
        "transfer_entries": Ask(body={**ANN, "path_prefix": "/"}),
        "describe_descendants": Ask(READS),
        "check_sessions": Ask(),
        "extract_memories": Ask(body=INTO),
        "set_idle_extraction": Ask(body=INTO),
        "get_idle_extraction": Ask(),
        "delete_idle_extraction": Ask(),
        "create_pipeline": Ask(body={**INTO, "session_store": "chats"}),
        "list_pipelines": Ask(ANYONE),
        "get_pipeline": Ask(),
        "update_pipeline": Ask("", "update_mask=display_name"),
        "delete_pipeline": Ask(),
        "run_pipeline": Ask(works=409),
        "list_pipeline_runs": Ask(),
        "get_pipeline_run": Ask(),
        "list_entry_versions": Ask(READS),
        "roll_back_entry": Ask(body={"revision": 1}, works=404),
        "append_items": Ask(body=ITEMS),
        "list_items": Ask(READS),
        "get_transcript": Ask(READS),
        "redact_text": Ask(body={"text": "secret"}),
        "add_message": Ask(body={"text": "new"}),
        "pop_step": Ask(),
        "fork_conversation": Ask(body={"actor_id": "bob"}),
        "check_calls": Ask(READS),
        "close_calls": Ask(),
        "get_usage": Ask(LISTS),
        "search_sessions": Ask(LISTS, body={"query": SECRET}),
        "pop_item": Ask(),
        "clear_items": Ask(),
        "replace_items": Ask(body=ITEMS),
        "redact_item": Ask(body={"item_id": "ITEM"}),
        "get_item_part": Ask(READS),
        "put_item_part": Ask(body=[1]),
        "get_shared_state": Ask(READS, "actor_id=ann"),
        "update_shared_state": Ask("", "actor_id=ann", {"state_delta": {"user:a": 1}}),
        "create_entry": Ask(body={**ANN, "path": "/new"}),
        "search_entries": Ask(READS, body={**ANN, "query": "secret"}),
        "list_entries": Ask(READS, "actor_id=ann"),
        "get_entry": Ask(READS),
        "update_entry": Ask("", "update_mask=content"),
        "delete_entry": Ask(),
        "list_memory_actors": Ask(LISTS),
        "mcp": Ask("bob", body=MCP_CALL, works=403),  # the admin's token is bound to no actor
        "create_token": Ask("stranger", body=ANN),
        "list_tokens": Ask("stranger reader"),
        "get_own_token": Ask(ANYONE),
        "revoke_token": Ask(),
        "erase_actor": Ask(body=NAMED),
        "describe_actor": Ask(READS, body=NAMED),
        "export_actor": Ask(READS, body=NAMED),
        "list_audit_records": Ask(),
    },
    "console": {
        **dict.fromkeys(
            [
                *("watch_caller", "show_stores", "watch_stores", "show_actor"),
                *("ask_new_store", "ask_new_session", "ask_grant", "ask_redact_text"),
                *("ask_new_token", "ask_revoke_token", "ask_extract"),
            ],
            Ask(ANYONE),
        ),
        **dict.fromkeys(
            [
                *("watch_store", "show_settings", "show_sessions", "show_usage"),
                *("ask_default_expiry", "ask_delete_store"),
            ],
            Ask(LISTS),
        ),
        **dict.fromkeys(
            [
                *("show_session", "watch_session", "export_session", "ask_rename", "ask_expiry"),
                *("ask_state", "ask_clear", "ask_delete_session", "ask_add", "ask_fork"),
                *("ask_pop", "ask_repair", "ask_edit_entry", "ask_delete_entry", "show_history"),
            ],
            Ask(READS),
        ),
        **dict.fromkeys(
            ["show_raw", "ask_redact", "download_item", "download_part"], Ask(READS, "item=ITEM")
        ),
        **dict.fromkeys(["clear", "pop", "repair"], Ask("", "revision=REVISION")),
        "show_more": Ask(READS, "at=ITEM&toward=later"),
        "show_memory": Ask(READS, "actor=ann"),
        "show_tokens": Ask("stranger reader"),
        "new_store": Ask("stranger", body={"id": "NEW"}),
        "new_token": Ask("stranger", body={"actor": "ann"}),
        "revoke_token": Ask(),
        "grant": Ask(body={"name": "other"}),
        "ask_revoke": Ask(READS, "name=team"),
        "revoke": Ask("", "name=team"),
        "change_default_expiry": Ask(body={"kind": "never"}),
        "delete_store": Ask(body={"typed": "STORE"}),
        "new_session": Ask(body={"actor": "ann"}),
        "rename": Ask(body={"title": "new"}),
        "change_expiry": Ask(body={"kind": "never"}),
        "change_state": Ask("", f"revision=REVISION&was={stamp('')}", {"key": "b", "value": "1"}),
        "delete_session": Ask("", "revision=REVISION&descendants=FAMILY"),
        "add": Ask(body={"text": "new"}),
        "fork": Ask(body={"actor": "bob"}),
        "redact": Ask("", "item=ITEM"),
        "redact_text": Ask(body={"text": SECRET}),
        "edit_entry": Ask("", "revision=VERSION", {"content": "new"}),
        "delete_entry": Ask("", "revision=VERSION"),
        "extract": Ask(body={"store": "notes"}),
        "ask_erase": Ask("", "id=ann"),
        "erase": Ask("", "id=ann", {"typed": "ann"}),
        "export_actor": Ask("stranger reader", "id=ann"),
    },
    "google": {
        "create_engine": Ask("stranger"),
        "list_engines": Ask(ANYONE),
        "get_engine": Ask(LISTS),
        "update_engine": Ask(body={"displayName": "new"}),
        "delete_engine": Ask(query="force=true"),
        "get_engine_operation": Ask(LISTS, operation_of="chats"),
        "get_engine_deletion": Ask("stranger"),
        "create_session": Ask(body={"userId": "ann"}),
        "get_session": Ask(READS),
        "list_sessions": Ask(LISTS),
        "update_session": Ask(body={"displayName": "new"}),
        "delete_session": Ask(),
        "get_session_operation": Ask(READS, operation_of="s1"),
        "append_event": Ask(body=EVENT),
        "list_events": Ask(READS),
        "create_memory": Ask(body={**SCOPE, "fact": "new"}),
        "retrieve_memories": Ask(READS, body=SCOPE),
        "list_memories": Ask(LISTS),
        "get_memory": Ask(READS),
        "update_memory": Ask(body={"fact": "new"}),
        "delete_memory": Ask(),
        "get_memory_operation": Ask(READS, operation_of="m1"),
        "unsupported_method": Ask(works=501),
        "manage_operations": Ask(works=501),
        "generate_memories": Ask(body={**SCOPE, "directContentsSource": {}}),
        "ingest_events": Ask(body=SCOPE),
        "get_generation": Ask(LISTS),
        "list_memory_revisions": Ask(READS),
        "get_memory_revision": Ask(works=404),
        "roll_back_memory": Ask(body={"targetRevisionId": "1"}, works=404),
        "purge_memories": Ask(body={"filter": "scope.user_id=ann", "force": True}),
        "create_memory_bank": Ask(works=501),
    },
}


def every_route(service):
    """As `turnlog serve` has them, which is all that the Lambda functions have and more."""
    return groups.everything(probes.routes_for(service, Metrics()), mcp.routes)


OPERATIONS = [each for routes in every_route(Service(None)) for each in routes.operations]


class World:
    """Ann's data, in stores where the principal `team` may write."""

    def __init__(self, server):
        self.server, http = server, server.http
        store = SessionStore.create(http, default_ttl_seconds=9e6)
        session = store.session(metadata={"a": SECRET}, state={"a": SECRET, "user:a": SECRET})
        (item,) = session.append(SECRET)["session_items"]
        MemoryStore.create(http).add("/a", SECRET, entry_id="m1")
        self.root = server.client(None, base="")
        memory = {**SCOPE, "fact": SECRET}
        ok(
            self.send(
                server.token, "POST", "/v1/reasoningEngines/chats/memories?memoryId=m1", memory
            )
        )
        for path in (store.path, "/memory-stores/notes"):
            ok(http.post(f"{path}/permissions:grant", json={**GRANT, "permission": "WRITE"}))
        ok(http.put(f"{store.path}/idle-extraction", json=INTO))
        pipeline = ok(http.post("/memory-pipelines", json={**INTO, "session_store": "chats"}))
        ok(http.post(f"/{pipeline['name']}/run"))
        self.tokens = {
            "stranger": server.mint(principal="stranger"),
            "reader": server.mint(principal="team", read_only=True),
            "bob": server.mint(principal="team", actor_id="bob"),
        }
        self.values = {
            **dict.fromkeys(["session_store", "engine"], "chats"),
            **dict.fromkeys(["entry_id", "memory_id"], "m1"),
            **dict.fromkeys(["project", "location", "host", "upload_id"], "any"),
            "verb": "query",
            "number": "1",
            "revision_id": "1",
            "pipeline_id": pipeline["name"].partition("/")[2],
            "memory_store": "notes",
            "session_id": "s1",
            "version": "v1",
            "item_id": item["item_id"],
            "token_id": ok(http.post("/tokens", json={"principal": "other"}))["token_id"],
        }

    def send(self, token, method, path, body):
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        return self.root.request(method, path, json=body, headers=headers)

    def ask(self, token, operation, ask):
        values = {**self.values, "operation_id": _sealed(ask.operation_of, "1" * 10)}
        path = re.sub(r"\{(\w+)[^}]*\}", lambda name: values[name[1]], operation.path)
        query = ask.query.replace("=new", f"=new-{len(token or '')}")
        body = {"item_id": self.values["item_id"]} if ask.body == {"item_id": "ITEM"} else ask.body
        if operation.dialect.name == "console":
            query, body = self.filled_in(query, body, path, token)
        return self.send(token, operation.method, f"{path}?{query}", body)

    def filled_in(self, query, body, path, token):
        """The console's dialogs send back what they showed."""
        store, http = "/".join(path.split("/")[3:5]), self.server.http
        session = "/session-stores/chats/sessions/s1"
        found = {
            "ITEM": lambda: self.values["item_id"],
            "REVISION": lambda: ok(http.get(session))["revision"],
            "FAMILY": lambda: ok(http.get(f"{session}/descendants"))["fingerprint"],
            "VERSION": lambda: ok(http.get(f"/{store}/entries/m1"))["revision"],
            "STORE": lambda: store.partition("/")[2],
            "NEW": lambda: f"new-{len(token or '')}",
        }

        def fill(text):
            return re.sub("|".join(found), lambda name: str(found[name[0]]()), text)

        return fill(query), body and {name: fill(text) for name, text in body.items()}

    def rows(self):
        return {
            row for row in self.server.table.scan() if not row.key.partition.startswith("audit")
        }


@pytest.fixture(scope="module")
def untouched(tmp_path_factory):
    table = SqliteTable(tmp_path_factory.mktemp("routes") / "table")
    server = Server(table, models=lambda: Models(chat=UNUSED_CHAT))
    server.app = create_app(server.service, every_route(server.service))
    with server:
        world = World(server)
        yield world, list(table.scan())
    table.close()


@pytest.fixture
def world(untouched):
    world, rows = untouched
    table = world.server.table
    table.delete_many([row.key for row in table.scan()])
    table.put_many(rows)
    world.server.forget()
    world.server.clock.advance(3)
    return world


def test_the_app_has_no_route_but_these(world):
    routes = world.server.app.routes
    assert all(isinstance(route, OperationRoute) for route in routes)
    assert [(r.operation.method, r.path) for r in routes] == [
        (o.method, o.path) for o in OPERATIONS
    ]
    assert {operation.path for operation in OPERATIONS if operation.public} == PUBLIC


@pytest.mark.parametrize(
    "operation",
    [operation for operation in OPERATIONS if not operation.public],
    ids=lambda operation: f"{operation.method} {operation.path}",
)
def test_outsiders_neither_see_nor_change_an_actors_data(world, operation):
    ask, before = REQUESTS[operation.dialect.name][operation.name], world.rows()
    for token in (None, "wrong", "tl_" + "0" * 48):
        assert world.ask(token, operation, ask).status_code == 401

    for name, token in world.tokens.items():
        response = world.ask(token, operation, ask)
        expected = {200} if name in ask.allowed.split() else {403, 404, ask.works} - {200}
        assert response.status_code in expected, (name, response.text)
        if name != "reader":
            assert SECRET not in response.text
            assert '"ann"' not in response.text or operation.name == "create_token"
    creates_its_own = ask.allowed == "stranger"
    assert before <= world.rows() if creates_its_own else before == world.rows()

    assert world.ask(world.server.token, operation, ask).status_code == ask.works
