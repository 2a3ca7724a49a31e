"""Items from values, and a search of stored bytes that shares no code with the package."""

import base64
import json
from contextlib import suppress
from datetime import UTC, datetime

import msgspec

from turnlog import transcript
from turnlog.client import NewItem, RawJSON
from turnlog.transcript import windows

NOW = datetime(2026, 1, 2, 3, 4, 5, tzinfo=UTC)
CARD = "4111111111111111"
MARK = "[redacted]"


def items_of(*values):
    """Each item's ID is its position."""
    data = [each if isinstance(each, bytes) else json.dumps(each).encode() for each in values]
    return [transcript.Item(str(n), NOW, each) for n, each in enumerate(data)]


def read(*values):
    return transcript.read(items_of(*values))


def said(messages):
    """What the agent sees."""
    return [
        (each.role, each.text, *((call.name, json.loads(call.arguments)) for call in each.calls))
        for each in messages
        if each.kind in ("message", "summary") and not each.dropped
    ]


def dropped(messages):
    return [(each.dropped, each.text) for each in messages if each.dropped and each.text]


def redacted(items, redaction):
    return [json.loads(redaction.changed.get(item.id, item.data)) for item in items]


class Stored:
    """A session on the server."""

    def __init__(self, client, store, session_id=None):
        self.client = client
        self.where = store, session_id or next(iter(client.list_sessions(store))).session_id

    def _stored(self):
        return self.client.run(self.client.steps.read_after(*self.where)).items

    @property
    def items(self):
        return [
            transcript.Item(i.item_id, i.event_time or i.create_time, bytes(i.raw))
            for i in self._stored()
        ]

    @property
    def messages(self):
        """Which every way of feeding an outline agrees on."""
        items, outline = self.items, transcript.Outline()
        for item in items:
            outline.extend([item])
        whole = transcript.read(items)
        assert [each for item in items for each in outline.read([item])] == whole
        assert {each.item_id for each in whole} == {item.id for item in items}
        state = {key: json.dumps(value).encode() for key, value in self.state.items()}
        unseen = windows.outside(enumerate(items), lambda: state, dict(enumerate(items)).get)
        for message in whole:
            message.dropped = "compacted" if message.item_id in unseen else message.dropped
        served = list(self.client.transcript(*self.where, view="ALL", page_size=5))
        assert served == whole
        return whole

    @property
    def state(self):
        return self.client.get_session(*self.where, with_state=True).state or {}

    def item_with(self, text):
        return next(
            each.item_id for each in self.messages if text in each.text and each.role != "system"
        )

    def holds(self, text):
        return _holds([self.state, *(json.loads(item.data) for item in self.items)], text)

    def redact_text(self, text, replacement=None):
        return self.client.redact_text(*self.where, text, replacement=replacement)

    def redact_item(self, item_id):
        self.client.redact(*self.where, item_id)

    def add(self, role, text, author=None):
        self.client.add_message(*self.where, text, role=role, author=author)

    def close_calls(self):
        return self.client.close_calls(*self.where)

    def redact(self, redaction):
        items = [
            NewItem(RawJSON(redaction.changed.get(i.item_id, i.raw)), i.create_time, i.event_time)
            for i in self._stored()
        ]
        state = json.loads(redaction.apply(json.dumps(self.state).encode()))
        self.client.replace_items(*self.where, items, state_delta=state or None)

    def keep(self, count):
        items = [NewItem(i.raw, i.create_time, i.event_time) for i in self._stored()[:count]]
        self.client.replace_items(*self.where, items)

    def append(self, *new):
        items = [NewItem(RawJSON(each.data), None, each.event_time) for each in new]
        self.client.append(*self.where, items)


def _holds(value, text):
    if isinstance(value, dict):
        value = [*value, *value.values()]
    if isinstance(value, list):
        return any(_holds(each, text) for each in value)
    if not isinstance(value, str):
        return text in str(value)
    with suppress(ValueError):
        if text.encode() in value.encode("latin-1") or text.encode() in base64.b64decode(value):
            return True
    with suppress(ValueError):
        if _holds(msgspec.json.decode(value, type=dict | list), text):
            return True
    return text in value
