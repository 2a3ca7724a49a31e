"""Fixtures for every test folder. Each test gets a table and a server of its own."""

import zlib

import pytest

from tests.support import clients
from tests.support.api import SessionStore
from tests.support.engines import moto_in_process, postgres
from tests.support.memory import MemoryStore
from tests.support.servers import Server
from turnlog.table.sqlite import SqliteTable


def pytest_generate_tests(metafunc):
    """The client's and adapters' tests run by HTTP and embedded.

    For each, one of the two is `slow`, so the default run takes no longer than with one kind.
    """
    in_scope = metafunc.module.__name__.startswith(("tests.client.", "tests.adapters."))
    if in_scope and {"server", "sqlite_server"} & set(metafunc.fixturenames):
        kinds = ["http", "embedded"]
        slow = zlib.crc32(metafunc.function.__name__.encode()) % 2
        kinds[slow] = pytest.param(kinds[slow], marks=pytest.mark.slow)
        metafunc.fixturenames.insert(0, "client_kind")
        metafunc.parametrize("client_kind", kinds, indirect=True)


def pytest_itemcollected(item):
    """Most tests of `table` run on moto only with the slow ones; a sixth do by default too."""
    on_moto = hasattr(item, "callspec") and item.callspec.params.get("table") == "moto"
    if on_moto and zlib.crc32(item.originalname.encode()) % 6:
        item.add_marker(pytest.mark.slow)


@pytest.fixture
def client_kind(request, monkeypatch):
    monkeypatch.setattr(clients, "embedded", request.param == "embedded")


@pytest.fixture
def sqlite_table(tmp_path):
    table = SqliteTable(tmp_path / "turnlog.sqlite3")
    yield table
    table.close()


@pytest.fixture(scope="module")
def moto_engine():
    with moto_in_process() as engine:
        yield engine


@pytest.fixture(scope="session")
def postgres_engine():
    with postgres() as engine:
        yield engine


@pytest.fixture
def postgres_table(postgres_engine):
    with postgres_engine.fresh() as engine:
        yield engine.table


@pytest.fixture(params=["sqlite", "moto", pytest.param("postgres", marks=pytest.mark.slow)])
def table(request):
    if request.param == "moto":
        return request.getfixturevalue("moto_engine").fresh().table
    return request.getfixturevalue(f"{request.param}_table")


@pytest.fixture
def server(table):
    """On each engine in turn."""
    with Server(table) as running:
        yield running


@pytest.fixture
def sqlite_server(sqlite_table):
    """For tests that do not depend on the engine, or are too big for moto."""
    with Server(sqlite_table) as running:
        yield running


@pytest.fixture
def store(server):
    return SessionStore.create(server.http)


@pytest.fixture
def sqlite_store(sqlite_server):
    return SessionStore.create(sqlite_server.http)


@pytest.fixture
def memory(server):
    return MemoryStore.create(server.http)


@pytest.fixture
def sqlite_memory(sqlite_server):
    return MemoryStore.create(sqlite_server.http)
