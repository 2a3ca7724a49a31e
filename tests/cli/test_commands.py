import json
import os
import pty
import re
import subprocess
from datetime import UTC, datetime

import pytest

from tests.support.engines import free_port
from tests.support.servers import TURNLOG
from turnlog import Client
from turnlog.client import RawJSON
from turnlog.errors import DeniedError, NotFoundError, UnauthenticatedError
from turnlog.table.contract import TableError

HOSTILE = "a\x1b]0;x\x07\x9b2J\r\u202e[red]b"
CONTROLS = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202e]")


@pytest.fixture
def chat(client):
    client.create_session("chats", "s1", actor_id="ann", metadata={"team": "red"})
    return client.append("chats", "s1", [{"role": "user", "content": w} for w in ("a", "b", "c")])


def contents(client, session="s1"):
    return [item["content"] for item in client.history("chats", session).values]


def test_stores_are_created_listed_shown_and_deleted(run, client):
    run("store", "create", "notes", "--memory", "--description", "What we know")
    run("store", "create", "brief", "--ttl", "2h", "--sliding")
    assert [store["name"] for store in run("store", "list", "--json").json()] == [
        "session-stores/brief",
        "session-stores/chats",
        "memory-stores/notes",
    ]
    assert "What we know" in run("store", "list").out
    assert run("store", "show", "brief", "--json").json()["default_ttl_seconds"] == 7200
    run("store", "delete", "notes", "--yes")
    assert "turnlog store list" in run("store", "show", "notes", status=1).err


def test_an_id_that_both_kinds_of_store_have_is_not_guessed(run, client):
    client.create_store("memory-stores/chats")
    assert "memory-stores/chats" in run("store", "delete", "chats", "--yes", status=1).err
    run("store", "delete", "memory-stores/chats", "--yes")
    assert client.get_store("chats")


def test_grants_decide_what_a_token_may_do(run, client, chat):
    app = Client(token=run("token", "create", "--principal", "app").out.strip())
    run("grant", "add", "chats", "app")
    assert contents(app) == ["a", "b", "c"]
    assert "already has WRITE" in run("grant", "add", "chats", "app", "--read-only", status=1).err
    listed = run("grant", "list", "chats", "--json").json()
    assert listed == [{"principal": "app", "permission": "WRITE"}]
    assert "has no grant" in run("grant", "revoke", "chats", "ap", status=1).err
    run("grant", "revoke", "chats", "app")
    with pytest.raises(DeniedError):
        app.get_session("chats", "s1")


def test_token_create_prints_only_a_token_with_the_limits_asked_for(run, client):
    limits = "--actor", "ann", "--store", "chats", "--read-only", "--expires", "2099-01-31"
    printed = run("token", "create", "--principal", "app", *limits).out
    assert re.fullmatch(r"tl_\w+\n", printed)
    holder = Client(token=printed.strip())
    own = holder.own_token()
    assert (own.actor_id, own.stores, own.read_only) == ("ann", ["chats"], True)
    assert (own.expire_time, own.maker_token_id) == (datetime(2099, 1, 31, tzinfo=UTC), None)
    assert "read-only, actor ann, store chats" in run("token", "list").out
    assert printed.strip() not in run("token", "revoke", printed.strip()).out
    with pytest.raises(UnauthenticatedError):
        holder.own_token()


@pytest.mark.parametrize(
    "arguments",
    [(), *(("--principal", "app", name, "") for name in ("--actor", "--store", "--ttl"))],
)
def test_an_empty_limit_never_gives_an_unlimited_token(run, client, arguments):
    assert run("token", "create", *arguments, status=1).out == ""
    assert list(client.list_tokens()) == []


def test_tokens_and_stores_need_no_server(run, tmp_path):
    data = "--data", tmp_path / "new"
    assert "does not exist" in run("token", "list", *data, status=1).err
    made = run("token", "create", "--admin", "--json", *data).json()
    assert [t["token_id"] for t in run("token", "list", "--json", *data).json()] == [
        made["token_id"]
    ]


def test_sessions_are_listed_by_filter_and_limit(run, client, chat):
    for number in range(51):
        client.create_session("chats", f"b{number}", actor_id="bob")
    assert "first 50" in run("session", "list", "chats").err
    assert len(run("session", "list", "chats", "--json").json()) == 52
    for option in (("--actor", "ann"), ("--metadata", "team=red")):
        found = run("session", "list", "chats", *option, "--json").json()
        assert [session["session_id"] for session in found] == ["s1"]
    newest = run("session", "list", "chats", "--created", "--limit", 1, "--json").json()
    assert [session["session_id"] for session in newest] == ["b50"]


@pytest.mark.parametrize(
    ("item", "speaker", "text"),
    [
        ({"role": "user", "content": "one\ntwo"}, "user", "    one\n    two"),
        (
            {"role": "assistant", "tool_calls": [{"function": {"name": "f", "arguments": "{}"}}]},
            "assistant",
            "    -> f({})",
        ),
        ({"type": "function_call_output", "call_id": "c", "output": "7"}, "tool", "    7"),
        (
            {"author": "bot", "invocationId": "i", "content": {"parts": [{"text": "hi"}]}},
            "assistant (bot)",
            "    hi",
        ),
        ({"type": "user", "message": {"content": "hi"}}, "user", "    hi"),
        ({"type": "human", "data": {"content": "hi"}}, "user", "    hi"),
        ({"n": 1.0}, "system [unknown]", '    {"n":1.0}'),
    ],
)
def test_a_transcript_reads_each_frameworks_items(run, client, item, speaker, text):
    client.create_session("chats", "a/b", actor_id="ann")
    client.append("chats", "a/b", [item])
    assert re.search(
        f"\n{re.escape(speaker)}  .*\n{re.escape(text)}\n",
        run("session", "show", "chats", "a/b").out,
    )


def test_json_keeps_an_items_spelling(run, client, chat):
    client.append("chats", "s1", [RawJSON(b'[1.0,\n1e400, "\\ud800"]')])
    shown = run("session", "show", "chats", "s1", "--last", 1, "--json")
    assert '[1.0,1e400, "\\ud800"]' in shown.out
    assert (shown.json()["session"]["item_count"], len(shown.json()["items"])) == (4, 1)


@pytest.mark.parametrize("value", ["1e999", "1.10", "9" * 5000, '"\\ud800"'], ids=range(4))
def test_state_and_attributes_keep_their_spelling(run, client, value):
    held = {"k": RawJSON(value.encode())}
    client.create_store("odd", attributes=held)
    client.create_session("odd", "s1", actor_id="ann", state=held)
    client.create_entry("session-stores/odd", actor_id="ann", path="/p", attributes=held)
    for command in ("store show odd", "store list", "session show odd s1", "memory list odd"):
        assert f'{{"k":{value}}}' in run(*command.split(), "--json").out
        run(*command.split())


def test_stored_text_sends_no_control_codes(run, client):
    client.create_store("memory-stores/notes", description=HOSTILE)
    fields = {"display_name": HOSTILE, "metadata": {HOSTILE: HOSTILE}, "state": {"k": HOSTILE}}
    client.create_session("chats", "s1", actor_id=HOSTILE, **fields)
    client.append("chats", "s1", [{"role": HOSTILE, "content": HOSTILE}, [HOSTILE]])
    client.create_entry("notes", actor_id=HOSTILE, path="/p", content=HOSTILE)
    client.create_token(HOSTILE, description=HOSTILE)
    commands = ["store list", "store show notes", "session list chats", "session show chats s1"]
    for command in [*commands, "memory list notes", "token list", "audit list"]:
        for form in ((), ("--json",)):
            out = run(*command.split(), *form).out
            assert "[red]b" in out
            assert not CONTROLS.search(out), command
    assert not CONTROLS.search(run("session", "delete", "chats", "s1", status=1).err)


def test_sessions_are_forked_popped_redacted_cleared_and_deleted(run, client, chat):
    first, second = (item.item_id for item in chat.items[:2])
    fork = run("session", "fork", "chats", "s1", "--up-to", second).out.strip()
    assert contents(client, fork) == ["a", "b"]
    popped = run("session", "pop", "chats", "s1", "--yes", "--json").json()
    assert popped["data"]["content"] == "c"
    run("session", "redact", "chats", "s1", first, "--with", '{"content": "x"}', "--yes")
    assert contents(client) == ["x", "b"]
    run("session", "clear", "chats", "s1", "--yes")
    assert "no items" in run("session", "pop", "chats", "s1", "--yes", status=1).err
    client.create_session("chats", "child", actor_id="ann", parent_session_id="s1")
    assert "--force" in run("session", "delete", "chats", "s1", "--yes", status=1).err
    run("session", "delete", "chats", "s1", "--yes", "--force")
    assert [session.session_id for session in client.list_sessions("chats")] == [fork]


def test_expiry_is_set_and_removed(run, client, chat):
    run("session", "expire", "chats", "s1", "--ttl", "1d", "--sliding")
    assert client.get_session("chats", "s1").ttl_seconds == 86400
    run("session", "expire", "chats", "s1", status=1)
    assert "ISO" in run("session", "expire", "chats", "s1", "--expires", "01/02/2099", status=1).err
    run("session", "expire", "chats", "s1", "--never")
    assert client.get_session("chats", "s1").expire_time is None


def test_nothing_is_destroyed_without_confirmation(run, client, chat):
    entry = client.create_entry("session-stores/chats", actor_id="ann", path="/p", content="x")
    for command in (
        "store delete chats",
        *(f"session {verb} chats s1" for verb in ("pop", "clear", "delete")),
        f"session redact chats s1 {chat.items[0].item_id}",
        f"memory delete chats {entry.entry_id}",
        "actor erase ann",
    ):
        assert "--yes" in run(*command.split(), status=1).err
    assert contents(client) == ["a", "b", "c"]
    assert client.get_entry("session-stores/chats", entry.entry_id)


@pytest.mark.parametrize(("answer", "left"), [(b"n\n", 3), (b"y\n", 0)])
def test_a_terminal_is_asked(client, chat, answer, left):
    keyboard, terminal = pty.openpty()
    os.write(keyboard, answer)
    command = [TURNLOG, "session", "clear", "chats", "s1"]
    ran = subprocess.run(command, stdin=terminal, capture_output=True, text=True)
    os.close(keyboard), os.close(terminal)
    assert "(ann, 3 items)?" in ran.stderr
    assert len(contents(client)) == left


@pytest.mark.slow
def test_follow_prints_new_items_and_notices_a_cut(client, chat):
    command = [TURNLOG, "session", "follow", "chats", "s1", "--last", "1", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:

        def following():
            return json.loads(process.stdout.readline())["data"]["content"]

        try:
            assert following() == "c"
            client.append("chats", "s1", [{"content": "d"}])
            assert following() == "d"
            client.replace_items("chats", "s1", [{"content": "e"}])
            assert following() == "e"
            client.delete_session("chats", "s1")
            assert process.wait(30) == 0
        finally:
            process.kill()


def test_memory_is_added_listed_searched_and_deleted(run, client):
    client.create_store("memory-stores/chats")
    add = "memory", "add", "chats", "--actor", "ann"
    run(*add, "/seat", "likes the aisle")
    run(*add, "/food", "no peanuts", "--ttl", "1h")
    assert "already exists" in run(*add, "/seat", "likes windows", status=1).err
    run(*add, "/seat", "likes windows", "--overwrite")
    (hit,) = run("memory", "search", "chats", "window", "--actor", "ann", "--json").json()
    run("memory", "delete", "chats", hit["name"].rpartition("/")[2], "--yes")
    (left,) = run("memory", "list", "chats", "--json").json()
    assert (left["content"], "expire_time" in left) == ("no peanuts", True)


def test_an_actor_is_shown_exported_and_erased_in_both_kinds_of_store(run, client, chat):
    client.create_store("memory-stores/chats")
    client.create_store("other")
    client.create_session("other", "s1", actor_id="ann")
    client.create_entry("chats", actor_id="ann", path="/p", content="x")
    client.fork_session("chats", "s1", "copy", actor_id="bob")
    assert "copy (bob)" in run("actor", "show", "ann").out
    exported = run("actor", "export", "ann", "--store", "chats").out.splitlines()
    assert sorted(json.loads(line)["type"] for line in exported) == [
        "entry",
        *["item"] * 3,
        "session",
    ]
    run("actor", "erase", "ann", "--dry-run", "--yes")
    assert contents(client) == ["a", "b", "c"]
    erased = run("actor", "erase", "ann", "--store", "chats", "--yes")
    assert "1 session, 0 state keys and 1 memory" in erased.err
    assert [held.sessions for held in client.describe_actor("ann").stores] == [0, 1, 0]
    records = run("audit", "list", "--action", "actor.erase", "--store", "chats", "--json").json()
    assert len(records) == 2


@pytest.mark.parametrize(("failures", "status"), [(2, 0), (1000, 1)])
def test_erase_repeats_and_fails_unless_complete(
    run, client, chat, sqlite_server, failures, status
):
    def fail(name, _):
        nonlocal failures
        if name == "put_many" and (failures := failures - 1) >= 0:
            raise TableError("down")

    sqlite_server.table.before = fail
    receipt = run("actor", "erase", "ann", "--yes", "--json", status=status).json()
    assert receipt["complete"] == (status == 0)
    if status == 0:
        with pytest.raises(NotFoundError):
            client.get_session("chats", "s1")


def test_errors_say_what_to_do_next(run, client, monkeypatch):
    assert "turnlog store list" in run("session", "list", "absent", status=1).err
    assert "turnlog session list" in run("session", "show", "chats", "absent", status=1).err
    assert "turnlog token list" in run("token", "revoke", "absent", status=1).err
    nowhere = f"http://127.0.0.1:{free_port()}"
    assert "turnlog serve" in run("store", "list", "--url", nowhere, status=1).err
    monkeypatch.setenv("TURNLOG_TOKEN", "wrong")
    assert "Check TURNLOG_TOKEN" in run("store", "list", status=1).err
    monkeypatch.delenv("TURNLOG_TOKEN")
    assert "Set TURNLOG_TOKEN" in run("store", "list", status=1).err
