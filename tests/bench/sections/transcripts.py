"""A transcript's page, in a short session and a long one."""

from itertools import cycle, islice
from statistics import median

from langchain_core.messages import AIMessage, HumanMessage
from langgraph.checkpoint.base import empty_checkpoint

from tests.bench.host import STORE, InProcess
from tests.bench.results import Section, check, figure
from tests.bench.timing import timed
from turnlog.adapters.langgraph import TurnlogSaver

_PAGE, _ROUNDS, _BATCH = 20, 5, 10


async def transcripts(run):
    heads = [f"{end} page, {heat}" for end in ("Newest", "Oldest") for heat in ("cold", "warm")]
    rows = [[f"A page of {_PAGE} items, ms", "Oldest page, the first time", *heads]]
    for name, write in _WRITERS.items():
        for count in run.pick((30, 30_000), (30, 3000)):
            with InProcess({}, data=run.scratch / f"transcript-{name}-{count}") as host:
                write(host.client, cycle(run.conversations.texts), count)
                first = figure(_page_ms(host, False, True, rounds=1))
                times = [
                    figure(_page_ms(host, newest_first, cold))
                    for newest_first in (True, False)
                    for cold in (True, False)
                ]
            rows.append([f"{name}, {count:,} items", first, *times])
    return Section(tables=[rows])


def _page_ms(host, newest_first, cold, rounds=_ROUNDS):
    times = []
    for _ in range(rounds):
        if cold:
            host.forget()
        with timed(times):
            page = host.client.transcript_page(
                STORE, "s", newest_first=newest_first, page_size=_PAGE
            )
        check(any(each.role == "user" for each in page.messages), True, "The page")
    return median(times)


def _appending(item):
    def write(client, texts, count):
        client.create_session(STORE, "s", actor_id="a")
        roles = cycle(("user", "assistant"))
        items = map(item, range(count), roles, texts)
        while batch := list(islice(items, _BATCH)):
            client.append(STORE, "s", batch)

    return write


def _chat(_, role, text):
    return {"role": role, "content": text}


def _adk(number, role, text):
    content = {"role": "user" if role == "user" else "model", "parts": [{"text": text}]}
    return {"author": role, "invocationId": f"i{number // 2}", "content": content}


def _langgraph(client, texts, count):
    """A checkpoint for each message, of a graph that keeps the newest ten."""
    saver, messages = TurnlogSaver(store=STORE, client=client), []
    config = {"configurable": {"thread_id": "s", "checkpoint_ns": ""}}
    for step, kind in zip(range(count), cycle((HumanMessage, AIMessage))):
        messages = [*messages[-9:], kind(next(texts), id=f"m{step}")]
        versions = {"messages": step + 1}
        values = {"channel_values": {"messages": messages}, "channel_versions": versions}
        config = saver.put(config, empty_checkpoint() | values, {"step": step}, versions)
    check(client.get_session(STORE, "s").item_count, count, "The thread's length")


_WRITERS = {"OpenAI": _appending(_chat), "ADK": _appending(_adk), "LangGraph": _langgraph}
