"""Strands' values as strict JSON: bytes as Strands spells them, and NaN and Infinity likewise."""

import marshal
from base64 import b64decode, b64encode
from math import isfinite
from typing import Any

import msgspec

_BYTES, _FLOAT = "__bytes_encoded__", "__float_encoded__"
_IN_BOTH = b"_encoded__"


def encoded(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: encoded(each) for key, each in value.items()}
    if isinstance(value, (list, tuple)):
        return [encoded(each) for each in value]
    if isinstance(value, bytes):
        return {_BYTES: True, "data": b64encode(value).decode()}
    if isinstance(value, float) and not isfinite(value):
        return {_FLOAT: True, "data": str(float(value))}
    return value


def decoded(value: Any) -> Any:
    if type(value) is list:
        return [decoded(each) for each in value]
    if type(value) is not dict:
        return value
    if value.get(_BYTES) is True and "data" in value:
        return b64decode(value["data"])
    if value.get(_FLOAT) is True and value.get("data") in ("nan", "inf", "-inf"):
        return float(value["data"])
    return {key: decoded(each) for key, each in value.items()}


def decoded_with_copy(value: Any) -> tuple[Any, Any]:
    """Most values hold nothing encoded, and those are searched and copied in C."""
    if _IN_BOTH in marshal.dumps(value):
        return (live := decoded(value)), copied(live)
    return value, msgspec.to_builtins(value)


def copied(value: Any) -> Any:
    """Faster than `deepcopy`. It shares all else, so a NaN in the copy still equals its own."""
    if isinstance(value, dict):
        return {key: copied(each) for key, each in value.items()}
    return [copied(each) for each in value] if isinstance(value, list) else value
