import json
import random
from datetime import UTC, datetime

import msgspec
import pytest

from tests.support.clients import connect
from turnlog import errors
from turnlog.client import ExportRecord, NewItem, RawJSON, decode

AT = "chats", "s"
AWKWARD = [
    1.0,
    -0.0,
    10**50,
    -(10**50),
    1e-320,
    "\0",
    "\ud800",
    "\udc00\ud800",
    "\\ud800 \\\ud800 😀",
    {"z": 1, "a": {"\udfff": None}},
    None,
    False,
    [],
    "",
]


def test_values_come_back_exactly_by_every_way_of_reading(client, other):
    client.history(*AT)
    client.append(*AT, AWKWARD, state_delta={"kept": AWKWARD, "user:kept": AWKWARD})
    for values in (
        client.history(*AT).values,
        other.history(*AT).values,
        other.history(*AT).values,
        other.history(*AT, last=100).values,
        [item.data for item in other.list_items(*AT)],
        other.get_session(*AT, with_state=True).state["kept"],
        other.get_shared_state("chats", actor_id="ann")["user:kept"],
        [other.pop(*AT).data for _ in AWKWARD][::-1],
    ):
        assert repr(values) == repr(AWKWARD)


def test_raw_json_keeps_its_bytes_through_an_export(client):
    texts = [b'{"a": 1.10, "a": 1e999}', rb'"\uD800\u00e9"', b"null"]
    client.append(*AT, map(RawJSON, texts))
    lines = [msgspec.json.encode(record) for record in client.export_store("chats")]
    records = [decode(line, ExportRecord) for line in lines]
    assert [bytes(record.item.raw) for record in records if record.item] == texts
    assert client.history(*AT).values == [json.loads(text) for text in texts]


def deep(levels):
    value = []
    for _ in range(levels):
        value = [value]
    return value


@pytest.mark.parametrize(
    ("items", "cause"),
    [
        ([1, {"x": float("nan")}], r"items\[1\].*NaN"),
        ([float("inf")], "Infinity"),
        ([b"bytes"], "bytes is not JSON"),
        ([RawJSON(b'1},{"data":2')], "not valid JSON"),
        ([deep(300)], "nested"),
        ([deep(5000)], "cannot be written"),
        ({"role": "user"}, "list"),
        ("text", "list"),
    ],
)
def test_a_bad_batch_is_refused_whole_with_its_cause(client, items, cause):
    with pytest.raises(errors.InvalidError, match=cause):
        client.append(*AT, items)
    assert client.get_session(*AT).item_count == 0


def test_the_cache_sees_every_change_by_another_writer(client, other):
    rng, expected = random.Random(1), []
    for number in range(150):
        writer = rng.choice([client, other, other])
        match rng.choice(["append"] * 5 + ["pop", "pop", "clear", "replace", "redact", "delete"]):
            case "append":
                batch = [f"{number} {rng.randbytes(rng.choice([5, 9000])).hex()}"] * 2
                writer.append(*AT, batch)
                expected += batch
            case "pop":
                popped = writer.pop(*AT)
                assert (popped and popped.data) == (expected.pop() if expected else None)
            case "clear":
                writer.clear(*AT)
                expected = []
            case "replace":
                writer.replace_items(*AT, expected := [number])
            case "redact" if expected:
                writer.redact(*AT, next(writer.list_items(*AT)).item_id, "gone")
                expected[0] = "gone"
            case "delete":
                writer.delete_session(*AT)
                writer.create_session(*AT, actor_id="ann")
                expected = []
        if rng.random() < 0.6:
            assert client.history(*AT).values == expected


def test_a_cached_session_is_not_served_once_it_is_gone(client, other):
    client.append(*AT, ["secret"])
    client.history(*AT)
    other.erase_actor("ann")
    with pytest.raises(errors.SessionNotFoundError):
        client.history(*AT)


def test_editing_what_was_sent_or_returned_leaves_the_cache_alone(client):
    client.append(*AT, [{"parts": ["a"]}])
    client.history(*AT).values[0]["parts"].append("edited")
    client.append(*AT, [sent := {"parts": ["b"]}])
    sent["parts"].clear()
    client.history(*AT).values[1]["parts"].append("edited")
    assert client.history(*AT).values == [{"parts": ["a"]}, {"parts": ["b"]}]


@pytest.mark.parametrize(("cache_bytes", "travels"), [(10_000_000, False), (10_000, True)])
def test_a_history_travels_again_only_if_the_cache_cannot_hold_it(
    client, sqlite_server, cache_bytes, travels
):
    reader = connect(sqlite_server, cache_bytes=cache_bytes)
    client.append(*AT, list(range(2500)))
    reader.history(*AT)
    reader.append(*AT, ["x" * 5000])
    reader.transport.bytes = 0
    assert reader.history(*AT).values == [*range(2500), "x" * 5000]
    assert (reader.transport.bytes > 1000) == travels


@pytest.mark.parametrize("count", [0, 1, 100, 101, 250, 251, 2**31])
def test_the_last_items_come_oldest_first(client, count):
    client.append(*AT, range(250))
    expected = list(range(250))[max(250 - count, 0) :]
    assert client.history(*AT, last=count).values == expected
    assert [item.data for item in client.tail(*AT, count)] == expected


@pytest.mark.parametrize("last", [None, 150])
def test_a_read_that_is_cut_between_pages_starts_over(monkeypatch, client, other, last):
    monkeypatch.setattr("turnlog.client._reading._MAX_ITEMS", 100)
    other.append(*AT, range(1200))
    part = "page_token=" if last else "after="
    client.transport.once_before(part, lambda: other.replace_items(*AT, ["new"]))
    assert client.history(*AT, last=last).values == ["new"]


def test_a_cursor_leads_to_what_follows_a_tail(client):
    client.append(*AT, ["a", "b", "c"])
    cursor = client.read_tail(*AT, 1).cursor
    client.append(*AT, ["d"])
    new = client.read_after(*AT, cursor)
    assert ([item.data for item in new.items], new.restarted) == (["d"], False)


def test_a_fork_that_is_deleted_and_made_again_has_a_history_of_its_own(client, other):
    fork = "chats", "fork"
    other.append(*AT, ["shared"])
    other.fork_session(*AT, "fork")
    other.append(*fork, ["deleted"])
    assert client.history(*fork).values == ["shared", "deleted"]
    cursor = client.read_tail(*fork, 1).cursor
    other.delete_session(*fork)
    other.fork_session(*AT, "fork")
    other.append(*fork, ["new"])
    assert client.history(*fork).values == ["shared", "new"]
    assert client.read_after(*fork, cursor).restarted


def test_a_stale_revision_names_both_numbers(client):
    revision = client.get_session(*AT).revision
    client.append(*AT, [1], expected_revision=revision)
    with pytest.raises(errors.StaleRevisionError) as caught:
        client.append(*AT, [2], expected_revision=revision)
    assert (caught.value.expected, caught.value.actual) == (revision, revision + 1)


def test_state_changes_with_items_or_alone(client):
    client.append(*AT, [1], state_delta={"a": 1, "b": None, "app:c": 3})
    client.append(*AT, [], remove_state_keys=["a"])
    client.update_shared_state("chats", {"user:d": 4}, actor_id="ann", remove_state_keys=["app:c"])
    assert client.history(*AT, with_state=True).session.state == {"b": None, "user:d": 4}
    assert client.get_session(*AT).state is None


def test_an_import_sets_an_items_times(client):
    then = datetime(2020, 1, 2, tzinfo=UTC)
    client.append(*AT, [NewItem(None, then, then)])
    (item,) = client.list_items(*AT, newest_first=True)
    assert (item.data, item.create_time, item.event_time) == (None, then, then)
