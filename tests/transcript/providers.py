"""What each provider would accept, by its own request types and its rule for tool calls."""

import json
import threading
from collections.abc import Iterator
from functools import cache
from http.server import BaseHTTPRequestHandler, HTTPServer

from anthropic.types import MessageParam
from botocore.session import get_session
from botocore.validate import validate_parameters
from openai.types.chat import ChatCompletionMessageParam
from openai.types.responses import ResponseInputItemParam
from pydantic import TypeAdapter

_adapter = cache(TypeAdapter)


def check_type(kind, values):
    for value in values:
        _exhaust(_adapter(kind).validate_python(value))


def _exhaust(value):
    """Pydantic checks an `Iterable` only as it is read."""
    if isinstance(value, dict | list | Iterator):
        for each in value.values() if isinstance(value, dict) else value:
            _exhaust(each)


def check_chat(messages, count=None):
    check_type(ChatCompletionMessageParam, messages)
    waiting = set()
    for message in messages:
        if message["role"] == "tool":
            waiting.remove(message["tool_call_id"])
        else:
            assert not waiting
            waiting = {call["id"] for call in message.get("tool_calls") or ()}
    assert not waiting
    assert count in (None, len(messages))


def check_responses(items):
    check_type(ResponseInputItemParam, items)
    calls = [each["call_id"] for each in items if each.get("type", "").endswith("_call")]
    outputs = [each["call_id"] for each in items if each.get("type", "").endswith("_output")]
    assert sorted(calls) == sorted(outputs)


def check_anthropic(messages):
    check_type(MessageParam, messages)
    blocks = [b for each in messages if isinstance(each["content"], list) for b in each["content"]]
    calls = [each["id"] for each in blocks if each["type"] == "tool_use"]
    results = [each["tool_use_id"] for each in blocks if each["type"] == "tool_result"]
    assert sorted(calls) == sorted(results)


def check_bedrock(request):
    operation = get_session().get_service_model("bedrock-runtime").operation_model("Converse")
    validate_parameters(request, operation.input_shape)
    blocks = [block for each in request["messages"] for block in each["content"]]
    calls, results = (
        sorted(block[kind]["toolUseId"] for block in blocks if kind in block)
        for kind in ("toolUse", "toolResult")
    )
    assert calls == results


class Provider(HTTPServer):
    """On loopback. It keeps each request's JSON, and refuses it."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            self.server.requests.append(json.loads(body))
            self.send_error(400)

        def log_message(self, *_):
            pass

    def __init__(self):
        super().__init__(("127.0.0.1", 0), self.Handler)
        self.url, self.requests = f"http://127.0.0.1:{self.server_port}", []
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
