"""Vectors of one length by key, at a byte for each dimension, and their nearness to a query."""

from collections.abc import Collection, Iterable, Mapping

import numpy as np
from numpy.typing import NDArray

# NumPy multiplies only floats quickly. This many numbers, once converted, stay in the CPU's cache.
_BLOCK_NUMBERS = 2**16
_SPARE_SHARE = 1.25
_BYTES_PER_KEY = 100
_TELLING_COUNT = 10  # With this many vectors, their mean is trusted as much as chance is.


def pack(vector: Iterable[float]) -> bytes:
    numbers = np.asarray(vector, np.float32)
    largest = np.abs(numbers).max(initial=0)
    return np.rint(numbers / largest * 127).astype(np.int8).tobytes() if largest else b""


class VectorIndex:
    def __init__(self, length: int) -> None:
        self.rows: dict[str, int] = {}
        self._keys: list[str] = []
        self._matrix = np.empty((0, length), np.int8)
        self._norms = np.empty(0, np.float32)
        self._sum = np.zeros(length)  # Of the unit vectors.

    @property
    def size_bytes(self) -> int:
        return self._matrix.nbytes + self._norms.nbytes + len(self._keys) * _BYTES_PER_KEY

    def add(self, packed: Mapping[str, bytes]) -> None:
        """The keys must be new."""
        start, end = len(self._keys), len(self._keys) + len(packed)
        if end > len(self._matrix):
            self._resize(max(end, int(start * _SPARE_SHARE)))
        added = np.frombuffer(b"".join(packed.values()), np.int8).reshape(len(packed), -1)
        self._matrix[start:end] = added
        squares = np.einsum("ij,ij->i", added, added, dtype=np.int32)
        self._norms[start:end] = np.sqrt(np.maximum(squares, 1))
        self._sum += np.einsum("i,ij->j", 1 / self._norms[start:end].astype(float), added)
        self.rows.update(zip(packed, range(start, end), strict=True))
        self._keys += packed

    def remove(self, key: str) -> None:
        """The last row takes its place."""
        row, last_key = self.rows.pop(key), self._keys.pop()
        last = len(self._keys)
        self._sum -= self._matrix[row] / float(self._norms[row])
        if row != last:
            self._matrix[row], self._norms[row] = self._matrix[last], self._norms[last]
            self._keys[row], self.rows[last_key] = last_key, row
        self._matrix[last] = 0
        if 2 * last < len(self._matrix):
            self._resize(last)

    def nearest(
        self,
        query: NDArray[np.float32],
        *,
        chance: float,
        floor: float,
        limit: int,
        among: Collection[str] | None,
        also: Iterable[str],
    ) -> dict[str, float]:
        """The nearest to a unit vector of those with a cosine above `floor`, and those of `also`.

        Each has the amount by which its cosine exceeds what is expected of it. That is more for a
        text that resembles all the others, since such a text is near to every query about them.
        """
        count = len(self._keys)
        cosines, typical = self._cosines(np.stack([query, self._sum / count], 1, dtype=np.float32))
        trust = count / (count + _TELLING_COUNT)
        expected = trust * (cosines.mean() + typical - typical.mean()) + (1 - trust) * chance
        excess = np.maximum(cosines - np.minimum(expected, floor), 0)
        rows = np.arange(count) if among is None else self._rows_of(among)
        rows = rows[cosines[rows] > floor]
        if len(rows) > limit:
            rows = rows[np.argpartition(-excess[rows], limit)[:limit]]
        rows = np.append(rows, self._rows_of(also))
        found = zip(rows.tolist(), excess[rows].tolist(), strict=True)
        return {self._keys[row]: each for row, each in found}

    def _cosines(self, columns: NDArray[np.float32]) -> NDArray[np.float32]:
        """A row of products with the unit vectors for each column."""
        count, step = len(self._keys), max(1, _BLOCK_NUMBERS // len(columns))
        products = np.empty((count, columns.shape[1]), np.float32)
        for start in range(0, count, step):
            end = min(start + step, count)
            products[start:end] = self._matrix[start:end].astype(np.float32) @ columns
        return products.T / self._norms[:count]

    def _rows_of(self, keys: Iterable[str]) -> NDArray[np.intp]:
        return np.array([self.rows[key] for key in keys if key in self.rows], np.intp)

    def _resize(self, rows: int) -> None:
        self._matrix.resize((rows, self._matrix.shape[1]), refcheck=False)
        self._norms.resize(rows, refcheck=False)
