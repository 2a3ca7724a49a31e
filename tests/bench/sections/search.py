"""The time of a search over HTTP, beside libraries that run in the caller's process."""

import random
import shutil
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import chain, islice
from statistics import median

from tests.bench import kept_vectors
from tests.bench.host import embedded, hosted
from tests.bench.results import Comparison, Section, check
from tests.bench.searchers import LOCAL_MODEL, NO_MODEL, Bm25s, Entries, Mem0, Sessions, rows_of
from tests.bench.timing import interleaved, timed
from tests.support.engines import dynalite

TEXTS = 10_000
_PLANTED, _TEXT_WORDS = "zeppelin marmalade", 30
_ENTRIES = f"{TEXTS:,} entries"
_SESSION_LENGTHS = {f"{TEXTS:,} messages in 200 sessions": 50, f"{TEXTS:,} messages in one": TEXTS}
_WITH_MODEL = "SQLite with the local model"


async def search(run):
    """Each peer runs in its faster mode: bm25s without stemming, and Mem0 without keywords."""
    chance, words = random.Random(0), run.conversations.words
    texts = [excerpt(chance, words, _TEXT_WORDS) for _ in range(TEXTS)]
    planted = chance.randrange(TEXTS)
    texts[planted] += f" {_PLANTED}"
    kept_vectors.keep(texts)
    queries = iter(lambda: excerpt(chance, words, 6), None)  # none is asked twice
    plain, copied = embedded(run), embedded(run)
    with ExitStack() as running:
        threads, engine = map(running.enter_context, (ThreadPoolExecutor(2), dynalite()))
        filling = threads.submit(Mem0, run.scratch, texts)
        hosts = {"SQLite": running.enter_context(hosted(run, plain | NO_MODEL))}
        numbers = _fill(hosts["SQLite"], texts)
        shutil.copytree(plain["TURNLOG_DATA"], copied["TURNLOG_DATA"], dirs_exist_ok=True)
        copying = threads.submit(_copy_rows, plain, engine.table)
        hosts[_WITH_MODEL] = running.enter_context(hosted(run, copied | LOCAL_MODEL))
        Entries(hosts[_WITH_MODEL], _ENTRIES).await_vectors(copied, TEXTS)
        copying.result()
        hosts["DynamoDB"] = running.enter_context(hosted(run, engine.env | NO_MODEL))
        ours = {(_ENTRIES, name): Entries(host, _ENTRIES) for name, host in hosts.items()}
        for work, own in numbers.items():
            ours |= {(work, name): Sessions(host, work, own) for name, host in hosts.items()}
            ours[work, _WITH_MODEL].await_vectors()
        mem0 = filling.result()
        for side in (*ours.values(), Bm25s(texts)):
            check(planted in side.search(_PLANTED), True, "The search for planted words")
        check(bool(mem0.search(texts[0])), True, "Mem0's reply")
        warm = _warm_times(ours | {"Mem0": mem0}, hosts, queries, run.pick(15, 3))
        cold = _cold_times(ours, hosts, texts, queries, run.pick(5, 1))
    comparisons = [
        Comparison(f"{work} on {name}, warm", "ms", warm[work, name], "Mem0", warm["Mem0"], 2)
        for work, name in ours
    ]
    for work, name in (key for key in ours if key in cold):
        theirs = ("bm25s, index and query", cold["bm25s"])
        if work != _ENTRIES:
            theirs = ("reading their transcripts", cold[work, name, "read"])
        comparisons.append(
            Comparison(f"{work} on {name}, cold", "ms", cold[work, name], *theirs, 0.5)
        )
    return Section(comparisons)


def excerpt(chance, words, count):
    start = chance.randrange(max(len(words) - count, 1))
    return " ".join(words[start : start + count])


def _fill(host, texts):
    """Each kind of work is an actor of its own."""
    Entries(host, _ENTRIES).fill(texts)
    numbers = {}
    for work, length in _SESSION_LENGTHS.items():
        sessions = Sessions(host, work)
        sessions.fill(texts[start : start + length] for start in range(0, TEXTS, length))
        numbers[work] = sessions.numbers
    return numbers


def _warm_times(sides, hosts, queries, rounds):
    times = defaultdict(list)
    for _, key in interleaved(sides, rounds):
        if key != "Mem0":
            hosts[key[1]].advance()
        with timed(times[key]):
            sides[key].search(next(queries))
    return {key: median(each) for key, each in times.items()}


def _cold_times(ours, hosts, texts, queries, rounds):
    searches = [key for key in ours if key != (_ENTRIES, _WITH_MODEL)]
    reads = [(work, name, "read") for work, name in searches if work != _ENTRIES]
    times = defaultdict(list)
    for _, key in interleaved([*searches, *reads, "bm25s"], rounds):
        if key != "bm25s":
            hosts[key[1]].forget()
        with timed(times[key]):
            if key == "bm25s":
                Bm25s(texts).search(next(queries))
            elif key in reads:
                check(len(ours[key[:2]].read()), TEXTS, "The count of messages")
            else:
                ours[key].search(next(queries))
        if key != "bm25s":
            hosts[key[1]].forget()  # or it would go on making vectors in the next side's time
    return {key: median(each) for key, each in times.items()}


def _copy_rows(settings, table):
    """The rows are the same on both engines, and this is far quicker than the API."""
    rows = rows_of(settings)
    for first in rows:
        table.put_many(list(chain([first], islice(rows, 24))))
