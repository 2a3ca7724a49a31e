"""python -m tests.simulation --schedules 100000 --jobs 8, or --seed N to replay one in full."""

import argparse
import sys
from itertools import count, islice

from tests.simulation import world
from tests.simulation.runner import run_many
from tests.simulation.workload import MIXES
from turnlog.core.jobs import queue
from turnlog.core.streams.head import head_of


def show(seconds, attempt, event, *details):
    who = f"#{attempt.request.number}{'r' * attempt.resent}" if attempt.request else "sweeper"
    if event == "writes":
        writes, condition, results, fault = details
        details = [*map(_written, writes), condition, "REFUSED" * (not all(results)), fault]
    text = " ".join(str(each) for each in details if each)
    clock = f"{attempt.runtime.skew_seconds:+.0f}s"
    print(f"{seconds:9.3f} {who}@{attempt.server}({clock}) {event} {text}")


def _written(write):
    (partition, sort), row = write
    if row and partition.startswith("h#"):
        head = head_of(row)
        counts = f"v{head.version} items={head.log.count} blocks={head.log.blocks}"
        return f"[{partition[:6]} {head.phase.name} {head.incarnation} {counts} tag={row.tag}]"
    if row and partition.startswith("j#"):
        job = queue.decode(row)
        return f"[{type(job).__name__} {getattr(job, 'incarnation', '')} {sort[-12:]}]"
    return f"[{'' if row else 'delete '}{partition[:16]} {sort[-36:]} {row.tag if row else ''}]"


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.simulation", description=__doc__)
    parser.add_argument("--schedules", type=int, default=1000)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--jobs", type=int, default=1, help="how many processes")
    parser.add_argument("--seed", type=int, help="replay one schedule, and print every write")
    parser.add_argument("--mix", choices=MIXES, action="append", help="skip other workloads' seeds")
    options = parser.parse_args()
    seeds = (seed for seed in count(options.first) if world.mix_of(seed) in (options.mix or MIXES))
    if options.seed is not None:
        world.run(options.seed, show=show)
    elif run_many(list(islice(seeds, options.schedules)), options.jobs):
        sys.exit(1)


if __name__ == "__main__":
    main()
