"""Data that has no real owner, and writes that race with an erasure."""

import pytest

from tests.support.api import SessionStore, ok, refused
from tests.support.clients import connect
from tests.support.clock import ManualRuntime
from tests.support.servers import Server
from tests.support.tables import WRITES, all_text, content_rows
from turnlog.errors import DeniedError, InvalidError, PreconditionError
from turnlog.table.contract import TableRefusedError
from turnlog.wire.digests import digest
from turnlog.wire.framework_ids import SHARED_WITH


def family(store, **fields):
    store.session("root", "default", **fields).append("zebra")
    store.session("child", "default", parent_session_id="root").append("zebra")
    store.session("grandchild", "default", parent_session_id="child")


def owned_by(store, actor_id):
    by_creation = store.ids(filter=f'actor_id = "{actor_id}"', order_by="create_time asc")
    assert sorted(store.ids(filter=f'actor_id = "{actor_id}"')) == sorted(by_creation)
    return by_creation


def test_a_session_and_its_descendants_go_to_their_owner(server, store):
    family(store)
    store.session("other", "default").append("kept")
    client, items = connect(server), store["root"].items()
    assert client.transfer_session("chats", "root", to="ann") == ["root", "child", "grandchild"]
    assert client.transfer_session("chats", "root", to="ann") == ["root", "child", "grandchild"]

    assert owned_by(store, "ann") == ["root", "child", "grandchild"]
    assert owned_by(store, "default") == ["other"]
    assert SessionStore(server.client(server.mint(actor_id="ann")))["root"].items() == items
    assert client.erase_actor("ann").stores[0].sessions == 3
    assert b"zebra" not in all_text(server.table)
    client.erase_actor("default")
    server.settle()
    assert content_rows(server.table) == []


def test_only_a_whole_family_with_no_owner_is_transferred(sqlite_server, sqlite_store):
    family(sqlite_store)
    sqlite_store.session("bobs", "bob")
    client = connect(sqlite_server)
    with pytest.raises(PreconditionError, match="Transfer 'root'"):
        client.transfer_session("chats", "child", to="ann")
    with pytest.raises(PreconditionError, match="has an owner"):
        client.transfer_session("chats", "bobs", to="ann")
    for actor_id in ("ann", "default"):
        bound = connect(sqlite_server, sqlite_server.mint(actor_id=actor_id))
        with pytest.raises(DeniedError):
            bound.transfer_session("chats", "root", to="ann")
    assert owned_by(sqlite_store, "ann") == []


@pytest.mark.parametrize("erased", ["ann", "default"])
@pytest.mark.parametrize("writes", range(0, 14, 2))
def test_a_transfer_that_is_cut_short_leaves_each_session_with_one_owner(
    sqlite_server, sqlite_store, writes, erased
):
    family(sqlite_store, ttl_seconds=9000)
    allowed = iter(range(writes))

    def before(name, _):
        if name in WRITES and next(allowed, None) is None:
            raise TableRefusedError("The test's table is down.")

    sqlite_server.table.before = before
    body = {"session_id": "root", "actor_id": "ann"}
    response = sqlite_server.http.post(f"{sqlite_store.path}/sessions:transfer", json=body)
    assert response.status_code in (500, 503)
    sqlite_server.table.before = None

    others = owned_by(sqlite_store, "default" if erased == "ann" else "ann")
    assert len(others) + len(owned_by(sqlite_store, erased)) == 3
    if "root" not in others and erased == "ann":  # her session's descendants are hers too
        others = []
    connect(sqlite_server).erase_actor(erased)
    assert sqlite_store.ids(order_by="create_time asc") == others
    sqlite_server.clock.advance(9000)
    for session_id in {"child", "grandchild"}.intersection(others):
        sqlite_store[session_id].delete(force=True)
    sqlite_server.settle()
    assert content_rows(sqlite_server.table) == []


def test_the_sweeper_finishes_the_descendants(sqlite_server, sqlite_store):
    family(sqlite_store)

    def fail(*_):
        raise TableRefusedError("The test's table is down.")

    def after(name, args):
        if name == "put_if" and args[0].key.sort == "h":
            sqlite_server.table.before = fail

    sqlite_server.table.after = after
    body = {"session_id": "root", "actor_id": "ann"}
    refused(sqlite_server.http.post(f"{sqlite_store.path}/sessions:transfer", json=body), 500)
    sqlite_server.table.before = sqlite_server.table.after = None
    sqlite_server.settle()
    assert owned_by(sqlite_store, "ann") == ["root", "child", "grandchild"]


def test_entries_go_to_their_owner_unless_the_path_is_taken(sqlite_server, sqlite_memory):
    for number in range(30):
        sqlite_memory.add(f"/ann/{number}", "zebra", "default", ttl_seconds=9000)
    taken = sqlite_memory.add("/ann/taken", "older", "default")
    sqlite_memory.add("/ann/taken", "newer", "ann")
    sqlite_memory.add("/bob/1", "kept", "default")
    before, client = sqlite_memory.entries("default")[0], connect(sqlite_server)

    moved = client.transfer_entries("notes", to="ann", path_prefix="/ann/")
    assert [each.entry_id for each in moved if not each.new_entry_id] == [taken["name"][-36:]]
    assert sqlite_memory.paths(actor_id="default") == ["/ann/taken", "/bob/1"]
    after = sqlite_memory.entries("ann")[0]
    assert after["name"].endswith(moved[0].new_entry_id)
    for field in ("path", "content", "create_time", "update_time", "expire_time"):
        assert after[field] == before[field]
    assert client.erase_actor("ann").stores[0].memory_entries == 31
    assert b"zebra" not in all_text(sqlite_server.table)


def test_a_receipt_says_that_it_found_nothing_and_what_it_could_not_judge(server, store, memory):
    family(store)
    memory.add("/a", "zebra", "default")
    store.session("bobs", "bob")
    receipt = connect(server).erase_actor("ann")
    assert (receipt.complete, receipt.found) == (True, False)
    assert [(s.unowned_sessions, s.unowned_entries) for s in receipt.stores] == [(3, 0), (0, 1)]
    assert connect(server).erase_actor("bob").found


def test_an_append_that_meets_an_erased_session_writes_nothing(sqlite_server, sqlite_store):
    session = sqlite_store.session("s", "ann-subject")
    with Server(sqlite_server.table.table, sqlite_server.clock) as other:
        connect(other).erase_actor("ann-subject")
    refused(session.post("append", items=[{"data": 1}], state_delta={"user:a": 1}), 404)
    assert b"ann-subject" not in all_text(sqlite_server.table)
    sqlite_server.settle()
    assert content_rows(sqlite_server.table) == []


class Suspendable(ManualRuntime):
    suspended = 0

    def monotonic(self):
        return super().monotonic() - self.suspended


@pytest.mark.parametrize("moment", ["after the directory rows", "inside the head's write"])
def test_a_create_that_is_suspended_during_an_erasure_does_not_survive(sqlite_table, moment):
    with Server(sqlite_table, Suspendable()) as server, Server(sqlite_table, server.clock) as other:
        store = SessionStore.create(server.http)

        def suspend(name, args):
            is_directory = name == "put_many" and args[0][0].key.partition.startswith("d#")
            if is_directory if server.table.after else name == "put_if":
                server.table.before = server.table.after = None
                connect(other).erase_actor("ann-subject")
                for _ in range(4):
                    server.clock.advance(200)
                    server.clock.suspended += 200
                    other.sweep()

        setattr(server.table, "after" if "directory" in moment else "before", suspend)
        body = {"actor_id": "ann-subject", "session_id": "s"}
        assert server.http.post(f"{store.path}/sessions", json=body).is_error
        assert not store["s"].exists()
        assert b"ann-subject" not in all_text(sqlite_table)


def test_an_edit_from_an_old_revision_is_refused(memory):
    read = memory.add("/a", "tea")
    newer = memory.add("/a", "cake", write_mode="MANAGED_MEMORY_ENTRY_WRITE_MODE_APPEND")
    assert newer["revision"] > read["revision"]
    path, stale = f"/{read['name']}", {"expected_revision": read["revision"]}
    overwrite = {"write_mode": "MANAGED_MEMORY_ENTRY_WRITE_MODE_OVERWRITE"}
    for response in (
        memory.http.patch(path, params={"update_mask": "content", **stale}, json={"content": "x"}),
        memory.http.delete(path, params=stale),
        memory.post("/a", "x", **overwrite, **stale),
    ):
        assert refused(response, 409, "entry")["revision"] == newer["revision"]
    refused(memory.post("/none", "x", **overwrite, **stale), 409)
    assert [entry["content"] for entry in memory.entries()] == ["tea\ncake"]
    ok(memory.http.delete(path, params={"expected_revision": newer["revision"]}))


def test_the_child_of_an_expired_child_goes_where_its_root_goes(server, store):
    client = connect(server)
    store.session("root", "default")
    store.session("child", "default", parent_session_id="root", ttl_seconds=600)
    store.session("leaf", "default", parent_session_id="child")
    server.clock.advance(601)
    server.settle()
    with pytest.raises(PreconditionError, match="root"):
        client.transfer_session("chats", "leaf", to="bob")
    assert client.transfer_session("chats", "root", to="ann") == ["root", "leaf"]


@pytest.mark.parametrize("when", ["created", "updated"])
def test_a_receipt_names_the_sessions_of_others_in_which_the_actor_spoke(server, store, when):
    client, shared = connect(server), {SHARED_WITH: digest("bob")}
    store.session("room", "ann", ttl_seconds=600, metadata=shared if when == "created" else {})
    client.update_session("chats", "room", metadata_delta=shared)
    client.update_session("chats", "room", metadata={})
    client.fork_session("chats", "room", "copy", actor_id="ann")
    receipt = client.erase_actor("bob")
    assert receipt.found
    assert [each.session_id for each in receipt.stores[0].forks] == ["room", "copy"]
    with pytest.raises(InvalidError, match="digests"):
        client.update_session("chats", "room", metadata={SHARED_WITH: "bob"})

    client.delete_session("chats", "copy")
    server.clock.advance(601)
    server.settle()
    assert not client.erase_actor("bob").found
    assert content_rows(server.table) == []


def test_a_receipt_names_forks_that_were_made_before_a_transfer(server, store):
    client = connect(server)
    store.session("root", "default")
    client.fork_session("chats", "root", "unrelated", actor_id="bob")
    client.delete_session("chats", "root")
    family(store)
    review = client.fork_session("chats", "child", "review", actor_id="bob")
    client.fork_session("chats", "review", "again", actor_id="eve")
    client.fork_session("chats", "root", "own", actor_id="ann")
    client.transfer_session("chats", "root", to="ann")
    assert client.get_session("chats", "review").revision == review.revision
    forks = client.erase_actor("ann").stores[0].forks
    assert {each.session_id for each in forks} == {"review", "again"}
