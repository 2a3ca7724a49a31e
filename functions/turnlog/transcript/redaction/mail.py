"""Finding a text that an email has cut into lines, or into the encoded words of a header."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from email.errors import HeaderParseError
from email.header import decode_header
from email.quoprimime import header_encode
from itertools import accumulate
from typing import NamedTuple

from turnlog.transcript.redaction import charsets
from turnlog.transcript.redaction.spans import Span, by_piece, with_spans

Find = Callable[[str], list[Span]]

# Line ends, spaces and quotes may also be as a quoted string shows them.
_LINE_ENDS = r"\r\n", r"\n", r"\\\\{0,7}+(?:r\\{1,8}+)?n"
_LINE_END = f"(?:{'|'.join(_LINE_ENDS)})"
_SPACES = r"(?:\s|\\{1,8}[rnt])*+"
_QUOTE = r'(?:\\{0,8}+")?'
_SOFT_BREAK = re.compile(f"(={_LINE_END})")
_NEXT_PART = re.compile(rf"({_QUOTE};{_SPACES}\w{{1,40}}\*\d{{1,3}}\*?={_QUOTE})")

_ENCODED = r"\?[BbQq]\?[!->@-~]*+\?="
_WORD = re.compile(rf"=\?(?P<label>[\w*-]{{1,40}}){_ENCODED}", re.ASCII)
_WORDS = rf"{_WORD.pattern}(?:{_SPACES}=\?(?P=label){_ENCODED})*+(?P<gap>{_SPACES}(?==\?))?"
# Python 3.11 also leaves the space at the end of the line.
_FOLDS = [rf"{end}(?:[ \t]|\\{{1,8}}t)(?=\S)" for end in (*_LINE_ENDS, f" {_LINE_END}")]
_WORDS_OR_FOLD = re.compile("|".join([_WORDS, *_FOLDS]), re.ASCII)


class _Piece(NamedTuple):
    start: int
    shown: str
    written: re.Match[str] | None = None  # if not as it is shown


def spans(text: str, find: Find) -> Iterator[Span]:
    """What `find` sees only once the pieces are put together. Most texts need no closer look."""
    if "=" in text:
        yield from _across(_SOFT_BREAK, text, find)
    if "*1" in text:
        yield from _across(_NEXT_PART, text, find)
    if "=?" in text or "\n " in text or "\n\t" in text or "\\n" in text:
        yield from _in_headers(text, find)


def _across(cut: re.Pattern[str], text: str, find: Find) -> Iterator[Span]:
    """A quoted-printable body or a file's long name is cut anywhere, even inside a word."""
    parts = cut.split(text)
    if len(parts) > 1 and (found := find("".join(lines := parts[::2]))):
        starts = [0, *accumulate(map(len, parts))][::2]
        for start, own in zip(starts, by_piece(found, lines), strict=True):
            yield from _moved(own, start)


def _in_headers(text: str, find: Find) -> Iterator[Span]:
    """A header is folded at spaces, and any of its words may be encoded."""
    shown, changes = _WORDS_OR_FOLD.subn(_shown, text)
    if not changes or not (found := find(shown)):
        return
    pieces = list(_pieces(text))
    for piece, own in zip(pieces, by_piece(found, [each.shown for each in pieces]), strict=True):
        if own and piece.written:
            yield *piece.written.span(), _like(piece.written, with_spans(piece.shown, own))
        else:
            yield from _moved(own, piece.start)


def _moved(found: list[Span], by: int) -> Iterator[Span]:
    return ((start + by, end + by, new) for start, end, new in found)


def _pieces(text: str) -> Iterator[_Piece]:
    at = 0
    for written in _WORDS_OR_FOLD.finditer(text):
        yield _Piece(at, text[at : written.start()])
        yield _Piece(written.start(), _shown(written), written)
        at = written.end()
    yield _Piece(at, text[at:])


def _shown(written: re.Match[str]) -> str:
    return _decoded(written)[0] if written["label"] else " "


def _like(written: re.Match[str], text: str) -> str:
    """Words that follow each other become one, in their own character set if it will do."""
    if not written["label"]:
        return text
    try:
        word = header_encode(text.encode(_decoded(written)[1]), written["label"])
    except UnicodeError:
        word = header_encode(text.encode(errors="replace"), "utf-8")
    return word + (written["gap"] or "")


def _decoded(words: re.Match[str]) -> tuple[str, str]:
    """With the codec that it took. Under a wrong or unknown label, each byte stands for itself."""
    data = b"".join(_bytes_of(word[0]) for word in _WORD.finditer(words[0]))
    if codec := charsets.codec_of(words["label"]):
        with suppress(UnicodeError):
            return data.decode(codec), codec
    return data.decode("latin-1"), "latin-1"


def _bytes_of(word: str) -> bytes:
    with suppress(HeaderParseError):
        if isinstance(data := decode_header(word)[0][0], bytes):
            return data
    return word.encode()
