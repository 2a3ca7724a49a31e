"""Edits of the strings and numbers in a value, wherever they are nested or packed."""

import re
from abc import ABC, abstractmethod
from bisect import bisect_right
from collections.abc import Collection, Iterator
from contextlib import suppress
from operator import itemgetter
from typing import Any
from zlib import crc32

from msgspec import msgpack

from turnlog.transcript._values import Object
from turnlog.transcript.formats import format_of
from turnlog.transcript.formats.nodes import SNAPSHOT_EXTENSION
from turnlog.transcript.redaction import exact, shape, spellings
from turnlog.transcript.redaction.spans import Span, apart, with_spans

MARK = "[redacted]"

_BASE64 = re.compile(r"(data:[^,]{0,200};base64,)?([A-Za-z0-9+/_-]{8,}+={0,2})")
_BINARY_LENGTH = 64  # of Base64 that is taken for a file
_CHANCE_LENGTH = 12  # a shorter text may be in a file's Base64 by chance
_ODDS = 10**6  # against which it is taken for no chance
_WORD_BYTES = 4  # any long word decodes to something, which may well hold a shorter text
_CLASSES_OF_TEXT = "SecretStr", "set", "frozenset", "deque"


class Edit(ABC):
    """Returns new values and changes none. Strings in `keep` are names that a graph relies on."""

    def __init__(self) -> None:
        self.keep: Collection[str] = ()
        self.left_some = self.met_encrypted = False
        self.changed_keys: set[str] = set()  # their hints

    @abstractmethod
    def spans(self, text: str) -> list[Span]:
        """What to put in place of which stretches of a plain text."""

    @abstractmethod
    def text(self, text: str) -> str: ...

    @abstractmethod
    def is_secret(self, number: str) -> bool: ...

    def spare(self, value: Any) -> Any:
        """Called with all that has to stay."""
        return value

    def message(self, data: Object) -> Any:
        return self.shaped(data)

    def shaped(self, value: Any) -> Any:
        """A value of a known format, whose keys, IDs and links stay."""
        if type(value) is list:
            return [self.shaped(each) for each in value]
        if type(value) is not dict:
            return self.text(value) if type(value) is str else self._unusual(value)
        self.met_encrypted |= bool(value.get("encrypted_content"))
        edited = {self.spare(key): self._field(value, key) for key in value}
        return value if edited == value else shape.unsigned(edited)

    def free(self, value: Any) -> Any:
        kind = type(value)
        if kind is str:
            return self.spare(value) if value in self.keep else self.text(value)
        if kind is list:
            return [self.free(each) for each in value]
        if kind is dict:
            if self.keep and "lc" in value:
                return self._constructed(value)
            if self.keep and format_of(value):
                return self.message(value)
            return {self.key(key): self.free(each) for key, each in value.items()}
        if kind in (exact.Number, int, float):
            return 0 if self.is_secret(str(value)) else value
        return self._unusual(value)

    def key(self, key: Any) -> Any:
        if (edited := self.free(key)) != key:
            self.changed_keys.add(hint_of(key))
        return edited

    def packed(self, kind: str, data: bytes) -> bytes:
        """A value as LangGraph's serializer wrote it."""
        if kind in ("bytes", "bytearray", "null"):
            return self._bytes(data)
        if kind == "msgpack":
            with suppress(ValueError, TypeError, RecursionError):
                value = msgpack.decode(data)
                return data if (edited := self.free(value)) == value else msgpack.encode(edited)
        if kind == "json":
            with suppress(ValueError, RecursionError):
                value = exact.loads(data)
                return data if (edited := self.free(value)) == value else exact.encode(edited)
        self.met_encrypted = True  # or pickled, or otherwise beyond reading
        self.spare(data)
        return data

    def _field(self, holder: Object, key: Any) -> Any:
        value = holder[key]
        if type(key) is not str:
            return self.free(value)
        if shape.is_shape(holder, key):
            return self.spare(value)
        return self.free(value) if shape.is_free(key, value) else self.shaped(value)

    def _unusual(self, value: Any) -> Any:
        if type(value) is bytes:
            return self._bytes(value)
        if type(value) is not msgpack.Ext:
            return self.spare(value)
        inside = msgpack.decode(value.data)
        edited = self.free(inside) if value.code == SNAPSHOT_EXTENSION else self._object(inside)
        return value if edited == inside else msgpack.Ext(value.code, msgpack.encode(edited))

    def _object(self, parts: Any) -> Any:
        """[module, class, arguments, ...], where the class must still accept the arguments."""
        match parts:
            case [module, name, dict(fields), *rest] if module != "datetime":
                if str(module).startswith("langchain_core.messages") or format_of(fields):
                    return [module, name, self.message(fields), *rest]
                edited = {self.spare(key): self.free(each) for key, each in fields.items()}
                if name == "Interrupt" and "id" in fields:  # by which it is resumed
                    edited["id"] = self.spare(fields["id"])
                return [module, name, edited, *rest]
            case [module, "Send", [node, argument, *more]]:
                return [module, "Send", [self.spare(node), self.free(argument), *more]]
            case [module, name, arguments] if name in _CLASSES_OF_TEXT or module == "pathlib":
                return [module, name, self.free(arguments)]
        return self.spare(parts)

    def _constructed(self, value: Object) -> Object:
        """An object in JSON, of which only the fields can change."""
        rest = {key: self.spare(each) for key, each in value.items() if key != "kwargs"}
        if "kwargs" not in value:
            return rest
        return value | {"kwargs": self._object(["", "", value["kwargs"]])[2]}

    def _bytes(self, data: bytes) -> bytes:
        try:
            edited = self.text(data.decode()).encode()
        except UnicodeError:
            self.spare(data)
            return data
        if b"\0" in edited:  # as in UTF-16, which may pass for UTF-8
            self.spare(edited)
        return edited


class Replacing(Edit):
    """Of one text by another. A number that holds the text becomes 0."""

    def __init__(self, old: str, new: str) -> None:
        super().__init__()
        self._old, self._size = old, len(spellings.utf8(old))
        self._spellings = spellings.Spellings(old, new)
        self._pattern_of_runs = spellings.base64_runs(self._spellings.least_bytes)
        self._mere_words: set[str] = set()  # runs that were decoded in vain

    def spans(self, text: str) -> list[Span]:
        spelt = apart(self._spellings.spans(text))
        found = spelt.copy()
        for run in self._runs(text):
            passed = bisect_right(spelt, run.start(), key=itemgetter(0))
            is_replaced = passed and run.end() <= spelt[passed - 1][1]  # as in an email's header
            if not is_replaced and (new := self._in_run(run[0])) != run[0]:
                found.append((*run.span(), new))
        return apart(found)

    def is_secret(self, number: str) -> bool:
        return self._old in number

    def spare(self, value: Any) -> Any:
        if type(value) is bytes:
            self.left_some |= self._spellings.are_in(value)
            self._spare_runs(value.decode("latin-1"))
        elif value is not None and type(value) is not bool:
            self.left_some |= bool(self._spellings.spans(str(value)))
            self._spare_runs(str(value))
        return value

    def text(self, text: str) -> str:
        if encoded := _BASE64.fullmatch(text):
            return self._in_base64(text, encoded[1] or "", encoded[2])
        plain = self._plain(text)
        if text.lstrip()[:1] in ("{", "[", '"'):
            with suppress(ValueError, RecursionError):
                return self._in_json(text, plain)
        return plain

    def _plain(self, text: str) -> str:
        return with_spans(text, self.spans(text))

    def _in_json(self, text: str, plain: str) -> str:
        """A tool's arguments must still parse."""
        value = exact.loads(text)
        if (edited := self.free(value)) == value:
            # The text either spans several values, or only seems to be there, as "n" is in "\n".
            return plain if set(self._old) & set('":,') else text
        with suppress(ValueError):
            if exact.loads(plain) == edited:
                return plain  # which keeps its layout
        return exact.dumps(edited)

    def _in_base64(self, text: str, prefix: str, body: str) -> str:
        is_file = prefix or (not len(body) % 4 and (len(body) >= _BINARY_LENGTH or "=" in body))
        if not is_file:
            return self._plain(text)
        data = next(spellings.decoded(body))
        if (edited := self._bytes(data)) != data:
            return prefix + spellings.encoded_like(body, edited)
        # A long path or slug looks like Base64 too.
        length = len(self._old)
        if length < _CHANCE_LENGTH and (prefix or 64**length < _ODDS * len(body)):
            self.spare(text)
            return text
        return self._plain(text)

    def _in_run(self, run: str) -> str:
        """Only the Base64 of a text can be edited. That of a file is reported."""
        left_before, self.left_some, edited = self.left_some, False, run
        with suppress(UnicodeError):
            text = next(spellings.decoded(run)).decode()
            if (new := self.text(text)) != text:
                edited = spellings.encoded_like(run, new.encode())
        self._spare_runs(edited)
        if edited is run and not self.left_some and len(run) < _BINARY_LENGTH:
            self._mere_words.add(run)
        self.left_some |= left_before
        return edited

    def _spare_runs(self, text: str) -> None:
        for run in self._runs(text):
            if any(map(self._spellings.are_in, spellings.decoded(run[0]))):
                self.left_some = True

    def _runs(self, text: str) -> Iterator[re.Match[str]]:
        found = self._pattern_of_runs.finditer(text) if self._size >= _WORD_BYTES else ()
        return (run for run in found if run[0] not in self._mere_words)


def hint_of(key: Any) -> str:
    """Picks a key out of a few, with too few bits to give it away."""
    return f"{crc32(spellings.utf8(str(key))) % 1024:x}"
