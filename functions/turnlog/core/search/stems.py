"""A word's stems, by Snowball's stemmers.

A word has a main stem, which depends on its script alone, so that the same word always matches. In
Latin script that is the English stem. Unless its text is clearly English, it also has loose stems:
one for each language that the text might be in.
"""

import re
import threading
from collections.abc import Callable, Collection
from functools import cache
from typing import NamedTuple

from Stemmer import Stemmer  # type: ignore[import-not-found]
from tantivy import Filter, TextAnalyzerBuilder, Tokenizer

from turnlog import languages
from turnlog.core.search.folding import without_accents

# The first language of a script gives the main stem.
_SCRIPTS = [
    ("\u0370", "\u03ff", ("greek",)),
    ("\u0400", "\u052f", ("russian", "serbian")),
    ("\u0530", "\u058f", ("armenian",)),
    ("\u0590", "\u05ff", ("yiddish",)),
    ("\u0600", "\u06ff", ("arabic", "persian")),
    ("\u0900", "\u097f", ("hindi", "nepali")),
    ("\u0b80", "\u0bff", ("tamil",)),
]
_SCRIPT_OF = {
    chr(code): names for first, last, names in _SCRIPTS for code in range(ord(first), ord(last) + 1)
}
# These have no list of stop words. A few common words keep one from being ruled out.
_COMMON_WORDS = {
    "esperanto": "kaj estas estis mi vi li ŝi ili ke kiu tiu kun sed ankaŭ havas ĉu aŭ por ne",
    "estonian": "ja on ei et see ta ma oli kui aga ka mis oma ning või mul minu ole",
    "serbian": "je da sam su nije kao ali ili što šta koji sa od za smo biti iz će",
    "sesotho": "ho ke ka ba ea ya tsa sa eo hore empa kapa haholo joale bona ena",
}
_WITH_COMMON_WORDS = {name: frozenset(words.split()) for name, words in _COMMON_WORDS.items()}
_LATIN = languages.WITH_STOP_WORDS.union(_COMMON_WORDS)
_TELLING_WORDS = frozenset().union(
    *map(languages.stop_words, ["english", *languages.WITH_STOP_WORDS]),
    *_WITH_COMMON_WORDS.values(),
)
_CLUES_TO_RULE_OUT_OTHERS = 3
_WORDS_THAT_HOLD_A_CLUE = 25  # Prose of this length nearly always has a stop word of its language.
# Some language or other cuts "team" to "tea", so a shorter stem needs a clue to its language.
_LONG_STEM_CHARS = 4

_SPELLED_OUT_UMLAUTS = str.maketrans({"ä": "ae", "ö": "oe", "ü": "ue"})
# Snowball leaves these on German verbs: "wohnt", "arbeitet" and "gekauft" would miss "wohnen",
# "arbeiten" and "kaufen". Facts are mostly in the first forms, and questions in others.
_VERB_AFFIXES = re.compile(r"(?:ge)?(.{3,}?)(?:(?<=[^aeiou])t|(?<=[ae]u)t)?")

_is_plain_russian = re.compile(r"[\u0430-\u044f]+").fullmatch
# For letters such as "ł" and "ø", which Unicode does not take apart.
_ascii_fold = TextAnalyzerBuilder(Tokenizer.raw()).filter(Filter.ascii_fold()).build().analyze


class Guess(NamedTuple):
    """The languages in Latin script that a text may be in, and those that it gives a clue to."""

    possible: frozenset[str]
    likely: frozenset[str]


_NO_LANGUAGE, _ANY_LANGUAGE = Guess(frozenset(), frozenset()), Guess(_LATIN, frozenset())


class _Stemmers(threading.local):
    """A stemmer has state, so threads cannot share one. Its cache would keep users' words."""

    def __init__(self) -> None:
        names = {"english", *_LATIN}.union(*(names for *_, names in _SCRIPTS))
        self.of: dict[str, Callable[[str], str]] = {
            name: Stemmer(name, maxCacheSize=0).stemWord for name in names
        }


_stemmers = _Stemmers()


def guess_languages(words: Collection[str]) -> Guess | None:
    """None for a text that is clearly English. The words are in lower case."""
    is_long = len(words) >= _WORDS_THAT_HOLD_A_CLUE
    if _TELLING_WORDS.isdisjoint(words):
        return _NO_LANGUAGE if is_long else _ANY_LANGUAGE
    if languages.is_clearly_english(words):
        return None
    words = _TELLING_WORDS.intersection(words)
    clues = languages.clues(words)
    most = max(clues.values(), default=0)
    likely = frozenset(name for name, count in clues.items() if 2 * count > most)
    if most < _CLUES_TO_RULE_OUT_OTHERS and not is_long:
        return Guess(_LATIN, likely)
    unlisted = (name for name, own in _WITH_COMMON_WORDS.items() if not own.isdisjoint(words))
    left = frozenset([*(likely if most >= _CLUES_TO_RULE_OUT_OTHERS else clues), *unlisted])
    return Guess(left, left)


def main_stems(word: str) -> list[str]:
    """One stem of a folded word, or two if it has umlauts, which may be spelled out."""
    if word.isascii():
        return [_stemmers.of["english"](word)]
    stem = _stemmers.of[(_languages_of_script(word) or ["english"])[0]]
    spellings = dict.fromkeys([word, word.translate(_SPELLED_OUT_UMLAUTS)])
    return [stem(plain) or plain for plain in map(_plain, spellings) if plain]


def loose_stems(word: str, names: Collection[str], *, trusted: bool) -> set[str]:
    """Of a folded word, in these languages if it is in Latin script.

    Short stems are given only if the languages are `trusted`.
    """
    if not word.isalpha() and any(map(str.isdigit, word)):
        return set()
    stemmers = _stemmers.of
    if own := _languages_of_script(word):
        return {stem for name in own[1:] if (stem := _plain(stemmers[name](word)))}
    trusted = trusted or not word.isascii()  # Such letters rule out English, as a clue does.
    stems = set()
    for name in names:
        stem = _german_stem(word) if name == "german" else stemmers[name](word)
        if len(stem) >= _LONG_STEM_CHARS:
            stems.add(stem)
        elif len(stem) > 1 and (trusted or name == "german"):
            stems.add(f"{name[:3].upper()}{stem}")  # Other terms are in lower case.
    return set(map(_plain, stems))


def without_stop_words(words: set[str], guess: Guess) -> set[str]:
    return words.difference(*map(_short_stop_words, guess.likely))


@cache
def _short_stop_words(language: str) -> frozenset[str]:
    """Some lists also hold longer words with a meaning, such as "trabajo"."""
    listed = () if language in _COMMON_WORDS else languages.stop_words(language)
    return frozenset(word for word in listed if len(word) <= _LONG_STEM_CHARS)


def _languages_of_script(word: str) -> tuple[str, ...]:
    return _SCRIPT_OF.get(word[0], ())


def _plain(word: str) -> str:
    if word.isascii() or _is_plain_russian(word):
        return word
    return "".join(_ascii_fold(without_accents(word)))


def _german_stem(word: str) -> str:
    stem = _stemmers.of["german"](word)
    verb = _VERB_AFFIXES.fullmatch(stem)
    if not verb or verb[1] == stem or verb[1] in languages.stop_words("german"):  # "Nacht", "nach"
        return stem
    return _stemmers.of["german"](verb[1])
