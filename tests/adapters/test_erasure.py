"""Two users of an app that is written as its framework's manual has it. One is erased."""

from dataclasses import dataclass
from uuid import NAMESPACE_URL, uuid5

import pytest
from agents import Agent, Runner
from agents.testing import ScriptedModel, assistant_message
from google.adk.runners import Runner as AdkRunner
from langgraph.graph import START, MessagesState, StateGraph

from tests.adapters.adk.agents import root_agent, words
from tests.adapters.langgraph.graphs import thread
from tests.adapters.pydantic_ai.agents import turn
from tests.adapters.strands.agents import make
from tests.support.clients import connect
from tests.support.tables import all_text
from turnlog.adapters.adk import TurnlogArtifactService, TurnlogMemoryService, TurnlogSessionService
from turnlog.adapters.claude import TurnlogSessionStore
from turnlog.adapters.langgraph import TurnlogSaver, TurnlogStore
from turnlog.adapters.openai_agents import TurnlogSession
from turnlog.adapters.pydantic_ai import TurnlogConversationStore
from turnlog.adapters.strands import TurnlogSessionManager
from turnlog.adapters.tools import memory_tools

# Each app stores a user's text, and gives a function that reads all of that user's data.


@dataclass
class Context:
    user_id: str


def session_of(user):
    return str(uuid5(NAMESPACE_URL, user))


async def langgraph(client, user, text, config, context):
    addresses = [(("memories", user), "k"), ((user, "memories"), "k"), (("users",), user)]

    def note(state, runtime):
        for namespace, key in addresses:
            runtime.store.put(namespace, key, {"text": state["messages"][-1].content})

    store, config = TurnlogStore("notes", client=client), thread(session_of(user), **config)
    builder = StateGraph(MessagesState).add_node(note).add_edge(START, "note")
    graph = builder.compile(checkpointer=TurnlogSaver("graphs", client=client), store=store)
    await graph.ainvoke({"messages": [text]}, config, context=context)

    async def read():
        return [graph.get_state(config).values, *(store.get(*at).value for at in addresses)]

    return read


def langgraph_with_config(client, user, text):
    return langgraph(client, user, text, {"user_id": user}, None)


def langgraph_with_context(client, user, text):
    return langgraph(client, user, text, {}, Context(user))


async def adk(client, user, text):
    sessions = TurnlogSessionService("chats", client=client)
    memory = TurnlogMemoryService("notes", client=client)
    runner = AdkRunner(app_name="desk", agent=root_agent, session_service=sessions)
    own = {"app_name": "desk", "user_id": user}
    await sessions.create_session(**own, session_id="s", state={"user:said": text})
    async for _ in runner.run_async(user_id=user, session_id="s", new_message=words(text)):
        pass
    await memory.add_session_to_memory(await sessions.get_session(**own, session_id="s"))

    async def read():
        return [
            (await sessions.get_session(**own, session_id="s")).events,
            await sessions.get_user_state(**own),
            await memory.search_memory(**own, query=text),
        ]

    return read


async def openai_agents(client, user, text):
    session = TurnlogSession(f"chat-{user}", store="chats", client=client, actor_id=user)
    agent = Agent(name="desk", model=ScriptedModel([[assistant_message("Noted")]]))
    await Runner.run(agent, text, session=session)

    async def read():
        return [await session.get_items()]

    return read


async def claude(client, user, text):
    store = TurnlogSessionStore(store="chats", client=client, actor_id=user)
    main = {"project_key": f"-srv-{user}", "session_id": session_of(user)}
    keys = [main, {**main, "subpath": "subagents/agent-1"}]
    for key in keys:
        await store.append(key, [{"type": "user", "uuid": "u", "message": {"content": text}}])

    async def read():
        return [await store.load(key) for key in keys]

    return read


async def adk_artifacts(client, user, text):
    artifacts = TurnlogArtifactService("files", client=client)
    own = {"app_name": "desk", "user_id": user, "session_id": "s"}
    files = [own | {"filename": name} for name in (text, f"user:{user}")]
    for file in files:
        await artifacts.save_artifact(**file, artifact={"text": text}, custom_metadata={"of": user})

    async def read():
        return [await artifacts.load_artifact(**file) for file in files]

    return read


async def pydantic_ai(client, user, text):
    store, name = TurnlogConversationStore("chats", client=client), f"chat-{user}"
    await turn(store, f"refund {text}", name, user)
    await store.update(name, title=text, metadata={"about": text})
    fork = await store.fork(name, scope=user)

    async def read():
        return [await store.load(fork.conversation_id), *await store.list_conversations(scope=user)]

    return read


async def strands(client, user, text):
    def agent():
        return make(TurnlogSessionManager(f"chat-{user}", store="chats", client=client, title=text))

    await agent().invoke_async(f"find {text}", invocation_state={"user_id": user})

    async def read():
        return [agent().messages, agent().state.get()]

    return read


async def tools(client, user, text):
    remember, recall = memory_tools(store="notes", client=client, actor_id=user)
    remember("health", text)

    async def read():
        return [recall("health")]

    return read


@pytest.mark.parametrize(
    "app",
    [
        langgraph_with_config,
        langgraph_with_context,
        adk,
        openai_agents,
        claude,
        tools,
        adk_artifacts,
        pydantic_ai,
        strands,
    ],
)
async def test_no_row_holds_the_erased_user_and_the_other_keeps_everything(sqlite_server, app):
    client = connect(sqlite_server)
    await app(client, "user-erased", "has diabetes")
    read = await app(client, "user-kept", "plays the oboe")
    before = await read()
    assert all("plays the oboe" in str(part) for part in before)
    assert b"has diabetes" in all_text(sqlite_server.table)

    client.erase_actor("user-erased")
    sqlite_server.settle()

    stored = all_text(sqlite_server.table)
    assert b"diabetes" not in stored
    assert b"user-erased" not in stored
    assert await read() == before


def say_in_a_thread(client, user):
    builder = StateGraph(MessagesState).add_node("noop", lambda _: None).add_edge(START, "noop")
    graph = builder.compile(checkpointer=TurnlogSaver("chats", client=client))
    return graph.invoke({"messages": ["Hi"]}, thread("room", user_id=user))["messages"]


def say_to_a_strands_agent(client, user):
    agent = make(TurnlogSessionManager("room", store="chats", client=client))
    agent("Hi", invocation_state={"user_id": user})
    return [each for each in agent.messages if each["role"] == "user"]


@pytest.mark.parametrize("say", [say_in_a_thread, say_to_a_strands_agent])
def test_a_later_speakers_receipt_names_the_shared_session(sqlite_server, say):
    client = connect(sqlite_server)
    users = "ann", "bob", "ann", "cy", "bob"
    assert [len(say(client, user)) for user in users] == [1, 2, 3, 4, 5]
    for user in ("bob", "cy"):
        receipt = client.erase_actor(user)
        assert receipt.found
        assert [(f.session_id, f.actor_id) for f in receipt.stores[0].forks] == [("room", "ann")]
    assert client.erase_actor("ann").stores[0].fork_count == 0
    assert not client.erase_actor("bob").found
