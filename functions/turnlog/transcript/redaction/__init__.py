"""Taking words out of a session so that the framework that wrote it still goes on."""

from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from typing import Any

from turnlog.errors import InvalidError, PreconditionError
from turnlog.transcript._conversation import element_of
from turnlog.transcript._model import Item
from turnlog.transcript._outline import position_of, read
from turnlog.transcript._reading import MISSHAPEN, is_encrypted
from turnlog.transcript._thread import Thread
from turnlog.transcript._values import decode, encode
from turnlog.transcript.formats import format_of, strands
from turnlog.transcript.redaction import exact
from turnlog.transcript.redaction.blanking import OWN_RULES, Blanking
from turnlog.transcript.redaction.edits import MARK, Edit, Replacing
from turnlog.transcript.redaction.threads import ThreadEdit
from turnlog.transcript.redaction.wiping import Wiping

_UNKNOWN = b'{"redacted":true}'  # in place of an item that has no shape to keep


class Redaction:
    """What to store. Write all of `changed` at once, and keep every other item as it is.

    - `changed`: new data, by item ID.
    - `remaining`: items that still hold the text, in an ID, a field's name or a binary file.
    - `encrypted`: items that are wholly or partly encrypted or pickled, and so may hold it.
    """

    def __init__(self, edit: Edit) -> None:
        self.changed: dict[str, bytes] = {}
        self.remaining: list[str] = []
        self.encrypted: list[str] = []
        self._edit = edit

    @property
    def key_hints(self) -> list[str]:
        """Of the keys that held the text, for `redact_again`."""
        return sorted(self._edit.changed_keys)

    def apply(self, value: bytes) -> bytes:
        """The same redaction of any JSON, such as state or a title. Unchanged, it is `value`."""
        before = exact.loads(value)
        return value if (after := self._edit.free(before)) == before else exact.encode(after)

    def finds(self, value: bytes) -> bool:
        """Whether any JSON holds the text, even where `apply` has to leave it."""
        self._edit.left_some = False
        return self.apply(value) != value or self._edit.left_some

    def _edit_items(self, items: Iterable[Item], wanted: Callable[[Item, Any], bool]) -> None:
        """Only a thread's items are held together, since a text's pieces may lie in several."""
        decoded: list[tuple[Item, Any]] = []
        no_thread = ThreadEdit(self._edit, (), 0)
        for item in items:
            if format_of(data := decode(item.data)) == "langgraph" or decoded:
                decoded.append((item, data))
            elif is_encrypted(data):
                self.encrypted.append(item.id)
            elif wanted(item, data):
                self._edit_item(item, data, no_thread)
        graph = [each for each in decoded if format_of(each[1]) == "langgraph"]
        size = sum(len(item.data) for item, _ in graph)
        thread = ThreadEdit(self._edit, read(item for item, _ in graph), size)
        for item, data in graph:
            try:
                thread.add(data)
            except MISSHAPEN:
                self.encrypted.append(item.id)
        for item, data in decoded:
            if is_encrypted(data):
                self.encrypted.append(item.id)
            elif wanted(item, data):
                self._edit_item(item, data, thread)
        self.encrypted = list(dict.fromkeys(self.encrypted))

    def _edit_item(self, item: Item, data: Any, thread: ThreadEdit) -> None:
        edit, form = self._edit, format_of(data)
        edit.left_some = edit.met_encrypted = False
        try:
            if form == "langgraph":
                after = thread.edited(decode(item.data))
                edited = item.data if after == data else encode(after)
            else:
                before = exact.loads(item.data)
                if own := OWN_RULES.get(form):
                    after = own.edited(before, edit.free, edit.spare)
                else:
                    after = edit.shaped(before) if form else edit.free(before)
                edited = item.data if after == before else exact.encode(after)
        except MISSHAPEN:
            edited = item.data
        if edited is item.data:
            edit.spare(bytes(item.data))  # as in JSON that repeats a key
        else:
            self.changed[item.id] = edited
        if edit.left_some:
            self.remaining.append(item.id)
        if edit.met_encrypted:
            self.encrypted.append(item.id)


def redact_text(items: Iterable[Item], text: str, replacement: str = MARK) -> Redaction:
    """Replaces the text wherever a whole session's items hold it, plain, escaped or packed.

    Case and spacing must match, but for an email's folded lines. A number that holds the text
    becomes 0, and signed thinking that holds it becomes a text block.
    """
    if not text.strip():
        raise InvalidError("Give the text to redact.")
    redaction = Redaction(Replacing(text, replacement))
    redaction._edit_items(items, lambda *_: True)
    return redaction


def redact_item(items: Sequence[Item], item_id: str) -> Redaction:
    """Puts a stand-in for one item of a whole session, with its shape and none of its words.

    Copies that the framework made go too: Claude's bookkeeping, Strands' revised messages, and all
    of a LangGraph thread's that are not another message with its own ID.
    """
    position, blanking = position_of(items, item_id), Blanking()
    data, redaction = decode(items[position].data), Redaction(blanking)
    form = format_of(data)
    if is_encrypted(data):
        raise PreconditionError(
            "The item is encrypted, so no stand-in can keep its shape. Delete the session instead."
        )
    if form == "langgraph":
        _forget_shown(items, position, blanking)
        redaction._edit_items(items, lambda _, other: format_of(other) == form)
        return redaction
    blank = _stand_in(items[position], blanking)
    if form == "claude":
        copies = {message.item_id for message in read(items) if message.kind == "bookkeeping"}
        redaction._edit_items(items, lambda other, _: other.id in copies)
    if form == "strands":
        revised = (other for other in items if strands.is_copy(data, decode(other.data)))
        redaction.changed |= {other.id: _stand_in(other, blanking) for other in revised}
    redaction.changed[item_id] = blank
    return redaction


def redact_again(
    items: Sequence[Item], item_ids: Collection[str], length: int, key_hints: Collection[str] = ()
) -> Redaction:
    """For a restored session: blanks the items that held a text of which only the length is known.

    Its `apply` blanks whatever is long enough to hold the text.
    """
    redaction = Redaction(Wiping(length, key_hints))
    redaction._edit_items(
        items, lambda item, data: item.id in item_ids and format_of(data) == "langgraph"
    )
    for item in (item for item in items if item.id in item_ids):
        data = decode(item.data)
        if is_encrypted(data) or format_of(data) != "langgraph":
            blank = _UNKNOWN if is_encrypted(data) else _stand_in(item, Blanking(key_hints))
            if blank != item.data:
                redaction.changed[item.id] = blank
    return redaction


def _stand_in(item: Item, blanking: Blanking) -> bytes:
    with suppress(*MISSHAPEN):
        if format_of(decode(item.data)):
            return exact.encode(blanking.stand_in(exact.loads(item.data)))
    return _UNKNOWN


def _forget_shown(items: Sequence[Item], position: int, blanking: Blanking) -> None:
    """What the transcript shows with a thread's item, which earlier items may have stored."""
    thread = Thread()
    for at, item in enumerate(items):
        with suppress(*MISSHAPEN):
            thread.add(at, item, decode(item.data))
    shown = []
    with suppress(*MISSHAPEN):
        elements = [element_of(node) for node in thread.elements(position)]
        for value in elements:
            if format_of(value):
                blanking.stand_in(value)
            else:
                blanking.forget(value)
        blanking.forget(values := thread.values(position))
        shown = elements + values
    if not shown:
        raise PreconditionError(
            "This checkpoint adds no message or state. Redact the item that shows the words, "
            "or redact them as text."
        )
