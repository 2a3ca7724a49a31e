"""Stand-ins: an item's shape, IDs and links, and nothing that was said."""

from collections.abc import Collection
from types import ModuleType
from typing import Any

from turnlog.transcript._model import Format
from turnlog.transcript._values import Object, string
from turnlog.transcript.formats import blocks, format_of, google, pydantic_ai, responses, strands
from turnlog.transcript.redaction import exact, shape
from turnlog.transcript.redaction.edits import MARK, Edit, hint_of
from turnlog.transcript.redaction.spans import Span

# Their blocks have no `type`, by which the other formats tell shape from words.
OWN_RULES: dict[Format | None, ModuleType] = {"pydantic_ai": pydantic_ai, "strands": strands}

_SAID = {"text", "content", "thinking", "refusal", "output"}
_LISTS = {"annotations", "citations", "logprobs", "outputs", "results"}
_LEFT_OUT = {"groundingMetadata", "grounding_metadata", "citationMetadata", "citation_metadata"}
_LEFT_OUT |= {"requestedAuthConfigs", "requested_auth_configs"}
_COMPARED = 150  # characters, since Claude's copies of a prompt are cut short
_LONG_NUMBER = 6


class Blanking(Edit):
    """Makes stand-ins, and as an edit then blanks each whole copy of what they left out."""

    def __init__(self, key_hints: Collection[str] = ()) -> None:
        super().__init__()
        self._key_hints = key_hints  # of keys that are to go too
        self._said: set[str] = set()
        self._messages: list[Object] = []

    def stand_in(self, data: Object) -> Any:
        self._messages.append(data)
        if own := OWN_RULES.get(format_of(data)):
            own.edited(data, self.forget, self.spare)
            return own.stand_in(data, MARK)
        if data.get("type") == "compaction":
            return {"role": "user", "content": MARK}
        blank = self._blank(data)
        if data.get("type") == "reasoning":
            blank.pop("encrypted_content", None)
        elif data.get("type") == "image_generation_call" and data.get("result"):
            blank["result"] = responses.BLANK_PNG
        return blank

    def forget(self, value: Any) -> None:
        """Copies of the value's strings are to be blanked."""
        if type(value) is dict:
            value = list(value.values())
        if type(value) is list:
            for each in value:
                self.forget(each)
        elif type(value) is str:
            self._said.add(_gist(value))
        elif type(value) in (exact.Number, int) and len(str(value)) >= _LONG_NUMBER:
            self._said.add(str(value))

    def spans(self, text: str) -> list[Span]:
        return [(0, len(text), MARK)] if self.text(text) != text else []

    def text(self, text: str) -> str:
        return MARK if text.strip() and _gist(text) in self._said else text

    def is_secret(self, number: str) -> bool:
        return len(number) >= _LONG_NUMBER and number in self._said

    def key(self, key: Any) -> Any:
        return MARK if hint_of(key) in self._key_hints else key

    def message(self, data: Object) -> Any:
        """Another message may have the same words, which its ID tells."""
        if not (own := data.get("id")):
            return self._blank(data) if data in self._messages else self.shaped(data)
        return self._blank(data) if any(own == each.get("id") for each in self._messages) else data

    def _blank(self, value: Any) -> Any:
        if type(value) is list:
            return [self._blank(each) for each in value]
        if type(value) is not dict:
            return MARK if type(value) in (str, bytes) and value else value
        kind = string(value.get("type"))
        if kind == "computer_screenshot":
            return responses.blank_screenshot()
        if kind in blocks.MEDIA or kind == "redacted_thinking":
            return {"type": "input_text" if kind.startswith("input_") else "text", "text": MARK}
        if any(value.get(key) for key in google.MEDIA):
            return {"text": MARK}
        left_out = _LEFT_OUT | {"parts"} if "response" in value else _LEFT_OUT
        return shape.unsigned({k: self._blank_field(value, k) for k in value if k not in left_out})

    def _blank_field(self, holder: Object, key: str) -> Any:
        value = holder[key]
        if not value or shape.is_shape(holder, key):
            return value
        if key in _LISTS and type(value) is list:
            return []
        if not shape.is_free(key, value):
            if key in _SAID and type(value) is str:
                self.forget(value)
            return self._blank(value)
        self.forget(value)
        if key in shape.STATE and type(value) is dict:  # ADK's rewind restores state by these keys
            return {self.key(name): _emptied(each) for name, each in value.items()}
        if key == "arguments" and type(value) is str:
            return "{}"
        if key == "response":
            return {"redacted": True}
        return MARK if key in _SAID and "role" in holder else _emptied(value)


def _emptied(value: Any) -> Any:
    if value is None or type(value) is bool:
        return value
    return MARK if type(value) is str else type(value)() if type(value) in (dict, list) else 0


def _gist(text: str) -> str:
    return " ".join(text[: 8 * _COMPARED].split())[:_COMPARED]
