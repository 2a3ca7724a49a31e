"""Finding a text that an email has cut into lines, or into the encoded words of a header."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator
from contextlib import suppress
from email.errors import HeaderParseError
from email.header import decode_header
from email.quoprimime import header_encode
from itertools import accumulate

from turnlog.transcript.redaction.spans import Span, with_spans

Find = Callable[[str], list[Span]]

# A line's end may also be as a quoted string shows it.
_SOFT_BREAK = re.compile(r"(=(?:\r?\n|(?:\\{1,8}r)?\\{1,8}n))")
_ENCODED = r"\?[BbQq]\?[!->@-~]*+\?="
_WORD = re.compile(rf"=\?([\w*-]{{1,40}}){_ENCODED}", re.ASCII)
_WORDS = re.compile(rf"{_WORD.pattern}(?:(?:\s|\\{{1,8}}[rnt])*+=\?\1{_ENCODED})*+", re.ASCII)


def across_lines(text: str, find: Find) -> Iterator[Span]:
    """Quoted-printable ends a line with "=" anywhere, even inside a word."""
    pieces = _SOFT_BREAK.split(text)
    if len(pieces) > 1:
        lines, breaks = pieces[::2], pieces[1::2]
        ends = [*accumulate(map(len, lines))]
        skipped = [0, *accumulate(map(len, breaks))]
        for start, end, new in find("".join(lines)):
            first, last = bisect_right(ends, start), bisect_left(ends, end)
            yield start + skipped[first], end + skipped[last], new


def in_headers(text: str, find: Find) -> Iterator[Span]:
    """Encoded words that follow each other are one text. If it changes, it becomes one word."""
    for run in _WORDS.finditer(text):
        # Each byte stands for itself, so no codec that the text names is ever run.
        held = b"".join(_bytes_of(word[0]) for word in _WORD.finditer(run[0])).decode("latin-1")
        if found := find(held):
            data = with_spans(held, found).encode("latin-1", errors="replace")
            yield *run.span(), header_encode(data, run[1])


def _bytes_of(word: str) -> bytes:
    with suppress(HeaderParseError):
        if isinstance(data := decode_header(word)[0][0], bytes):
            return data
    return word.encode()
