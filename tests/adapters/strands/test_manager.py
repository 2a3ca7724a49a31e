"""Real agents and graphs on the session manager."""

import pytest
from strands.agent.conversation_manager import (
    SlidingWindowConversationManager,
    SummarizingConversationManager,
)
from strands.hooks import BeforeInvocationEvent
from strands.multiagent import GraphBuilder, Swarm
from strands.types.exceptions import SessionException

from tests.adapters.strands.agents import approving, make, say
from tests.support.clients import bound_client, connect, costs_of_turns
from tests.support.tables import all_text
from turnlog.adapters.strands import TurnlogSessionManager
from turnlog.errors import DeniedError

pytestmark = pytest.mark.filterwarnings("ignore:The conversation_manager parameter")


def test_an_agent_goes_on_after_a_restart(server):
    def restarted():
        return make(TurnlogSessionManager("chat", store="chats", client=connect(server)))

    say(first := restarted(), "find my bag")
    second = restarted()
    assert (second.messages, second.state.get()) == (first.messages, {"found": "my bag"})

    paused = second("refund the fare")
    assert say(third := restarted(), approving(paused)) == "Seen 7"
    assert third.messages[-2]["content"][0]["toolResult"]["content"] == [{"text": "Yes: the fare"}]
    assert say(restarted(), "Thanks") == "Seen 9"


@pytest.mark.slow
@pytest.mark.parametrize("window", [None, 6])
async def test_a_turn_costs_the_same_at_any_length(sqlite_server, client, window):
    async def turn(number):
        context = {"context_manager": False}
        if window:
            context = {"conversation_manager": SlidingWindowConversationManager(window)}
        agent = make(TurnlogSessionManager("chat", store="chats", client=client), **context)
        await agent.invoke_async(f"Question {number}")

    early, late = await costs_of_turns(sqlite_server, client.transport, turn)

    assert late[0] < 1.1 * early[0]
    assert late[1] < 1.3 * early[1]
    assert client.get_session("chats", "chat").item_count == 400


def test_a_context_that_is_known_to_be_whole_loads_in_one_request(client):
    def restarted():
        manager = TurnlogSessionManager("chat", store="chats", client=client)
        return make(manager, conversation_manager=SlidingWindowConversationManager(4))

    say(restarted(), "One")
    say(restarted(), "Two")
    client.transport.requests.clear()
    agent = restarted()
    assert len(client.transport.requests) == 1

    say(agent, "Three")
    assert len(agent.messages) == 4
    assert restarted().messages == restarted().messages == agent.messages
    client.delete_session("chats", "chat")
    assert restarted().messages == []


def test_a_summary_is_restored_and_the_messages_stay_stored(client, restarted):
    def summarizing():
        manager = SummarizingConversationManager(0.5, preserve_recent_messages=2)
        return make(restarted(), conversation_manager=manager)

    agent = summarizing()
    for number in range(4):
        say(agent, f"Question {number}")
    agent.conversation_manager.reduce_context(agent)
    say(agent, "After")

    assert len(agent.messages) == 7
    assert summarizing().messages == agent.messages
    assert "Question 0" in str(client.history("chats", "chat").values)


async def test_what_a_context_manager_offloaded_can_be_fetched_after_a_restart(restarted):
    long = "needle " * 4000
    await (first := make(restarted(), context_manager="auto")).invoke_async(f"find {long}")
    for _ in range(3):
        await first.invoke_async("Thanks")
    second = make(restarted(), context_manager="auto")

    assert "offloaded" in str(second.messages)
    assert second.messages == first.messages
    archived = await second.context_manager.archive.take_snapshot()
    assert f"Found {long}" in str(archived)
    assert archived == await first.context_manager.archive.take_snapshot()


def test_what_a_guardrail_redacts_leaves_the_table(sqlite_server, restarted):
    say(agent := make(restarted()), "forbidden words")
    say(agent, "Sorry")
    sqlite_server.settle()

    assert b"forbidden words" not in all_text(sqlite_server.table)
    assert agent.messages[0]["content"] == [{"text": "Blocked"}]
    assert make(restarted()).messages == agent.messages
    assert restarted().client.get_session("chats", "chat").item_count == 4


def test_agents_share_a_session_and_keep_their_own_messages(client, restarted):
    manager = restarted(title="Lost bag")
    agents = [make(manager, agent_id=name) for name in ("desk", "desk:state")]
    for prompt in ("find one", "Two"):
        for agent in agents:
            say(agent, f"{prompt} {agent.agent_id}")
    assert client.get_session("chats", "chat").display_name == "Lost bag"
    client.update_session("chats", "chat", display_name="Renamed")

    for agent in agents:
        assert say(agent, "Three") == "Seen 7"
        again = make(restarted(), agent_id=agent.agent_id)
        assert (again.messages, again.state.get()) == (agent.messages, agent.state.get())
    with pytest.raises(SessionException, match="already serves"):
        make(manager, agent_id="desk")


@pytest.mark.parametrize("change", ["turn", "first turn", "clear", "redact", "erase"])
def test_an_agent_that_is_out_of_date_writes_nothing(sqlite_server, client, restarted, change):
    stale = make(restarted(actor_id="ann"))
    if change != "first turn":
        say(stale, "Hello")
    if change == "clear":
        client.clear("chats", "chat")
    elif change == "redact":
        client.redact("chats", "chat", client.tail("chats", "chat", 2)[0].item_id)
    elif change == "erase":
        client.erase_actor("ann")
    else:
        say(make(restarted(actor_id="ann")), "Meanwhile")

    for _ in range(2):
        with pytest.raises(SessionException, match="changed or deleted"):
            say(stale, "Too late")
    assert b"Too late" not in all_text(sqlite_server.table)


def test_a_lost_reply_stores_a_message_once(client, restarted):
    say(agent := make(manager := restarted()), "Hello")
    manager.client.transport.replies_to_lose = 1
    say(agent, "Again")
    client.update_session("chats", "chat", display_name="Renamed")
    say(agent, "More")

    assert make(restarted()).messages == agent.messages
    assert client.get_session("chats", "chat").item_count == 6


@pytest.mark.parametrize(
    ("settings", "run", "owner"),
    [
        ({}, {"invocation_state": {"user_id": 42}}, "42"),
        ({"state": {"user_id": "ann"}}, {}, "ann"),
        ({"trace_attributes": {"user.id": "ann"}}, {}, "ann"),
        ({}, {}, "default"),
    ],
)
def test_the_owner_is_the_user_that_the_app_names(client, restarted, settings, run, owner):
    say(make(restarted(), **settings), "Hello", **run)

    assert client.get_session("chats", "chat").actor_id == owner


async def test_another_actors_session_is_refused(sqlite_server, client, restarted):
    anns = bound_client(sqlite_server, "ann", "chats")
    await make(TurnlogSessionManager("chat", store="chats", client=anns)).invoke_async("Hello")

    with pytest.raises(DeniedError):
        make(restarted(actor_id="bob"))
    with pytest.raises(DeniedError):
        await restarted(actor_id="bob").delete_session()
    await restarted(actor_id="ann").delete_session()
    assert list(client.list_sessions("chats")) == []


def test_a_graph_goes_on_from_an_interrupt_after_a_restart(client, restarted):
    def graph():
        builder = GraphBuilder()
        builder.add_node(make(None), "desk")
        builder.add_node(make(None), "notes")
        builder.add_edge("desk", "notes")
        return builder.set_max_node_executions(5).set_session_manager(restarted()).build()

    paused = graph()("refund the fare", {"user_id": "ann"})
    done = graph()(approving(paused))

    assert {name: str(each.result).strip() for name, each in done.results.items()} == {
        "desk": "Seen 3",
        "notes": "Seen 1",
    }
    assert client.get_session("chats", "chat").actor_id == "ann"


def test_a_swarm_goes_on_from_an_interrupt_after_a_restart(restarted):
    def swarm():
        agent = make(None, name="desk")
        agent.hooks.add_callback(BeforeInvocationEvent, ask_plainly)
        return Swarm([agent], session_manager=restarted())

    def ask_plainly(event):
        if event.messages:  # a swarm wraps the task in words of its own
            event.messages[0]["content"] = [{"text": "refund the fare"}]

    paused = swarm()("Help")
    done = swarm()(approving(paused))

    assert str(done.results["desk"].result).strip() == "Seen 3"
