"""Deep copies of a long list of pydantic models, several times faster than parsing or `deepcopy`.

Each model is taken apart once. A copy then makes every container anew and links them up, in a few
passes that run inside `map` and so spend no Python bytecode on each object.
"""

from collections import deque
from collections.abc import Callable, Hashable, Iterable, Sequence
from copy import deepcopy
from enum import Enum
from itertools import chain
from operator import attrgetter, call, itemgetter, setitem
from typing import Any, Generic, TypeVar

from pydantic import BaseModel

M = TypeVar("M", bound=BaseModel)

_IMMUTABLE = (str, int, float, bytes, Enum)
_SLOTS = ("__dict__", "__pydantic_fields_set__", "__pydantic_extra__", "__pydantic_private__")
_SETTERS = [vars(BaseModel)[slot].__set__ for slot in _SLOTS]
_slots_of = attrgetter(*_SLOTS)
_BATCH_SIZE = 32  # so that each pass finds the last one's objects in the processor's cache
_NONE = 0  # the place of None among the parts


class Originals(Generic[M]):
    """The models are used up. They must hold no cycle, as is so for any parsed one."""

    def __init__(self) -> None:
        self._batches: list[_Batch[M]] = []
        self._shared: dict[Hashable, Any] = {}

    def add(self, model: M) -> None:
        if not self._batches or len(self._batches[-1].roots) == _BATCH_SIZE:
            self._batches.append(_Batch(self._shared))
        self._batches[-1].add(model)

    def copies(self) -> list[M]:
        return list(chain.from_iterable(batch.copies() for batch in self._batches))


class _Batch(Generic[M]):
    """Sources that many models have alike are `shared`: reading memory is much of the work."""

    def __init__(self, shared: dict[Hashable, Any]) -> None:
        self.roots: list[int] = []
        self._shared = shared
        self._makers: list[Callable[[Any], Any]] = [deepcopy]
        self._sources: list[Any] = [None]
        self._models: list[int] = []
        self._slots: list[list[int]] = [[] for _ in _SLOTS]
        self._holders: list[int] = []
        self._keys: list[Any] = []
        self._held: list[int] = []

    def add(self, model: M) -> None:
        self.roots.append(self._part(model))

    def copies(self) -> Sequence[M]:
        parts = list(map(call, self._makers, self._sources))

        def at(places: list[int]) -> Sequence[Any]:
            return itemgetter(*places)(parts) if len(places) > 1 else [parts[n] for n in places]

        models = at(self._models)
        for setter, places in zip(_SETTERS, self._slots, strict=True):
            deque(map(setter, models, at(places)), maxlen=0)
        deque(map(setitem, at(self._holders), self._keys, at(self._held)), maxlen=0)
        return at(self.roots)

    def _part(self, value: Any) -> int:
        form = type(value)
        if form is dict:
            place = self._container(dict.copy, value, value.items())
            if not any(each is not None for each in value.values()):
                self._sources[place] = self._shared.setdefault(tuple(value), value)
            return place
        if form is list:
            return self._container(list.copy, value, enumerate(value))
        if form is set:
            return self._made(set.copy, self._shared.setdefault(frozenset(value), value))
        if not isinstance(value, BaseModel):
            return self._made(deepcopy, value)
        inner = [_NONE if each is None else self._part(each) for each in _slots_of(value)]
        deque(map(list.append, self._slots, inner), maxlen=0)
        self._models.append(self._made(object.__new__, form))
        return self._models[-1]

    def _container(
        self, maker: Callable[[Any], Any], value: Any, content: Iterable[tuple[Any, Any]]
    ) -> int:
        place = self._made(maker, value)
        for key, each in content:
            if each is not None and not isinstance(each, _IMMUTABLE):
                self._held.append(self._part(each))
                self._holders.append(place)
                self._keys.append(key)
                value[key] = None
        return place

    def _made(self, maker: Callable[[Any], Any], source: Any) -> int:
        self._makers.append(maker)
        self._sources.append(source)
        return len(self._makers) - 1
