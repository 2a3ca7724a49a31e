"""A nearly full tail is sealed between turns, and nothing depends on that."""

import random
from types import SimpleNamespace

import pytest

from tests.support.clients import connect
from tests.support.tables import all_text
from turnlog.table.contract import TableError

AT = "chats", "s"


def text(seed, size=360):
    return random.Random(seed).randbytes(size).hex()


@pytest.fixture
def background(sqlite_server):
    """Work that the test runs when it likes."""
    waiting = []
    sqlite_server.service.background = SimpleNamespace(submit=waiting.append)

    def run():
        while waiting:
            waiting.pop(0)()

    return run


@pytest.fixture
def client(sqlite_server, background):
    with connect(sqlite_server) as client:
        client.create_store("chats")
        client.create_session(*AT, actor_id="ann")
        client.append(*AT, ["first"])
        yield client


def stored(server):
    server.forget()
    with connect(server) as reader:
        return reader.history(*AT).values[1:]


def test_each_append_is_one_write_and_the_seals_come_between(sqlite_server, client, background):
    items, writes, later = [text(n) for n in range(20)], [], 0
    for item in items:
        with sqlite_server.table.metered() as turn:
            client.append(*AT, [item])
        with sqlite_server.table.metered() as between:
            background()
        writes.append(turn.calls.count("put_if"))
        later += len(between.calls)
    assert writes == [1] * 20
    assert later == 10
    assert stored(sqlite_server) == items


def test_a_process_that_did_not_have_the_last_append_seals_nothing_ahead(
    sqlite_server, client, background
):
    items = [text(n, 800) for n in range(4)]
    for item in items:
        sqlite_server.forget()
        client.append(*AT, [item])
        with sqlite_server.table.metered() as between:
            background()
        assert between.calls == []
    assert stored(sqlite_server) == items


@pytest.mark.parametrize("sealed_first", [True, False])
@pytest.mark.parametrize("removal", ["pop", "clear", "redact", "delete"])
def test_a_removal_leaves_no_copy(sqlite_server, client, background, removal, sealed_first):
    secret = text(0, 800)
    [item] = client.append(*AT, [secret]).items
    if sealed_first:
        background()
        assert all_text(sqlite_server.table).count(secret.encode()) == 2
    if removal == "redact":
        client.redact(*AT, item.item_id, "gone")
    else:
        getattr(client, removal.replace("delete", "delete_session"))(*AT)
    background()
    if removal == "pop":  # the item is kept for a while, to answer a resend
        sqlite_server.settle()
    assert secret.encode() not in all_text(sqlite_server.table)


def test_a_copy_counts_only_for_its_own_head(sqlite_server, client, background):
    client.append(*AT, [text(0, 800)])
    background()
    client.pop(*AT)
    for seed in (1, 2):
        client.append(*AT, [text(seed, 800)])
    assert stored(sqlite_server) == [text(1, 800), text(2, 800)]


def test_a_failed_seal_is_made_again_by_the_append(sqlite_server, client, background):
    def fail(*_):
        raise TableError("It is down.")

    client.append(*AT, [text(0, 800)])
    sqlite_server.table.before = fail
    background()
    sqlite_server.table.before = None
    client.append(*AT, [text(1, 800)])
    assert stored(sqlite_server) == [text(0, 800), text(1, 800)]
