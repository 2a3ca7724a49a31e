"""Stretches of a text, each with what takes its place."""

from collections.abc import Iterable

Span = tuple[int, int, str]


def with_spans(text: str, spans: Iterable[Span]) -> str:
    """They are in order. Of two that overlap, the first one's replacement stands for both."""
    kept, at = [], 0
    for start, end, new in spans:
        kept += [text[at:start], new if start >= at else ""]
        at = max(at, end)
    return "".join([*kept, text[at:]]) if kept else text
