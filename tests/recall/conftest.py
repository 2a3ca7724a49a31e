import pytest

from tests.support.clients import connect
from tests.support.servers import Server


@pytest.fixture
def client(sqlite_server):
    client = connect(sqlite_server)
    client.create_store("chats")
    return client


@pytest.fixture
def other(sqlite_table):
    """A client of a second process."""
    with Server(sqlite_table) as server:
        yield connect(server)
