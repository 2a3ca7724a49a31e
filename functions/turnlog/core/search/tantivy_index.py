"""Numbered documents in a tantivy index, scored as if the deleted ones had never been there.

tantivy stores documents in immutable segments, and counts a deleted document in its BM25 statistics
until its segment is merged. Each query corrects its terms' rarity for that. The mean length
cannot be corrected, so a merge is forced once it is too far off.

Each commit makes a segment, and every few segments tantivy rewrites the whole index. To make that
rare, each write deletes the few most recent documents and adds them again with the new ones.
"""

import math
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, count
from typing import cast

from tantivy import Document, Index, IndexWriter, Occur, Query, SchemaBuilder

from turnlog.core.search.terms import Terms, Wanted, in_path

_SCHEMA = (
    SchemaBuilder()
    .add_text_field("main", tokenizer_name="whitespace", index_option="freq")
    .add_text_field("loose", tokenizer_name="whitespace", index_option="basic")
    .add_unsigned_field("number", indexed=True, fast=True)
    # True of every document, so its frequency is the count that BM25 uses, deleted ones included.
    .add_boolean_field("stored", indexed=True)
    .build()
)
_LOOSE_SHARE = 0.6  # Of the score of a main term in a text of the mean length.
_WRITER_HEAP_BYTES = 15_000_000  # The least that tantivy accepts.
_SEGMENTS_PER_MERGE = 8  # tantivy's merge policy, which Python can neither set nor call.
_CHARS_AHEAD = 50_000
_MAX_RECENT_DOCUMENTS = 64
_MAX_RECENT_TERMS = 4_000
_MAX_LENGTH_DRIFT = 0.05
_FIRST_FILLER_NUMBER = 2**62
_FILLER_TERM = "-"  # No query gives this term.

_EMPTY_BYTES = 64_000
# tantivy does not tell its size. These are fitted to the heap of indexes of 1,000 to 100,000 texts.
_BYTES_PER_DOCUMENT = 150
_BYTES_PER_TERM = 3
# Long terms are mostly identifiers, each of which takes room in the dictionary too.
_CHARS_PER_COMMON_TERM = 6
_BYTES_PER_FURTHER_CHAR = 2


class TantivyIndex:
    """Holds a writer, with its threads and buffers, only for the length of a write."""

    def __init__(self) -> None:
        self._index = Index(_SCHEMA)
        self._index.config_reader(reload_policy="manual")
        self._searcher = self._index.searcher()
        self._lengths: dict[int, int] = {}
        self._live_length = 0
        self._dead_lengths: dict[int, int] = {}
        self._dead_length = 0
        self._stored = 0
        self._sizes: dict[int, int] = {}  # Of live and deleted documents.
        self._stored_bytes = 0
        self._recent: dict[int, Terms] = {}
        self._filler_numbers = count(_FIRST_FILLER_NUMBER)

    @property
    def size_bytes(self) -> int:
        return _EMPTY_BYTES + self._stored_bytes

    @property
    def mean_length(self) -> float:
        return self._live_length / max(len(self._lengths), 1)

    def length_of(self, number: int) -> int:
        return self._lengths[number]

    def write(self, added: Iterable[tuple[int, Terms]], removed: Collection[int]) -> None:
        """Add documents, given as a number and terms, and remove others."""
        segments = self._searcher.num_segments + (not self._recent)
        with self._writer() as writer:
            self._delete(writer, {*removed, *self._recent})
            kept = [entry for entry in self._recent.items() if entry[0] not in removed]
            self._recent = {}
            for number, terms in chain(kept, _made_ahead(added)):
                self._add(writer, number, terms)
                if len(self._recent) <= _MAX_RECENT_DOCUMENTS:  # More would not be kept.
                    self._recent[number] = terms
        if segments >= _SEGMENTS_PER_MERGE or self._recent_is_full():
            self._recent = {}
        if self._length_has_drifted():
            self._merge()

    def query(self, wanted: Iterable[Wanted], among: Collection[int] | None) -> Query:
        """Match any of the terms, in all documents or in those numbered."""
        clauses = filter(None, map(self._clause, wanted))
        any_term = Query.boolean_query([(Occur.Should, clause) for clause in clauses])
        if among is None:
            return any_term
        numbered = Query.const_score_query(_numbered(among), 0.0)
        return Query.boolean_query([(Occur.Must, any_term), (Occur.Must, numbered)])

    def best(self, query: Query, limit: int) -> list[tuple[int, float]]:
        """The numbers and scores of the best matches, best first."""
        hits = self._searcher.search(query, limit, count=False).hits
        numbers = self._searcher.fast_field_values("number", [address for _, address in hits])
        return list(zip(cast("list[int]", numbers), [score for score, _ in hits], strict=True))

    def holds(self, terms: Collection[str]) -> bool:
        """Whether a text or a path holds one of these main terms."""
        in_paths = map(in_path, terms)
        return bool(self._frequencies("main", terms) or self._frequencies("loose", in_paths))

    def finds(self, wanted: Wanted) -> bool:
        return self._clause(wanted) is not None

    def _clause(self, wanted: Wanted) -> Query | None:
        main = self._frequencies("main", wanted.main)
        loose = self._frequencies("loose", [*map(in_path, wanted.main), *wanted.loose])
        choices = []
        for term, matches in main.items():
            stored_rarity = _rarity(self._searcher.doc_freq("main", term), self._stored)
            boost = wanted.weight * _rarity(matches, len(self._lengths)) / stored_rarity
            query = Query.term_query(_SCHEMA, "main", term, index_option="freq")
            choices.append(Query.boost_query(query, boost))
        for term in loose:
            # A rare stem of a common word is no better evidence than the word.
            rarity = _rarity(max([*main.values(), *loose.values()]), len(self._lengths))
            query = Query.term_query(_SCHEMA, "loose", term, index_option="basic")
            choices.append(Query.const_score_query(query, wanted.weight * _LOOSE_SHARE * rarity))
        if len(choices) > 1:
            return Query.disjunction_max_query(choices)
        return choices[0] if choices else None

    def _frequencies(self, field: str, terms: Iterable[str]) -> dict[str, int]:
        """For each of the terms that a live document holds, how many do."""
        frequencies = {}
        for term in terms:
            matches = self._searcher.doc_freq(field, term)
            if matches and self._dead_lengths:
                query = Query.term_query(_SCHEMA, field, term, index_option="basic")
                # tantivy's type stubs leave out `count`.
                matches = self._searcher.search(query, 1).count  # type: ignore[attr-defined]
            if matches:
                frequencies[term] = matches
        return frequencies

    @contextmanager
    def _writer(self) -> Iterator[IndexWriter]:
        writer = self._index.writer(_WRITER_HEAP_BYTES, num_threads=1)
        try:
            yield writer
            writer.commit()
        finally:
            writer.wait_merging_threads()
        self._index.reload()
        self._searcher = self._index.searcher()
        self._stored = self._searcher.doc_freq("stored", True)
        self._forget_dropped()

    def _add(self, writer: IndexWriter, number: int, terms: Terms) -> None:
        main, loose = terms
        document = Document()
        document.add_text("main", main)
        if loose:
            document.add_text("loose", loose)
        document.add_unsigned("number", number)
        document.add_boolean("stored", True)
        writer.add_document(document)
        length = self._lengths[number] = main.count(" ")
        self._live_length += length
        size = self._sizes[number] = _size_bytes(length + loose.count(" "), len(main) + len(loose))
        self._stored_bytes += size

    def _delete(self, writer: IndexWriter, numbers: Collection[int]) -> None:
        if numbers:
            writer.delete_documents_by_query(_numbered(numbers))
        for number in numbers:
            length = self._lengths.pop(number)
            self._live_length -= length
            # The recent documents are deleted together, and tantivy drops their segment at once.
            if number in self._recent:
                self._stored_bytes -= self._sizes.pop(number)
            else:
                self._dead_lengths[number] = length
                self._dead_length += length

    def _recent_is_full(self) -> bool:
        return (
            len(self._recent) > _MAX_RECENT_DOCUMENTS
            or sum(self._lengths[number] for number in self._recent) > _MAX_RECENT_TERMS
        )

    def _forget_dropped(self) -> None:
        if self._stored == len(self._lengths) + len(self._dead_lengths):
            return
        for number in [*self._dead_lengths]:
            if not self._searcher.doc_freq("number", number):
                self._dead_length -= self._dead_lengths.pop(number)
                self._stored_bytes -= self._sizes.pop(number)

    def _length_has_drifted(self) -> bool:
        if not self._live_length:
            return False
        stored_mean = (self._live_length + self._dead_length) / self._stored
        return not math.isclose(stored_mean, self.mean_length, rel_tol=_MAX_LENGTH_DRIFT)

    def _merge(self) -> None:
        """Force a merge by committing filler documents of the mean length, then delete them."""
        terms = f"{_FILLER_TERM} " * round(self.mean_length), ""
        self._recent = {}
        missing = max(1, _SEGMENTS_PER_MERGE - self._searcher.num_segments)
        fillers = [next(self._filler_numbers) for _ in range(missing)]
        with self._writer() as writer:
            for number in fillers:
                self._add(writer, number, terms)
                writer.commit()
        with self._writer() as writer:
            self._delete(writer, fillers)


def _made_ahead(documents: Iterable[tuple[int, Terms]]) -> Iterator[tuple[int, Terms]]:
    """Adding one drops the interpreter's lock for an instant, which restarts others' wait for it.

    If each short one were made just before it is added, that wait would never run out.
    """
    batch, chars = [], 0
    for document in documents:
        batch.append(document)
        if (chars := chars + len(document[1][0])) >= _CHARS_AHEAD:
            yield from batch
            batch, chars = [], 0
    yield from batch


def _size_bytes(terms: int, chars: int) -> int:
    further = max(0, chars - terms * _CHARS_PER_COMMON_TERM)
    return _BYTES_PER_DOCUMENT + terms * _BYTES_PER_TERM + further * _BYTES_PER_FURTHER_CHAR


def _numbered(numbers: Collection[int]) -> Query:
    return Query.term_set_query(_SCHEMA, "number", [*numbers])


def _rarity(matches: int, documents: int) -> float:
    """The inverse document frequency, as tantivy computes it."""
    return math.log(1 + (documents - matches + 0.5) / (matches + 0.5))
