"""Real graphs, with a new saver wherever a process would restart."""

import operator
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated, TypedDict

import pytest
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, Send, interrupt

from tests.adapters.langgraph.graphs import STATES, agent, asking, chat, say, texts, thread
from tests.support.clients import connect
from turnlog.adapters.langgraph import TurnlogSaver

pytestmark = pytest.mark.filterwarnings("ignore:create_react_agent")
any_channel = pytest.mark.parametrize("state", STATES.values(), ids=STATES)


async def test_an_agent_with_tools_goes_on_after_a_restart(server):
    def restarted():
        return agent(TurnlogSaver(store="graphs", client=connect(server)))

    say(restarted(), "A1")
    await restarted().ainvoke(asking("B2"), thread())

    assert texts(restarted()) == [
        *("A1", "", "A1 shipped", "A1 shipped after 3"),
        *("B2", "", "B2 shipped", "B2 shipped after 7"),
    ]


@any_channel
@pytest.mark.parametrize("durability", ["async", "exit"])
def test_edits_removals_and_forks_match_langgraphs_own_saver(new_saver, state, durability):
    def history(make_saver):
        graph = chat(make_saver(), state)
        say(graph, "a", "b", "c", durability=durability)
        earlier = graph.get_state(thread()).config
        graph.update_state(thread(), {"messages": [HumanMessage("edited", id="b")]})
        graph.update_state(thread(), {"messages": [RemoveMessage("a")]})
        say(chat(make_saver(), state), "d", durability=durability)
        say(graph, "fork", config=earlier, durability=durability)
        return [
            ([m.content for m in s.values["messages"]], s.next, s.metadata["step"])
            for s in chat(make_saver(), state).get_state_history(thread())
        ]

    in_memory = InMemorySaver()
    ours = history(new_saver)

    assert ours == history(lambda: in_memory)
    assert ours[0][0] == ["a", "re a", "b", "re b", "c", "re c", "fork", "re fork"]
    assert ["re a", "edited", "re b", "c", "re c", "d", "re d"] in [each[0] for each in ours]


def test_a_message_edited_in_place_is_stored_as_edited(new_saver):
    def shout(state):
        state["messages"][0].content += "!"
        return {"messages": [AIMessage("ok")]}

    def graph():
        return (
            StateGraph(MessagesState).add_node(shout).add_edge(START, "shout").compile(new_saver())
        )

    say(graph(), "a", "b", durability="sync")

    assert texts(graph()) == ["a!!", "ok", "b", "ok"]


def test_no_edit_of_a_loaded_message_reaches_another_load(saver):
    graph = chat(saver)
    usual = AIMessage("a", id="1", response_metadata={"n": [1]})
    unusual = AIMessage("b", id="2", own_field=2)
    for sent in ([usual], [unusual]):
        graph.update_state(thread(), {"messages": sent})
    for _ in range(3):
        loaded = graph.get_state(thread()).values["messages"]
        assert loaded == [usual, unusual]
        loaded[0].response_metadata["n"].append(2)
        loaded[0].added = loaded[0].content = loaded[1].own_field = "edited"


async def test_an_interrupt_in_a_subgraph_resumes_after_a_restart(new_saver):
    def ask(state):
        return {"messages": [AIMessage(f"{interrupt('sure?')} {interrupt('really?')}")]}

    def graph():
        inner = StateGraph(MessagesState).add_node(ask).add_edge(START, "ask").compile()
        outer = StateGraph(MessagesState).add_node("inner", inner).add_edge(START, "inner")
        return outer.compile(new_saver())

    await graph().ainvoke(asking("refund"), thread())
    [task] = (await graph().aget_state(thread(), subgraphs=True)).tasks
    assert (task.state.next, task.interrupts[0].value) == (("ask",), "sure?")
    second = graph().invoke(Command(resume="yes"), thread())
    await graph().ainvoke(Command(resume="quite"), thread())

    assert second["__interrupt__"][0].value == "really?"
    assert texts(graph()) == ["refund", "yes quite"]


def test_tasks_that_finished_before_a_failure_do_not_run_again(new_saver):
    class State(TypedDict):
        done: Annotated[list, operator.add]

    runs, broken = [], {7}

    def work(number):
        if number in broken:
            raise OSError
        runs.append(number)
        return {"done": [number]}

    def graph():
        builder = StateGraph(State).add_node(work)
        builder.add_conditional_edges(START, lambda _: [Send("work", n) for n in range(8)])
        return builder.compile(new_saver())

    with pytest.raises(OSError):  # noqa: PT011
        graph().invoke({"done": []}, {**thread(), "max_concurrency": 1})
    broken.clear()

    assert graph().invoke(None, thread())["done"] == runs == list(range(8))


@any_channel
def test_concurrent_runs_on_one_thread_each_keep_a_whole_branch(new_saver, state):
    say(chat(new_saver(), state), "start")
    start = chat(new_saver(), state).get_state(thread()).config
    savers = [new_saver(), new_saver(), new_saver()] * 2

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda n: say(chat(savers[n], state), f"w{n}", config=start), range(6)))

    for saver in (savers[0], new_saver()):
        states = chat(saver, state).get_state_history(thread())
        ends = [[m.content for m in s.values["messages"]] for s in states if not s.next]
        for n in range(6):
            assert ["start", "re start", f"w{n}", f"re w{n}"] in ends


def test_a_lost_reply_stores_each_checkpoint_once(sqlite_server, new_saver):
    client = connect(sqlite_server)
    graph = chat(TurnlogSaver(store="graphs", client=client))
    say(graph, "a")
    client.transport.replies_to_lose = 3

    say(graph, "b", "c")

    assert not client.transport.replies_to_lose
    assert texts(chat(new_saver())) == ["a", "re a", "b", "re b", "c", "re c"]
    assert len(list(new_saver().list(thread()))) == 9
