"""One go at a task: for each stretch of unread turns, one model call and one commit.

The commit holds the facts and the marks of their turns, so no turn is applied twice. No lock is
held over the call. Its answer counts only if the turns, the entries that it supersedes and the
actor's memory itself are still what the model saw.
"""

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from turnlog import models
from turnlog.core.base.context import RequestContext
from turnlog.core.extraction import changes, turns
from turnlog.core.extraction.changes import Change, Fact, StaleError
from turnlog.core.extraction.task import Task, Turn
from turnlog.core.extraction.turns import Turns
from turnlog.core.memory import actor_memory, commits, retrieval
from turnlog.core.memory.actor_memory import ActorMemory
from turnlog.core.memory.edit import Edit
from turnlog.core.memory.records import MemoryEntry
from turnlog.core.streams.reading import StreamNotFoundError
from turnlog.errors import ConflictError
from turnlog.log import blobs

JOB_SECONDS = 90.0
_JOB_MODEL_SECONDS = 60.0
_COMMIT_SECONDS = 5.0  # kept back from a request's time
_NEAREST, _SHOWN = 15, 20  # entries; the newest fill up what the search leaves
_GIVEN_TURNS = 100  # in one commit, where no model reads them


class ErasedError(ConflictError):
    def __init__(self) -> None:
        super().__init__("The actor's memory was erased meanwhile, so nothing was stored.")


class Extractor:
    def __init__(
        self, ctx: RequestContext, task: Task, *, in_job: bool = False, dry_run: bool = False
    ) -> None:
        self.changes: list[Change] = []
        self._ctx, self._task, self._in_job, self._dry_run = ctx, task, in_job, dry_run
        self._chat = ctx.service.models().chat
        seconds = _JOB_MODEL_SECONDS if in_job else ctx.seconds_left() - _COMMIT_SECONDS
        self._end = ctx.runtime.monotonic() + seconds
        self._undone: set[bytes] = set()  # marks whose facts were taken back

    def run(self) -> bool:
        """False if time ran out first. A model's failure leaves the earlier stretches stored."""
        longest = 0.0
        while True:
            with suppress(StaleError):
                said = Turns(self._ctx, self._task)
                for stretch in self._stretches(said):
                    if (left := self._seconds_left()) <= 1.5 * longest:
                        return False
                    self._extract(said, stretch)
                    longest = max(longest, left - self._seconds_left())
                return True

    def unread(self, said: Turns) -> list[Turn]:
        def read(memory: ActorMemory) -> list[Turn]:
            def is_read(turn: Turn) -> bool:
                return not memory.marks.keys().isdisjoint(self._task.proofs(turn) - self._undone)

            return (
                list(said.unread(is_read)) if memory.incarnation == self._task.incarnation else []
            )

        found = actor_memory.view(self._ctx, self._task.target, read)
        return (
            list(said.unread(lambda _: False)) if found is None and self._dry_run else found or []
        )

    def _stretches(self, said: Turns) -> Iterator[list[Turn]]:
        unread = self.unread(said)
        if self._chat:
            return turns.stretches(unread)
        return blobs.in_batches((turn for turn in unread if turn.role == "user"), _GIVEN_TURNS)

    def _seconds_left(self) -> float:
        return self._end - self._ctx.runtime.monotonic()

    def _extract(self, said: Turns, stretch: list[Turn]) -> None:
        ctx, task = self._ctx, self._task
        if not said.still_hold(stretch):  # it may have been redacted during an earlier call
            raise StaleError
        facts = self._facts(stretch)
        if self._in_job:
            ctx.restart_deadline()
        if not said.still_hold(stretch):
            raise StaleError
        if self._dry_run:
            entries = actor_memory.view(ctx, task.target, lambda memory: memory.live_entries(ctx))
            entries = [*(entries or ()), *(new for old, new in self.changes if new and not old)]
            self.changes += changes.planned(task, facts, entries, ctx.now())
            return
        own = [turn for turn in stretch if turn.role == "user"]
        marks = {mark for turn in own for mark in task.marks(turn)}
        made = self._commit(facts, marks, {mark for turn in own for mark in task.proofs(turn)})
        if made and not said.still_hold(stretch):  # a redaction came just before the commit
            with suppress(StreamNotFoundError):
                commits.commit(ctx, task.target, lambda edit: changes.undo(edit, made))
            self._undone |= marks
            raise StaleError
        self._undone -= marks
        self.changes += made

    def _commit(self, facts: list[Fact], marks: set[bytes], proofs: set[bytes]) -> list[Change]:
        ctx, task, now = self._ctx, self._task, self._ctx.now()

        def change(edit: Edit) -> list[Change]:
            if edit.memory.incarnation != task.incarnation:
                raise ErasedError
            if any(map(edit.is_marked, proofs - self._undone)):
                raise StaleError
            made = changes.planned(task, facts, edit.live_entries() if facts else (), now)
            changes.apply(edit, ctx, task.store, made)
            edit.mark(marks)
            return made

        try:
            return commits.commit(ctx, task.target, change) or []
        except StreamNotFoundError as error:
            raise ErasedError from error

    def _facts(self, stretch: list[Turn]) -> list[Fact]:
        options, own = self._task.options, [turn for turn in stretch if turn.role == "user"]
        if self._chat is None:
            return [self._fact(turn.text, [turn], []) for turn in own]
        known = self._related(own) if options.supersede else {}
        found = (
            []
            if options.as_given and not known
            else models.extract(
                self._chat,
                turns.numbered(stretch),
                {name: entry.content for name, entry in known.items()},
                instructions=options.instructions,
                timeout_seconds=max(self._seconds_left(), 1),
            )
        )
        facts = [
            self._fact(
                each.text,
                [stretch[int(number)] for number in each.source_item_ids],
                [known[name] for name in each.supersedes],
            )
            for each in found
        ]
        if not options.as_given:
            return facts
        return [
            self._fact(t.text, [t], [old for f in facts if t in f.sources for old in f.supersedes])
            for t in own
        ]

    def _fact(self, text: str, sources: list[Turn], supersedes: list[MemoryEntry]) -> Fact:
        return Fact(text, sources, supersedes, self._ctx.new_number("fact"))

    def _related(self, own: list[Turn]) -> dict[str, MemoryEntry]:
        ctx, task, candidates = self._ctx, self._task, self._task.candidates

        def newest(memory: ActorMemory) -> list[MemoryEntry]:
            entries = reversed(memory.live_entries(ctx))
            return list(islice(filter(candidates.matches, entries), _SHOWN))

        found = actor_memory.view(ctx, task.target, newest) or []
        if len(found) == _SHOWN:
            query = "\n".join(turn.text for turn in own)
            hits = retrieval.best(ctx, task.namespace, candidates, query, _NEAREST).hits
            found = [entry for entry, _ in hits] + found
        return dict(islice({entry.id: entry for entry in found}.items(), _SHOWN))
