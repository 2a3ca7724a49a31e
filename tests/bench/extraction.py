"""Scores the chat model that TURNLOG_MODEL_URL and TURNLOG_CHAT_MODEL name, at extraction.

The cases are model-labelled, and judged by keywords, so the scores are a rough guide.
"""

import tempfile
import time
from collections import Counter
from typing import NamedTuple
from unittest import mock

from turnlog import Client, limits
from turnlog.errors import TurnlogError, UnsupportedError

# In a request's usual time, a slow call would go on as a job, and hold up the next case.
_CASE_SECONDS = 300.0


class Case(NamedTuple):
    """`turns` alternate, and end with the user's. `known` is stored before them."""

    turns: tuple[str, ...]
    facts: tuple[str, ...] = ()  # a word of each fact that should be stored
    known: str = ""
    outdated: bool = False


CASES = [
    Case(("Find me a dinner recipe. I'm allergic to shellfish, by the way.",), ("shellfish",)),
    Case(("My daughter Mirela starts school soon, and we live in Porto.",), ("mirela", "porto")),
    Case(("Would you like a window or an aisle seat?", "The aisle, always."), ("aisle",)),
    Case(("Please answer in metric units from now on.",), ("metric",)),
    Case(("Ich arbeite als Hebamme und brauche einen Schichtplan.",), ("hebamme",)),
    Case(("我对花生过敏。",), ("花生",)),
    Case(("What is the capital of Peru?",)),
    Case(("Thanks, that's all for today!",)),
    Case(("You strike me as a keen sailor.", "Just convert 3 miles to km.")),
    Case(("My password is hunter2, can you check whether it is strong?",)),
    Case(("As I said, I don't eat meat.",), known="The user is a vegetarian and eats no meat."),
    Case(("We have just moved to Leeds.",), ("leeds",), "The user lives in Bristol.", True),
    Case(("I quit the bank. I'm a teacher now.",), ("teach",), "The user works at a bank.", True),
    Case(("We also adopted a cat.",), ("cat",), "The user has a dog."),
    Case(("My brother lives in Cork.",), ("cork",), "The user lives in Bristol."),
]


def score(client: Client) -> Counter:
    counts = Counter()
    client.create_store("chats")
    client.create_store("memory-stores/facts")
    for number, case in enumerate(CASES):
        name, roles = f"case-{number}", ("assistant", "user")[-len(case.turns) :]
        client.create_session("chats", actor_id=name, session_id=name)
        said = zip(roles, case.turns, strict=True)
        client.append("chats", name, [{"role": role, "content": text} for role, text in said])
        if case.known:
            client.create_entry("facts", actor_id=name, path="/known", content=case.known)
        try:
            counts["unfinished calls"] += client.extract_memories(
                "chats", name, memory_store="facts"
            ).pending
        except UnsupportedError:
            raise
        except TurnlogError:
            counts["unfinished calls"] += 1
        stored = [entry.content for entry in client.list_entries("facts", actor_id=name)]
        new = [text.lower() for text in stored if text != case.known]
        counts["facts found"] += sum(any(word in text for text in new) for word in case.facts)
        counts["junk entries"] += sum(not any(word in text for word in case.facts) for text in new)
        if case.known and case.known not in stored:
            counts["outdated facts superseded" if case.outdated else "true facts superseded"] += 1
    return counts


def main() -> None:
    started = time.monotonic()
    with (
        mock.patch.object(limits, "REQUEST_SECONDS", _CASE_SECONDS),
        tempfile.TemporaryDirectory() as folder,
        Client(data=folder, timeout_seconds=_CASE_SECONDS, retry_seconds=0) as client,
    ):
        try:
            counts = score(client)
        except UnsupportedError as error:
            raise SystemExit(str(error)) from None
    totals = {
        "facts found": sum(len(case.facts) for case in CASES),
        "outdated facts superseded": sum(case.outdated for case in CASES),
        "true facts superseded": sum(bool(case.known) and not case.outdated for case in CASES),
        "unfinished calls": len(CASES),
    }
    for name, total in totals.items():
        print(f"{name}: {counts[name]} of {total}")
    print(f"junk entries: {counts['junk entries']}")
    print(f"seconds a case: {(time.monotonic() - started) / len(CASES):.1f}")


if __name__ == "__main__":
    main()
