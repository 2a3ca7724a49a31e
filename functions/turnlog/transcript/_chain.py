"""The path from a root to one tip, in a tree that only grows."""

from typing import Generic, TypeVar

K = TypeVar("K")


class Chain(Generic[K]):
    def __init__(self) -> None:
        self.parents: dict[K, K | None] = {}
        self._path: dict[K, None] = {}  # ordered, root first

    def __contains__(self, key: object) -> bool:
        return key in self._path

    def __len__(self) -> int:
        return len(self._path)

    @property
    def tip(self) -> K | None:
        return next(reversed(self._path), None)

    def move_to(self, tip: K | None) -> tuple[list[K], list[K]]:
        """Returns what left the path and what joined it, which is also all that it costs."""
        joined: dict[K, None] = {}
        while tip is not None and tip in self.parents:
            if tip in self._path or tip in joined:  # parents may form a ring
                break
            joined[tip] = None
            tip = self.parents[tip]
        left = []
        while self._path and self.tip != tip:
            left.append(self._path.popitem()[0])
        added = list(reversed(joined))
        self._path.update(dict.fromkeys(added))
        return left, added
