"""Searching one actor's sessions, or a whole store's, a run of sessions at a time.

An actor's first run, which is all of their sessions unless they have very many, stays in the cache.
Any other is indexed for one request, and ranked by keywords alone.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

from turnlog import limits
from turnlog.core.auth import access
from turnlog.core.auth.store_record import Level, Store, StoreRef
from turnlog.core.base import keys, validation
from turnlog.core.base.context import RequestContext
from turnlog.core.base.paging import PageTokens
from turnlog.core.base.service import logger
from turnlog.core.recall import caching, passages, vectors
from turnlog.core.recall.corpus import Budget, Corpus, Run
from turnlog.core.search.hybrid import Meaning
from turnlog.core.sessions import listing
from turnlog.core.sessions.listing import Selection
from turnlog.errors import InvalidError
from turnlog.models import Embedder, ModelUnavailableError
from turnlog.wire.search import SearchPage

MAX_RESULTS = 100
PASSING_RUN = Budget(1000, 8 * limits.MIB, 3.0)
KEPT_RUN = Budget(10_000, 48 * limits.MIB, 10.0)
_CACHE_SHARE = 8  # one actor's messages take at most one part in this many
_LISTED_AT_ONCE = 1000
_WAIT_SECONDS = 3.0  # for the vectors of a few new turns


@dataclass(frozen=True, kw_only=True)
class Search:
    query: str
    actor_id: str | None = None  # None is the token's own actor, or else every actor
    limit: int = 10
    dialogue_only: bool = False
    page_token: str | None = None


class _Progress(NamedTuple):
    after: str | None = None
    sessions: int = 0


def search(ctx: RequestContext, ref: StoreRef, asked: Search) -> SearchPage:
    store = access.require(ctx, ref, Level.READ)
    validation.check_text("query", asked.query, limits.QUERY_BYTES, required=True)
    if not 1 <= asked.limit <= MAX_RESULTS:
        raise InvalidError(f"limit must be between 1 and {MAX_RESULTS}.")
    actor_id = ctx.caller.actor_id if asked.actor_id is None else asked.actor_id
    if actor_id is not None:
        ctx.caller.check_actor(validation.check_name("actor_id", actor_id))
    return _Page(ctx, store, actor_id, asked).read()


class _Page:
    def __init__(
        self, ctx: RequestContext, store: Store, actor_id: str | None, asked: Search
    ) -> None:
        self._ctx, self._store, self._actor_id, self._asked = ctx, store, actor_id, asked
        self._tokens = PageTokens("passages", store.uid, actor_id, asked.query, asked.dialogue_only)
        self._progress = self._tokens.read(asked.page_token, _Progress) or _Progress()

    def read(self) -> SearchPage:
        if self._actor_id is None or self._progress.after:
            corpus = Corpus()
            return self._ranked(corpus, self._follow(corpus, PASSING_RUN), None)
        key = caching.key_of(self._store.uid, keys.digest(self._actor_id))
        if embedder := self._ctx.service.models().embedder:
            try:
                return self._by_meaning_too(key, embedder)
            except ModelUnavailableError as error:
                logger.warning("Conversations are searched by keywords alone. %s", error)
        with self._kept(key) as (corpus, run):
            return self._ranked(corpus, run, None)

    def _by_meaning_too(self, key: str, embedder: Embedder) -> SearchPage:
        """Unless many turns lack vectors, since a search does not wait for those.

        No lock is held while the model works, and the sessions are checked again after it.
        """
        ctx, query = self._ctx, self._asked.query
        known: Corpus | None = ctx.service.memories.get(key)
        # Where the query's vector will likely be needed, making it first saves that second check.
        is_warm = known is not None and not known.is_embedding
        meaning = embedder.meaning(query) if is_warm else None
        with self._kept(key) as (corpus, run):
            if (lacking := vectors.due(ctx, self._store, key, corpus, embedder)) is None:
                return self._ranked(corpus, run, None)
            if not corpus.known or (is_warm and not (meaning and lacking)):
                return self._ranked(corpus, run, meaning)
        meaning = meaning or embedder.meaning(query)
        made = vectors.make(embedder, lacking, _WAIT_SECONDS)
        with self._kept(key) as (corpus, run):
            vectors.keep(corpus, made)
            return self._ranked(corpus, run, meaning)

    @contextmanager
    def _kept(self, key: str) -> Iterator[tuple[Corpus, Run]]:
        ctx, cache = self._ctx, self._ctx.service.memories
        most = Budget(
            KEPT_RUN.sessions,
            min(KEPT_RUN.size_bytes, cache.budget_bytes // _CACHE_SHARE),
            min(KEPT_RUN.seconds, ctx.seconds_left() / 2),
        )
        with ctx.exclusive(key):
            corpus: Corpus = cache.get(key) or Corpus()
            try:
                yield corpus, self._follow(corpus, most)
            finally:
                if corpus.sound and corpus.known:
                    cache.put(key, corpus, corpus.size_bytes)
                else:
                    cache.drop(key)

    def _follow(self, corpus: Corpus, most: Budget) -> Run:
        selection, after = Selection(actor_id=self._actor_id), self._progress.after
        listed = listing.by_creation(
            self._ctx, self._store, selection, after, _LISTED_AT_ONCE, reverse=True
        )
        return corpus.follow(self._ctx, listed, most)

    def _ranked(self, corpus: Corpus, run: Run, meaning: Meaning | None) -> SearchPage:
        asked, sessions = self._asked, self._progress.sessions + run.sessions
        hits, ranking = corpus.index.search(
            asked.query, limit=asked.limit, meaning=meaning, dialogue_only=asked.dialogue_only
        )
        token = self._tokens.make(_Progress(run.resume, sessions)) if run.resume else None
        found = passages.of(corpus, hits, asked.query)
        return SearchPage(found, ranking, sessions, run.back_to, token)
