"""The core with one safeguard taken out. The simulation must notice each.

A mutant is a list of edits: a function, a piece of its source, and what takes that piece's place.
When the core changes under one, point the edit at wherever the safeguard has gone.
"""

import inspect
import pkgutil
import textwrap
from typing import NamedTuple


class Edit(NamedTuple):
    function: str  # as `module:name`, under the package `turnlog`
    old: str
    new: str

    def patch(self):
        function = inspect.unwrap(pkgutil.resolve_name(f"turnlog.{self.function}"))
        source, defined = inspect.getsource(function), {}
        assert self.old in source, f"{self.function} no longer has {self.old!r}. Repoint the edit."
        exec(textwrap.dedent(source.replace(self.old, self.new)), function.__globals__, defined)
        return function, "__code__", defined[function.__name__].__code__


class Mutant:
    def __init__(self, mix, symptom, *edits):
        self.mix = mix  # the workload that is most likely to show it; None if only a race does
        self.symptom = symptom  # matches the violation, so that no other fault passes for a catch
        self._edits = edits

    def patches(self):
        return [edit.patch() for edit in self._edits]


MUTANTS = {
    "a block carries no version": Mutant(
        "growth",
        "model differ|never existed",
        Edit("log.writer:write_tail", "NotAbove(tag)", "None"),
    ),
    "a reader ignores cuts": Mutant(
        "churn",
        "never existed",
        Edit("core.streams.heads:view", "if not reader.fetched or", "if True or"),
    ),
    "uncommitted blocks are cached": Mutant(
        "growth",
        "never existed",
        Edit("log.writer:append", "stage.after_commit(lambda: ", "("),
    ),
    "an older head's seal is trusted": Mutant(
        "growth",
        "model differ|cannot be read",
        Edit("core.streams.sealing:is_sealed", "head.tag", "None"),
        Edit("core.streams.sealing:_seal", "incarnation, tag", "incarnation, None"),
    ),
    "a commit is not looked for": Mutant(
        "log",
        "applied twice|was refused",
        Edit("table.io:TableIO.swap", "self._find_outcome(", "False and ("),
    ),
    "a keyed write ignores expiry": Mutant(
        "expiry",
        "expired",
        Edit(
            "core.streams.reading:current",
            "or head.is_live(",
            "or ctx.idempotency_key or head.is_live(",
        ),
    ),
    "a blob is written with no job": Mutant(
        "log",
        "Stray rows",
        Edit("core.streams.attempt:Attempt.add", "queue.enqueue(", 'Key("j#0", "0") or ('),
    ),
    "a delete leaves no tombstone": Mutant(
        None,
        "applied twice",
        Edit(
            "core.streams.deleting:_finish",
            "ctx.end_within(",
            "ctx.delete_many([dead.row().key]); ctx.end_within(",
        ),
    ),
    "creators ignore an erasure's lock": Mutant(
        "erasure",
        "being erased",
        Edit("core.streams.erasure_lock:check", "raise ErasingError", "pass"),
    ),
    "a child does not win a write on its parent": Mutant(
        None,
        "parent|refuses this delete",
        Edit(
            "core.sessions.creation:_Making._adopt",
            "if heads.swap(",
            "if current.has_children or heads.swap(",
        ),
    ),
    "an expired session is purged with no tombstone": Mutant(
        None,
        "missing|cannot be read",
        Edit(
            "core.streams.reading:current",
            "heads.swap(ctx, head, dead)",
            "not setattr(dead, 'tag', head.tag)",
        ),
    ),
    "memory is purged without a fence": Mutant(
        None,
        "missing",
        Edit("core.memory.cleanup:EntryJob.run", "heads.fence(", "("),
    ),
    "a failure after the commit is sent as 503": Mutant(
        "state",
        "was refused",
        Edit("core.streams.committing:_conclude", "ctx.committed = True", "pass"),
    ),
    "a follow-up's job does nothing": Mutant(
        None,
        "left undone|Stray rows",
        Edit("core.streams.follow_ups:FollowUpJob.run", "finish(ctx, head)", "return"),
    ),
    "a reader leaves a follow-up undone": Mutant(
        "state",
        "write was lost|left undone",
        Edit("core.streams.reading:current", "follow_ups.finish(ctx, head)", "head"),
    ),
    "shared keys have no versions": Mutant(
        "state",
        "old or not committed",
        Edit("core.sessions.shared_values:Values.merged", "if version > last", "if True"),
    ),
    "a follow-up is repeated after its session's erasure": Mutant(
        None,
        "old or not committed",
        Edit("core.sessions.shared_state:apply", "raise _RepeatError", "pass"),
    ),
    "a sweeper ignores a lost claim": Mutant(
        "deadlines",
        "without a lease",
        Edit("core.jobs.leases:claim", "return (current :=", "return True or (current :="),
    ),
    "a lease does not last": Mutant(
        "deadlines",
        "while its lease lasted",
        Edit("core.jobs.leases:claim", "seconds + CLOCK_SKEW.total_seconds()", "-60"),
    ),
    "a job that failed does not back off": Mutant(
        "deadlines",
        "retried at once",
        Edit("core.jobs.leases:backed_off", "row, pause,", "row, 0,"),
    ),
    "a purge leaves the job that waits for an expiry": Mutant(
        "expiry",
        "Stray rows",
        Edit("core.streams.purging:StreamJob._remove", "if k.sort > soon", "if False"),
    ),
    "a pointer is written with no job": Mutant(
        None,
        "Stray rows",
        Edit("core.jobs.runner:_Pass._run_batch", "ctx.put_many(guards", "(guards"),
    ),
    "a purge is not told of a blob in another lane": Mutant(
        "log",
        "missing|Stray rows",
        Edit("log.blobs:rows_of", "marker(incarnation, blob)", "()"),
    ),
    "a delete passes over an expired child": Mutant(
        None,
        "refuses this delete",
        Edit("core.streams.deleting:live_or_ended", "head = reading.current(", "return None and ("),
    ),
    "a pop leaves its item in a spare block": Mutant(
        "churn",
        "Stray rows",
        Edit("log.writer:trim", "io.delete_if(", "("),
    ),
    "a transfer ignores an erasure's lock": Mutant(
        "owners",
        "given to an actor who was being erased",
        Edit("core.sessions.transfer:_give", "erasure_lock.check(", "("),
    ),
    "a transfer's job leaves the descendants": Mutant(
        None,
        "another actor than its parent",
        Edit("core.sessions.transfer:TransferJob.run", "_with_descendants(", "("),
    ),
    "a fork goes on after its source's transfer": Mutant(
        None,
        "does not name",
        Edit(
            "core.sessions.creation:_Making._fork_of",
            "!= (source.actor_id, source.lineage)",
            "is None",
        ),
    ),
    "the row of a failed change of speakers stays": Mutant(
        None,
        "Stray rows",
        Edit("core.sessions.sharing:SharingJob.run", "ctx.delete_if(", "("),
    ),
    "an erasure trusts the row of an earlier owner": Mutant(
        "owners",
        "ended without cause",
        Edit("core.streams.purging:end_listed", "if is_live and row.key", "if False and row.key"),
    ),
    "a transfer withdraws a copy that another has relied on": Mutant(
        None,
        "lost an entry",
        Edit(
            "core.memory.transfer:_copy",
            "writing.update(ctx, store.ref, new_id, writing.EntryFields())",
            "reading.get(ctx, store.ref, new_id)",
        ),
    ),
    "a record is called done before its commit": Mutant(
        "log",
        "calls done what was not|removed what no request had",
        Edit("core.auth.audit:begin_all", '"unknown"', '"done"'),
        Edit("core.auth.audit:settle_all", "if each._open]", "if False]"),
    ),
    "a late record hides an outcome": Mutant(
        None,
        "was not repeated",
        Edit("core.auth.audit:_write_early", "NotAbove(tag)", "NotAbove(_FINAL)"),
    ),
    "reapply repeats a refused removal": Mutant(
        None,
        "removed what no request had",
        Edit("core.admin.restore.plan:reapply", 'record.outcome == "refused" or', ""),
    ),
    "reapply forgets what a replacement removed": Mutant(
        "log",
        "was not repeated",
        Edit("core.admin.restore.items:_Plan._follow", "item.ordinal < removal.ordinal", "False"),
    ),
}
