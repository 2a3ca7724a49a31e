"""The terms by which a text is found, and those that a query asks for.

A word gives its stems, and an emoji itself. Scripts written without spaces give characters and
pairs of characters. An identifier gives its words, their adjacent pairs and itself.

Main terms are ranked by BM25. Loose terms are weaker evidence, which counts only where a main term
does not: stems in languages that the text might be in, and all the terms of its path.
"""

import re
from collections.abc import Callable, Collection, Iterator
from functools import lru_cache, partial
from hashlib import blake2b
from operator import add
from typing import NamedTuple

from turnlog import languages
from turnlog.core.search.folding import EMOJI, fold, without_accents
from turnlog.core.search.stems import (
    Guess,
    guess_languages,
    loose_stems,
    main_stems,
    without_stop_words,
)

_HAN = r"\u3005-\u3007\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"
_HANGUL = r"\uac00-\ud7a3"
_KANA = r"\u3040-\u30ff\u31f0-\u31ff"
_THAI_LAO_BURMESE_KHMER = r"\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff"
_UNSPACED = _HAN + _HANGUL + _KANA + _THAI_LAO_BURMESE_KHMER
_FLAG = r"[\U0001f1e6-\U0001f1ff]{2}"
_WORD = rf"[^\x00-/:-`{{-\x7f{_UNSPACED}{EMOJI}]+"
_JOINER = r"[-_.@/:+#\\]+"
_TOKENS = re.compile(
    rf"([{_UNSPACED}]+)|({_FLAG}|[{EMOJI}])"
    rf"|({_WORD}(?:{_JOINER}{_WORD})*)(\+\+|#)?(?:'(?:[dmst]|ll|re|ve)\b)?",
)
_split_at_joiners = re.compile(f"({_JOINER})").split
# Any Han character can be a word, and so can the syllable that starts a Korean word.
_one_character_words = re.compile(f"[{_HAN}]|^[{_HANGUL}]").findall
_indexed_characters = re.compile(f"^.|[^{_HANGUL}]").findall
_next_unspaced_pair = re.compile(f"[{_UNSPACED}]{{2}}").search
_has_spaced_letters = re.compile(rf"[^\W\d_{_UNSPACED}]").search
# "follow-up" and "e.g." are joined like identifiers, but should not decide a search.
_is_prose = re.compile(r"[^\W\d_]+(?:-[^\W\d_]+)+|[a-z](?:\.[a-z])+").fullmatch
# Such as "zfa04y" or "10482", but not a year, "3rd" or "1990s".
_is_code = re.compile(r"(?=.*\d)(?!\d{1,4}\D*$).{4,}").fullmatch

_MAX_TERM_CHARS = 64
# One word in Latin or Russian letters, which `fold` would leave as it is.
_is_folded_word = re.compile(
    rf"[a-z\xe0-\xf6\xf8-\xff\u0430-\u044f]{{1,{_MAX_TERM_CHARS}}}"
).fullmatch
_PIECE_CHARS = 4096
_CACHED_CHUNKS = 2**16
_CACHED_GUESSES = 256
_PUNCTUATION = '.,!?:;"()*[]{}/'
_ENGLISH_STOP_WORDS = languages.stop_words("english")

# A word weighs 1, and so does a pair of characters or of joined words.
# A whole identifier weighs enough for a long text with it to beat a short one with its parts.
_CHARACTER_WEIGHT = 0.25
_IDENTIFIER_WEIGHT_PER_WORD = 6.0


# A text's main terms and its loose terms, with one space after each.
Terms = tuple[str, str]


class Wanted(NamedTuple):
    """One thing that a query asks for. A text scores by the best of these terms that it holds."""

    main: Collection[str]
    loose: Collection[str] = ()
    weight: float = 1.0
    is_identifier: bool = False


class _Cache(dict[str, str]):
    """Each chunk's terms, ready to be joined. Bounded, and faster to read than `lru_cache`."""

    def __init__(self, compute: Callable[[str], Collection[str]]) -> None:
        self._compute = compute

    def __missing__(self, chunk: str) -> str:
        if '"' in chunk:  # JSON without spaces is new as a whole, but its names and values recur.
            terms = "".join(map(self.__getitem__, chunk.split('"')))
        else:
            terms = " ".join([*self._compute(chunk), ""])
        if len(self) >= _CACHED_CHUNKS:
            self.clear()
        if len(chunk) <= _MAX_TERM_CHARS:
            self[chunk] = terms
        return terms


class Analyzer:
    """Gives the terms of a batch of texts. Drop it afterwards, since it caches their words."""

    def __init__(self) -> None:
        self._main = _Cache(_main_terms).__getitem__
        self._loose_in = lru_cache(_CACHED_GUESSES)(
            lambda names, trusted: _Cache(partial(_loose_terms, names, trusted)).__getitem__
        )

    def terms(self, text: str, path: str = "") -> Terms:
        chunks = text.lower().split()
        if len(text) > _PIECE_CHARS:
            chunks = [piece for chunk in chunks for piece in _pieces(chunk)]
        main, loose = "".join(map(self._main, chunks)), ""
        guess = guess_languages(chunks)
        if guess and (guess.possible or not text.isascii()):
            loose = self._loose(chunks, guess)
        if path:
            path_main, path_loose = self.terms(path)
            loose += "".join(f"{in_path(term)} " for term in path_main.split()) + path_loose
        return main, loose

    def _loose(self, chunks: list[str], guess: Guess) -> str:
        """Few texts give the very same guess, so its two halves are cached apart."""
        words = without_stop_words({chunk.strip(_PUNCTUATION) for chunk in chunks}, guess)
        is_sure = guess.possible == guess.likely
        terms = "".join(map(self._loose_in(guess.possible, is_sure), words))
        if guess.likely and not is_sure:
            terms += "".join(map(self._loose_in(guess.likely, True), words))
        return terms


def in_path(main_term: str) -> str:
    """The loose term that stands for a main term of a path."""
    return "/" + main_term


def query_terms(query: str) -> list[Wanted]:
    """Stop words count only if the query holds nothing else."""
    folded = fold(query)
    guess = guess_languages(folded.split())
    wanted: dict[str, Wanted] = {}
    stop_words: dict[str, Wanted] = {}
    for match in _TOKENS.finditer(folded):
        run, emoji, token, suffix = match.groups("")
        if not token:
            weights = _run_weights(run) if run else {emoji: 1.0}
            wanted |= {term: Wanted([term], weight=weight) for term, weight in weights.items()}
            continue
        words, identifiers = _take_apart(token, suffix)
        wanted |= {term: Wanted([term]) for term in identifiers if term not in wanted}
        if identifiers and not _is_prose(token):
            weight = _IDENTIFIER_WEIGHT_PER_WORD * len(words)
            wanted[identifiers[-1]] = Wanted(identifiers[-1:], weight=weight, is_identifier=True)
        for word in words:
            is_stop_word = word in _ENGLISH_STOP_WORDS or match[0] in _ENGLISH_STOP_WORDS
            loose = _asked_loosely(word, guess) if guess else ()
            if main := main_stems(word):
                asked = Wanted(main, loose, is_identifier=bool(_is_code(word)))
                (stop_words if is_stop_word else wanted)[main[0]] = asked
    return [*(wanted or stop_words).values()]


def _asked_loosely(word: str, guess: Guess) -> Collection[str]:
    """Short stems too, since the texts' clues decide on those."""
    is_telling = without_stop_words({word}, guess)
    return loose_stems(word, guess.possible, trusted=True) if is_telling else ()


def _pieces(chunk: str) -> Iterator[str]:
    """One call on a long unspaced text would hold the interpreter's lock from every other request.

    Pieces share a character, so that no pair is lost.
    """
    start = 0
    while cut := _next_unspaced_pair(chunk, start + _PIECE_CHARS):
        yield chunk[start : cut.start() + 1]
        start = cut.start()
    yield chunk[start:]


def _main_terms(chunk: str) -> list[str]:
    word = chunk.strip(_PUNCTUATION)
    if word.isascii() and word.isalnum():  # Most chunks, and several times as fast.
        return main_stems(_shorten(word))
    if _is_folded_word(word):
        return main_stems(word)
    terms: list[str] = []
    for run, emoji, token, suffix in _TOKENS.findall(fold(chunk)):
        if run:
            terms += [*_indexed_characters(run), *_character_pairs(run)]
        elif emoji:
            terms.append(emoji)
        else:
            words, identifiers = _take_apart(token, suffix)
            terms += [stem for word in words for stem in main_stems(word)] + identifiers
    return terms


def _loose_terms(names: Collection[str], trusted: bool, chunk: str) -> set[str]:
    if _is_folded_word(chunk):
        return loose_stems(chunk, names, trusted=trusted)
    is_code = chunk.isascii() and chunk.isalnum() and not chunk.isalpha()
    if is_code or not _has_spaced_letters(chunk):
        return set()
    tokens = [token for _, _, token, _ in _TOKENS.findall(fold(chunk)) if token]
    words = {_shorten(word) for token in tokens for word in _split_at_joiners(token)[::2]}
    return {stem for word in words for stem in loose_stems(word, names, trusted=trusted)}


def _run_weights(run: str) -> dict[str, float]:
    characters = run if len(run) == 1 else _one_character_words(run)
    return dict.fromkeys(characters, _CHARACTER_WEIGHT) | dict.fromkeys(_character_pairs(run), 1.0)


def _character_pairs(run: str) -> Iterator[str]:
    return map(add, run, run[1:])


def _take_apart(token: str, suffix: str) -> tuple[list[str], list[str]]:
    """A token's words and identifiers, itself last: `a/b.c` holds `a/b`, `b.c` and `a/b.c`."""
    pieces = _split_at_joiners(token)
    words = pieces[::2]
    identifiers = ["".join(pieces[start : start + 3]) for start in range(0, len(pieces) - 1, 2)]
    if len(identifiers) > 1:
        identifiers.append(token)
    if suffix:
        identifiers.append(words[-1] + suffix)
    return [*map(_shorten, words)], [_shorten(without_accents(each)) for each in identifiers]


def _shorten(term: str) -> str:
    if len(term) <= _MAX_TERM_CHARS:
        return term
    return blake2b(term.encode(), digest_size=16).hexdigest()
