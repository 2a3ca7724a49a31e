"""Agents on a scripted model."""

import json
from copy import deepcopy

from strands import Agent, ToolContext, tool
from strands.models import Model


class Scripted(Model):
    """Calls the tool that a prompt names. Otherwise it says how many messages it was sent.

    What precedes an `&` it finds at the same time.
    """

    def get_config(self):
        return {"context_window_limit": 100_000}

    def update_config(self, **_):
        pass

    def structured_output(self, *_, **__):
        raise NotImplementedError

    async def stream(self, messages, *_, **__):
        self.sent = deepcopy(messages)
        name, _, rest = messages[-1]["content"][0].get("text", "").partition(" ")
        yield {"messageStart": {"role": "assistant"}}
        if is_call := name in ("find", "refund"):
            *others, rest = rest.split(" & ")
            for number, what in enumerate(others):
                use = {"name": "find", "toolUseId": f"call-{len(messages)}-{number}"}
                yield {"contentBlockStart": {"start": {"toolUse": use}}}
                delta = {"toolUse": {"input": json.dumps({"what": what})}}
                yield {"contentBlockDelta": {"delta": delta}}
                yield {"contentBlockStop": {}}
            for delta in ({"text": f"About {rest}"}, {"signature": "signed"}):
                yield {"contentBlockDelta": {"delta": {"reasoningContent": delta}}}
            yield {"contentBlockStop": {}}
            use = {"name": name, "toolUseId": f"call-{len(messages)}"}
            yield {"contentBlockStart": {"start": {"toolUse": use}}}
            delta = {"toolUse": {"input": json.dumps({"what": rest})}}
        else:
            delta = {"text": f"Seen {len(messages)}"}
        yield {"contentBlockDelta": {"delta": delta}}
        yield {"contentBlockStop": {}}
        yield {"messageStop": {"stopReason": "tool_use" if is_call else "end_turn"}}
        if name == "forbidden":
            yield {"redactContent": {"redactUserContentMessage": "Blocked"}}
        usage = {"inputTokens": 5, "outputTokens": 2, "totalTokens": 7}
        yield {"metadata": {"usage": usage, "metrics": {"latencyMs": 1}}}


@tool(context=True)
def find(what: str, tool_context: ToolContext) -> str:
    """Finds a thing."""
    tool_context.agent.state.set("found", what[:20])
    return f"Found {what}"


@tool(context=True)
def refund(what: str, tool_context: ToolContext) -> str:
    """Asks first."""
    return f"{tool_context.interrupt('approval', reason=what)}: {what}"


def make(manager, **settings):
    own = {"model": Scripted(), "tools": [find, refund], "callback_handler": None}
    return Agent(session_manager=manager, **own, **settings)


def say(agent, prompt, **settings):
    return str(agent(prompt, **settings)).strip()


def approving(result):
    (waiting,) = result.interrupts
    return [{"interruptResponse": {"interruptId": waiting.id, "response": "Yes"}}]
