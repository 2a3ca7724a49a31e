"""Seeded schedules against the real core. `python -m tests.simulation` runs any number of them."""

import re
from collections import Counter

import pytest

from tests.simulation import world
from tests.simulation.mutants import MUTANTS
from tests.simulation.workload import MIXES

FAULTS = (
    "throttled, dropped, reply lost, resent, late, unprocessed, short page, empty page, "
    "failed read, crash, reaped, keyed resend, real sizes, UnavailableError, "
    "OutcomeUnknownError, lease run out, backed off, background work"
)
SUCCESSES = (
    "Append, AppendUpload, Pop, Replace, Redact, Update, Create, Fork, Delete, Read, ListSessions, "
    "UpdateShared, ReadShared, PutEntry, UpdateEntry, DeleteEntry, GetEntry, ListEntries, Erase, "
    "CreateStore, DeleteStore, Transfer, TransferEntry, reapplied"
)
MOST_SCHEDULES_FOR_A_CATCH = 3000


@pytest.mark.parametrize(
    "seeds",
    [
        pytest.param(range(200), id="quick"),
        pytest.param(range(200, 6000), id="long", marks=pytest.mark.slow),
    ],
)
def test_every_history_fits_the_model_and_leaves_nothing_behind(seeds):
    seen = sum(map(world.run, seeds), Counter())
    assert [name for name in f"{FAULTS}, {SUCCESSES}".split(", ") if not seen[name]] == []


def test_a_seed_replays_exactly():
    def trace(seed):
        events = []
        world.run(seed, show=lambda seconds, _, *what: events.append((seconds, repr(what))))
        return events

    for seed in range(len(MIXES)):
        assert trace(seed) == trace(seed) != trace(seed + len(MIXES))


def test_every_mutant_still_fits_the_source():
    assert all(mutant.patches() for mutant in MUTANTS.values())


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in MUTANTS if MUTANTS[name].mix])
def test_a_missing_safeguard_is_caught(name):
    seed, failure = first_catch(MUTANTS[name])
    assert f"python -m tests.simulation --seed {seed}" in failure
    world.run(seed)


def first_catch(mutant):
    first, patches = list(MIXES).index(mutant.mix), mutant.patches()
    for seed in range(first, MOST_SCHEDULES_FOR_A_CATCH * len(MIXES), len(MIXES)):
        try:
            world.run(seed, patches)
        except world.ScheduleError as error:
            if re.search(f"ViolationError: .*({mutant.symptom})", str(error)):
                return seed, str(error)
    pytest.fail("No schedule noticed.")
