"""Sessions expire whole, whether the table or the sweeper is first."""

from datetime import datetime, timedelta
from itertools import pairwise

import pytest

from tests.support.api import SessionStore, noise, ok, refused
from tests.support.tables import content_rows, reap

OLD = ["oldest", noise(1200), noise(9000), noise(1200, 1)]


def filled(session):
    for value in OLD:
        session.append(value)
    return session


def set_expiry(session, **body):
    return session.http.patch(session.path, params={"update_mask": "expiry"}, json=body)


def pass_time(server, seconds):
    """The table and the sweeper both remove all that they may."""
    server.clock.advance(seconds)
    reap(server.table, server.clock.now())
    server.sweep()
    server.forget()


def assert_gone(session):
    store = session.store
    body = {"source_session_id": session.id, "actor_id": "ann"}
    refused(session.post("append", items=[{"data": "late"}]), 404)
    refused(store.http.get(session.path), 404)
    refused(store.http.get(f"{session.path}/items"), 404)
    refused(store.http.post(f"{store.path}/sessions:fork", json=body), 404)
    refused(set_expiry(session, ttl_seconds=1000), 404)
    assert session.id not in store.ids() + store.ids(order_by="create_time")


def test_a_sliding_session_lives_from_its_last_append_and_its_id_starts_afresh(server, store):
    session = filled(store.session(ttl_seconds=60, sliding=True))
    pass_time(server, 50)
    session.append("second")
    pass_time(server, 50)
    assert session.data() == [*OLD, "second"]
    server.clock.advance(11)  # the read above did not extend it, and nothing is removed yet
    assert_gone(session)

    assert store.session().data() == []
    session.append("reborn")
    server.settle()
    pass_time(server, 86400)
    assert session.data() == ["reborn"]
    ok(session.delete())
    server.settle()
    assert content_rows(server.table) == []


@pytest.mark.parametrize("table_is_first", [True, False])
def test_an_extended_session_keeps_its_oldest_item_and_at_last_leaves_no_row(
    server, store, table_is_first
):
    session = filled(store.session(ttl_seconds=600, state={"big": noise(9000)}))
    ok(set_expiry(session, ttl_seconds=100_000))
    pass_time(server, 99_000)
    assert (session.data(), session.state()) == (OLD, {"big": noise(9000)})
    session.replace(*OLD)  # a new log, and no extension of a fixed expiry
    filled(session)
    server.clock.advance(1001)
    if table_is_first:
        before = len(content_rows(server.table))
        reap(server.table, server.clock.now())
        assert len(content_rows(server.table)) < before
    assert_gone(session)
    server.settle()
    assert content_rows(server.table) == []


def test_an_expiry_can_be_set_shortened_and_lifted(server, store):
    lifted, shortened = store.session("a", ttl_seconds=600), store.session("b", ttl_seconds=10**6)
    late = store.session("c")
    deadline = server.clock.now() + timedelta(seconds=600)
    assert "expire_time" not in ok(set_expiry(lifted))
    ok(set_expiry(filled(shortened), ttl_seconds=600))
    changed = ok(set_expiry(filled(late), expire_time=deadline.isoformat()))
    assert datetime.fromisoformat(changed["expire_time"]) == deadline
    pass_time(server, 601)
    assert store.ids() == ["a"]
    ok(lifted.delete())
    server.settle()
    assert content_rows(server.table) == []


def test_children_and_forks_outlive_an_expired_session(server, store):
    parent = filled(store.session(ttl_seconds=600))
    child, fork = filled(store.session("child", parent_session_id="s1")), parent.fork()
    pass_time(server, 601)
    server.settle()
    assert (parent.exists(), child.data(), fork.data()) == (False, OLD, OLD)
    ok(store.session().delete(force=True))  # a namesake is not the child's parent
    assert child.exists()


@pytest.mark.parametrize("swept", [False, True])
@pytest.mark.parametrize("seen_first", [False, True])
def test_a_delete_reaches_the_children_of_an_expired_child(server, store, swept, seen_first):
    root, line = store.session("root"), ["root", "child", "grandchild", "leaf", "last"]
    for parent, name in pairwise(line):
        store.session(name, parent_session_id=parent, ttl_seconds=600 if "child" in name else None)
    assert store.ids(filter='parent_session_id = "root"') == ["child"]
    server.clock.advance(601)
    if swept:
        server.settle()
    assert root.delete().status_code == 400
    seen = ok(root.http.get(f"{root.path}/descendants"))
    assert seen["count"] == 2
    ok(
        root.delete(
            force=True, **{"expected_descendants": seen["fingerprint"]} if seen_first else {}
        )
    )
    assert store.ids() == []
    server.settle()
    assert content_rows(server.table) == []


def test_no_page_token_leads_only_to_expired_sessions(server, store):
    for number in range(9):
        store.session(f"s{number}", ttl_seconds=None if number in (3, 5) else 600)
    server.clock.advance(601)
    for order in ("create_time asc", "create_time desc", "last_activity_time desc"):
        page = ok(store.http.get(f"{store.path}/sessions?page_size=2&order_by={order}"))
        assert sorted(session["session_id"] for session in page["sessions"]) == ["s3", "s5"]
        assert "next_page_token" not in page


def test_a_stores_default_serves_new_sessions_and_on_request_old_ones(server, store):
    store.session("old")
    store.session("own", ttl_seconds=10**6)
    apply = f"{store.path}/sessions:applyDefaultExpiry"
    refused(store.http.post(apply, json={}), 400, "default")
    body = {"default_ttl_seconds": 600}
    ok(store.http.patch(store.path, params={"update_mask": "default_ttl_seconds"}, json=body))
    store.session("new")
    store["old"].fork(session_id="fork")
    store.session("exempt", no_expiry=True)
    pass_time(server, 601)
    assert sorted(store.ids()) == ["exempt", "old", "own"]
    assert ok(store.http.post(apply, json={})) == {"changed": 2}
    pass_time(server, 601)
    assert store.ids() == ["own"]
    assert ok(store.http.post(apply, json={"overwrite": True})) == {"changed": 1}
    pass_time(server, 601)
    assert store.ids() == []


def test_a_mask_that_names_one_expiry_field_does_not_lift_the_expiry(sqlite_store):
    session = sqlite_store.session(ttl_seconds=600, sliding=True)
    mask = {"update_mask": "sliding"}
    refused(sqlite_store.http.patch(session.path, params=mask, json={"sliding": False}), 400)
    assert "expire_time" in session.get()


def test_an_impossible_expiry_is_refused(sqlite_store):
    http, session = sqlite_store.http, sqlite_store.session()
    for fields in (
        {"ttl_seconds": 0},
        {"ttl_seconds": -1},
        {"ttl_seconds": 1e300},
        {"ttl_seconds": "1h"},
        {"sliding": True},
        {"expire_time": "2001-01-01T00:00:00Z"},
        {"expire_time": "2090-01-01T00:00:00"},
        {"expire_time": "9999-12-31T23:59:59-23:00"},
        {"expire_time": "2090-01-01T00:00:00Z", "ttl_seconds": 60},
    ):
        refused(http.post(f"{sqlite_store.path}/sessions", json={"actor_id": "ann", **fields}), 400)
        refused(set_expiry(session, **fields), 400)
    refused(http.post("/session-stores?session_store_id=bad", json={"default_ttl_seconds": 0}), 400)
    assert sqlite_store.ids() == ["s1"]
    sliding = SessionStore.create(http, "good", default_ttl_seconds=60, default_sliding=True)
    assert sliding.session().get()["sliding"]
