"""Many schedules, on several processes. A failure is printed at once, and the run goes on."""

import gc
import time
from collections import Counter
from multiprocessing import Pool

from tests.simulation import world


def _outcome(seed):
    try:
        return world.run(seed)
    except world.ScheduleError as error:
        print(error, end="\n\n", flush=True)
        return Counter(failed=1)


def _collect_seldom():
    """Else a tenth of the time goes into looking for cycles in schedules that are still running."""
    gc.freeze()
    gc.set_threshold(50_000)


def run_many(seeds, processes):
    started, seen = time.monotonic(), Counter()
    with Pool(processes, _collect_seldom) as pool:
        for done, counts in enumerate(pool.imap(_outcome, seeds, chunksize=100), 1):
            seen.update(counts)
            if done % 1000 == 0 or done == len(seeds):
                seconds = time.monotonic() - started
                print(
                    f"{seen['failed']} of {done} schedules failed, in {seconds:.0f} s.", flush=True
                )
    print(", ".join(f"{name}: {times}" for name, times in sorted(seen.items())))
    return seen["failed"]
