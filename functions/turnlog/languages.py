"""What a text's stop words ("the", "und", "avec") tell of its language.

Memories and queries are too short for a statistical detector, and often give no clue at all. So
each answer here may be "cannot tell", and callers must then allow for any language.
"""

import re
from collections import Counter
from collections.abc import Collection
from functools import cache

from stopwords import get_stopwords  # type: ignore[import-untyped]

# The languages in Latin script that have both a Snowball stemmer and a list of stop words.
WITH_STOP_WORDS = frozenset(
    {
        *("basque", "catalan", "czech", "danish", "dutch", "finnish", "french", "german"),
        *("hungarian", "indonesian", "irish", "italian", "lithuanian", "norwegian", "polish"),
        *("portuguese", "romanian", "spanish", "swedish", "turkish"),
    }
)

_non_latin_letters = re.compile(r"[^\W\d_\x00-\u02ff\u1e00-\u1eff]").findall
_latin_words = re.compile(r"[a-z]+").findall


@cache
def stop_words(language: str) -> frozenset[str]:
    return frozenset(filter(None, get_stopwords(language)))


_ANY_OTHER = frozenset().union(*map(stop_words, WITH_STOP_WORDS))
_ONLY_ENGLISH = stop_words("english") - _ANY_OTHER
# Stop words elsewhere that are everyday words in English.
_FALSE_FRIENDS = {
    *("ai", "car", "care", "design", "dog", "due", "email", "end", "fan", "go", "hi", "like"),
    *("man", "met", "one", "part", "save", "sense", "start", "store", "take", "visa"),
}
_NEVER_ENGLISH = _ANY_OTHER - stop_words("english") - _FALSE_FRIENDS


def is_clearly_english(words: Collection[str]) -> bool:
    """Of words in lower case. The margin allows for a quotation in another language."""
    if _NEVER_ENGLISH.isdisjoint(words):  # Most texts, and this makes no set.
        return not _ONLY_ENGLISH.isdisjoint(words)
    return len(_ONLY_ENGLISH.intersection(words)) > 2 * len(_NEVER_ENGLISH.intersection(words))


def is_clearly_not_english(text: str) -> bool:
    text = text.lower()
    # In some scripts a letter is a word.
    if len(_non_latin_letters(text)) > len(_latin_words(text)):
        return True
    words = text.split()
    # One clue proves little: "son" and "men" are stop words elsewhere.
    enough = max(2, 2 * len(_ONLY_ENGLISH.intersection(words)) + 1)
    return max(clues(words).values(), default=0) >= enough


def clues(words: Collection[str]) -> Counter[str]:
    """How many of these words, in lower case, point to each language other than English."""
    telling = _NEVER_ENGLISH.intersection(words)
    return Counter(language for word in telling for language in _languages_of(word))


@cache
def _languages_of(stop_word: str) -> list[str]:
    return [language for language in WITH_STOP_WORDS if stop_word in stop_words(language)]
