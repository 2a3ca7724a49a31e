"""The stated sizes, through the Lambda handlers, on a table that throttles each partition."""

import pytest

from tests.support.api import noise
from tests.support.engines import dynalite
from tests.support.gateway import Gateway
from tests.support.partitions import partitioned
from turnlog import Client, limits
from turnlog.table.contract import Key, Row

pytestmark = pytest.mark.slow
AT = "chats", "s"


@pytest.fixture
def engine():
    with dynalite() as plain, partitioned(plain) as limited:
        yield limited


@pytest.fixture
def client(engine):
    with (
        Gateway(engine.table) as gateway,
        Client(gateway.url, gateway.token) as connected,
    ):
        connected.create_store("chats")
        connected.create_session(*AT, actor_id="ann")
        yield connected


def test_the_stand_in_throttles_and_counts(engine):
    rows = [Row(Key("one", str(number)), b"x" * 299_500) for number in range(10)]
    engine.table.put_many(rows)
    assert engine.partitions.throttled["write"] >= 7
    assert engine.partitions.units["write"] == 10 * 293
    assert list(engine.table.get_many([row.key for row in rows]).values())


def test_the_largest_item_is_stored(client):
    client.append(*AT, [text := noise(limits.ITEM_BYTES - 2)])
    assert next(client.list_items(*AT)).data == text


def test_a_session_of_200_screenshots_is_forked_and_redacted(engine, client):
    texts = [noise(200_000, number) for number in range(200)]
    for start in range(0, 200, 4):
        client.append(*AT, texts[start : start + 4])
    fork = client.fork_session(*AT).session_id
    item_id = next(client.list_items("chats", fork)).item_id
    before = engine.partitions.units["write"]
    client.redact("chats", fork, item_id, "gone")
    assert engine.partitions.units["write"] - before < 200  # most are for removing the old item
    assert client.history("chats", fork).values == ["gone", *texts[1:]]
