"""Calls to an OpenAI-compatible endpoint. None is retried here: a job retries, a search goes on."""

import time
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec

from turnlog.models.errors import (
    BadReplyError,
    ModelTimeoutError,
    ModelUnavailableError,
    RefusedError,
)

if TYPE_CHECKING:
    import openai

T = TypeVar("T")

_MAX_REPLY_BYTES = 16 * 2**20
_ADVICE = {
    401: " Check TURNLOG_MODEL_KEY.",
    403: " Check TURNLOG_MODEL_KEY.",
    404: " Check TURNLOG_MODEL_URL and the model's name.",
}


class _Embedding(msgspec.Struct):
    embedding: list[float]
    index: int = 0


class _Embeddings(msgspec.Struct):
    data: list[_Embedding]


class _Message(msgspec.Struct):
    content: str


class _Choice(msgspec.Struct):
    message: _Message


class _Completion(msgspec.Struct):
    choices: tuple[_Choice]


class Endpoint:
    def __init__(self, url: str, key: str | Callable[[], str]) -> None:
        self._url = url
        self._key = key

    def embed(self, model: str, texts: list[str], timeout_seconds: float) -> list[list[float]]:
        create = self._client.embeddings.with_streaming_response.create
        body = _send(create, timeout_seconds, model=model, input=texts, encoding_format="float")
        data = _decode(body, _Embeddings).data
        return [each.embedding for each in sorted(data, key=lambda each: each.index)]

    def complete(self, timeout_seconds: float, **request: Any) -> str:
        create = self._client.chat.completions.with_streaming_response.create
        body = _send(create, timeout_seconds, **request)
        return _decode(body, _Completion).choices[0].message.content

    @cached_property
    def _client(self) -> "openai.OpenAI":
        import openai

        # Left unsaid, the library would take these and the key from OPENAI_* variables.
        unsent: dict[str, Any] = dict.fromkeys(
            ["OpenAI-Organization", "OpenAI-Project"], openai.omit
        )
        key = (self._key() if callable(self._key) else self._key) or "none"
        return openai.OpenAI(
            base_url=self._url,
            api_key=key,
            default_headers={**unsent, "Authorization": f"Bearer {key}"},
            max_retries=0,
            # A redirect would take conversations to a host that the operator did not name.
            http_client=openai.DefaultHttpxClient(follow_redirects=False),
        )


class Chat:
    """A chat model that answers in JSON."""

    def __init__(self, endpoint: Endpoint, name: str) -> None:
        self.name = name
        self._endpoint = endpoint

    def ask(
        self,
        instructions: str,
        text: str,
        shape: type[T],
        *,
        examples: Iterable[tuple[str, T]] = (),
        timeout_seconds: float = 60.0,
    ) -> T:
        """One call. Raises ModelUnavailableError, or BadReplyError if the reply has another shape.

        `shape` is a msgspec struct. OpenAI wants `forbid_unknown_fields` on it, and no defaults.
        `examples` are texts with their right replies, which go before `text` as earlier turns.
        """
        messages = [("system", instructions)]
        for asked, answer in examples:
            messages += [("user", asked), ("assistant", msgspec.json.encode(answer).decode())]
        _, definitions = msgspec.json.schema_components([shape])
        schema = definitions.pop(shape.__name__) | {"$defs": definitions}
        reply = self._endpoint.complete(
            timeout_seconds,
            model=self.name,
            messages=[
                {"role": role, "content": content.encode(errors="replace").decode()}
                for role, content in [*messages, ("user", text)]
            ],
            response_format={
                "type": "json_schema",
                "json_schema": {"name": "reply", "strict": True, "schema": schema},
            },
        )
        # Where a server does not enforce the format, models like to put it in a code fence.
        return _decode(reply[reply.find("{") : reply.rfind("}") + 1].encode(), shape)


def _send(
    create: Callable[..., AbstractContextManager[Any]], timeout_seconds: float, **request: Any
) -> bytes:
    """The libraries' errors may quote the request or the reply, so none is chained."""
    import httpx2
    import openai

    deadline = time.monotonic() + timeout_seconds
    body = bytearray()
    try:
        with create(**request, timeout=timeout_seconds) as response:
            # The library's time-out is for each read, which a trickle of bytes would never reach.
            for chunk in response.iter_bytes():
                body += chunk
                if len(body) > _MAX_REPLY_BYTES:
                    raise BadReplyError("The model endpoint's reply is too large.")
                if time.monotonic() > deadline:
                    raise TimeoutError
    except (TimeoutError, openai.APITimeoutError, httpx2.TimeoutException):
        raise ModelTimeoutError("The model endpoint did not answer in time.") from None
    except openai.APIStatusError as error:
        status = error.status_code
        message = f"The model endpoint answered with status {status}.{_ADVICE.get(status, '')}"
        kind = RefusedError if status in (400, 413, 422) else ModelUnavailableError
        raise kind(message) from None
    except (openai.OpenAIError, httpx2.HTTPError):
        message = "The connection to the model endpoint failed. Check TURNLOG_MODEL_URL."
        raise ModelUnavailableError(message) from None
    return bytes(body)


def _decode(data: bytes, shape: type[T]) -> T:
    try:
        return msgspec.json.decode(data, type=shape)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        raise BadReplyError("The model's reply is not the JSON that was asked for.") from None
