"""Texts as vectors, from any model, and what similarity that model gives by mere chance."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import combinations
from typing import TYPE_CHECKING, Any, NamedTuple

from turnlog.models.errors import BadReplyError, ModelTimeoutError, RefusedError

if TYPE_CHECKING:
    from numpy import float32
    from numpy.typing import NDArray

# Some 500 tokens of English. Vectors of longer texts blur, and endpoints refuse much longer ones.
MAX_TEXT_CHARS = 2_000
_MIN_CUT_CHARS = 250  # A model that refuses so short a text has another reason.
_BATCH_TEXTS = 32  # The default limit of some servers.
_PAUSE_SECONDS = 15.0

# Unrelated texts have a cosine near 0 in one model and near 0.75 in another, so it is measured, on
# these. They read like memories, and no two share a subject.
_UNRELATED = (
    "The gutter above the porch leaks in autumn.",
    "I collect stamps with lighthouses on them.",
    "Prefers invoices to be numbered by quarter.",
    "My uncle repairs accordions.",
    "The user is reading about Bronze Age tin mines.",
    "We moved the printer to the third floor.",
    "She came second in a fencing tournament.",
    "Remind me to descale the kettle.",
    "His thesis is on glacier sediment.",
    "The ferry was cancelled because of fog.",
    "I never learned to whistle.",
    "Wants the compiler's warnings treated as errors.",
    "Our neighbour keeps two beehives.",
    "The jury was sent home on Thursday.",
    "Dislikes corduroy trousers.",
    "They voted to widen the towpath.",
    "I lost a chess game in eleven moves.",
    "The telescope needs a new mirror.",
    "User asked for subtitles in a larger font.",
    "A tulip bulb should be planted deep.",
    "The forklift's battery is flat again.",
    "He sprained a thumb while bowling.",
    "My lease forbids candles.",
    "Thanks, that explains how prime numbers work.",
)


class Meaning(NamedTuple):
    """A query's vector, with the mean and the deviation of its cosines with unrelated texts."""

    vector: "NDArray[float32]"
    chance: float
    spread: float


class Embedder:
    """`model` takes texts and a time limit, and returns a list or array of numbers for each.

    Store `name` with each vector: those of different names cannot be compared.
    """

    def __init__(
        self,
        name: str,
        model: Callable[[list[str], float], Sequence[Any]],
        *,
        can_read: Callable[[str], bool] = bool,
    ) -> None:
        self.name = name
        # For calls that no request waits for. One thread, so they take one core at most.
        self.background = ThreadPoolExecutor(1, "embedding")
        self._model = model
        self._can_read = can_read
        self._unrelated: tuple[NDArray[float32], float] | None = None
        self._paused_until = 0.0

    def embed(
        self, texts: Sequence[str], *, timeout_seconds: float = 20.0
    ) -> "list[NDArray[float32]]":
        """A unit vector of each text's start, in order. Raises ModelUnavailableError.

        A text that is blank, or in a language that the model does not know, gets an empty vector.
        Store it like any other, so that it is not tried again. The time limit is for all the texts.
        """
        import numpy as np

        deadline = time.monotonic() + timeout_seconds
        starts = [_start(text) for text in texts]
        readable = [text for text in dict.fromkeys(starts) if self._is_readable(text)]
        vectors: dict[str, NDArray[float32]] = {}
        for first in range(0, len(readable), _BATCH_TEXTS):
            batch = readable[first : first + _BATCH_TEXTS]
            rows = _unit_rows(self._ask(batch, deadline), len(batch))
            vectors.update(zip(batch, rows, strict=True))
            self._paused_until = 0.0
        return [vectors.get(text, np.empty(0, np.float32)) for text in starts]

    def meaning(self, query: str, *, timeout_seconds: float = 3.0) -> Meaning | None:
        """For an index's `search`. None if the model cannot read the query.

        Raises ModelUnavailableError; search by keywords then. After a time-out it raises at once
        for some seconds, so that a stalled model does not hold up every search.
        """
        if not self._is_readable(_start(query)):
            return None
        if time.monotonic() < self._paused_until:
            raise ModelTimeoutError("The embedding model ran out of time a moment ago.")
        known = self._unrelated
        try:
            texts = [query] if known else [query, *_UNRELATED]
            vector, *others = self.embed(texts, timeout_seconds=timeout_seconds)
        except ModelTimeoutError:
            self._paused_until = time.monotonic() + _PAUSE_SECONDS
            raise
        unrelated, spread = self._unrelated = known or _with_spread(others)
        if unrelated.shape[1] != len(vector):
            self._unrelated = None
            raise BadReplyError("The embedding model's vectors changed in length.")
        return Meaning(vector, float((unrelated @ vector).mean()), spread)

    def _ask(self, texts: list[str], deadline: float) -> Sequence[Any]:
        """JSON or Chinese has many tokens, and one text over the model's limit fails its batch."""
        if (seconds_left := deadline - time.monotonic()) <= 0:
            raise ModelTimeoutError("The embedding model ran out of time.")
        try:
            return self._model(texts, seconds_left)
        except RefusedError:
            if (longest := max(map(len, texts))) <= _MIN_CUT_CHARS:
                raise
        return self._ask([text[: longest // 2] for text in texts], deadline)

    def _is_readable(self, text: str) -> bool:
        return bool(text) and self._can_read(text)


def _start(text: str) -> str:
    return text.strip()[:MAX_TEXT_CHARS].encode(errors="replace").decode()


def _unit_rows(vectors: Sequence[Any], count: int) -> "NDArray[float32]":
    import numpy as np

    if len(vectors) != count or len(set(map(len, vectors))) != 1 or not len(vectors[0]):
        raise BadReplyError("The embedding model did not give each text a vector of one length.")
    rows = np.array(vectors, np.float64)
    with np.errstate(over="ignore"):
        norms = np.linalg.norm(rows, axis=1, keepdims=True)
    if not np.isfinite(norms).all():
        raise BadReplyError("The embedding model gave a vector that is not finite.")
    return (rows / np.where(norms, norms, 1)).astype(np.float32)


def _with_spread(vectors: "list[NDArray[float32]]") -> "tuple[NDArray[float32], float]":
    import numpy as np

    return np.array(vectors), float(np.std([a @ b for a, b in combinations(vectors, 2)]))
