"""The artifact service, beside ADK's own and under its runner."""

import random

import pytest
from google.adk.agents import BaseAgent
from google.adk.artifacts import InMemoryArtifactService
from google.adk.artifacts.artifact_util import get_artifact_uri
from google.adk.errors.input_validation_error import InputValidationError
from google.adk.events import Event, EventActions
from google.adk.runners import Runner
from google.genai import types

from tests.adapters.adk.agents import words
from tests.support.clients import bound_client, connect, costs_of_turns
from tests.transcript.support import CARD, MARK, Stored, said
from turnlog import transcript
from turnlog.adapters.adk import TurnlogArtifactService, TurnlogSessionService
from turnlog.errors import DeniedError

ANN = {"app_name": "desk", "user_id": "ann", "session_id": "s"}
NAMES = ["a.txt", "user:a.txt", "dir/é #%.png", "x" * 600]
PARTS = [
    types.Part(text=""),
    types.Part(text="東京\x00🙂", thought_signature=b"\xff"),
    types.Part.from_bytes(data=bytes(range(256)), mime_type="image/png"),
    types.Part.from_bytes(data=b"", mime_type="application/octet-stream"),
    types.Part.from_uri(file_uri="gs://bucket/a", mime_type="text/csv"),
    {"inlineData": {"mimeType": "text/csv", "data": "YSxi", "displayName": "A"}},
    types.Part(),
]
READS = ["load_artifact", "get_artifact_version", "list_versions", "list_artifact_versions"]


def restarted(server):
    return TurnlogArtifactService("files", client=connect(server))


def operation(chance):
    scope = {"app_name": chance.choice(["desk"] * 9 + ["shop"])}
    scope["user_id"] = chance.choice(["ann"] * 12 + ["bob", "../ann"])
    scope["session_id"] = chance.choice(["s", "s", "s/t", None])
    file, kind = scope | {"filename": chance.choice(NAMES)}, chance.randrange(14)
    if kind < 5:
        uri = get_artifact_uri("desk", "ann", chance.choice(NAMES), 0, chance.choice(["s", None]))
        part = chance.choice(PARTS) if kind else types.Part(file_data={"file_uri": uri})
        metadata = chance.choice([None, {"a": [1.5, None, True, {"b": 2**70}]}])
        return "save_artifact", file | {"artifact": part, "custom_metadata": metadata}
    if kind < 12:
        read = chance.choice([*READS, "load_artifact"])
        version = {} if "list" in read else {"version": chance.choice([None, None, -1, 0, 1, 2])}
        return read, file | version
    return ("delete_artifact", file) if kind == 12 else ("list_artifact_keys", scope)


def shown(result):
    if isinstance(result, list):
        return [shown(each) for each in result]
    if hasattr(result, "canonical_uri"):
        place = result.canonical_uri.partition("://")[2]
        return result.version, result.mime_type, result.custom_metadata, place
    return result


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(n, marks=pytest.mark.slow) for n in range(1, 6))]
)
@pytest.mark.slow
async def test_random_operations_give_what_adks_service_gives(sqlite_server, seed):
    chance, services = random.Random(seed), (restarted(sqlite_server), InMemoryArtifactService())
    for _ in range(400):
        (name, arguments), results = operation(chance), []
        for service in services:
            try:
                results.append(shown(await getattr(service, name)(**arguments)))
            except InputValidationError:
                results.append("refused")
        assert results[0] == results[1], (name, arguments)


class Writer(BaseAgent):
    """Adds the user's words to a file."""

    async def _run_async_impl(self, context):
        file = ANN | {"filename": "notes.txt"}
        before = await context.artifact_service.load_artifact(**file)
        text = (before.text if before else "") + context.user_content.parts[0].text
        version = await context.artifact_service.save_artifact(**file, artifact={"text": text})
        actions = EventActions(artifact_delta={"notes.txt": version})
        yield Event(author=self.name, invocation_id=context.invocation_id, actions=actions)


@pytest.mark.parametrize("naming", ["scoped", "google"])
async def test_a_runner_goes_on_after_a_restart_and_rewinds(server, naming):
    def runner():
        sessions = TurnlogSessionService("files", client=connect(server), naming=naming)
        services = {"session_service": sessions, "artifact_service": restarted(server)}
        return Runner(app_name="desk", agent=Writer(name="writer"), **services)

    async def notes():
        part = await restarted(server).load_artifact(**ANN, filename="notes.txt")
        return part and part.text

    own, events = {"user_id": "ann", "session_id": "s"}, []
    await runner().session_service.create_session(**ANN)
    for text in ("one ", "two"):
        events += [each async for each in runner().run_async(**own, new_message=words(text))]
    assert await notes() == "one two"

    for event, left in zip(reversed(events), ("one ", None), strict=True):
        await runner().rewind_async(**own, rewind_before_invocation_id=event.invocation_id)
        assert await notes() == left
    listed = await runner().session_service.list_sessions(app_name="desk")
    assert [session.id for session in listed.sessions] == ["s"]


@pytest.mark.slow
async def test_a_version_costs_the_same_however_many_came_before(sqlite_server):
    client, file = connect(sqlite_server), ANN | {"filename": "a"}
    service = TurnlogArtifactService("files", client=client)

    async def turn(number):
        await service.save_artifact(**file, artifact={"text": f"Draft {number}"})
        assert (await service.load_artifact(**file)).text == f"Draft {number}"
        assert await service.list_artifact_keys(**ANN) == ["a"]

    early, late = await costs_of_turns(sqlite_server, client.transport, turn)

    assert late[0] < 1.1 * early[0]
    assert late[1] < 1.3 * early[1]


async def test_a_file_too_large_for_one_request(sqlite_server):
    part = types.Part.from_bytes(data=random.Random(0).randbytes(4_000_000), mime_type="video/mp4")
    for version in range(2):
        saved = await restarted(sqlite_server).save_artifact(**ANN, filename="a", artifact=part)
        assert saved == version

    assert await restarted(sqlite_server).load_artifact(**ANN, filename="a", version=0) == part


async def test_a_bound_token_reaches_only_its_users_files(sqlite_server):
    bobs = TurnlogArtifactService("files", client=bound_client(sqlite_server, "bob", "files"))
    await restarted(sqlite_server).save_artifact(**ANN, filename="a", artifact={"text": "Mine"})

    assert await bobs.load_artifact(**ANN, filename="a") is None
    with pytest.raises(DeniedError):
        await bobs.save_artifact(**ANN, filename="a", artifact={"text": "Not his"})


async def test_a_file_reads_as_its_versions_and_loads_after_redaction(sqlite_server):
    client, service, file = (
        connect(sqlite_server),
        restarted(sqlite_server),
        ANN | {"filename": "a"},
    )
    table = types.Part.from_bytes(data=f"card,{CARD}".encode(), mime_type="text/csv")
    for part in (types.Part(text=f"Card {CARD}"), table, PARTS[2]):
        await service.save_artifact(**file, artifact=part, custom_metadata={"card": CARD})
    stored = Stored(client, "files")
    assert said(stored.messages)[0] == ("user", f"Card {CARD}")
    assert client.get_session(*stored.where).display_name == "a"

    stored.redact(transcript.redact_text(stored.items, CARD))
    stored.redact(transcript.redact_item(stored.items, stored.items[2].id))

    assert not stored.holds(CARD)
    text, table, image = [await service.load_artifact(**file, version=n) for n in range(3)]
    assert (text.text, image.text) == (f"Card {MARK}", MARK)
    assert table.inline_data.data == f"card,{MARK}".encode()
