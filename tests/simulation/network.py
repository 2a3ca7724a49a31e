"""One process's connection to the table, with all that can go wrong on it."""

from greenlet import getcurrent

from tests.simulation.scheduler import Crash
from tests.simulation.settings import LATE_SECONDS, STALL_SECONDS
from turnlog.table.contract import Page, TableError, TableRefusedError

_FAULTS = ("throttled", "dropped", "reply lost", "reply lost", "late", "late")
_STALLS_SECONDS = (0.1, 0.3, 0.3, 1, 1, STALL_SECONDS)


class Connection:
    def __init__(self, world, runtime, usual_seconds):
        self._world, self._runtime = world, runtime
        self._storage, self._chance, self._weather = world.storage, world.chance, world.weather
        self._usual_seconds = usual_seconds

    def get(self, key):
        return self._read(lambda: self._storage.get(key))

    def get_many(self, keys):
        found = {}
        for part in self._parts(keys):
            found |= self._read(lambda part=part: self._storage.get_many(part))
        return found

    def query(self, span, *, limit, resume=None, keys_only=False):
        if self._chance.random() < self._weather.short_pages:
            limit = min(limit, self._chance.randint(0 if resume else 1, 2))
            self._world.seen["short page" if limit else "empty page"] += 1
        if limit == 0:
            return self._read(lambda: Page([], resume))
        return self._read(
            lambda: self._storage.query(span, limit=limit, resume=resume, keys_only=keys_only)
        )

    def listed(self, index, span, *, limit):
        return self._read(lambda: self._storage.listed(index, span, limit=limit))

    def put_if(self, row, condition):
        return self._write([(row.key, row)], condition, self._fault(), self._last_moment())

    def delete_if(self, key, condition):
        return self._write([(key, None)], condition, self._fault(), self._last_moment())

    def put_many(self, rows):
        self._write_batch([(row.key, row) for row in rows])

    def delete_many(self, keys):
        self._write_batch([(key, None) for key in keys])

    def _read(self, look):
        self._travel()
        result = look()
        self._travel()
        if self._chance.random() < self._weather.faults / 4:
            self._world.seen["failed read"] += 1
            raise TableError("A read failed.")
        return result

    def _write_batch(self, writes):
        assert len({key for key, _ in writes}) == len(writes), "A batch repeats a key."
        last_moment = self._last_moment()
        for part in self._parts(writes):
            try:
                self._write(part, None, self._fault(), last_moment)
            except TableError as error:
                if self._chance.random() < 0.5:
                    raise TableError("A batch was left unfinished.") from error
                self._world.seen["resent"] += 1
                self._write(part, None, None, last_moment)

    def _write(self, writes, condition, fault, last_moment):
        attempt, scheduler = getcurrent().attempt, self._world.scheduler

        def land():
            results = [self._storage.write(*each, condition, attempt) for each in writes]
            self._world.trace(attempt, "writes", writes, condition, results, fault)
            return all(results)

        self._travel(last_moment - scheduler.time)
        if fault == "throttled":
            raise TableRefusedError("Throttled.")
        if fault == "late":
            scheduler.later(min(self._lateness(), last_moment - scheduler.time), land)
        landed = fault in (None, "reply lost") and land()
        self._travel(last_moment - scheduler.time)
        if fault:
            raise TableError("No reply.")
        return landed

    def _parts(self, batch):
        """What a batch leaves unprocessed goes in a later round, and in no order."""
        if len(batch) < 2 or self._chance.random() >= self._weather.short_pages:
            return [batch]
        self._world.seen["unprocessed"] += 1
        mixed, cut = self._chance.sample(batch, len(batch)), self._chance.randrange(1, len(batch))
        return [mixed[:cut], mixed[cut:]]

    def _fault(self):
        if self._chance.random() >= self._weather.faults:
            return None
        fault = self._chance.choice(_FAULTS)
        self._world.seen[fault] += 1
        return fault

    def _last_moment(self):
        return self._world.scheduler.time + LATE_SECONDS

    def _lateness(self):
        return self._chance.random() * self._chance.choice((0.05, 0.5, 5, LATE_SECONDS))

    def _travel(self, most_seconds=STALL_SECONDS):
        """One way between the process and the table. The process may die at either end."""
        runtime, chance, weather = self._runtime, self._chance, self._weather
        if runtime.crashed:
            raise Crash
        luck, seconds = chance.random(), chance.random()
        if luck < weather.crashes:
            self._world.seen["crash"] += 1
            runtime.crashed = True
            raise Crash
        stalled = luck > 1 - weather.stalls
        seconds *= chance.choice(_STALLS_SECONDS) if stalled else self._usual_seconds
        runtime.sleep(seconds if seconds < most_seconds else max(0, most_seconds))
