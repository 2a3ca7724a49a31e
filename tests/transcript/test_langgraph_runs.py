"""Real graphs, through Turnlog's saver and Databricks'."""

import operator
from base64 import b64encode
from typing import Annotated, TypedDict

import pytest
from databricks.sdk import WorkspaceClient
from databricks_agentkit.langgraph.session_store import DatabricksSessionStoreSaver
from langchain_core.messages import (
    AIMessage,
    HumanMessage,
    RemoveMessage,
    ToolMessage,
    convert_to_messages,
    convert_to_openai_messages,
)
from langchain_core.tools import tool
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer
from langgraph.func import entrypoint
from langgraph.graph import END, START, StateGraph, add_messages
from langgraph.graph.message import REMOVE_ALL_MESSAGES
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import Command, interrupt

from tests.adapters.langgraph.graphs import STATES, chat, say
from tests.transcript.providers import check_chat
from tests.transcript.support import CARD, MARK, NOW, Stored, dropped, said
from turnlog import transcript
from turnlog.adapters.langgraph import TurnlogSaver
from turnlog.errors import PreconditionError

CONFIG = {"configurable": {"thread_id": "t", "actor_id": "ann"}}
ROLES = {"human": "user", "ai": "assistant", "tool": "tool", "system": "system"}
PAY = f"Zahle {CARD} für München, 東京"
# A long text is stored in pieces of 512 characters, and this puts the card across two.
NOTES = "a" * 505 + CARD + "ü" * 3000


def slow(value):
    return pytest.param(value, marks=pytest.mark.slow)


@tool
def charge(card: str, city: str) -> str:
    """Charge a card."""
    answer = interrupt(f"{card}を使いますか") if city == "東京" else "ja"
    return f"{card} in {city}: {answer}"


class Desk:
    def __init__(self, saver, messages=STATES["plain"]):
        self.requests = []

        class State(messages):
            card: str
            notes: str

        builder = StateGraph(State).add_node("model", self._model)
        builder.add_node("tools", ToolNode([charge])).add_edge(START, "model")
        builder.add_conditional_edges("model", tools_condition).add_edge("tools", "model")
        self.graph = builder.compile(checkpointer=saver)

    def _model(self, state):
        self.requests.append(convert_to_openai_messages(list(state["messages"])))
        last = state["messages"][-1]
        usage = {"input_tokens": 10, "output_tokens": 2, "total_tokens": 12}
        used = {"usage_metadata": usage, "response_metadata": {"model_name": "m"}}
        if not last.content.startswith("Zahle"):
            return {"messages": [AIMessage(f"完了 {len(self.requests)}", **used)]}
        calls = [
            {"name": "charge", "args": {"card": CARD, "city": city}, "id": f"c{n}"}
            for n, city in enumerate(["東京", "München"])
        ]
        return {"messages": [AIMessage("", tool_calls=calls, **used)], "card": CARD, "notes": NOTES}

    def say(self, text, config=CONFIG):
        self.graph.invoke({"messages": [HumanMessage(text)]}, config)

    def pay(self):
        self.say(PAY)
        self.graph.invoke(Command(resume="はい"), CONFIG)


def own_view(graph, channel="messages"):
    return [
        (ROLES[m.type], m.content, *((c["name"], c["args"]) for c in getattr(m, "tool_calls", ())))
        for m in convert_to_messages(list(graph.get_state(CONFIG).values[channel]))
    ]


@pytest.fixture
def saver(client):
    return TurnlogSaver(store="graphs", client=client)


@pytest.fixture
def stored(client):
    return Stored(client, "graphs", "t")


@pytest.fixture(params=["plain", *map(slow, ["delta", "transcript", "databricks"])])
def desk(request, saver, client, sqlite_server):
    if request.param != "databricks":
        return Desk(saver, STATES[request.param])
    client.create_store("graphs")
    workspace = WorkspaceClient(
        host=sqlite_server.url,
        token=sqlite_server.token,
        auth_type="pat",
    )
    return Desk(DatabricksSessionStoreSaver("graphs", workspace_client=workspace))


def test_a_run_reads_as_the_graph_sees_it(desk, stored):
    desk.say(PAY)
    paused = stored.messages
    assert [each.text for each in paused if each.kind == "interrupt"] == [f"{CARD}を使いますか"]
    assert said(paused) == own_view(desk.graph)
    assert transcript.unpaired(paused) == ([], [])

    desk.graph.invoke(Command(resume="はい"), CONFIG)
    desk.say("Danke")
    messages = stored.messages
    assert said(messages) == own_view(desk.graph)
    assert len(said(messages)) == 7
    assert dropped(messages) == []
    assert [each.state for each in messages if each.state] == [{"card": CARD, "notes": NOTES}]
    results = {each.result.call_id: each.item_id for each in messages if each.result}
    assert {call.id: call.result_item_id for each in messages for call in each.calls} == results
    assert list(transcript.usage(messages).values()) == [transcript.Usage("m", 30, 6)]
    assert transcript.first_message(stored.items) == PAY


def test_a_card_is_redacted_and_the_graph_goes_on(desk, stored):
    desk.pay()
    before = own_view(desk.graph)
    assert stored.holds(CARD)
    assert stored.redact_text(CARD).remains == []

    assert not stored.holds(CARD)
    assert repr(own_view(desk.graph)) == repr(before).replace(CARD, MARK)
    assert desk.graph.get_state(CONFIG).values["notes"] == NOTES.replace(CARD, MARK)
    assert CARD not in repr(list(desk.graph.get_state_history(CONFIG)))
    desk.say("Danke")
    check_chat(desk.requests[-1], count=6)


def test_base64_is_found_in_a_text_that_is_stored_in_pieces(saver, stored):
    def notes(card, lead=b""):
        return "See " + b64encode(lead + b"." * 2000 + card.encode() + b"." * 2000).decode()

    graph = Desk(saver).graph
    graph.update_state(CONFIG, {"notes": notes(CARD)}, "tools")
    assert stored.redact_text(CARD).remains == []
    assert graph.get_state(CONFIG).values["notes"].rstrip("=") == notes(MARK).rstrip("=")
    graph.update_state(CONFIG, {"notes": notes(CARD, b"\xff")}, "tools")
    assert [each.kind for each in stored.redact_text(CARD).remains] == ["item"]


def test_a_paused_graph_is_redacted_and_resumed(desk, stored):
    desk.say(PAY)
    stored.redact_text(CARD)
    desk.graph.invoke(Command(resume="はい"), CONFIG)
    assert own_view(desk.graph)[2] == ("tool", f"{MARK} in 東京: はい")


@pytest.mark.parametrize("word", ["e", *map(slow, ["messages", "model", "0"])])
def test_redacting_a_word_of_the_graphs_own_leaves_it_running(saver, stored, word):
    desk = Desk(saver)
    desk.pay()
    stored.redact_text(word, "x")
    desk.say("Danke")
    check_chat(desk.requests[-1], count=6)


def test_a_redacted_item_takes_its_copies_along(desk, stored):
    desk.say("Geheimnis")
    desk.pay()
    stored.redact_item(stored.item_with("Geheimnis"))
    assert not stored.holds("Geheimnis")
    assert own_view(desk.graph)[0] == ("user", MARK)
    assert own_view(desk.graph)[2] == ("user", PAY)

    order = [item.id for item in stored.items]
    for position in {order.index(m.item_id) for m in stored.messages if m.kind != "bookkeeping"}:
        items = stored.items
        stored.redact_item(items[position].id)
    assert not stored.holds(CARD)
    desk.say("Danke")
    check_chat(desk.requests[-1], count=8)


def test_time_travel_abandons_what_followed(desk, stored):
    desk.say("eins")
    back = desk.graph.get_state(CONFIG).config
    desk.say("zwei")
    desk.say("drei", back)
    assert said(stored.messages) == own_view(desk.graph)
    assert dropped(stored.messages) == [("abandoned", "zwei"), ("abandoned", "完了 2")]


def test_removed_and_edited_messages_are_marked(desk, stored):
    desk.say("eins")
    desk.say("zwei")
    first, answer, *_ = desk.graph.get_state(CONFIG).values["messages"]
    edited = answer.model_copy(update={"content": "geändert"})
    desk.graph.update_state(CONFIG, {"messages": [RemoveMessage(first.id), edited]})
    assert said(stored.messages) == own_view(desk.graph)
    assert dropped(stored.messages) == [("removed", "eins"), ("removed", "完了 1")]
    assert list(transcript.usage(stored.messages).values()) == [transcript.Usage("m", 20, 4)]

    last = desk.graph.get_state(CONFIG).values["messages"][-1]
    summary = [RemoveMessage(REMOVE_ALL_MESSAGES), HumanMessage("Kurz"), last]
    desk.graph.update_state(CONFIG, {"messages": summary})
    assert said(stored.messages) == [("user", "Kurz"), ("assistant", "完了 2")]


@pytest.mark.parametrize("channel", ["messages", slow("history")])
def test_plain_dicts_that_repeat_are_all_there(saver, stored, channel):
    state = TypedDict("State", {channel: Annotated[list, operator.add]})
    builder = StateGraph(state).add_edge(START, "answer")
    builder.add_node("answer", lambda _: {channel: [{"role": "assistant", "content": "ja"}]})
    graph = builder.compile(checkpointer=saver)
    for turn in range(25):
        asked = {"role": "user", "content": "ja"} if turn % 5 else ("user", "東京")
        graph.invoke({channel: [asked]}, CONFIG)
    assert said(stored.messages) == own_view(graph, channel)
    assert (len(said(stored.messages)), dropped(stored.messages)) == (50, [])


@pytest.mark.parametrize("state", [slow("plain"), "delta", slow("transcript")])
@pytest.mark.parametrize("durability", ["async", slow("exit")])
def test_a_long_thread_reads_the_same_before_and_after_pruning(saver, stored, state, durability):
    graph = chat(saver, STATES[state])
    say(graph, *map(str, range(13)), config=CONFIG, durability=durability)
    assert (said(stored.messages), dropped(stored.messages)) == (own_view(graph), [])
    saver.prune(["t"])
    say(graph, "danach", config=CONFIG)
    assert (said(stored.messages), dropped(stored.messages)) == (own_view(graph), [])


def test_a_fork_at_any_item_goes_on(saver, client, stored):
    desk = Desk(saver)
    desk.pay()
    items = stored.items
    for number, item in enumerate(items):
        client.fork_conversation("graphs", "t", f"f{number}", up_to_item_id=item.id)
        config = {"configurable": {"thread_id": f"f{number}"}}
        if desk.graph.get_state(config).interrupts:
            desk.graph.invoke(Command(resume="はい"), config)
        desk.say("Danke", config)
        check_chat(desk.requests[-1])
    answer = stored.item_with("完了")
    assert transcript.fork_point(items, answer) == answer


def test_a_resumed_task_that_has_written_its_results_is_no_longer_a_pause(saver, stored):
    desk = Desk(saver)
    desk.say(PAY)
    paused, state = stored.items, desk.graph.get_state(CONFIG)
    # On a busy machine these do not share an item with the step's checkpoint.
    results = [ToolMessage("ja", tool_call_id=f"c{n}") for n in range(2)]
    saver.put_writes(state.config, [("messages", results)], state.tasks[0].id)
    written = stored.items
    desk.graph.update_state(state.config, {"messages": results}, as_node="tools")

    assert transcript.fork_point(written, written[-1].id) == paused[-1].id
    assert transcript.fork_point(stored.items, written[-1].id) == stored.items[-1].id
    assert stored.client.pop_step(*stored.where).item_count == len(paused)
    assert desk.graph.get_state(CONFIG).interrupts


def test_no_pop_leaves_a_call_unanswered(saver, stored):
    desk = Desk(saver)
    desk.pay()
    while stored.client.pop_step(*stored.where).item_count:
        state = desk.graph.get_state(CONFIG)
        assert state.interrupts or state.next != ("tools",)


@pytest.mark.parametrize("durability", ["async", "sync"])
def test_a_popped_answer_is_gone_from_the_graphs_state(saver, stored, durability):
    graph = chat(saver, STATES["plain"])
    say(graph, "eins", "zwei", config=CONFIG, durability=durability)
    before = own_view(graph)
    popped = said(stored.client.pop_step(*stored.where).messages)
    assert popped[-1] == before[-1]
    assert own_view(graph) in (before[:2], before[:3])  # one item may hold question and answer


def test_a_pop_leaves_the_earlier_steps_of_a_quick_loop(saver, stored):
    builder = StateGraph(STATES["plain"]).add_edge(START, "count")
    builder.add_node("count", lambda state: {"messages": [AIMessage(str(len(state["messages"])))]})
    builder.add_conditional_edges("count", lambda s: "count" if len(s["messages"]) < 9 else END)
    graph = builder.compile(checkpointer=saver)
    graph.invoke({"messages": [HumanMessage("los")]}, CONFIG, durability="sync")
    before = own_view(graph)
    stored.client.pop_step(*stored.where)
    assert own_view(graph) == before[:-1]


def test_an_entrypoint_reads_as_what_it_saves(saver, stored):
    @entrypoint(checkpointer=saver)
    def answer(asked, *, previous):
        messages = add_messages(previous or [], asked)
        reply = AIMessage(f"完了 {len(messages)}")
        return entrypoint.final(value=reply, save=add_messages(messages, reply))

    for text in ("eins", "zwei"):
        answer.invoke([{"role": "user", "content": text}], CONFIG)
    assert [text for _, text in said(stored.messages)] == ["eins", "完了 1", "zwei", "完了 3"]
    assert dropped(stored.messages) == []


def test_a_subgraphs_turns_are_shown_once_and_redacted_everywhere(saver, stored):
    desk = Desk(None)
    outer = StateGraph(STATES["plain"]).add_node("desk", desk.graph).add_edge(START, "desk")
    desk.graph = outer.compile(checkpointer=saver)
    desk.say(PAY)
    assert [each.kind for each in stored.messages].count("interrupt") == 1
    stored.redact_text(CARD)
    assert not stored.holds(CARD)
    desk.graph.invoke(Command(resume="はい"), CONFIG)
    assert (said(stored.messages), dropped(stored.messages)) == (own_view(desk.graph), [])
    assert len(own_view(desk.graph)) == 5


def test_redaction_keeps_a_removal_tied_to_its_message(saver, stored):
    graph = chat(saver, STATES["delta"])
    say(graph, "eins", config=CONFIG)
    graph.update_state(CONFIG, {"messages": [RemoveMessage("eins")]})
    stored.redact_text("e", "x")
    assert own_view(graph) == [("assistant", "rx xins")]


def test_a_checkpoint_that_shows_nothing_has_no_stand_in(saver, stored):
    Desk(saver).say("eins")
    items = [*stored.items, transcript.Item("last", NOW, b'{"langgraph": "plain"}')]
    with pytest.raises(PreconditionError, match="as text"):
        transcript.redact_item(items, "last")


def test_only_the_graph_can_add_a_message(saver, stored):
    Desk(saver).say("eins")
    with pytest.raises(PreconditionError, match="update_state"):
        stored.add("user", "zwei")


def test_a_thread_cannot_be_read_without_its_earlier_items(saver, stored):
    Desk(saver).say("eins")
    outline = transcript.Outline(from_start=False)
    assert said(outline.extend(stored.items[-1:])) == []
    assert (outline.needs, outline.sure_from) == ("all", None)


def test_large_state_is_whole_and_then_shows_what_it_gained(saver, stored):
    class State(STATES["plain"]):
        text: str
        rows: list
        files: dict

    graph = (
        StateGraph(State)
        .add_node("n", lambda _: {})
        .add_edge(START, "n")
        .compile(checkpointer=saver)
    )
    rows = [f"row {n} " * 20 for n in range(200)]
    first = {"text": "".join(rows)[:20_480], "rows": rows, "files": {"a": rows, "b": "x"}}
    graph.update_state(CONFIG, first, "n")
    more = {"text": first["text"] + "!", "rows": [*rows, "new"], "files": {"a": rows, "b": "y"}}
    graph.update_state(CONFIG, more, "n")
    assert [each.state for each in stored.messages if each.state] == [
        first,
        {
            "text": "(begins as before) !",
            "rows": ["(the first 200 as before)", "new"],
            "files": {"a": "(as before)", "b": "y"},
        },
    ]


def test_an_encrypted_thread_says_so(client, stored):
    class Reversing:
        def encrypt(self, data):
            return "reversed", data[::-1]

        def decrypt(self, _, data):
            return data[::-1]

    Desk(TurnlogSaver("graphs", client=client, serde=EncryptedSerializer(Reversing()))).pay()
    items = stored.items
    assert {each.kind for each in stored.messages} == {"encrypted"}
    redaction = transcript.redact_text(items, CARD)
    assert (redaction.changed, redaction.encrypted) == ({}, [item.id for item in items])
    assert transcript.fork_point(items, items[-1].id) == items[-1].id
    for refused in (transcript.fork_point, transcript.redact_item):
        with pytest.raises(PreconditionError, match="encrypted"):
            refused(items, items[0].id)
