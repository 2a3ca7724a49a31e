"""Each side of the search benchmarks: given texts, it finds the numbers of the best ten."""

import os
import time
from pathlib import Path
from types import SimpleNamespace
from uuid import uuid4

import bm25s
import Stemmer

from tests.bench import kept_vectors
from tests.bench.host import STORE
from turnlog import languages, local
from turnlog.core.memory.id_index import VECTOR_PREFIX
from turnlog.table.sqlite import SqliteTable

TOP = 10
NO_MODEL = {"TURNLOG_EMBEDDING_MODEL": "none"}
LOCAL_MODEL = {"TURNLOG_EMBEDDING_MODEL": "local", "BENCH_KEPT_VECTORS": "1"}
_DIMENSIONS = 384
_BATCH = 500
_WAIT_SECONDS = 300
_QUESTION = "Is every text ready?"


class Entries:
    def __init__(self, host, actor):
        self._host, self._client, self._actor = host, host.client, actor

    def fill(self, texts):
        self._client.create_store(f"memory-stores/{STORE}", exist_ok=True)
        for number, text in enumerate(texts):
            self._client.create_entry(STORE, actor_id=self._actor, path=f"/n{number}", content=text)

    def await_vectors(self, settings, count):
        """Of a host with a model, on SQLite. Each search makes some of those that it lacks."""
        for _ in _until_timed_out():
            self._host.advance()
            self.search(_QUESTION)
            if sum(row.key.sort.startswith(VECTOR_PREFIX) for row in rows_of(settings)) >= count:
                return

    def search(self, query):
        matches = self._client.search_entries(STORE, query, actor_id=self._actor, limit=TOP)
        return [int(match.entry.path.removeprefix("/n")) for match in matches]


class Sessions:
    """`numbers` is what `fill` gave, on this host or on one with the same rows."""

    def __init__(self, host, actor, numbers=None):
        self._client, self._actor, self.numbers = host.client, actor, numbers or {}

    def fill(self, sessions):
        """Each session is a list of texts, which a user and an assistant say in turn."""
        for texts in sessions:
            name = self._client.create_session(STORE, actor_id=self._actor).session_id
            roles = ("user", "assistant")
            messages = [{"role": roles[at % 2], "content": text} for at, text in enumerate(texts)]
            for start in range(0, len(messages), _BATCH):
                for item in self._client.append(STORE, name, messages[start:][:_BATCH]).items:
                    self.numbers[item.item_id] = len(self.numbers)

    def await_vectors(self):
        """Of a host with a model. The first search starts to make them."""
        for _ in _until_timed_out():
            if self._client.search_page(STORE, _QUESTION, actor_id=self._actor).ranking == "hybrid":
                return

    def search(self, query):
        passages = self._client.search_sessions(STORE, query, actor_id=self._actor, limit=TOP)
        return [self.numbers[passage.item_id] for passage in passages]

    def read(self):
        """Every message, in the largest pages."""
        return [
            message
            for session in self._client.list_sessions(STORE, actor_id=self._actor)
            for message in self._client.transcript(STORE, session.session_id, page_size=1000)
        ]


class Bm25s:
    def __init__(self, texts, stem=False):
        stemmer = Stemmer.Stemmer("english") if stem else None
        self._options = {"stopwords": "en", "stemmer": stemmer, "show_progress": False}
        self._index, self._top = bm25s.BM25(), min(TOP, len(texts))
        self._index.index(bm25s.tokenize(texts, **self._options), show_progress=False)

    def search(self, query):
        tokens = bm25s.tokenize([query], **self._options)
        return self._index.retrieve(tokens, k=self._top, show_progress=False)[0][0].tolist()


class Mem0:
    """On its default store, Qdrant in this process, with Turnlog's local model and no extraction.

    As installed it ranks by vectors. `keywords` adds the BM25 of its `extras`.
    """

    def __init__(self, scratch, texts, keywords=False):
        os.environ.update(MEM0_TELEMETRY="False", MEM0_DIR=str(scratch))  # read on import
        from fastembed import SparseTextEmbedding
        from mem0 import Memory

        (folder := scratch / uuid4().hex).mkdir()
        unused = {"provider": "openai", "config": {"api_key": "unused"}}
        store = {"path": str(folder / "vectors"), "embedding_model_dims": _DIMENSIONS}
        self._memory = memory = Memory.from_config(
            {
                "llm": unused,
                "embedder": unused,
                "vector_store": {"provider": "qdrant", "config": store},
                "history_db_path": str(folder / "history.db"),
            }
        )
        memory.embedding_model = SimpleNamespace(
            embed=lambda text, *_, **__: kept_vectors.of([text])[0]
        )
        # All that this model would download is a list of stop words.
        memory.vector_store._bm25_encoder = keywords and SparseTextEmbedding(
            "Qdrant/bm25",
            specific_model_path=str(folder),
            stopwords=set(languages.stop_words("english")),
        )
        # The rows of `add(infer=False)`, in one call, since it takes minutes to commit each alone.
        payloads = [
            {"data": text, "text_lemmatized": text, "user_id": "ann", "number": number}
            for number, text in enumerate(texts)
        ]
        ids = [str(uuid4()) for _ in texts]
        memory.vector_store.insert(kept_vectors.of(texts), payloads, ids)

    def search(self, query):
        found = self._memory.search(query, top_k=TOP, filters={"user_id": "ann"})
        return [each["metadata"]["number"] for each in found["results"]]


def rows_of(settings):
    table = SqliteTable(local.table_path(Path(settings["TURNLOG_DATA"])))
    yield from table.scan()
    table.close()


def _until_timed_out():
    end = time.monotonic() + _WAIT_SECONDS
    while time.monotonic() < end:
        yield
        time.sleep(0.05)
    raise TimeoutError("The server did not make its vectors.")
