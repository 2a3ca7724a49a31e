"""What should not grow: the calls that a turn waits for, a thread's load, and a list's page."""

import time
from itertools import islice
from statistics import mean, median

from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage
from langgraph.graph import START, MessagesState, StateGraph

from tests.bench import peers
from tests.bench.host import STORE, InProcess
from tests.bench.ours import turnlog
from tests.bench.results import Section, figure
from tests.bench.timing import timed
from tests.support.tables import WatchedTable
from turnlog import Client
from turnlog.adapters.langgraph import TurnlogSaver

_DELAY_SECONDS = 0.005
_KEPT_MESSAGES = 10
_ROUNDS = 7


async def growth(run):
    return Section(tables=[await _waits(run), _thread_loads(run), _first_pages(run)])


async def _waits(run):
    """The time that a delay in each table call adds to a turn, counted in such delays."""
    rows = [["Table calls in sequence, with 5 ms added to each", "Mean of a turn", "Target"]]
    turns = list(islice(run.conversations.turns(), run.pick(200, 40)))
    for label, model_seconds in (("The model answers within 2 s", 0), ("It takes longer", 3)):
        means, delays = [], []
        for delay in (0, _DELAY_SECONDS):
            with InProcess({}, data=run.scratch / f"waits-{model_seconds}-{delay}") as host:
                table = host.service.table = WatchedTable(host.service.table)
                host.client.transport._open.get().dispatcher._inline = None  # as if remote

                def wait(*_, delay=delay, delays=delays):
                    with timed(delays if delay else []):
                        time.sleep(delay)

                table.before = wait
                means.append(await _mean_turn(host, turns, model_seconds))
        rows.append([label, figure((means[1] - means[0]) / mean(delays)), "2.1"])
    return rows


async def _mean_turn(host, turns, model_seconds):
    side, times = turnlog(host, "OpenAI Agents"), []
    await side.start(turns[:1])
    for turn in turns[1:]:
        side.pause()
        side.settle()
        items = side.prepared(turn)
        with timed(times):
            await side.load()
            host.advance(model_seconds)
            await side.append(items)
    await side.verify_stored()
    return mean(times)


def _thread_loads(run):
    """A graph that trims its messages, so its state stays small while its history grows."""

    def answer(state):
        dropped = state["messages"][: -_KEPT_MESSAGES + 1]
        return {"messages": [*(RemoveMessage(id=each.id) for each in dropped), AIMessage("Yes.")]}

    builder = StateGraph(MessagesState).add_node(answer).add_edge(START, "answer")
    rows = [["Cold load of a trimmed LangGraph thread, ms", "Turnlog", "SqliteSaver"]]
    (folder := run.scratch / "threads").mkdir()
    config, done = {"configurable": {"thread_id": "t"}}, 0
    with InProcess({}, data=folder) as host:

        def ours():
            host.forget()
            return TurnlogSaver(
                store=STORE, client=Client(token="", transport=host.client.transport)
            )

        makers = ours, lambda peer=peers.on_sqlite(folder)["LangGraph"]: peer.make("t")  # noqa: B008
        for turns in run.pick((15, 1500), (15, 150)):
            row = [f"{turns:,} turns"]
            for make in makers:
                graph, times = builder.compile(checkpointer=make()), []
                for text in run.conversations.texts[done:turns]:
                    graph.invoke({"messages": [HumanMessage(text)]}, config)
                for _ in range(_ROUNDS):
                    saver = make()
                    with timed(times):
                        found = saver.get_tuple(config)
                assert len(found.checkpoint["channel_values"]["messages"]) == _KEPT_MESSAGES
                row.append(figure(median(times)))
            rows, done = [*rows, row], turns
    return rows


def _first_pages(run):
    rows = [["First page of 10 by activity, ms", "All active just now", "Active 5 s apart"]]
    for count in run.pick((100, 1000, 10_000), (100, 1000)):
        row = [f"{count:,} sessions"]
        for gap in (0, 5):
            with InProcess({}, data=run.scratch / f"pages-{count}-{gap}") as host:
                for number in range(count):
                    host.advance(gap)
                    host.client.create_session(STORE, f"s{number}", actor_id=f"a{number % 50}")
                times = []
                for _ in range(_ROUNDS):
                    with timed(times):
                        newest = next(host.client.list_sessions(STORE, page_size=10))
                assert newest.session_id == f"s{count - 1}"
            row.append(figure(median(times)))
        rows.append(row)
    return rows
