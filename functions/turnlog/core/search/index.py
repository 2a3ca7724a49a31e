"""A BM25 index of texts by key."""

import math
import sys
from collections.abc import Collection, Mapping, Set
from heapq import nsmallest
from itertools import count, islice, repeat

from tantivy import Query

from turnlog.core.search.tantivy_index import TantivyIndex
from turnlog.core.search.terms import Analyzer, query_terms

# Scores are sums of 32-bit floats, whose last digits depend on the order of the documents.
_TIE_TOLERANCE = 1e-5
# A filter that keeps more than one key in this many is cheaper to apply to the hits.
_NARROW_FILTER_RATIO = 16
_SPARE_HITS = 16
_HITS_GROWTH = 16
_BYTES_PER_KEY = 150


class TextIndex:
    """Lives in RAM and holds no thread while idle. Calls must not overlap."""

    def __init__(self) -> None:
        self._tantivy = TantivyIndex()
        self._numbers: dict[str, int] = {}
        self._key_of: dict[int, str] = {}
        self._unused_numbers = count()
        self._key_bytes = 0

    @property
    def keys(self) -> Set[str]:
        return self._numbers.keys()

    @property
    def size_bytes(self) -> int:
        """An estimate of the memory held."""
        return self._tantivy.size_bytes + self._key_bytes + len(self._key_of) * _BYTES_PER_KEY

    @property
    def mean_length(self) -> float:
        return self._tantivy.mean_length

    def length_of(self, key: str) -> int:
        """In terms."""
        return self._tantivy.length_of(self._numbers[key])

    def update(
        self,
        added: Mapping[str, str],
        removed: Collection[str],
        paths: Mapping[str, str] | None = None,
    ) -> None:
        """Add texts by key, then remove keys. Removing an unknown key does nothing.

        An added text is also found by the words of its path in `paths`, though less strongly.
        """
        gone = set(removed)
        fresh = {key: text for key, text in added.items() if key not in gone}
        stale = {self._release(key) for key in gone.union(fresh) if key in self._numbers}
        if fresh or stale:
            terms = map(Analyzer().terms, fresh.values(), map((paths or {}).get, fresh, repeat("")))
            self._tantivy.write(zip(self._assign(fresh), terms, strict=True), stale)

    def search(
        self,
        query: str,
        *,
        limit: int,
        among: Collection[str] | None = None,
        settle_ties: bool = True,
    ) -> list[tuple[str, float]]:
        """The keys and scores of the texts that hold any term of the query, best first.

        `among` keeps only those keys, and the limit applies after it. Ties are ordered by key.
        Without `settle_ties`, which is faster, any of those that tie for the last place may get it.
        """
        terms = query_terms(query)
        limit = min(limit, len(self._numbers))
        if not terms or limit <= 0:
            return []
        kept: Collection[str] = self._numbers
        numbers = None
        if among is not None and len(among) * _NARROW_FILTER_RATIO > len(self._numbers):
            kept = among if isinstance(among, Set | Mapping) else set(among)
        elif among is not None:
            numbers = [self._numbers[key] for key in among if key in self._numbers]
        return self._best(self._tantivy.query(terms, numbers), limit, kept, settle_ties)

    def holds_identifier_of(self, query: str) -> bool:
        """Whether the query names an identifier, such as "O-17", that some text or path holds."""
        return any(
            each.is_identifier and self._tantivy.holds(each.main) for each in query_terms(query)
        )

    def share_held(self, query: str) -> float:
        """Of the query's terms, by which some text would be found."""
        terms = query_terms(query)
        return sum(map(self._tantivy.finds, terms)) / max(len(terms), 1)

    def _best(
        self, query: Query, limit: int, kept: Collection[str], settle_ties: bool
    ) -> list[tuple[str, float]]:
        """Fetch hits until enough are kept, and they reach past every tie with the last place."""
        wanted = limit + _SPARE_HITS
        while True:
            hits = self._tantivy.best(query, min(wanted, len(self._numbers)))
            ranked = self._level_ties(hits, kept)
            is_enough = len(ranked) > limit and not (
                settle_ties and ranked[-1][0] == ranked[limit - 1][0]
            )
            if is_enough or len(hits) < wanted:
                return [(key, -negated) for negated, key in nsmallest(limit, ranked)]
            wanted *= _HITS_GROWTH

    def _level_ties(
        self, hits: list[tuple[int, float]], kept: Collection[str]
    ) -> list[tuple[float, str]]:
        """The kept hits as negated score and key, with one score for those that tie."""
        ranked = []
        level = floor = math.inf
        for number, score in hits:
            if score < floor:
                level, floor = -score, score * (1 - _TIE_TOLERANCE)
            if (key := self._key_of[number]) in kept:
                ranked.append((level, key))
        return ranked

    def _assign(self, keys: Collection[str]) -> list[int]:
        numbers = [*islice(self._unused_numbers, len(keys))]
        self._numbers.update(zip(keys, numbers, strict=True))
        self._key_of.update(zip(numbers, keys, strict=True))
        self._key_bytes += sum(map(sys.getsizeof, keys))
        return numbers

    def _release(self, key: str) -> int:
        number = self._numbers.pop(key)
        self._key_bytes -= sys.getsizeof(self._key_of.pop(number))
        return number
