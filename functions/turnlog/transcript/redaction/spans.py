"""Stretches of a text, each with what takes its place."""

from collections.abc import Iterable, Iterator
from itertools import accumulate

Span = tuple[int, int, str]


def apart(spans: Iterable[Span]) -> list[Span]:
    """In order. Those that overlap become one, with the first one's replacement."""
    joined: list[Span] = []
    for start, end, new in sorted(spans, key=lambda span: (span[0], -span[1])):
        if joined and start < joined[-1][1]:
            start, end, new = joined[-1][0], max(end, joined[-1][1]), joined.pop()[2]
        joined.append((start, end, new))
    return joined


def with_spans(text: str, spans: Iterable[Span]) -> str:
    """They are in order. Of two that overlap, the first one's replacement stands for both."""
    kept, at = [], 0
    for start, end, new in spans:
        kept += [text[at:start], new if start >= at else ""]
        at = max(at, end)
    return "".join([*kept, text[at:]]) if kept else text


def by_piece(spans: list[Span], pieces: list[str]) -> Iterator[list[Span]]:
    """A replacement goes into the piece in which its match begins."""
    waiting = spans[::-1]
    for piece, end in zip(pieces, accumulate(map(len, pieces)), strict=True):
        start, own = end - len(piece), []
        while waiting and waiting[-1][0] < end:
            since, until, new = waiting.pop()
            own.append((since - start, min(until, end) - start, new))
            if until > end:
                waiting.append((end, until, ""))
        yield own
