"""The vectors of an actor's newest turns, which are made once they search and kept only in RAM."""

from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from turnlog.core.auth import access
from turnlog.core.auth.store_record import Level, Store
from turnlog.core.base.caller import SYSTEM
from turnlog.core.base.context import RequestContext
from turnlog.core.base.service import Service, logger
from turnlog.core.recall.corpus import Corpus
from turnlog.core.search import Place, Said, pack_vector
from turnlog.errors import TurnlogError
from turnlog.models import Embedder, ModelUnavailableError
from turnlog.table.contract import TableError

Turns = dict[Place, Said]

_BATCH = 32
_NEWEST_TURNS = 2000  # each process pays the model for these, for each actor
_NEWEST_WITHOUT_BACKGROUND = 64  # Lambda freezes threads between requests, so a search makes these
_BATCH_SECONDS = 7.0


class Made(NamedTuple):
    place: Place
    said: Said
    vector: bytes


def due(
    ctx: RequestContext, store: Store, key: str, corpus: Corpus, embedder: Embedder
) -> Turns | None:
    """The few turns for a search to embed, or None if they are many, and left to the background.

    Call it under the lock of `key`, by which the cache then holds the corpus.
    """
    if ctx.service.background is None:
        return _lacking(corpus, _NEWEST_WITHOUT_BACKGROUND, _NEWEST_WITHOUT_BACKGROUND)
    if not corpus.is_embedding:
        if len(turns := _lacking(corpus, _NEWEST_TURNS, _BATCH + 1)) <= _BATCH:
            return turns
        corpus.is_embedding = True
        _queue(ctx.service, store, key, embedder)
    return None


def make(embedder: Embedder, turns: Turns, seconds: float) -> list[Made]:
    """Hold no lock over it."""
    made = embedder.embed([said.text for said in turns.values()], timeout_seconds=seconds)
    return [Made(*turn, pack_vector(each)) for turn, each in zip(turns.items(), made, strict=True)]


def keep(corpus: Corpus, made: list[Made]) -> None:
    """Only those whose message is still in its place."""

    def stands(place: Place, said: Said) -> bool:
        messages = corpus.index.sessions.get(place.session_id, ())
        return place.position < len(messages) and messages[place.position] is said

    corpus.index.set_vectors({at: vector for at, said, vector in made if stands(at, said)})


def _lacking(corpus: Corpus, newest: int, most: int) -> Turns:
    return {at: corpus.index[at] for at in islice(corpus.index.lacking_vectors(newest), most)}


def _queue(service: Service, store: Store, key: str, embedder: Embedder) -> None:
    """A batch at a time, so that actors take turns, and on a thread that holds up no other work."""
    with suppress(RuntimeError):  # the interpreter is exiting
        embedder.background.submit(_make_next, service, store, key, embedder)


def _make_next(service: Service, store: Store, key: str, embedder: Embedder) -> None:
    ctx, goes_on = RequestContext(service, SYSTEM), False
    corpus: Corpus | None = None
    try:
        with ctx.exclusive(key):
            corpus = service.memories.get(key)
            if not (corpus and corpus.is_embedding) or _is_closing(service):
                return
            if access.require(ctx, store.ref, Level.READ).uid != store.uid:
                return
            turns = _still_standing(ctx, key, corpus)
        made = make(embedder, turns, _BATCH_SECONDS)
        with ctx.exclusive(key):
            if service.memories.get(key) is corpus and corpus:
                keep(corpus, made)
                service.memories.put(key, corpus, corpus.size_bytes)
                goes_on = bool(_lacking(corpus, _NEWEST_TURNS, 1))
    except ModelUnavailableError as error:
        logger.warning("Conversations are searched by keywords alone. %s", error)
    except (TableError, TurnlogError) as error:
        logger.info("Embedding is left to the next search: %s", type(error).__name__)
    except Exception:
        logger.exception("Embedding conversations failed.")
    finally:
        if goes_on:
            _queue(service, store, key, embedder)
        elif corpus := corpus or service.memories.get(key):
            corpus.is_embedding = False


def _still_standing(ctx: RequestContext, key: str, corpus: Corpus) -> Turns:
    """The next batch, checked against the table, since any process may have removed its text."""
    names = {at.session_id for at in _lacking(corpus, _NEWEST_TURNS, _BATCH)}
    try:
        corpus.refresh(ctx, names)
    finally:
        if not corpus.sound:
            ctx.service.memories.drop(key)
    turns = _lacking(corpus, _NEWEST_TURNS, _BATCH)
    return {at: said for at, said in turns.items() if at.session_id in names}


def _is_closing(service: Service) -> bool:
    """An exiting interpreter waits for every queued batch. A pool tells only by refusing work."""
    try:
        return not (service.background and service.background.submit(int))
    except RuntimeError:
        return True
