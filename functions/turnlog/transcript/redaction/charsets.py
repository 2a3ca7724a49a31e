"""A text's bytes in the character sets of emails and older programs, as one character a byte."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from contextlib import suppress

from turnlog.transcript.redaction.spans import Span

_WESTERN = "utf-8", "cp1252", "latin-1"
_OTHERS = (
    *(f"cp{page}" for page in (866, 874, 932, 949, 950, 1250, 1251, *range(1253, 1259))),
    *(f"iso8859-{part}" for part in (2, 4, 5, 6, 7, 8, 9, 13, 15)),
    *("koi8-r", "koi8-u", "mac-roman", "shift-jis", "euc-jp", "euc-kr", "gb18030", "big5"),
)
_LEAST_BYTES = 4  # a shorter text may be part of other characters by chance

# ISO-2022-JP writes Japanese as pairs of ASCII's characters, between ESC $ B and ESC ( B.
_TO_PAIRS, _TO_ASCII, _TO_ROMAN = "\x1b$B", "\x1b(B", "\x1b(J"
SHIFT_AND_BACK = _TO_ASCII + _TO_PAIRS  # left where two pieces of a text were joined
_SHIFT = re.compile(
    r"(?:\x1b|[=%]1[Bb]|\\\\{0,7}+(?:x|u00)1[Bb])"
    r"(?:(?P<to_pairs>\$|[=%]24)|\(|[=%]28)(?:[@BJ]|[=%]4[02Aa])"
)


def forms(text: str) -> list[str]:
    """In the sets that never shift. Only letters tell them apart: "€1" would match too much."""
    has_letters = any(each.isalpha() and not each.isascii() for each in text)
    found = {_form(text, codec) for codec in _WESTERN + (_OTHERS if has_letters else ())}
    return sorted(form for form in found if len(form) >= _LEAST_BYTES and not form.isascii())


def shifting_forms(text: str) -> list[str]:
    """In ISO-2022-JP, without the shifts at its ends, since the words beside it may need none."""
    form = _form(text, "iso2022-jp").removeprefix(_TO_PAIRS).removesuffix(_TO_ASCII)
    is_telling = len(form) >= _LEAST_BYTES and form != text
    return sorted({form, form.replace(_TO_ASCII, _TO_ROMAN)}) if is_telling else []


def shifted(text: str, found: Iterable[re.Match[str]], old: str, new: str) -> Iterator[Span]:
    """Of the matches of a shifting form, those that are real, with shifts around ASCII's `new`."""
    shifts = list(_SHIFT.finditer(text))
    spelt = {bool(each["to_pairs"]): each[0] for each in shifts}
    if True in spelt:
        before = "" if old[0].isascii() else spelt.get(False, _TO_ASCII)
        after = "" if old[-1].isascii() else spelt[True]
        for each in found:
            passed = bisect_right(shifts, each.start(), key=re.Match.end)
            if bool(passed and shifts[passed - 1]["to_pairs"]) == bool(before):
                yield *each.span(), before + new + after


def _form(text: str, codec: str) -> str:
    with suppress(UnicodeError):
        return text.encode(codec).decode("latin-1")
    return ""
