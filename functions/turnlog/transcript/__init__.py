"""Reads any framework's items as messages, and changes them so that the framework still goes on.

All of it is pure: it takes `Item`s, returns values, and stores nothing. No item makes it raise,
and one of an unknown shape is shown as JSON.

Reading
    `read` gives a whole session's messages. `Outline` gives any page, and says what to feed it.
    With `Marks` and `Earlier`, that is only the items around the page.
    `windows.outside` adds what only the session's state says.
    `first_message`, `usage` and `unpaired` sum a session up.

Changing
    `redact_text` and `redact_item` give the data to store in place of some items.
    `fork_point` and `pop_count` say where to cut. `new_message` and `closing_items` give items to
    add. Write on the revision that the items were read at. A change that would break the
    conversation raises `PreconditionError` with the reason.

Of a LangGraph thread it shows the outermost graph, with one list of messages: the channel
`messages`, or else the first that holds any. The other channels are its state.
"""

from turnlog.transcript._continuing import closing_items, fork_point, new_message, pop_count
from turnlog.transcript._earlier import Earlier
from turnlog.transcript._marks import Marks
from turnlog.transcript._model import (
    Format,
    Item,
    Media,
    Message,
    NewItem,
    ToolCall,
    ToolResult,
    Usage,
)
from turnlog.transcript._outline import Outline, read
from turnlog.transcript._pairs import Unpaired, unpaired
from turnlog.transcript._totals import first_message, usage
from turnlog.transcript.redaction import Redaction, redact_again, redact_item, redact_text
from turnlog.transcript.redaction.edits import MARK

__all__ = [
    "MARK",
    "Earlier",
    "Format",
    "Item",
    "Marks",
    "Media",
    "Message",
    "NewItem",
    "Outline",
    "Redaction",
    "ToolCall",
    "ToolResult",
    "Unpaired",
    "Usage",
    "closing_items",
    "first_message",
    "fork_point",
    "new_message",
    "pop_count",
    "read",
    "redact_again",
    "redact_item",
    "redact_text",
    "unpaired",
    "usage",
]
