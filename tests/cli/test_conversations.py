"""The commands that read and change a session as a conversation."""

import pytest
from langgraph.types import Command
from strands.agent.conversation_manager import SlidingWindowConversationManager

from tests.adapters.strands.agents import make
from tests.cli import test_restore
from tests.conversations.support import call, filled, output, texts, turn
from tests.conversations.test_compaction import SUMMARY, compact, marked
from tests.conversations.test_totals import answer
from tests.support.tables import all_text
from tests.transcript import test_adk_runs as adk
from tests.transcript import test_langgraph_runs as langgraph
from tests.transcript.providers import check_chat
from tests.transcript.support import CARD, MARK, Stored
from turnlog.adapters.langgraph import TurnlogSaver
from turnlog.adapters.strands import TurnlogSessionManager

SAID = {"role": "user", "content": f"Pay with {CARD}"}
disaster = test_restore.disaster


def test_a_text_is_redacted_and_its_remains_are_named(run, client):
    filled(client, [SAID], state={"user:card": CARD, "card": CARD})
    command = "session", "redact", "chats", "s"
    assert "1 item, state.card" in run(*command, "--text", CARD, status=1).err
    assert "Give an item" in run(*command, "--yes", status=1).err
    assert "Found the text in 1 item" in run(*command, "--text", CARD, "--dry-run").out
    assert run(*command, "--text", CARD, "--with", "****", "--yes").out == (
        "Redacted the text from 1 item, state.card.\nThe text remains in shared state: user:card\n"
    )
    assert "Pay with ****" in run("session", "list", "chats").out


def test_calls_are_checked_and_closed_and_a_message_is_added(run, client):
    filled(client, [turn(0), call("c")])
    assert "c of look" in run("session", "check", "chats", "s", status=1).out
    assert "no result" in run("session", "add", "chats", "s", "Hi", status=1).err
    run("session", "check", "chats", "s", "--repair")
    run("session", "check", "chats", "s")
    added = run("session", "add", "chats", "s", "Hi", "--assistant").out.strip()
    shown = run("session", "show", "chats", "s", "--last", 1).out
    assert shown.endswith(f"{added}\n    Hi\n\n")
    assert "turn 0" not in shown
    run("session", "pop", "chats", "s", "--yes")
    assert "-> look({})" in run("session", "pop", "chats", "s", "--yes").out
    assert texts(client.transcript("chats", "s")) == ["turn 0"]


def test_usage_is_a_table_with_a_total(run, client):
    filled(client, [answer(1, "a", 10), answer(2, "b", 20)])
    assert [line.split() for line in run("usage", "chats").out.splitlines()[1:]] == [
        ["2025-01-01", "ann", "a", "10", "1", "0", "0"],
        ["2025-01-02", "ann", "b", "20", "1", "0", "0"],
        ["Total", "30", "2", "0", "0"],
    ]
    assert len(run("usage", "chats", "--since", "2025-01-02", "--json").json()) == 1


def test_a_thread_is_shown_and_exported_in_words(run, client):
    langgraph.Desk(TurnlogSaver(store="chats", client=client)).pay()
    client.create_entry("session-stores/chats", actor_id="ann", path="/p", content="a\n# <img>")
    shown = run("session", "show", "chats", "t").out
    assert f"    {langgraph.PAY}\n" in shown
    assert "bookkeeping" not in shown
    assert "[bookkeeping]" in run("session", "show", "chats", "t", "--all").out
    document = run("actor", "export", "ann", "--markdown").out
    assert f"\n> {langgraph.PAY}\n" in document
    assert "\n### tool (charge), " in document
    assert "> a  \n> \\# \\<img\\>\n" in document


@pytest.mark.parametrize("stored_as", [str, str.encode])
def test_a_graphs_large_state_is_whole_in_the_document(run, client, stored_as):
    notes = " ".join(map(str, range(9000)))
    graph = langgraph.Desk(TurnlogSaver(store="graphs", client=client)).graph
    graph.update_state(langgraph.CONFIG, {"notes": stored_as(notes)}, "tools")
    assert notes in run("actor", "export", "ann", "--markdown").out


@pytest.mark.filterwarnings("ignore:The conversation_manager parameter")
def test_the_document_marks_what_a_window_has_dropped(run, client):
    manager = TurnlogSessionManager("s", store="chats", client=client, actor_id="ann")
    agent = make(manager, conversation_manager=SlidingWindowConversationManager(2))
    for text in ("One", "Two"):
        agent(text)
    assert run("actor", "export", "ann", "--markdown").out.count("compacted") == 2


def test_compacted_turns_survive_an_export_and_import(run, client, tmp_path):
    filled(client, map(turn, range(4)))
    compact(client, SUMMARY, turn(3))
    (file := tmp_path / "export").write_text(run("export", "chats").out)
    assert "\\[compacted\\]" in run("actor", "export", "ann", "--markdown").out
    before = marked(client)
    client.delete_session("chats", "s")
    for _ in range(2):
        run("import", "chats", file)
        assert marked(client) == before
        assert client.history("chats", "s").values == [SUMMARY, turn(3)]


class TestAfterARestore:
    @pytest.fixture
    def again(self, disaster):
        """Backs up, runs a change, and gives a client of the restored and mended table."""

        def again(change):
            disaster.back_up()
            change()
            restored = disaster.restore()
            assert CARD not in disaster.trail.read_text()
            assert CARD.encode() in all_text(disaster.table)
            disaster.reapply()
            assert CARD.encode() not in all_text(disaster.table)
            assert "none was needed" in disaster.reapply().out
            return restored

        return again

    def test_a_text_stays_out_of_items_and_fields(self, client, again):
        fields = {"display_name": CARD, "metadata": {"card": CARD, "team": "red"}}
        state = {"cards": {CARD: CARD, "n": 1}, CARD: 1, "other": "a" * 20}
        filled(client, [SAID, call("c"), output("c", CARD), turn(1)], state=state, **fields)
        restored = again(lambda: client.redact_text("chats", "s", CARD))
        assert texts(restored.transcript("chats", "s")) == [MARK, "", MARK, "turn 1"]
        session = restored.get_session("chats", "s", with_state=True)
        assert session.metadata == {"card": MARK, "team": "red"}
        assert session.state == {"cards": {MARK: MARK, "n": 1}, "other": "a" * 20}

    def test_a_text_stays_out_of_state_alone(self, client, again):
        filled(client, [turn(0)], state={"card": CARD})
        restored = again(lambda: client.redact_text("chats", "s", CARD))
        assert texts(restored.transcript("chats", "s")) == ["turn 0"]

    def test_redactions_and_pops_follow_items_through_a_compaction(self, client, again):
        filled(client, [SAID, turn(1), SAID, call("c"), output("c")])

        def change():
            compact(client, SUMMARY, SAID, call("c"), output("c"))
            client.pop_step("chats", "s")
            client.redact_text("chats", "s", CARD)

        assert texts(again(change).transcript("chats", "s")) == [MARK, "turn 1", MARK]

    @pytest.mark.parametrize("whole", [False, True])
    async def test_adk_goes_on(self, client, again, whole):
        await adk.Desk(client).say(adk.PAY)
        stored = Stored(client, "chats")

        def blank_all():
            for item in stored.items:
                stored.redact_item(item.id)

        restored = again(blank_all if whole else lambda: stored.redact_text(CARD))
        roles = [each[0] for each in await adk.Desk(restored).next_request()]
        assert roles == ["user", "assistant", "tool", "tool", "assistant"]

    @pytest.mark.parametrize("state", ["plain", *map(langgraph.slow, ["delta", "transcript"])])
    def test_a_paused_graph_goes_on(self, client, again, state):
        def desk(client):
            return langgraph.Desk(TurnlogSaver("chats", client=client), langgraph.STATES[state])

        desk(client).say("eins")
        desk(client).say(langgraph.PAY)
        restored = again(lambda: client.redact_text("chats", "t", CARD))
        assert not Stored(restored, "chats").holds(CARD)
        later = desk(restored)
        later.graph.invoke(Command(resume="はい"), langgraph.CONFIG)
        check_chat(later.requests[-1], count=6)
        assert later.requests[-1][0]["content"] == "eins"
        assert CARD not in repr(list(later.graph.get_state_history(langgraph.CONFIG)))
