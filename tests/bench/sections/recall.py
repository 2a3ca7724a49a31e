"""How much of what a query is about each search finds."""

import random
from collections import defaultdict
from itertools import groupby
from statistics import mean

from tests.bench import kept_vectors
from tests.bench.conversations import read_lines
from tests.bench.host import embedded, hosted
from tests.bench.results import Comparison, Section
from tests.bench.searchers import LOCAL_MODEL, NO_MODEL, TOP, Bm25s, Entries, Mem0, Sessions
from tests.bench.sections.search import excerpt

_DEPTHS = (TOP, 3)
_PEER = "Mem0, with keywords"


async def recall(run):
    """The mean share of a query's relevant entries that are in the top ten, and three."""
    files = {path.name: read_lines(path) for path in run.recall_files or ()}
    scores = {
        name: _scores(run, dialogues)
        for name, dialogues in (files or {"generated excerpts": [_made_up(run)]}).items()
    }
    header = ["Search", *(f"{name} @{depth}" for name in scores for depth in _DEPTHS)]
    rows = [
        [side, *(f"{each[side][depth]:.3f}" for each in scores.values() for depth in _DEPTHS)]
        for side in next(iter(scores.values()))
    ]
    comparisons = [
        Comparison(f"{side}, {name}", "recall", each[side][TOP], _PEER, each[_PEER][TOP])
        for name, each in scores.items()
        for side in ("Conversations, local model", "Memory, local model")
    ]
    return Section(comparisons, [[header, *rows]])


def _scores(run, dialogues):
    shares = defaultdict(lambda: defaultdict(list))
    rows, count = embedded(run), 0
    with hosted(run, rows | NO_MODEL) as plain, hosted(run, rows | LOCAL_MODEL) as local:
        for dialogue in dialogues:
            entries = dialogue["entries"]
            kept_vectors.keep(entry["text"] for entry in entries)
            kept_vectors.keep(question["query"] for question in dialogue["queries"])
            sides = _sides(run, dialogue, plain, local)
            sides["Conversations, local model"].await_vectors()
            sides["Memory, local model"].await_vectors(rows, count := count + len(entries))
            for question in dialogue["queries"]:
                relevant = set(question["relevant"])
                for name, side in sides.items():
                    ids = [entries[number]["id"] for number in side.search(question["query"])]
                    for depth in _DEPTHS:
                        shares[name][depth].append(len(relevant & {*ids[:depth]}) / len(relevant))
    return {name: {depth: mean(own[depth]) for depth in _DEPTHS} for name, own in shares.items()}


def _sides(run, dialogue, plain, local):
    """The hosts share their rows. An ID such as `D3:7` names a turn of the session `D3`."""
    actor, entries = dialogue["actor"], dialogue["entries"]
    texts = [entry["text"] for entry in entries]
    by_session = groupby(entries, lambda entry: str(entry["id"]).partition(":")[0])
    sessions = [[entry["text"] for entry in own] for _, own in by_session]
    (talks := Sessions(plain, actor)).fill(sessions)
    (memory := Entries(plain, actor)).fill(texts)
    return {
        "Conversations, no model": talks,
        "Conversations, local model": Sessions(local, actor, talks.numbers),
        "Memory, no model": memory,
        "Memory, local model": Entries(local, actor),
        "Mem0": Mem0(run.scratch, texts),
        _PEER: Mem0(run.scratch, texts, keywords=True),
        "bm25s, stemmed": Bm25s(texts, stem=True),
    }


def _made_up(run):
    """Each query is an excerpt of its entry. That exercises the section, and says little more."""
    chance = random.Random(0)
    texts = [text for text in dict.fromkeys(run.conversations.texts) if len(text.split()) > 8][:300]
    entries = [{"id": f"{at // 20}:{at}", "text": text} for at, text in enumerate(texts)]
    queries = [
        {"query": excerpt(chance, entry["text"].split(), 4), "relevant": [entry["id"]]}
        for entry in entries[:100]
    ]
    return {"actor": "ann", "entries": entries, "queries": queries}
