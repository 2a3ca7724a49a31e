"""All that is held on an actor."""

from typing import Annotated

import typer

from turnlog.cli import options, output
from turnlog.cli.connection import connected, resource
from turnlog.cli.output import CommandError, Resource, count, note, say
from turnlog.cli.transfer import export_command, markdown
from turnlog.client import Client, IncompleteErasureError

app = typer.Typer()

ActorId = Annotated[str, typer.Argument(metavar="ID", show_default=False)]
Stores = Annotated[
    list[str] | None,
    typer.Option("--store", metavar="STORE", help="Only here. Repeatable. Default: all you reach."),
]

_COUNTS = ("sessions", "state_keys", "memory_entries")
_COLUMNS: output.Columns = {
    "STORE": "store",
    "SESSIONS": "sessions",
    "STATE KEYS": "state_keys",
    "MEMORIES": "memory_entries",
    "COMPLETE": lambda held: "yes" if held["complete"] else "no",
}


@app.command()
@connected
def show(
    client: Client, actor_id: ActorId, store: Stores = None, as_json: options.Json = False
) -> None:
    """Count an actor's sessions, shared state and memories in each store."""
    receipt = resource(client.describe_actor(actor_id, stores=store))
    _print(receipt, as_json)
    _require_complete(receipt, "Name fewer stores with --store.")


@app.command()
@connected
def export(
    client: Client,
    actor_id: ActorId,
    store: Stores = None,
    readable: Annotated[bool, typer.Option("--markdown", help="Write it for people.")] = False,
) -> None:
    """Write all that is held on an actor to standard output, as JSON Lines or Markdown."""
    records = client.export_actor(actor_id, stores=store)
    if readable:
        markdown.write(actor_id, records)
    else:
        export_command.write(records, with_store_names=True)


@app.command()
@connected
def erase(
    client: Client,
    actor_id: ActorId,
    store: Stores = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only count what would go.")] = False,
    yes: options.Yes = False,
    as_json: options.Json = False,
) -> None:
    """Erase an actor's sessions, shared state and memories. Fails unless it is complete."""
    if dry_run or not yes:
        receipt = resource(client.erase_actor(actor_id, stores=store, dry_run=True))
        if dry_run:
            _print(receipt, as_json)
            _require_complete(receipt, "Name fewer stores with --store.")
            return note("This was a dry run. Nothing was erased.")
        output.confirm(f"Erase {_total(receipt)} of actor {actor_id}, for good?", yes)
    with output.progress("Erasing", unit="stores"):
        try:
            receipt = resource(client.erase_actor(actor_id, stores=store))
        except IncompleteErasureError as error:
            receipt = resource(error.receipt)
    _print(receipt, as_json)
    _require_complete(receipt, "Run this command again.")
    if not receipt["found"]:
        return note(f"Nothing was found under the actor ID {actor_id!r}, so nothing was erased.")
    return note(f"Erased {_total(receipt)} of actor {actor_id}.")


def _unfinished(receipt: Resource) -> list[str]:
    return [held["store"] for held in receipt["stores"] if not held["complete"]]


def _require_complete(receipt: Resource, advice: str) -> None:
    if left := _unfinished(receipt):
        raise CommandError(f"Not complete in {', '.join(left)}. {advice}")


def _total(receipt: Resource) -> str:
    sessions, keys, entries = (sum(held[name] for held in receipt["stores"]) for name in _COUNTS)
    memories = count(entries, "memory", "memories")
    return f"{count(sessions, 'session')}, {count(keys, 'state key')} and {memories}"


def _print(receipt: Resource, as_json: bool) -> None:
    if as_json:
        return output.print_json(receipt)
    output.print_list(receipt["stores"], _COLUMNS, False, len(receipt["stores"]))
    for held in receipt["stores"]:
        if held["unowned_sessions"] or held["unowned_entries"]:
            memories = count(held["unowned_entries"], "memory", "memories")
            say(
                f"In {held['store']}, {count(held['unowned_sessions'], 'session')} and {memories} "
                "have no real owner, so an erasure leaves them. List them with --actor default, "
                "and `transfer` any that are this actor's."
            )
        if held["fork_count"]:
            forks = ", ".join(f"{f['session_id']} ({f['actor_id']})" for f in held["forks"])
            say(
                f"In {held['store']}, other actors hold {count(held['fork_count'], 'session')} "
                f"with this one's words, forked or shared, which an erasure leaves: {forks}"
            )
    return None
