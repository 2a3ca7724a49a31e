"""The AWS bill and the first bottleneck, worked out on paper from the measured units."""

import math
from typing import NamedTuple

from tests.bench import hot_partitions, prices
from tests.bench.results import figure
from turnlog.core.auth.access import CACHE_SECONDS
from turnlog.core.base.shards import COUNT as SHARDS
from turnlog.hosting import DYNAMODB_FAN_OUT

RATES = (10, 1_000, 100_000)
MONTH_SECONDS = 30 * 86_400

# Assumed, since none of it can be measured off AWS.
FUNCTION_GB = 1
REQUEST_MS = 5
TABLE_CALL_MS = 5
LOG_BYTES_A_REQUEST = 700

WARM = "Turnlog, OpenAI Agents, warm, access lapsed"
SCATTERED = "Turnlog, OpenAI Agents, each request on a cold server"


class Turn(NamedTuple):
    requests: float = 0
    calls: float = 0
    sweeper_calls: float = 0
    read_units: float = 0
    write_units: float = 0
    index_write_units: float = 0
    stored_bytes: float = 0

    @classmethod
    def of(cls, bill):
        return cls(*(bill["total"].get(f, 0) / len(bill["dollars_by_turn"]) for f in cls._fields))

    @property
    def lambda_seconds(self):
        busy = self.requests * REQUEST_MS + self.calls * TABLE_CALL_MS
        return busy / 1000 if self.requests else 0

    def dollars(self):
        kept = prices.STORED_GB_MONTH + prices.BACKUP_GB_MONTH
        return {
            "Table writes": self.write_units * prices.WRITE_UNIT,
            "Table reads": self.read_units * prices.READ_UNIT,
            "A month's storage and backup": self.stored_bytes / 2**30 * kept,
            "API Gateway": self.requests * prices.GATEWAY_REQUEST,
            "Lambda requests": self.requests * prices.LAMBDA_REQUEST,
            "Lambda time": self.lambda_seconds * FUNCTION_GB * prices.LAMBDA_GB_SECOND,
            "Logs": self.requests * LOG_BYTES_A_REQUEST / 2**30 * prices.LOG_GB,
        }


def bill_table(bills):
    peers = {n: Turn.of(b) for n, b in bills.items() if not (b["ours"] or b["failure"])}
    cheapest = min(peers, key=lambda name: sum(peers[name].dollars().values()))
    columns = {
        "Turnlog, warm": Turn.of(bills[WARM]).dollars(),
        "Turnlog, cold servers": Turn.of(bills[SCATTERED]).dollars(),
        cheapest: peers[cheapest].dollars(),
    }

    def row(label, values, turns=prices.MILLION):
        return [label, *(figure(value * turns, "$") for value in values)]

    totals = [sum(column.values()) for column in columns.values()]
    return [
        ["A million turns", *columns],
        *(row(part, [c[part] for c in columns.values()]) for part in columns[cheapest]),
        row("**Total**", totals),
        *(
            row(f"A month at {rate:,} turns a second", totals, rate * MONTH_SECONDS)
            for rate in RATES
        ),
    ]


def bottleneck_table(bills):
    """Traffic is on one store with one token, and no instance has the session cached."""
    turn = Turn.of(bills[SCATTERED])
    table_writes = turn.write_units - turn.index_write_units
    each_index = turn.index_write_units / 2  # one is by store, and one by actor
    ceilings = [
        (
            "The template's `RateLimit`, 1,000 requests a second",
            1000 / turn.requests,
            "a parameter",
        ),
        ("API Gateway, 10,000 requests a second", 10_000 / turn.requests, "a quota"),
        ("Lambda, 1,000 instances at once", 1000 / turn.lambda_seconds, "a quota"),
        ("The table, 40,000 write units a second", 40_000 / table_writes, "a quota"),
        ("The table, 40,000 read units a second", 40_000 / turn.read_units, "a quota"),
        (
            f"One store's activity index: {SHARDS} partitions of 1,000 write units a second",
            SHARDS * 1000 / each_index,
            "more stores",
        ),
        (
            "The activity index of one actor, such as `default`: 1,000 write units a second",
            1000 / each_index,
            "more actors",
        ),
        (
            "The rows of one token and one store, which each instance reads every "
            f"{CACHE_SECONDS:g} s: 3,000 read units a second",
            3000 * CACHE_SECONDS / turn.lambda_seconds,
            "more tokens and stores",
        ),
    ]
    sweeper_calls_a_second = DYNAMODB_FAN_OUT * 1000 / TABLE_CALL_MS
    ceilings += hot_partitions.ceilings(sweeper_calls_a_second)
    if turn.sweeper_calls > 0:
        limit = f"One sweeper, {DYNAMODB_FAN_OUT} table calls at once; beyond it, dead rows wait"
        ceilings.append((limit, sweeper_calls_a_second / turn.sweeper_calls, "more sweepers"))
    rows = [
        [limit, _rough(ceiling), remedy, *("**exceeded**" if r > ceiling else "" for r in RATES)]
        for limit, ceiling, remedy in sorted(ceilings, key=lambda each: each[1])
    ]
    return [["Limit", "Turns a second", "Lifted by", *(f"At {rate:,}" for rate in RATES)], *rows]


def _rough(number):
    return figure(round(number, 1 - math.floor(math.log10(number))))
