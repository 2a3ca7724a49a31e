"""An agent on a scripted model, and an app's turn as Pydantic AI's manual has it."""

from pydantic_ai import Agent, DeferredToolRequests
from pydantic_ai.conversation import Conversation
from pydantic_ai.messages import ModelResponse, TextPart, ThinkingPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel


def answer(messages, _):
    """Calls the tool that a prompt names. Otherwise it says how many messages it was sent."""
    last = messages[-1].parts[-1]
    tool, _, rest = str(last.content).partition(" ")
    if last.part_kind == "user-prompt" and tool in ("find", "refund"):
        *others, rest = rest.split(" & ")  # which it finds at the same time
        thought = ThinkingPart(f"About {rest}", signature="signed")
        calls = [ToolCallPart("find", {"what": what}) for what in others]
        return ModelResponse([thought, *calls, ToolCallPart(tool, {"what": rest})])
    return ModelResponse([TextPart(f"Seen {len(messages)}")])


agent = Agent(FunctionModel(answer), output_type=[str, DeferredToolRequests])


@agent.tool_plain
def find(what: str) -> dict:
    return {"found": what}


@agent.tool_plain(requires_approval=True)
def refund(what: str) -> str:
    return f"Refunded {what}"


async def turn(store, prompt, name="chat", scope="ann", limit=None, **run):
    loaded = await store.load(name, scope=scope, limit=limit)
    result = await agent.run(
        prompt, conversation=loaded or Conversation(conversation_id=name), **run
    )
    await store.save(result, scope=scope)
    return result
