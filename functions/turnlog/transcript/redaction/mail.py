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
_LINE_END = r"(?:\r?\n|(?:\\{1,8}+r)?\\{1,8}+n)"
_INDENT = r"(?:[ \t]|\\{1,8}+t)"
_SPACES = r"(?:\s|\\{1,8}+[rnt])*+"
_QUOTE = r'(?:\\{0,8}+")?'
_SOFT_BREAK = re.compile(f"(={_LINE_END})")
# A long name is written as filename*0="..."; filename*1="...".
_NEXT_PART = re.compile(rf"({_QUOTE};{_SPACES}\w{{1,40}}\*\d{{1,3}}\*?={_QUOTE})")

_ENCODED = r"\?[BbQq]\?[!->@-~]*+\?="
_WORD = re.compile(rf"=\?(?P<label>[\w*-]{{1,40}}){_ENCODED}", re.ASCII)
_WORDS = rf"{_WORD.pattern}(?:{_SPACES}=\?(?P=label){_ENCODED})*+(?P<gap>{_SPACES}(?==\?))?"
# A header's next line is indented. In a flowed body, the line before it ends with a space.
_FOLD = rf"(?:(?: {{1,2}}|=20){_LINE_END}{_INDENT}*+|{_LINE_END}{_INDENT}++)(?=\S)"
_WORDS_OR_FOLD = re.compile(f"{_WORDS}|{_FOLD}", re.ASCII)
_SIGNS_OF_MAIL = "=?", "Subject:", "From:", "To:", "Content-Type:"


class _Piece(NamedTuple):
    start: int
    shown: str
    written: re.Match[str] | None = None  # if not as it is shown


def spans(text: str, find: Find) -> Iterator[Span]:
    """What `find` sees only once the pieces are put together. Its replacements must be ASCII."""
    if "=" in text:
        yield from _across(_SOFT_BREAK, text, find)
    if "*1" in text:
        yield from _across(_NEXT_PART, text, find)
    if any(sign in text for sign in _SIGNS_OF_MAIL):
        yield from _unfolded(text, find)


def _across(cut: re.Pattern[str], text: str, find: Find) -> Iterator[Span]:
    """A quoted-printable body or a file's long name is cut anywhere, even inside a word."""
    parts = cut.split(text)
    if len(parts) > 1 and (found := find("".join(lines := parts[::2]))):
        starts = [0, *accumulate(map(len, parts))][::2]
        for start, own in zip(starts, by_piece(found, lines), strict=True):
            yield from _moved(own, start)


def _unfolded(text: str, find: Find) -> Iterator[Span]:
    """Lines are folded at spaces, and any of a header's words may be encoded."""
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
    """Each byte stands for itself, since a label may be wrong, or name a codec that is slow."""
    if not written["label"]:
        return " "
    data = b"".join(_bytes_of(word[0]) for word in _WORD.finditer(written[0]))
    return data.decode("latin-1").replace(charsets.SHIFT_AND_BACK, "")


def _like(written: re.Match[str], text: str) -> str:
    """Encoded words that follow each other become one."""
    if not written["label"]:
        return text
    return header_encode(text.encode("latin-1"), written["label"]) + (written["gap"] or "")


def _bytes_of(word: str) -> bytes:
    with suppress(HeaderParseError):
        if isinstance(data := decode_header(word)[0][0], bytes):
            return data
    return word.encode()
