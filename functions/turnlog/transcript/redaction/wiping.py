"""Taking out a text of which only the length is still known."""

import re
from collections.abc import Collection
from typing import Any

from turnlog.transcript._values import Object
from turnlog.transcript.redaction.blanking import Blanking
from turnlog.transcript.redaction.edits import MARK

_GENERATED_ID = re.compile(r"[a-z_-]*[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}(-\d+)?")
_UUID_LENGTH = 36


class Wiping(Blanking):
    """Blanks every message, and every other value that is long enough to hold the text."""

    def __init__(self, length: int, key_hints: Collection[str]) -> None:
        super().__init__(key_hints)
        self._length = length

    def text(self, text: str) -> str:
        is_link = self._length != _UUID_LENGTH and _GENERATED_ID.fullmatch(text)
        return text if len(text) < self._length or is_link else MARK

    def is_secret(self, number: str) -> bool:
        return len(number) >= self._length

    def key(self, key: Any) -> Any:
        """Code may rely on a key that looks like a field's name, so only a hint takes it out."""
        return super().key(key) if type(key) is str and key.isidentifier() else self.free(key)

    def free(self, value: Any) -> Any:
        edited = super().free(value)
        if type(value) is dict and {"step", "source"} <= value.keys():  # a checkpoint's metadata
            edited["step"] = value["step"]
        return edited

    def message(self, data: Object) -> Any:
        return self._blank(data)
