"""Building an index leaves other threads their turns."""

from itertools import groupby

import pytest

from turnlog.core.search import TextIndex
from turnlog.core.search.tantivy_index import TantivyIndex
from turnlog.core.search.terms import Analyzer


@pytest.mark.parametrize(("words", "runs"), [(10, 1), (20_000, 5)])
def test_only_short_texts_are_analysed_ahead_of_adding_them(monkeypatch, words, runs):
    steps = []
    for owner, name in ((Analyzer, "terms"), (TantivyIndex, "_add")):
        step = getattr(owner, name)

        def logged(*args, name=name, step=step):
            steps.append(name)
            return step(*args)

        monkeypatch.setattr(owner, name, logged)
    (index := TextIndex()).update(dict.fromkeys("abcde", "tea " * words), ())
    assert [name for name, _ in groupby(steps)] == ["terms", "_add"] * runs
    assert len(index.search("tea", limit=9)) == 5
