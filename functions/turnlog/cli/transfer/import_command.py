"""`turnlog import`."""

import sqlite3
from collections import Counter
from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from turnlog.adapters._common import DEFAULT_ACTOR
from turnlog.cli import options, output
from turnlog.cli.connection import MEMORY, creating, full_name
from turnlog.cli.output import CommandError, count, note, say
from turnlog.cli.transfer import export_command, formats, jsonl
from turnlog.cli.transfer.destination import Destination
from turnlog.cli.transfer.export_reader import ExportReader
from turnlog.cli.transfer.formats import FORMATS, NoFormatError
from turnlog.cli.transfer.importer import Importer
from turnlog.cli.transfer.pipeline import Pipeline
from turnlog.cli.transfer.records import StorePart
from turnlog.cli.transfer.source import Source
from turnlog.client import Client
from turnlog.errors import InvalidError, shown

_SUFFIXES = {".json", ".jsonl", ".ndjson", ".db", ".sqlite", ".sqlite3"}
_AGAIN = "Running it again doubles nothing."


@creating
def import_file(
    client: Client,
    store: options.Store,
    path: Annotated[Path, typer.Argument(metavar="PATH")],
    named: Annotated[
        str | None,
        typer.Option(
            "--from",
            metavar="FORMAT",
            help=f"Found from the content, unless given: {', '.join(FORMATS)}.",
        ),
    ] = None,
    actor: Annotated[
        str | None, typer.Option(metavar="ID", help="The actor of conversations that name no user.")
    ] = None,
    restore: Annotated[
        bool, typer.Option("--restore", help="Also bring back what was removed since an import.")
    ] = False,
) -> None:
    """Read a file or a folder of conversations into a store, which is created if need be.

    A PATH of - is standard input. Running it again doubles nothing.
    """
    if named is not None and named not in FORMATS:
        raise NoFormatError(f"There is no format {shown(named)}.")
    if actor is None:
        actor = client.own_token().actor_id or DEFAULT_ACTOR
    with closing(Pipeline()) as pipeline, output.progress("Importing", unit="items") as done:
        run = _Run(client, store, named, Importer(pipeline, actor, done), restore)
        run.read(path)
    run.report()


class _Run:
    def __init__(
        self, client: Client, store: str, named: str | None, importer: Importer, restore: bool
    ) -> None:
        self._restore = restore
        self._client, self._store, self._named, self._importer = client, store, named, importer
        self._destinations: dict[str, Destination] = {}
        self._exports = ExportReader(importer, store, self._opened)
        self._failed_files = 0

    def read(self, path: Path) -> None:
        """In a folder, a file that cannot be read does not stop the others."""
        is_folder = path != jsonl.STANDARD_INPUT and path.is_dir()
        # Claude Code keeps the transcripts of a session's subagents beside the session's own.
        files = (
            _files(path) if is_folder else [path, *_files(path.parent / path.stem / "subagents")]
        )
        try:
            for file in files:
                label = "" if file == path else f"{file}: "
                try:
                    self._read_file(file, label)
                except (CommandError, sqlite3.Error, OSError) as error:
                    self._finish()  # what precedes is kept; an earlier fault comes first
                    if file == path:
                        raise
                    self._pass_over(label, error)
            self._finish()
        except (CommandError, InvalidError, sqlite3.Error) as error:
            stopped = f" The import stopped here. {_AGAIN}" if self._destinations else ""
            raise CommandError(f"{str(error).rstrip('.')}.{stopped}") from error
        if not self._destinations:
            raise NoFormatError(f"Nothing in {path} could be imported.")

    def report(self) -> None:
        left_out = Counter[str]()
        for to in self._destinations.values():
            say(f"Imported {export_command.summary(to.added)} into {to.store}.")
            if to.present.total():
                say(f"Already there: {export_command.summary(to.present)}.")
            left_out += to.left_out
        if expired := left_out["expired"]:
            noun = "session or entry", "sessions or entries"
            say(f"Left out as expired: {count(expired, *noun)}.")
        if removed := left_out["removed"]:
            say(
                f"Left out as removed since an earlier import: all or part of "
                f"{count(removed, 'record')}. To bring them back, add --restore."
            )
        problems = []
        if clashes := left_out["clash"]:
            problems.append(
                f"{count(clashes, 'record')} clashed with what the store holds, which was not "
                "changed. Import into another store, or change those IDs."
            )
        if short := left_out["short"]:
            problems.append(
                f"The file lacks items of {count(short, 'session')}. If it was cut short, import "
                "the whole file over this."
            )
        if unreadable := left_out["unreadable"]:
            problems.append(f"{count(unreadable, 'conversation')} could not be read.")
        if self._failed_files:
            problems.append(f"{count(self._failed_files, 'file')} could not be read. {_AGAIN}")
        if problems:
            raise CommandError(" ".join(problems))

    def _finish(self) -> None:
        self._importer.finish()
        for to in self._destinations.values():
            to.marks.flush()

    def _read_file(self, file: Path, label: str) -> None:
        self._importer.flush()
        self._importer.label, store = label, full_name(self._store)
        with Source(file, store, label) as source:
            name = formats.format_of(source, None if label else self._named)
            if label and self._named not in (None, name):
                raise NoFormatError("It is in another format.")
            if name == formats.EXPORT:
                return self._exports.read(source)
            if store.startswith(MEMORY):
                raise CommandError(f"{store} would be a memory store, and the file is not of one.")
            found = formats.read(name, source)
            return self._importer.add_all(self._opened(store, None), found)

    def _pass_over(self, label: str, error: Exception) -> None:
        if isinstance(error, NoFormatError):
            note(f"{label}{error.cause} It is left out.")
            self._failed_files += error.is_damaged
        else:
            note(f"{label}{error}")
            self._failed_files += 1

    def _opened(self, store: str, part: StorePart | None) -> Destination:
        if store not in self._destinations:
            to = Destination(self._client, store, restore=self._restore)
            to.open(part)
            self._destinations[store] = to
        return self._destinations[store]


def _files(folder: Path) -> list[Path]:
    """Subagents' transcripts come last, since each is the child of another session."""
    files = (
        path
        for path in folder.rglob("*")
        if path.suffix.lower() in _SUFFIXES and not path.name.endswith(".meta.json")
    )
    return sorted(
        filter(Path.is_file, files),
        key=lambda path: (path.name.startswith("agent-") or "subagents" in path.parts, path),
    )
