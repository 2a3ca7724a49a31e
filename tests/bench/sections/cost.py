"""Calls and capacity units at the table's wire."""

from collections import Counter
from contextlib import contextmanager
from itertools import islice

from tests.bench import peers
from tests.bench.host import STORE, TURN_GAP_SECONDS, hosted
from tests.bench.meter import metering
from tests.bench.ours import Caches, name_of, turnlog
from tests.bench.prices import MILLION, table_cost
from tests.bench.results import Comparison, Section, figure
from tests.bench.sides import GraphSide
from tests.support.engines import aws_env, dynalite
from turnlog.client import Expiry
from turnlog.core.base.timing import GRACE

TURNS, LARGE_TURNS = 100, 20
_SWEEP_EVERY_TURNS = 60 // TURN_GAP_SECONDS  # the template's schedule
_TARGETS = {
    name_of("OpenAI Agents"): 2,
    name_of("OpenAI Agents", Caches.SLOW): 2,
    name_of("ADK"): 1,
    name_of("LangGraph"): 1,
}
_EXPIRY_SECONDS = 30 * 86400
_COLUMNS = {
    "calls": "Calls",
    "read_units": "Read units",
    "write_units": "Write units",
    "index_write_units": "of them for indexes",
    "sweeper_units": "Units of the sweeper's",
    "stored_bytes": "Bytes stored",
}


async def cost(run):
    section = Section()
    for large in run.pick([False, True], [False]):
        title = f"{LARGE_TURNS} turns of 20 KB items" if large else f"{TURNS} turns"
        bills = await run.once(_conversations, large, False)
        if not (large or run.quick):
            bills = bills | await run.once(_conversations, large, True)
        dollars = {name: _dollars(bill) for name, bill in bills.items()}
        rivals = [name for name in bills if dollars[name] and not bills[name]["ours"]]
        best = min(rivals, key=dollars.get)
        for name in (name for name in bills if bills[name]["ours"]):
            work = title + name.removeprefix("Turnlog")
            target = None if large else _TARGETS.get(name)
            section.comparisons.append(
                Comparison(work, "$", dollars[name], best, dollars[best], target)
            )
        section.tables.append(_table(bills, title))
        if not large:
            section.data = bills
    return section


async def langgraph(run):
    bills = await run.once(_conversations, False, True)
    units = {n: None if b["failure"] else b["total"]["write_units"] for n, b in bills.items()}
    work, ours = f"{TURNS} turns, write units", units.pop(name_of("LangGraph"))
    comparisons = [Comparison(work, "", ours, name, theirs, 20) for name, theirs in units.items()]
    return Section(comparisons, [_table(bills, f"{TURNS} turns")])


async def conversations(run):
    """Each conversation as it is, in a session of its own, from its creation to its expiry."""
    chosen = run.conversations.whole[: run.pick(30, 5)]
    with _metered(run) as (meter, host, rivals):
        host.client.update_store(STORE, default_expiry=Expiry(_EXPIRY_SECONDS))
        sweeper, totals = _Sweeper(host, meter), {}
        ours = turnlog(host, "OpenAI Agents")
        for side in [ours, *(rival for rival in rivals if not isinstance(rival, GraphSide))]:
            meter.take()
            with side.may_fail():
                for turns in chosen:
                    await side.start()
                    for turn in turns:
                        side.pause()
                        await side.turn(side.prepared(turn))
                        side.settle()
            totals[side.name] = usage = meter.take()
            if side is ours:
                usage.update(sweeper.settle())
                host.advance(_EXPIRY_SECONDS)
                usage.update(sweeper.settle())
    dollars = {name: table_cost(usage) / len(chosen) * MILLION for name, usage in totals.items()}
    ours_dollars, failed = dollars.pop(ours.name), {side.name for side in rivals if side.failure}
    best = min(dollars.keys() - failed, key=dollars.get)
    work = f"A million conversations of {sum(map(len, chosen)) / len(chosen):.1f} turns"
    return Section([Comparison(work, "$", ours_dollars, best, dollars[best])])


async def _conversations(run, large, graphs):
    turns = list(islice(run.conversations.turns(large), LARGE_TURNS if large else TURNS))
    with _metered(run) as (meter, host, rivals):
        sides = [side for side in rivals if isinstance(side, GraphSide) == graphs]
        if graphs:
            ours = [turnlog(host, "LangGraph")]
        else:
            states = (Caches.LAPSED, Caches.SLOW, Caches.SCATTERED, Caches.COLD)
            ours = [*(turnlog(host, "OpenAI Agents", c) for c in states), turnlog(host, "ADK")]
        sweeper = _Sweeper(host, meter)
        return {side.name: await _bill(side, turns, meter, sweeper) for side in ours + sides}


@contextmanager
def _metered(run):
    with dynalite() as engine, metering(engine.env["AWS_ENDPOINT_URL"]) as meter:
        settings = engine.env | aws_env(meter.url) | {"BENCH_SWEEP_BY_ORDER": "1"}
        with hosted(run, settings) as host:
            yield meter, host, peers.on_dynamodb(meter.url)


class _Sweeper:
    """What a pass uses beyond `idle`, which is paid each minute however many turns there are."""

    def __init__(self, host, meter):
        self._host, self._meter, self.idle = host, meter, Counter()
        self.settle()
        self.idle = self.sweep()

    def sweep(self):
        self._meter.take()
        self._host.sweep()
        usage = self._meter.take()
        usage.subtract(self.idle)
        usage["sweeper_units"] = usage["read_units"] + usage["write_units"]
        usage["sweeper_calls"] = usage["calls"]
        return usage

    def settle(self):
        usage = Counter()
        for _ in range(3):
            self._host.advance(GRACE.total_seconds() + 1)
            usage.update(self.sweep())
        return usage


async def _bill(side, turns, meter, sweeper):
    """A turn's figures include the sweep after it. The first's include the session's creation."""
    by_turn, total = [], Counter()
    meter.take()
    with side.may_fail():
        await side.start()
        for number, turn in enumerate(turns, 1):
            side.pause()
            await side.turn(side.prepared(turn))
            side.settle()
            usage = meter.take()
            if side.ours and number % _SWEEP_EVERY_TURNS == 0:
                usage.update(sweeper.sweep())
            by_turn.append(usage)
        if side.ours:
            by_turn[-1].update(sweeper.settle())
            total["requests"] = side.connections.requests
        await side.verify_stored()
    for usage in by_turn:
        total.update(usage)
    return {
        "ours": side.ours,
        "failure": side.failure,
        "total": dict(total),
        "dollars_by_turn": [table_cost(usage) for usage in by_turn],
        "idle_sweep_read_units": sweeper.idle["read_units"],
    }


def _dollars(bill):
    """For a million turns."""
    turns = len(bill["dollars_by_turn"])
    return None if bill["failure"] else table_cost(bill["total"]) / turns * MILLION


def _table(bills, title):
    rows = [
        [
            name,
            *(figure(None if bill["failure"] else bill["total"].get(c, 0)) for c in _COLUMNS),
            figure(_dollars(bill), "$"),
        ]
        for name, bill in bills.items()
    ]
    return [[title, *_COLUMNS.values(), "A million turns"], *rows]
