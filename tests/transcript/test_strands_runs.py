"""Real sessions of Strands', read and changed, which then go on."""

import json

import pytest
from strands.agent.conversation_manager import SlidingWindowConversationManager
from strands.models.anthropic import AnthropicModel
from strands.models.bedrock import BedrockModel
from strands.models.openai import OpenAIModel

from tests.adapters.strands.agents import approving, make, say
from tests.transcript.providers import check_anthropic, check_bedrock, check_chat
from tests.transcript.support import CARD, MARK, NOW, Stored, dropped, items_of, said
from turnlog import transcript
from turnlog.adapters.strands import TurnlogSessionManager

pytestmark = pytest.mark.filterwarnings("ignore:The conversation_manager parameter")


@pytest.fixture
def agent(client):
    def restarted(session_id="chat", window=40):
        manager = TurnlogSessionManager(session_id, store="chats", client=client)
        context = SlidingWindowConversationManager(window)
        return make(manager, agent_id="desk", conversation_manager=context)

    return restarted


@pytest.fixture
def stored(client, agent):
    say(agent(), f"find {CARD}")
    say(
        agent(),
        [{"text": "See"}, {"image": {"format": "png", "source": {"bytes": b"\xff\xfe" * 4}}}],
    )
    return Stored(client, "chats")


def test_it_reads_as_a_conversation(stored):
    assert said(stored.messages) == [
        ("user", f"find {CARD}"),
        ("assistant", "", ("find", {"what": CARD})),
        ("tool", f"Found {CARD}"),
        ("assistant", "Seen 3"),
        ("user", "See"),
        ("assistant", "Seen 5"),
    ]
    assert (stored.messages[1].reasoning, stored.messages[1].author) == (f"About {CARD}", "desk")
    assert stored.messages[4].media[0].source == "data:image/png;base64,//7//v/+//4="
    (used,) = transcript.usage(stored.messages).values()
    assert (used.input_tokens, used.output_tokens) == (15, 6)


def approved_refund(agent):
    paused = agent()(f"refund München & 東京 & {CARD}")
    say(agent(), approving(paused))


def own_view(messages):
    for message in messages:
        blocks = message["content"]
        results = [block["toolResult"] for block in blocks if "toolResult" in block]
        yield from (("tool", each["content"][0]["text"]) for each in results)
        uses = [block["toolUse"] for block in blocks if "toolUse" in block]
        text = "".join(block.get("text", "") for block in blocks)
        if not results:
            yield message["role"], text, *((each["name"], each["input"]) for each in uses)


def test_a_run_with_an_interrupt_and_a_window_reads_as_the_agent_has_it(client, agent, stored):
    approved_refund(agent)
    say(agent(window=6), "Danke")
    say(agent(), "ありがとう")

    seen = said(client.transcript(*stored.where, view="CURRENT", page_size=3))
    assert seen == said(stored.messages) == list(own_view(agent().messages))
    assert [each[0] for each in seen[:6]] == ["user", "assistant", *["tool"] * 3, "assistant"]
    assert dropped(stored.messages)[0] == ("compacted", f"find {CARD}")

    stored.keep(10)  # after which the agent has every message again
    assert len(agent().messages) == 10
    assert not dropped(stored.messages)


def test_redacted_text_is_gone_and_an_interrupt_still_waits(agent, stored):
    paused = agent()(f"refund {CARD}")
    redaction = transcript.redact_text(stored.items, CARD)
    stored.redact(redaction)

    assert not stored.holds(CARD)
    assert not redaction.remaining
    assert say(resumed := agent(), approving(paused)) == "Seen 9"
    assert resumed.messages[1]["content"][0] == {"text": f"About {MARK}"}
    assert f"Yes: {MARK}" in str(resumed.messages[-2])


@pytest.mark.parametrize("whole_items", [False, True])
def test_providers_take_what_is_sent_after_a_redaction(agent, stored, whole_items):
    approved_refund(agent)
    for item in stored.items if whole_items else ():
        stored.redact_item(item.id)
    stored.redact_text(CARD)
    resumed = agent()
    assert say(resumed, "Again") == "Seen 11"

    sent, unused = resumed.model.sent, {"api_key": "k", "base_url": "http://127.0.0.1:9"}
    assert (CARD in str(sent), MARK in str(sent), "toolUse" in str(sent)) == (False, True, True)
    check_chat(OpenAIModel.format_request_messages(sent))
    anthropic = AnthropicModel(client_args=unused, model_id="m", max_tokens=9)
    check_anthropic(anthropic.format_request(sent)["messages"])
    bedrock = BedrockModel(model_id="m", region_name="us-east-1", endpoint_url=unused["base_url"])
    check_bedrock(bedrock.format_request(sent))


@pytest.mark.parametrize("text", ["4", "find", "user", "text", "png", "desk", "Window", "count"])
def test_text_that_is_also_in_the_shape_leaves_it_usable(agent, stored, text):
    say(agent(window=4), "Trim")
    stored.redact(transcript.redact_text(stored.items, text))

    assert say(agent(), "Again") in ("Seen 5", "Seen 9")  # with the window, or else with all


def test_a_stand_in_covers_what_was_revised(agent, stored):
    revising = agent()
    revising.messages[2]["content"][0]["toolResult"]["content"] = [{"text": "Found 4111..."}]
    say(revising, "Shorter")
    assert ("system", "Found 4111...") in said(stored.messages)

    for at in range(6):
        stored.redact(transcript.redact_item(stored.items, stored.items[at].id))

    # A random ID may hold any digits.
    left = str([json.loads(item.data) | {"tracking_id": ""} for item in stored.items])
    assert not any(text in left for text in ("4111", "Seen 3", "png"))
    assert transcript.unpaired(transcript.read(stored.items)) == ([], [])
    assert say(agent(), "Again") == "Seen 9"


def test_a_fork_and_a_pop_leave_what_the_window_had_dropped(client, agent, stored):
    say(agent(window=4), "Trim")
    last = transcript.fork_point(stored.items, stored.items[1].id)
    client.fork_session("chats", "chat", "part", up_to_item_id=last)
    client.fork_session("chats", "chat", "whole")
    stored.keep(6)

    assert [len(agent(name).messages) for name in ("part", "whole", "chat")] == [3, 4, 6]
    assert say(agent("part"), "Again") == "Seen 4"


def test_an_added_message_is_seen_after_a_call_is_closed(agent, stored):
    say(agent(window=4), "Trim")
    agent()("refund the fare")
    stored.append(*(item for _, item in transcript.closing_items(stored.items, NOW)))
    stored.append(transcript.new_message(stored.items, "assistant", "It was refused", NOW))

    assert say(resumed := agent(), "Why?") == "Seen 9"
    assert resumed.model.sent[-2]["content"] == [{"text": "It was refused"}]


def test_calls_that_were_made_together_are_closed_by_one_message():
    uses = [{"toolUse": {"toolUseId": each, "name": "find", "input": {}}} for each in "ab"]
    asked = {"role": "assistant", "content": uses, "tracking_id": "t"}

    ((_, closing),) = transcript.closing_items(items_of(asked), NOW)

    assert transcript.unpaired(transcript.read(items_of(asked, closing.data))) == ([], [])


def test_the_servers_tools_leave_it_usable(client, agent, stored):
    agent()("refund the fare")
    client.redact_text(*stored.where, CARD)
    for item in stored.items[-2:]:
        client.redact(*stored.where, item.id)
    assert not any(map(stored.holds, (CARD, "the fare")))

    client.close_calls(*stored.where)
    assert say(agent(), "Again") == "Seen 10"
    client.fork_conversation(*stored.where, "fork", up_to_item_id=stored.items[5].id)
    assert say(agent("fork"), "Again") == "Seen 7"
    client.clear(*stored.where)
    client.add_message(*stored.where, "Welcome", role="assistant", author="desk")
    assert agent().messages[0]["content"] == [{"text": "Welcome"}]
