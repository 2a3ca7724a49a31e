"""The ways in which tools write a text amid other words."""

import html
import json
import re
from base64 import b64decode, b64encode, urlsafe_b64encode
from collections.abc import Iterator
from contextlib import suppress
from html.entities import codepoint2name
from unicodedata import normalize
from urllib.parse import quote, quote_plus

from turnlog.transcript.redaction import charsets, mail
from turnlog.transcript.redaction.spans import Span, apart

_LETTER = "[A-Za-z0-9+/_-]"
_LINE_END = r"\r?\n|(?:\\r)?\\n"  # also as a quoted string shows it
_ESCAPE = r"\\{1,8}+"  # each level of quoting doubles it
_ESCAPES_START = "\\%=&+"
_HEX_BYTES = 6  # a shorter text may be in any hash by chance
_MOST_ESCAPES = 1000  # past which a pattern for any mix of them takes seconds to compile


class Spellings:
    """Finds one text, and spells another in the same way."""

    def __init__(self, old: str, new: str) -> None:
        self._new = dict(zip(_usual(old), _usual(new), strict=True))
        self._otherwise = json.dumps(new)[1:-1]
        if len(digits := utf8(old).hex()) >= 2 * _HEX_BYTES:
            self._new |= {digits.upper(): utf8(new).hex().upper(), digits: utf8(new).hex()}
        self._wide = _utf16(old)
        if len(self._wide[0]) >= _HEX_BYTES:
            self._new |= zip(_shown(self._wide), _shown(_utf16(new)), strict=True)
        exact = map(re.escape, sorted(self._new, key=len, reverse=True))
        forms = sorted({old, normalize("NFC", old), normalize("NFD", old)})
        in_bytes = _short(sorted({each for form in forms for each in charsets.forms(form)}))
        self.least_bytes = min(map(len, [utf8(old), *in_bytes]))
        patterns = [*exact, *map(_escaped, _short(forms)), *_as_bytes(in_bytes)]
        starts = "".join({form[:1] for form in (*self._new, *in_bytes)})
        # Most places are then passed over with one test, not one for each spelling.
        can_start = f"(?=[{re.escape(starts + _ESCAPES_START)}])"
        self._pattern = re.compile(f"{can_start}(?:{'|'.join(dict.fromkeys(patterns))})")
        self._old, self._shifting = (
            old,
            re.compile("|".join(_as_bytes(_short(charsets.shifting_forms(old))))),
        )

    def spans(self, text: str) -> list[Span]:
        """In no order, and they may overlap."""
        return [*self._in_one_piece(text), *mail.spans(text, self._in_mail)]

    def are_in(self, data: bytes) -> bool:
        is_wide = any(each in data for each in self._wide)
        return is_wide or bool(self.spans(data.decode("latin-1")))

    def _in_one_piece(self, text: str) -> list[Span]:
        found = self._pattern.finditer(text)
        spans = [(*each.span(), self._new.get(each[0], self._otherwise)) for each in found]
        if not self._shifting.pattern:
            return spans
        found = self._shifting.finditer(text)
        return apart([*spans, *charsets.shifted(text, found, self._old, self._otherwise)])

    def _in_mail(self, text: str) -> list[Span]:
        """With replacements in ASCII, which fits whatever character set the email has."""
        found = self._in_one_piece(text)
        return [
            (start, end, new if new.isascii() else self._otherwise) for start, end, new in found
        ]


def utf8(text: str) -> bytes:
    return text.encode(errors="replace")


def _utf16(text: str) -> list[bytes]:
    return [text.encode(form, errors="replace") for form in ("utf-16-le", "utf-16-be")]


def _shown(forms: list[bytes]) -> list[str]:
    """As a tool in Python passes on what a Windows program wrote, with or without its quotes."""
    quoted = [repr(data + b'"')[2:-2] for data in forms]
    found = [*quoted, *(each.replace("\\'", "'") for each in quoted)]
    found += (data.decode("latin-1") for data in forms)
    return [*found, *(json.dumps(each)[1:-1] for each in found)]


def _usual(text: str) -> list[str]:
    """Where two are the same, the later one counts."""
    in_json = [json.dumps(text, ensure_ascii=is_ascii)[1:-1] for is_ascii in (True, False)]
    in_html, data = html.escape(text), utf8(text)
    return [
        data.decode("latin-1"),
        *(normalize(form, text) for form in ("NFC", "NFD")),
        *(_all_quoted(data), quote_plus(data), quote(data), quote(data, safe="")),
        *(in_html.replace("&#x27;", each) for each in ("&#x27;", "&#39;", "&#039;", "&apos;")),
        html.escape(text, quote=False),
        repr(data + b'"')[2:-2],  # with a double quote in it, Python escapes the single ones
        repr(text + '"')[1:-2],
        *(json.dumps(each)[1:-1] for each in in_json),
        *in_json,
        text,
    ]


def _short(forms: list[str]) -> list[str]:
    return [form for form in forms if len(re.sub("[A-Za-z0-9]", "", form)) <= _MOST_ESCAPES]


def _as_bytes(forms: list[str]) -> list[str]:
    """Patterns for forms with a character for each byte, which has fewer ways to be escaped."""

    def piece(found: re.Match[str]) -> str:
        if found[0].isascii():
            return _escaped(found[0])
        return f"(?:{found[0]}|(?i:(?:[=%]|{_ESCAPE}(?:x|u00)){ord(found[0]):x}))"

    mixed = [re.sub(r"[\0-\x7f]+|.", piece, form) for form in forms]
    return [
        *map(re.escape, forms),
        *(_all_quoted(form.encode("latin-1")) for form in forms),
        *mixed,
    ]


def _all_quoted(data: bytes) -> str:
    """As Thunderbird writes a file's name, letters and all."""
    return "".join(f"%{byte:02X}" for byte in data)


def _escaped(text: str) -> str:
    """A pattern in which each character but ASCII's letters and digits has any of its escapes."""
    runs = re.findall(r"([A-Za-z0-9]+)|(\\*+)(.?)", text, re.DOTALL)
    return "".join(
        word or f"(?>{_backslashes(len(before), at_end=not last)}{_escapes(last) if last else ''})"
        for word, before, last in runs
        if word or before or last
    )


def _backslashes(count: int, *, at_end: bool) -> str:
    """Those at the end must leave the one that begins the next character's escape."""
    amounts = [str(count * times) for times in (8, 4, 2, 1)] if at_end else [f"{count},{8 * count}"]
    quoted = "|".join(rf"\\{{{amount}}}" for amount in amounts)
    return f"(?:{quoted}|(?i:%5c){{{count}}})" if count else ""


def _escapes(character: str) -> str:
    code, data = ord(character), utf8(character)
    units = character.encode("utf-16-be", errors="surrogatepass").hex(" ", 2).split()
    name = {"'": "apos"}.get(character) or codepoint2name.get(code)
    entities = [f"#0*{code}", f"#(?i:x0*{code:x})", *filter(None, [name])]
    coded = [
        "".join(f"{_ESCAPE}u{unit}" for unit in units),
        rf"{_ESCAPE}(?:x{code:02x}|u{code:08x}|u\{{{code:x}\}})",
        "".join(f"(?:{_ESCAPE}x|%(?:25)?|=){byte:02x}" for byte in data),
        "".join(f"{_ESCAPE}{byte:03o}" for byte in data),
    ]
    if not character.isascii() and (western := character.encode("cp1252", errors="ignore")):
        coded.append(f"[=%]{western.hex()}")  # as in older emails and addresses
    short = {"\n": "n", "\r": "r", "\t": "t", '"': '"', "'": "'", "/": "/"}.get(character)
    found = [f"(?i:{'|'.join(coded)})", f"&(?:amp;)?(?:{'|'.join(entities)});"]
    found += [_ESCAPE + short] if short else [r"\+"] if character == " " else []
    return f"(?:{'|'.join([*found, re.escape(data.decode('latin-1')), re.escape(character)])})"


def base64_runs(least_bytes: int) -> re.Pattern[str]:
    """What may be the Base64 of so many bytes, on one line or wrapped as in an email."""
    wrapped = f"(?:{_LETTER}{{60,}}+(?:{_LINE_END})(?={_LETTER}))++{_LETTER}++"
    return re.compile(f"(?<!{_LETTER})(?:{wrapped}|{_LETTER}{{{least_bytes * 4 // 3},}}+)={{0,2}}")


def decoded(run: str) -> Iterator[bytes]:
    """From each of its first four letters, since a word or a path may lead into it."""
    letters = re.sub(_LINE_END, "", run).rstrip("=")
    for start in range(4):
        rest = letters[start:]
        with suppress(ValueError):
            yield b64decode(rest[: len(rest) - (len(rest) % 4 == 1)] + "==", altchars=b"-_")


def encoded_like(run: str, data: bytes) -> str:
    """In its alphabet and lines, and without padding if it had to do without."""
    text = (urlsafe_b64encode if "-" in run or "_" in run else b64encode)(data).decode()
    if len(re.sub(_LINE_END, "", run)) % 4:
        text = text.rstrip("=")
    if not (end := re.search(_LINE_END, run)):
        return text
    return end[0].join(text[at : at + end.start()] for at in range(0, len(text), end.start()))
