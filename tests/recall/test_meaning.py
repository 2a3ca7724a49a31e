import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.recall.support import chat, found, turns
from tests.recall.test_caches import cached_texts
from tests.support.model_endpoint import ModelEndpoint, embedding
from turnlog.core.admin import store_deletion
from turnlog.core.recall import vectors
from turnlog.models import Embedder, Models, ModelUnavailableError, from_settings


@pytest.fixture
def endpoint(sqlite_server):
    with ModelEndpoint() as endpoint:
        models = from_settings(endpoint.settings)
        sqlite_server.service.models = lambda: models
        yield endpoint


def sent(endpoint):
    return [text for request in endpoint.requests for text in request.body["input"]]


def test_other_words_are_found_and_each_message_is_embedded_once(client, endpoint):
    chat(client, "a", "Never serve peanuts")
    chat(client, "b", "Walks a dog")
    assert endpoint.requests == []
    page = client.search_page("chats", "Any allergies?", actor_id="ann")
    assert ([each.text for each in page.results], page.ranking) == (
        ["Never serve peanuts"],
        "hybrid",
    )
    assert found(client, "volcanic rock") == []
    assert sent(endpoint).count("Walks a dog") == 1


def test_with_no_work_between_requests_a_search_embeds_the_newest_turns(
    client, sqlite_server, endpoint
):
    sqlite_server.service.background = None
    chat(client, "s", *(f"tea number {number}" for number in range(400)), "Walks a dog")
    assert ranked(client, "puppy") == (["Walks a dog"], "hybrid")
    assert sum(text.startswith("tea number") for text in sent(endpoint)) == 63


class Held:
    """A model that embeds notes only when it is let to."""

    def __init__(self, server):
        self.begun, self.let, self.notes, self.fails = threading.Event(), threading.Event(), [], 0
        self.embedder = Embedder("words", self._embed)
        server.service.models = lambda: Models(self.embedder)
        server.service.background = ThreadPoolExecutor(1)

    def _embed(self, texts, _):
        if texts[0].startswith("note"):
            self.begun.set()
            assert self.let.wait(10)
            if self.notes and self.fails:
                raise ModelUnavailableError("Too many requests.")
            self.notes += texts
        return [*map(embedding, texts)]

    def finish(self):
        """Batches and these empty tasks take turns."""
        self.let.set()
        for _ in range(20):
            self.embedder.background.submit(int).result(10)


@pytest.fixture
def held(client, sqlite_server):
    chat(client, "a", "note on peanuts", *(f"note {number}" for number in range(99)))
    yield (model := Held(sqlite_server))
    model.finish()


def ranked(client, query):
    page = client.search_page("chats", query, actor_id="ann")
    return [each.text for each in page.results][:1], page.ranking


def test_no_search_waits_for_many_vectors_and_each_says_how_it_ranked(client, held):
    for _ in range(2):
        assert ranked(client, "peanuts") == (["note on peanuts"], "keywords")
    held.finish()
    assert ranked(client, "allergies") == (["note on peanuts"], "hybrid")
    assert len(held.notes) == 100


def test_a_few_new_turns_are_found_by_meaning_at_once(client, held):
    ranked(client, "peanuts")
    held.finish()
    client.append("chats", "a", turns("Walks a dog"))
    assert ranked(client, "puppy") == (["Walks a dog"], "hybrid")


def test_only_the_newest_turns_are_embedded(client, held, monkeypatch):
    monkeypatch.setattr(vectors, "_NEWEST_TURNS", 40)
    ranked(client, "peanuts")
    held.finish()
    assert ranked(client, "peanuts") == (["note on peanuts"], "hybrid")
    assert held.notes == [f"note {number}" for number in range(98, 58, -1)]


def test_the_next_search_goes_on_where_the_work_stopped(client, held):
    held.fails = True
    ranked(client, "peanuts")
    held.finish()
    assert len(held.notes) == 32
    held.fails = False
    ranked(client, "peanuts")
    held.finish()
    assert ranked(client, "allergies") == (["note on peanuts"], "hybrid")
    assert len(held.notes) == 100


def test_an_erasure_stops_the_work_and_is_not_undone_by_it(client, sqlite_server, held):
    ranked(client, "peanuts")
    assert held.begun.wait(10)
    client.erase_actor("ann")
    held.finish()
    assert len(held.notes) == 32
    assert "note" not in cached_texts(sqlite_server.service)


REMOVALS = {
    "redact": lambda client: client.redact_text("chats", "a", "peanuts"),
    "clear": lambda client: client.clear("chats", "a"),
    "delete": lambda client: client.delete_session("chats", "a"),
    "erase": lambda client: client.erase_actor("ann"),
}


@pytest.mark.parametrize("remove", REMOVALS.values(), ids=REMOVALS)
def test_text_that_another_process_removed_goes_to_no_model(client, other, held, remove):
    ranked(client, "note")
    assert held.begun.wait(10)
    remove(other)
    held.finish()
    assert "note on peanuts" not in held.notes


def test_a_deleted_stores_text_goes_to_no_model(client, sqlite_server, held, monkeypatch):
    monkeypatch.setattr(store_deletion, "_purge_some", lambda *_: False)  # left to its job
    ranked(client, "note")
    assert held.begun.wait(10)
    client.delete_store("chats")
    held.finish()
    assert len(held.notes) == 32


def test_the_work_goes_on_while_a_session_grows(client, held):
    ranked(client, "note")
    assert held.begun.wait(10)
    client.append("chats", "a", turns("note 99"))
    held.finish()
    assert len(held.notes) == len(set(held.notes)) == 101


def test_the_work_stops_when_its_service_closes(client, sqlite_server, held):
    ranked(client, "note")
    assert held.begun.wait(10)
    sqlite_server.service.background.shutdown()
    held.finish()
    assert len(held.notes) == 32


def test_a_whole_store_is_not_sent_to_the_model(client, endpoint):
    chat(client, "a", "tea")
    assert client.search_page("chats", "tea").ranking == "keywords"
    assert endpoint.requests == []


@pytest.mark.parametrize("fault", [400, b"nonsense"])
def test_keywords_go_on_without_the_model(client, endpoint, fault, caplog):
    chat(client, "a", "green tea")
    endpoint.fault = fault
    page = client.search_page("chats", "tea", actor_id="ann")
    assert ([each.text for each in page.results], page.ranking) == (["green tea"], "keywords")
    assert "keywords alone" in caplog.text


def test_a_change_during_the_models_call_wins(client, sqlite_server):
    def model(texts, _):
        if "Never serve peanuts" in texts:
            with ThreadPoolExecutor() as threads:  # a held lock would stop this search
                client.replace_items("chats", "a", turns("Good morning"))
                threads.submit(found, client, "morning").result(10)
        return [*map(embedding, texts)]

    models = Models(Embedder("words", model))
    sqlite_server.service.models = lambda: models
    chat(client, "a", "Never serve peanuts")
    assert found(client, "Any allergies?") == []
