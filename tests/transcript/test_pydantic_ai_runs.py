"""Real conversations of Pydantic AI's, read and changed, which then go on."""

import pytest
from pydantic_ai.conversation_store import ConversationConflict
from pydantic_ai.exceptions import ModelHTTPError
from pydantic_ai.messages import BinaryContent, ModelMessagesTypeAdapter
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
from pydantic_ai.providers.anthropic import AnthropicProvider
from pydantic_ai.providers.openai import OpenAIProvider

from tests.adapters.pydantic_ai.agents import agent, turn
from tests.transcript.providers import Provider, check_anthropic, check_chat, check_responses
from tests.transcript.support import CARD, MARK, NOW, Stored, dropped, read, said
from turnlog import transcript
from turnlog.adapters.pydantic_ai import TurnlogConversationStore


@pytest.fixture
def chats(client):
    return TurnlogConversationStore("chats", client=client)


@pytest.fixture
async def stored(client, chats):
    await turn(chats, f"find {CARD}")
    await turn(chats, ["See", BinaryContent(b"\xff\xfe" * 4, media_type="image/png")])
    return Stored(client, "chats")


async def test_it_reads_as_a_conversation(chats, stored):
    assert said(stored.messages) == [
        ("user", f"find {CARD}"),
        ("assistant", "", ("find", {"what": CARD})),
        ("tool", f'{{"found":"{CARD}"}}'),
        ("assistant", "Seen 3"),
        ("user", "See"),
        ("assistant", "Seen 5"),
    ]
    assert stored.messages[1].reasoning == f"About {CARD}"
    assert stored.messages[4].media[0].source == "data:image/png;base64,//7//v/+//4="
    loaded = await chats.load("chat")
    (used,) = transcript.usage(stored.messages).values()
    assert used.input_tokens == loaded.usage.input_tokens > 0
    dumped = ModelMessagesTypeAdapter.dump_python(loaded.messages, mode="json")
    assert said(read(*dumped)) == said(stored.messages)


async def approved_refund(chats):
    paused = await turn(chats, f"refund München & 東京 & {CARD}")
    await turn(chats, None, deferred_tool_results=paused.output.build_results(approve_all=True))


def own_view(messages):
    for message in messages:
        if message.kind == "response":
            calls = ((call.tool_name, call.args_as_dict()) for call in message.tool_calls)
            yield "assistant", message.text or "", *calls
            continue
        for part in message.parts:
            is_result = part.part_kind == "tool-return"
            yield ("tool", part.model_response_str()) if is_result else ("user", part.content)


async def test_a_run_with_an_approval_and_a_branch_reads_as_the_agent_has_it(chats, stored):
    await chats.branch("chat", at=4, expected_revision=(await chats.read_record("chat")).revision)
    await approved_refund(chats)

    seen = said(stored.messages)
    assert seen == list(own_view((await chats.load("chat")).messages))
    assert [each[0] for each in seen[4:]] == ["user", "assistant", *["tool"] * 3, "assistant"]


async def test_a_branch_that_was_left_is_marked_until_it_is_taken_again(chats, stored):
    first = await chats.read_record("chat")
    await chats.branch("chat", at=4, expected_revision=first.revision)
    revision = (await turn(chats, "Instead")).conversation.revision
    assert dropped(stored.messages) == [("abandoned", "See"), ("abandoned", "Seen 5")]

    await chats.branch("chat", from_entry=first.head_id, expected_revision=revision)
    assert dropped(stored.messages) == [("abandoned", "Instead"), ("abandoned", "Seen 5")]

    stored.keep(4)
    assert (await chats.read_record("chat")).branches == []
    assert (await turn(chats, "Again")).output == "Seen 5"


async def test_redacted_text_is_gone_and_an_approval_still_waits(chats, stored):
    await turn(chats, f"refund {CARD}")
    redaction = transcript.redact_text(stored.items, CARD)
    stored.redact(redaction)

    assert not stored.holds(CARD)
    assert not redaction.remaining
    loaded = await chats.load("chat")
    assert loaded.messages[1].parts[0].signature is None
    approved = loaded.deferred_tool_requests.build_results(approve_all=True)
    done = await turn(chats, None, deferred_tool_results=approved)
    assert done.all_messages()[-2].parts[0].content == f"Refunded {MARK}"


@pytest.mark.parametrize("whole_items", [False, True])
@pytest.mark.parametrize(
    ("model", "provider", "check"),
    [
        (OpenAIChatModel, OpenAIProvider, lambda sent: check_chat(sent["messages"])),
        (OpenAIResponsesModel, OpenAIProvider, lambda sent: check_responses(sent["input"])),
        (AnthropicModel, AnthropicProvider, lambda sent: check_anthropic(sent["messages"])),
    ],
)
async def test_providers_take_what_is_sent_after_a_redaction(
    chats, stored, model, provider, check, whole_items
):
    await approved_refund(chats)
    for item in stored.items if whole_items else ():
        stored.redact_item(item.id)
    stored.redact_text(CARD)
    with Provider() as server, pytest.raises(ModelHTTPError):
        await turn(
            chats, "Again", model=model("m", provider=provider(api_key="k", base_url=server.url))
        )
    (sent,) = server.requests
    check(sent)
    assert (CARD in str(sent), MARK in str(sent), "find" in str(sent)) == (False, True, True)


@pytest.mark.parametrize("text", ["20", "0", "find", "user", "request", "kind", "image", "usage"])
async def test_text_that_is_also_in_the_shape_leaves_it_usable(chats, stored, text):
    stored.redact(transcript.redact_text(stored.items, text))

    assert len((await turn(chats, "Again")).all_messages()) == 8


async def test_every_item_has_a_stand_in(chats, stored):
    for at in range(6):
        stored.redact(transcript.redact_item(stored.items, stored.items[at].id))

    assert not any(map(stored.holds, (CARD, "Seen", "image/png")))
    assert transcript.unpaired(stored.messages) == ([], [])
    assert (await turn(chats, "Again")).output == "Seen 7"


async def test_a_fork_and_a_pop_keep_calls_with_their_results(client, chats, stored):
    last = transcript.fork_point(stored.items, stored.items[1].id)
    client.fork_session("chats", "chat", "fork", up_to_item_id=last)
    assert (await chats.load("fork", scope="ann")).messages[-1].parts[0].part_kind == "tool-return"
    assert (await turn(chats, "Again", "fork")).output.startswith("Seen")

    stored.keep(3)
    assert transcript.pop_count(stored.items) == 2


async def test_an_added_message_is_seen_and_makes_an_older_copy_stale(chats, stored):
    await turn(chats, "refund the fare")
    stored.append(*(item for _, item in transcript.closing_items(stored.items, NOW)))
    older = await chats.load("chat")
    assert older.deferred_tool_requests is None
    for role in ("assistant", "user", "assistant"):
        stored.append(transcript.new_message(stored.items, role, f"As {role}", NOW))

    with pytest.raises(ConversationConflict):
        await chats.save(await agent.run("Late", conversation=older))
    result = await turn(chats, "Again")
    assert result.output == "Seen 13"
    assert result.all_messages()[10].parts[0].content == "As user"


async def test_the_servers_tools_leave_it_usable(client, chats, stored):
    await turn(chats, "refund the fare")
    await chats.update("chat", title=f"Card {CARD}", metadata={"card": CARD})
    client.redact_text(*stored.where, CARD)
    for item in stored.items[-2:]:
        client.redact(*stored.where, item.id)
    record = await chats.read_record("chat")
    assert (record.title, record.metadata) == (f"Card {MARK}", {"card": MARK})
    assert not any(map(stored.holds, (CARD, "the fare")))

    client.close_calls(*stored.where)
    assert (await turn(chats, "Again")).all_messages()[-3].parts[0].outcome == "interrupted"
    client.fork_conversation(*stored.where, "fork", up_to_item_id=stored.items[5].id)
    assert (await turn(chats, "Again", "fork")).output == "Seen 7"
    client.clear(*stored.where)
    client.add_message(*stored.where, "Welcome", role="assistant")
    assert (await turn(chats, "Again")).all_messages()[0].parts[0].content == "Welcome"
