"""Content blocks. OpenAI, Anthropic and LangChain borrow each other's, so one reader takes all."""

from typing import Any

from turnlog.transcript._model import Media, Message, ToolCall, ToolResult
from turnlog.transcript._values import (
    Object,
    as_text,
    decode,
    first,
    mapping,
    paragraphs,
    sequence,
    string,
)

_TEXT = {"", "text", "input_text", "output_text", "summary_text", "reasoning_text"}
_REASONING = {"thinking", "redacted_thinking", "reasoning"}
_CALLS = {"tool_call", "server_tool_call", "function_call"}
MEDIA = {
    **dict.fromkeys(["image", "image_url", "input_image", "computer_screenshot"], "image"),
    **dict.fromkeys(["audio", "input_audio"], "audio"),
    **dict.fromkeys(["video", "input_video_reference"], "video"),
    **dict.fromkeys(["file", "input_file", "document"], ""),
}


def fill(message: Message, content: Any) -> list[Message]:
    """Puts the content into the message, and returns the tool results that were among it."""
    if type(content) is not list:
        message.text = as_text(content)
        return []
    texts, thoughts, media, calls, results = [], [], [], [], []
    for block in map(_usual, content):
        kind = string(block.get("type")) if type(block) is dict else None
        if kind is None:
            texts.append(as_text(block))
        elif kind in _TEXT and type(block.get("text")) is str:
            texts.append(block["text"])
        elif kind == "refusal":
            texts.append(as_text(block.get("refusal")))
        elif kind in _REASONING:
            thoughts.append(reasoning_of(block))
        elif kind in MEDIA and (found := _media(block, MEDIA[kind])):
            media.append(found)
        elif kind in _CALLS or kind.endswith("tool_use"):
            calls.append(call_of(block))
        elif kind.endswith("tool_result"):
            call_id = as_text(first(block, "tool_use_id", "tool_call_id"))
            answered = ToolResult(call_id, failed=block.get("is_error") is True)
            results.append(result(message, answered, first(block, "content", "output")))
        else:
            texts.append(as_text(block))
    message.text = "\n\n".join(filter(None, texts))
    message.reasoning = "\n\n".join(filter(None, thoughts))
    message.media, message.calls = tuple(media), tuple(calls)
    return results


def _usual(block: Any) -> Any:
    """LLaMA-Factory's fine-tuning files give each kind of block a `value`, and nothing else."""
    if type(block) is not dict or len(block) != 2 or type(value := block.get("value")) is not str:
        return block
    kind = string(block.get("type"))
    if kind == "tool_call":
        return (mapping(decode(value.encode())) or {"arguments": value}) | {"type": kind}
    key = "url" if kind in MEDIA else {"text": "text", "reasoning": "reasoning"}.get(kind)
    return {"type": kind, key: value} if key else block


def result(beside: Message, answered: ToolResult, output: Any) -> Message:
    message = Message("tool", "", beside.item_id, beside.time, result=answered)
    blocks = [output] if type(output) is dict else sequence(output)
    if blocks and all(_is_shown(string(mapping(each).get("type"))) for each in blocks):
        fill(message, blocks)
    else:
        message.text = as_text(output)
    return message


def in_order(message: Message, results: list[Message]) -> list[Message]:
    """A user's results answer an earlier message, and an assistant's answer its own calls."""
    if not results:
        return [message]
    if not (message.text or message.media or message.calls or message.reasoning):
        return results
    return [message, *results] if message.role == "assistant" else [*results, message]


def call_of(data: Object) -> ToolCall:
    inner = mapping(first(data, "function", "custom")) or data
    arguments = as_text(first(inner, "arguments", "args", "input"))
    return ToolCall(as_text(first(data, "call_id", "id")), string(inner.get("name")), arguments)


def reasoning_of(data: Object) -> str:
    parts = sequence(data.get("summary")) + sequence(data.get("content"))
    texts = "\n\n".join(string(mapping(part).get("text")) for part in parts)
    return paragraphs(string(first(data, "thinking", "reasoning")), texts)


def inline(mime_type: str, data: str) -> Media:
    """Google's libraries write Base64 in its URL-safe alphabet."""
    standard = data.replace("-", "+").replace("_", "/")
    return Media(f"data:{mime_type};base64,{standard}", mime_type)


def _is_shown(kind: str) -> bool:
    return bool(kind) and (kind in _TEXT or kind in MEDIA)


def _media(block: Object, kind: str) -> Media | None:
    inner = mapping(first(block, "source", "image_url", "input_audio", "file")) or block
    if inner.get("type") == "text":  # a document that is given as plain text
        return None
    mime_type = string(first(inner, "media_type", "mime_type"))
    if data := string(first(inner, "data", "base64")):
        return inline(mime_type or f"{kind}/{string(inner.get('format'))}", data)
    places = "url", "image_url", "audio_url", "file_url", "file_data", "file_id", "video_id"
    source = string(first(inner, *places))
    return Media(source, mime_type or kind) if source else None
