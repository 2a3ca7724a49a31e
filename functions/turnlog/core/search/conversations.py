"""Messages in sessions, each ranked with the help of its neighbours, its session and its speaker.

What a question asks about is often spread over turns: one message names the subject, and the reply
holds the answer without repeating a word of it.
"""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from datetime import datetime
from heapq import nsmallest
from itertools import islice
from typing import NamedTuple

from msgspec import Struct

from turnlog.core.search.folding import fold
from turnlog.core.search.hybrid import HybridIndex, Meaning, Ranked
from turnlog.core.search.terms import query_terms

_WITH_CONTEXT = 40  # How many of the best matches lend to their neighbours.
_NEIGHBOURS = 2  # On each side.
_MAX_DISTANCE = 50  # Of a neighbour, since any number of tool calls may lie between two turns.
# A message gains this share of its best neighbour's score, and of its session's best. It then
# gains as much again of its own, if the query names its speaker.
_SHARE = 0.5
_REPLY_SHARE = 0.75  # In its place, for the turn after a question.
# BM25 favours short texts, but "Yes, tea!" tells little. A shorter message than this counts less.
_FULL_WEIGHT_CHARS = 200
_BELOW_A_MATCH = 0.99  # A mere neighbour never outranks the best match.
_BYTES_PER_KEY = 50

_words = re.compile(r"\w+").findall
# Chats between several people reach an agent as "Ann Lee: ...".
_label = re.compile(r"(\w{1,30}(?: \w{1,30}){0,2}): ").match


class Said(Struct, gc=False):
    """The dialogue is what users and assistants said to each other, without tools and prompts."""

    text: str
    role: str
    item_id: str
    time: datetime
    author: str = ""
    is_dialogue: bool = True


class Place(NamedTuple):
    """`position` counts the messages that were added to the session, from 0."""

    session_id: str
    position: int


class ConversationIndex:
    """Lives in RAM. Calls must not overlap."""

    def __init__(self) -> None:
        self.sessions: dict[str, list[Said]] = {}
        self._index = HybridIndex()
        self._dialogue: set[str] = set()

    @property
    def size_bytes(self) -> int:
        """Without the messages themselves."""
        return self._index.size_bytes + len(self._dialogue) * _BYTES_PER_KEY

    def __getitem__(self, place: Place) -> Said:
        return self.sessions[place.session_id][place.position]

    def update(self, appended: Mapping[str, Sequence[Said]], dropped: Collection[str] = ()) -> None:
        """Drop whole sessions, then append messages to sessions, by session ID.

        After a pop or a redaction, name the session in both. Each call costs a millisecond or more,
        so pass all changes in one. If it raises, discard the index.
        """
        removed = {
            _key(session_id, position)
            for session_id in dropped
            for position in range(len(self.sessions.pop(session_id, ())))
        }
        self._dialogue -= removed
        added = {}
        for session_id, messages in appended.items():
            known = self.sessions.setdefault(session_id, [])
            for position, said in enumerate(messages, len(known)):
                added[key := _key(session_id, position)] = said.text
                if said.is_dialogue:
                    self._dialogue.add(key)
            known += messages
        self._index.update(added, removed - added.keys())

    def lacking_vectors(self, newest: int) -> Iterator[Place]:
        """Those of the dialogue's newest turns that `set_vectors` has not had, newest first."""
        ends = [(messages[-1].time, name) for name, messages in self.sessions.items() if messages]
        keys = (
            _key(name, position)
            for _, name in sorted(ends, reverse=True)
            for position in reversed(range(len(self.sessions[name])))
        )
        turns = islice(filter(self._dialogue.__contains__, keys), newest)
        return map(_place, filter(self._index.lacking_vectors.__contains__, turns))

    def set_vectors(self, packed: Mapping[Place, bytes]) -> None:
        """Take what `pack_vector` gave, for any of the messages.

        Leave out those of a session that was dropped since their texts were read: its positions may
        hold other messages now.
        """
        self._index.set_vectors({_key(*place): vector for place, vector in packed.items()})

    def beside(self, place: Place, step: int) -> Iterator[int]:
        """The positions of the nearest messages of the dialogue, on the side of -1 or of 1."""
        messages, position = self.sessions[place.session_id], place.position
        near = range(position + step, len(messages) if step > 0 else -1, step)[:_MAX_DISTANCE]
        return islice((at for at in near if messages[at].is_dialogue), _NEIGHBOURS)

    def search(
        self, query: str, *, limit: int, meaning: Meaning | None = None, dialogue_only: bool = False
    ) -> Ranked[Place]:
        """Matching messages, as in `HybridIndex.search`, and the neighbours of the best.

        A single word finds no mere neighbours, and an identifier is ranked by keywords alone.
        Scores are on BM25's scale, so they compare roughly with those of another index.
        """
        among = self._dialogue if dialogue_only else None
        if self._index.keywords.holds_identifier_of(query):
            hits = self._index.keywords.search(query, limit=limit, among=among)
            return Ranked([(_place(key), score) for key, score in hits], "keywords")
        candidates, ranking, unit = self._index.candidates(query, limit, meaning, among)
        scores = self._in_context(candidates, query, limit)
        # Of two equals in a session, the later is likelier to be current.
        best = nsmallest(limit, [(-score, name, -at) for (name, at), score in scores.items()])
        return Ranked([(Place(name, -at), -score * unit) for score, name, at in best], ranking)

    def _in_context(
        self, candidates: dict[str, float], query: str, limit: int
    ) -> dict[Place, float]:
        """The scores of the best candidates and of their neighbours."""
        session_best: dict[str, float] = {}
        nearby: dict[Place, float] = {}
        best_first = sorted(candidates, key=candidates.__getitem__, reverse=True)
        for key in best_first[: max(limit, _WITH_CONTEXT)]:
            place = _place(key)
            session_best.setdefault(place.session_id, candidates[key])
            nearby.setdefault(place, 0.0)
            before, after = ([*self.beside(place, step)] for step in (-1, 1))
            replies = after[:1] if "?" in self[place].text else ()
            for position in before + after:
                lent = candidates[key] * (_REPLY_SHARE if position in replies else _SHARE)
                if lent > nearby.get(neighbour := Place(place.session_id, position), 0.0):
                    nearby[neighbour] = lent

        asked = set(_words(fold(query)))
        matches: dict[Place, float] = {}
        neighbours: dict[Place, float] = {}
        for place, lent in nearby.items():
            if weight := _weight(self[place], asked):
                own = candidates.get(_key(*place), 0.0)
                context = lent + _SHARE * session_best[place.session_id]
                (matches if own else neighbours)[place] = weight * (own + context)
        if not (matches and len(query_terms(query)) > 1):
            return matches
        ceiling = _BELOW_A_MATCH * max(matches.values())
        return matches | {place: min(score, ceiling) for place, score in neighbours.items()}


def _weight(said: Said, asked: set[str]) -> float:
    speaker = label[1] if (label := _label(said.text)) else said.author
    is_named = not asked.isdisjoint(fold(speaker).split())
    return float(min(1, len(said.text) / _FULL_WEIGHT_CHARS) ** 0.25) * (1 + _SHARE * is_named)


def _key(session_id: str, position: int) -> str:
    return f"{session_id}/{position}"


def _place(key: str) -> Place:
    session_id, _, position = key.rpartition("/")
    return Place(session_id, int(position))
