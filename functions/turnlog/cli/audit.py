"""The audit trail: listed, saved, and applied again after a restore."""

import os
import tempfile
from collections import Counter
from collections.abc import Iterable
from functools import partial
from heapq import merge
from pathlib import Path
from typing import Annotated

import msgspec
import typer

from turnlog.cli import direct, options, output
from turnlog.cli.connection import MEMORY, SESSIONS, connected, full_name, resource
from turnlog.cli.output import CommandError, count, note, say
from turnlog.cli.transfer import jsonl
from turnlog.client import AuditRecord, Client

app = typer.Typer()

_KEPT = (
    "What was kept had been deleted, and was written to since. Its older items are gone, but its "
    "state, metadata or text may be old. Or it is whole, and the trail has a transfer of it that "
    "may have saved it from an erasure, or may have led to one. "
    "Look at each, and delete it if it must go. "
)
_DOUBTFUL = (
    "The trail does not say whether the skipped removals took effect. To repeat them anyway, "
    "add --unknown."
)

File = Annotated[Path, typer.Argument(metavar="FILE", show_default=False)]


@app.command("list")
@connected
def list_records(
    client: Client,
    action: Annotated[str | None, typer.Option(metavar="NAME", help="Such as actor.erase.")] = None,
    store: Annotated[str | None, typer.Option("--store", metavar="STORE")] = None,
    actor: options.Actor = None,
    subject: Annotated[
        str | None, typer.Option(metavar="ID", help="A principal, token, session or entry.")
    ] = None,
    limit: options.Limit = None,
    as_json: options.Json = False,
) -> None:
    """List who granted, revoked, minted, removed, transferred or exported, newest first."""
    columns: output.Columns = {
        "TIME": output.time_of("time"),
        "ACTION": "action",
        "BY": "principal",
        "STORE": "store",
        "SUBJECT": lambda record: record.get("subject") or record.get("actor_digest", ""),
        "DETAIL": lambda record: output.excerpt(record.get("detail", "")),
        "OUTCOME": "outcome",
    }
    names = store and {full_name(store, SESSIONS), full_name(store, MEMORY)}
    listed = partial(client.list_audit_records, action=action, actor_id=actor, subject=subject)
    found = [listed(store=name) for name in names] if names else [listed()]
    chosen = merge(*found, key=lambda record: record.time, reverse=True)
    output.print_list(map(resource, chosen), columns, as_json, limit)


@app.command()
@connected
def save(client: Client, file: File) -> None:
    """Add the trail to a JSON Lines file. Records that the file already holds stay in it."""
    earlier = _settled(_read(file).values() if file.exists() else ())
    records = _settled([*earlier, *client.list_audit_records()])
    with tempfile.TemporaryDirectory(dir=file.resolve().parent) as folder:
        draft = Path(folder, "trail")
        draft.touch(mode=0o600)
        with draft.open("wb") as stream:
            stream.writelines(msgspec.json.encode(record) + b"\n" for record in records)
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(file.resolve())
    say(f"{file} holds {count(len(records), 'record')}, {len(records) - len(earlier):,} new.")


@app.command()
def reapply(
    file: File,
    data: options.Data = None,
    table: options.TableName = None,
    unknown: Annotated[
        bool, typer.Option("--unknown", help="Also repeat removals whose outcome is unknown.")
    ] = False,
    yes: options.Yes = False,
) -> None:
    """After a restore, repeat a saved trail's removals and revocations.

    What was created after a record's time stays.
    """
    from turnlog.core.admin.restore import plan
    from turnlog.core.auth.audit import Record

    records = []
    for number, saved in _read(file).items():
        with jsonl.blamed(number):
            records.append(msgspec.convert(msgspec.structs.astuple(saved), Record))
    where, kept = direct.locate(data, table), set[str]()
    changes, doubtful = Counter[str](), []
    with direct.service(where) as service:
        output.confirm(f"Apply {count(len(records), 'record')} to {where}?", yes)
        with output.progress("Applying", len(records)) as done:
            for number, outcome in enumerate(
                plan.reapply(service, records, doubtful_too=unknown), 1
            ):
                doubtful += [outcome.record] * outcome.doubtful
                changes[outcome.record.action] += outcome.changed
                kept.update(outcome.kept)
                done(number)
    applied = ", ".join(f"{n:,} {action}" for action, n in sorted(changes.items()) if n)
    say(f"Read {count(len(records), 'record')}. Applied again: {applied or 'none was needed'}.")
    for name in sorted(kept):
        note(f"Kept {name}")
    for record in doubtful:
        note(f"Skipped {record.action} of {record.time.isoformat()} in {record.store}")
    advice = _KEPT * bool(kept) + _DOUBTFUL * bool(doubtful)
    if advice:
        raise CommandError(advice.strip())


def _settled(records: Iterable[AuditRecord]) -> list[AuditRecord]:
    """Each record once, oldest first, with its outcome if any copy knows it."""
    known_last = sorted(records, key=lambda record: record.outcome != "unknown")
    distinct = {
        (record.time, msgspec.json.encode(msgspec.structs.replace(record, outcome=None))): record
        for record in known_last
    }
    return [distinct[key] for key in sorted(distinct)]


def _read(file: Path) -> dict[int, AuditRecord]:
    with jsonl.opened(file) as numbered:
        found = {number: jsonl.decode(number, text, AuditRecord) for number, text in numbered}
    for number in (number for number, record in found.items() if record.time.tzinfo is None):
        raise jsonl.LineError(number, "Its time needs a time zone, such as Z.")
    return found
