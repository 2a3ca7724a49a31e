"""Texts by key, ranked by their keywords and their vectors together.

Each kind of score is scaled by its best, and the two are added. That recalls more than fusing their
ranks.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Set
from heapq import nsmallest
from statistics import NormalDist
from typing import TYPE_CHECKING, Any, Generic, Literal, NamedTuple, Protocol, TypeVar

from turnlog.core.search.index import TextIndex

if TYPE_CHECKING:
    from turnlog.core.search.vectors import VectorIndex

K = TypeVar("K")
Ranking = Literal["keywords", "hybrid"]

_CANDIDATES = 200  # Of each kind.
# The share of unrelated queries that would find a text by meaning, if cosines were normal and
# independent. Texts resemble each other, so it is fewer.
_FALSE_ALARMS = 0.03
# A query that shares a word with some text finds something anyway, so this many deviations do.
_RELATED_SPREADS = 2.5
# The best cosine counts in full only if it is this many deviations above what is expected.
_SURE_SPREADS = 3.0
# Beside a best keyword score of 1, if the texts hold every word of the query. It rises to twice
# that as they hold fewer: "problems" alone says little about "eyesight problems".
_BEST_VECTOR_SCORE, _LEAST_SHARE_HELD = 0.6, 0.5
# Both kinds of score favour short texts, but "Yes, tea!" tells little. So a text that is shorter
# than most, and than this many terms, counts less.
_FULL_WEIGHT_TERMS, _LEAST_WEIGHT = 40, 0.75
_BYTES_PER_KEY = 50


class Meaning(Protocol):
    """What `turnlog.models.Embedder.meaning` returns."""

    @property
    def vector(self) -> Any: ...
    @property
    def chance(self) -> float: ...
    @property
    def spread(self) -> float: ...


class Ranked(NamedTuple, Generic[K]):
    """Keys with their scores, best first. Scores compare only within one search."""

    hits: list[tuple[K, float]]
    ranking: Ranking


def pack_vector(vector: Iterable[float]) -> bytes:
    """For storing: a signed byte for each dimension. An empty or zero vector gives no bytes."""
    from turnlog.core.search.vectors import pack

    return pack(vector)


class HybridIndex:
    """Lives in RAM. Calls must not overlap, and all vectors must come from one model."""

    def __init__(self) -> None:
        self.keywords = TextIndex()
        self._by_length: dict[int, VectorIndex] = {}
        self._lacking: set[str] = set()

    @property
    def size_bytes(self) -> int:
        vectors = sum(each.size_bytes for each in self._by_length.values())
        return self.keywords.size_bytes + vectors + len(self._lacking) * _BYTES_PER_KEY

    @property
    def lacking_vectors(self) -> Set[str]:
        """The keys that `set_vectors` has not had since their texts were added. A live view."""
        return self._lacking

    def update(
        self,
        added: Mapping[str, str],
        removed: Collection[str],
        paths: Mapping[str, str] | None = None,
    ) -> None:
        """As `TextIndex.update`. A text that is replaced or removed loses its vector."""
        self.keywords.update(added, removed, paths)
        self._drop_vectors([*added, *removed])
        self._lacking.update(added)
        self._lacking.difference_update(removed)

    def set_vectors(self, packed: Mapping[str, bytes]) -> None:
        """Take what `pack_vector` gave. A key whose text has gone meanwhile is ignored."""
        from turnlog.core.search.vectors import VectorIndex

        self._drop_vectors(packed)
        self._lacking.difference_update(packed)
        by_length: dict[int, dict[str, bytes]] = defaultdict(dict)
        for key, vector in packed.items():
            if vector and key in self.keywords.keys:
                by_length[len(vector)][key] = vector
        for length, vectors in by_length.items():
            self._by_length.setdefault(length, VectorIndex(length)).add(vectors)

    def search(
        self,
        query: str,
        *,
        limit: int,
        among: Collection[str] | None = None,
        meaning: Meaning | None = None,
    ) -> Ranked[str]:
        """The texts that hold a word of the query, or are nearer in meaning than chance explains.

        Keywords alone rank them if there is no `meaning` or no vector yet, or if the query names an
        identifier that some text holds: to a model, "O-17" and "O-18" mean the same.
        Ties are ordered by key, and the limit applies after `among`.
        """
        if not self._can_compare(meaning) or self.keywords.holds_identifier_of(query):
            return Ranked(self.keywords.search(query, limit=limit, among=among), "keywords")
        scores, ranking, _ = self.candidates(query, limit, meaning, among)
        full = min(max(self.keywords.mean_length, 1), _FULL_WEIGHT_TERMS)
        for key in scores:
            if key not in self._lacking and (length := self.keywords.length_of(key)) < full:
                scores[key] *= max((length / full) ** 0.25, _LEAST_WEIGHT)
        return Ranked(nsmallest(limit, scores.items(), key=lambda hit: (-hit[1], hit[0])), ranking)

    def candidates(
        self, query: str, limit: int, meaning: Meaning | None, among: Collection[str] | None = None
    ) -> tuple[dict[str, float], Ranking, float]:
        """The scores of enough good matches to choose `limit` from, in no order.

        Last comes the BM25 score that counts as 1 in them.
        """
        limit = max(limit, _CANDIDATES)
        hits = self.keywords.search(query, limit=limit, among=among, settle_ties=False)
        unit = hits[0][1] if hits else 1.0
        scores = {key: score / unit for key, score in hits}
        if not (meaning and self._can_compare(meaning)):
            return scores, "keywords", unit
        vectors = self._by_length[len(meaning.vector)]
        spread = max(meaning.spread, 0.01)  # Packing alone moves a cosine a little.
        floor = NormalDist(meaning.chance, spread).inv_cdf(1 - _FALSE_ALARMS / len(vectors.rows))
        if hits:
            floor = min(floor, meaning.chance + _RELATED_SPREADS * spread)
        weight = _BEST_VECTOR_SCORE / max(self.keywords.share_held(query), _LEAST_SHARE_HELD)
        nearness = vectors.nearest(
            meaning.vector,
            chance=meaning.chance,
            floor=floor,
            limit=limit,
            among=among,
            also=scores,
        )
        scale = max([*nearness.values(), _SURE_SPREADS * spread])
        for key in scores:
            if key not in vectors.rows:  # Its keywords stand in, lest a new text rank last.
                scores[key] *= 1 + weight
        for key, excess in nearness.items():
            scores[key] = scores.get(key, 0.0) + weight * excess / scale
        return scores, "hybrid", unit

    def _can_compare(self, meaning: Meaning | None) -> bool:
        return meaning is not None and len(meaning.vector) in self._by_length

    def _drop_vectors(self, keys: Collection[str]) -> None:
        for length, vectors in [*self._by_length.items()]:
            for key in keys:
                if key in vectors.rows:
                    vectors.remove(key)
            if not vectors.rows:
                del self._by_length[length]
