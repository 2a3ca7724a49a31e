"""The time of a turn: load the history, and append what is new."""

from collections import defaultdict
from statistics import median
from typing import NamedTuple

from tests.bench import peers
from tests.bench.conversations import take_items
from tests.bench.host import InProcess, hosted
from tests.bench.ours import Caches, name_of, turnlog
from tests.bench.results import Comparison, Section, figure
from tests.bench.sides import working
from tests.bench.timing import interleaved, timed
from tests.support import engines
from tests.support.engines import dynalite

AGENTS = "OpenAI Agents"
LONGEST = 3000
_MODES = {True: "In process", False: "Through `serve`"}


class Case(NamedTuple):
    items: int
    large: bool
    sessions: int  # several where a session would outgrow its length
    rounds: int

    def target(self, by_length):
        return by_length[(30, 300, LONGEST).index(self.items)]

    def __str__(self):
        return f"{self.items:,} items{' of 20 KB' * self.large}"


class Times(NamedTuple):
    """Medians in milliseconds, by side. A side that failed has None."""

    turn: dict
    load: dict
    failures: dict


def cases(run, *, large=True):
    small = [Case(30, False, 8, 3), Case(300, False, 2, 10), Case(3000, False, 1, 9)]
    heavy = [Case(30, True, 3, 3), Case(300, True, 1, 7)] * large
    quick = [Case(30, False, 3, 3), Case(300, False, 1, 7), Case(3000, False, 1, 3)]
    return [c for c in run.pick(small + heavy, quick) if c.items in (run.lengths or [c.items])]


async def sqlite(run):
    section = Section()
    for number, case in enumerate(cases(run, large=False)):
        (folder := run.scratch / f"sqlite-{number}").mkdir()
        with InProcess({}, data=folder) as host:
            await _by_framework(run, section, case, host, peers.on_sqlite(folder), (1, 2, 4))
    return _by_name(section)


async def postgres(run):
    section = Section()
    with engines.postgres() as server:
        for case in cases(run, large=False):
            with server.fresh() as engine, InProcess({}, table=engine.name) as host:
                async with peers.on_postgres(engine.name) as rivals:
                    await _by_framework(run, section, case, host, rivals, (1.5, 2, 4))
    return _by_name(section)


async def turn(run):
    section = Section()
    found = {case: await run.once(_on_dynamodb, case) for case in cases(run)}
    for in_process, targets in ((True, (1, 2.5, 15)), (False, (0.7, 1.7, 10))):
        for case, times in found.items():
            work = f"{_MODES[in_process]}, {case}"
            ours = name_of(AGENTS, in_process=in_process)
            section.comparisons.append(_versus(work, times.turn, ours, None, case.target(targets)))
    for adapter, rivals in [
        ("ADK", [peers.ADK_DYNAMODB]),
        ("LangGraph", [peers.SAVER, peers.SAVER_GZIP]),
    ]:
        for case, times in found.items():
            if (ours := name_of(adapter, in_process=True)) in times.turn:
                section.comparisons.append(_versus(f"{adapter}, {case}", times.turn, ours, rivals))
    return _with_every_side(section, found)


async def cold(run):
    section = Section()
    for case in (case for case in cases(run) if case.items == LONGEST):
        times = await run.once(_on_dynamodb, case)
        for in_process, mode in _MODES.items():
            ours = name_of(AGENTS, Caches.COLD, in_process=in_process)
            section.comparisons.append(_versus(f"{mode}, {case}", times.load, ours, target=2))
    return section


async def _by_framework(run, section, case, host, rivals, agents_targets):
    targets = {AGENTS: agents_targets, "LangGraph": (1.25, 1.5, 2), "ADK": (2, 3, 8)}
    for adapter, peer in rivals.items():
        ours = turnlog(host, adapter)
        times = await _measure(run, case, [peer, ours])
        work, target = f"{adapter}, {case}", case.target(targets.get(adapter, [None] * 3))
        section.comparisons.append(_versus(work, times.turn, ours.name, target=target))


def _by_name(section):
    section.comparisons.sort(key=lambda comparison: comparison.work.partition(",")[0], reverse=True)
    return section


async def _on_dynamodb(run, case):
    with (
        dynalite() as engine,
        hosted(run, engine.env) as warm,
        hosted(run, engine.env) as cold,
        InProcess(engine.env, table=engine.name) as local,
        InProcess(engine.env, table=engine.name) as cold_local,
    ):
        sides = [turnlog(host, AGENTS) for host in (local, warm)]
        sides += [turnlog(host, AGENTS, Caches.COLD) for host in (cold_local, cold)]
        if not case.large:
            sides += [turnlog(local, "ADK"), turnlog(local, "LangGraph")]
        sides += peers.on_dynamodb(engine.env["AWS_ENDPOINT_URL"])
        return await _measure(run, case, sides, loads=case.items == LONGEST)


async def _measure(run, case, sides, loads=False):
    turn_times, load_times = defaultdict(list), defaultdict(list)
    for session in range(case.sessions):
        turns = run.conversations.turns(case.large, start=session * 97)
        # A turn adds about three items, so the timed ones lie on both sides of the stated length.
        history = take_items(turns, case.items - 3 * (case.rounds // 2))
        coming = [next(turns) for _ in range(case.rounds)]
        for side in working(sides):
            with side.may_fail():
                await side.start(history)
                await side.verify()
        for number, side in interleaved(sides, case.rounds):
            if not side.failure:
                with side.may_fail():
                    await _round(side, coming[number], turn_times, load_times if loads else None)
        for side in working(sides):
            with side.may_fail():
                await side.verify_stored()

    def medians(times):
        return {s.name: None if s.failure else median(times[s.name]) for s in sides if times}

    failures = {side.name: side.failure for side in sides if side.failure}
    return Times(medians(turn_times), medians(load_times), failures)


async def _round(side, turn, turn_times, load_times):
    items = side.prepared(turn)
    side.pause()
    with timed(turn_times[side.name]):
        await side.turn(items)
    side.settle()
    if load_times is not None:
        side.pause()
        with timed(load_times[side.name]):
            await side.load()


def _versus(work, times, ours, rivals=None, target=None):
    """Against the fastest of `rivals`, or of all peers."""
    rivals = rivals or [name for name in times if not name.startswith("Turnlog")]
    best = min(filter(times.get, rivals), key=times.get, default=rivals[0])
    return Comparison(work, "ms", times[ours], best, times[best], target)


def _with_every_side(section, found):
    names = dict.fromkeys(name for times in found.values() for name in times.turn)
    rows = [
        [name, *(figure(t.turn[name]) if name in t.turn else "" for t in found.values())]
        for name in names
    ]
    section.tables.append([["Milliseconds a turn", *map(str, found)], *rows])
    first = {}
    for case, times in found.items():
        for name, failure in times.failures.items():
            first.setdefault(name, [name, str(case), f"`{failure}`"])
    if first:
        section.tables.append([["Peer", "First fails at", "With"], *first.values()])
    section.data = {str(case): times._asdict() for case, times in found.items()}
    return section
