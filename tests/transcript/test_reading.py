import json
import subprocess
import sys
from datetime import UTC, datetime

import msgspec
import pytest
from langchain_core.load import dumpd
from langchain_core.messages import AIMessage, ChatMessage

from tests.transcript.shapes import CLAUDE, CONVERSATIONS, HOSTED, PICTURE, TOOLS, VERTEX
from tests.transcript.support import CARD, NOW, dropped, items_of, read, said
from turnlog import transcript
from turnlog.transcript import Outline, Usage


@pytest.mark.parametrize("name", CONVERSATIONS)
def test_each_format_gives_the_same_conversation(name):
    asked, call, result, answer = read(*CONVERSATIONS[name])
    assert said([asked, call, answer]) == [
        ("user", CARD),
        ("assistant", "", ("pay", {"card": CARD})),
        ("assistant", CARD),
    ]
    assert [each.source for each in asked.media] == [PICTURE]
    assert (result.role, result.result.name, CARD in result.text) == ("tool", "pay", True)
    assert (call.calls[0].result_item_id, result.result.call_item_id) == ("2", "1")


def test_the_wire_form_has_a_role_and_text_and_leaves_out_what_is_empty():
    wire = msgspec.json.encode(read({"role": "assistant", "content": None}))
    time = "2026-01-02T03:04:05Z"
    assert json.loads(wire) == [{"role": "assistant", "text": "", "item_id": "0", "time": time}]


def test_times_and_authors_come_from_the_item_where_it_has_them():
    expected = [(author, datetime(2020, 1, 1, tzinfo=UTC)) for author in ("", "desk")]
    assert [(each.author, each.time) for each in read(*VERTEX[:2])] == expected
    assert read(VERTEX[0] | {"timestamp": 1e30})[0].time == NOW


@pytest.mark.parametrize("name", TOOLS)
def test_other_tools_are_paired(name):
    call, result = read(*TOOLS[name])
    assert CARD in call.calls[0].arguments
    assert (call.calls[0].result_item_id, result.role) == ("1", "tool")


def test_a_hosted_tool_is_answered_in_its_own_item():
    thought, *messages = read(*HOSTED)
    assert (thought.reasoning, thought.text) == (CARD, "")
    assert [call.result_item_id for each in messages for call in each.calls] == ["1", "2", "3"]
    assert transcript.unpaired(messages) == ([], [])


def test_a_result_and_words_in_one_item_each_have_their_role():
    result = {"type": "tool_result", "tool_use_id": "c", "content": "no", "is_error": True}
    messages = read({"role": "user", "content": [result, {"type": "text", "text": "Why?"}]})
    assert said(messages) == [("tool", "no"), ("user", "Why?")]
    assert messages[0].result.failed


def test_an_id_that_is_used_again_pairs_with_the_nearest():
    call, output = TOOLS["custom"]
    messages = read(call, call, output, call, output)
    assert [c.result_item_id for each in messages for c in each.calls] == [None, "2", "4"]
    assert [each.item_id for each, _ in transcript.unpaired(messages).calls] == ["0"]
    assert [each.item_id for each in transcript.unpaired(read(output)).results] == ["0"]


def test_langchains_serialized_objects_are_read():
    block = {"type": "tool_use", "id": "c", "name": "pay", "input": {}}
    message = AIMessage([block], tool_calls=[{"id": "c", "name": "pay", "args": {}}], name="desk")
    first, second = read(dumpd(message), dumpd(ChatMessage("Hm", role="critic")))
    assert (said([first]), first.author) == ([("assistant", "", ("pay", {}))], "desk")
    assert (second.text, second.author) == ("Hm", "critic")


@pytest.mark.parametrize(
    "data",
    [
        b"null",
        b'"hi"',
        b"[1, 2]",
        b'{"a": 1e999}',
        b'{"type": "new"}',
        b"{",
        b"[" * 5000,
        b'{"langgraph": "plain", "nodes": 1}',
        b'{"event_type": "writes", "writes": [1]}',
    ],
    ids=range(9),
)
def test_an_unknown_shape_is_shown_as_its_json(data):
    assert [(m.role, m.kind, m.text) for m in read(data)] == [("system", "unknown", data.decode())]


def test_an_unknown_block_is_shown_among_the_text():
    (message,) = read({"role": "user", "content": ["Look", {"type": "new", "a": "東京"}]})
    assert message.text == 'Look\n\n{"type":"new","a":"東京"}'


def test_a_lone_surrogate_costs_one_character():
    assert said(read(rb'{"role": "user", "content": "a\ud83d b"}')) == [("user", "a? b")]


def test_usage_is_counted_alike_for_every_provider():
    usages = [
        {
            "prompt_tokens": 10,
            "completion_tokens": 2,
            "prompt_tokens_details": {"cached_tokens": 4},
        },
        {"input_tokens": 10, "output_tokens": 2, "input_tokens_details": {"cached_tokens": 4}},
        {
            "input_tokens": 5,
            "output_tokens": 2,
            "cache_read_input_tokens": 4,
            "cache_creation_input_tokens": 1,
        },
    ]
    messages = read(
        *({"role": "assistant", "content": "", "model": "m", "usage": u} for u in usages)
    )
    assert transcript.usage(messages) == {(NOW.date(), "m"): Usage("m", 30, 6, 12)}


def test_the_first_message_is_one_short_line_of_the_users():
    items = items_of(
        {"role": "system", "content": "Be kind"}, {"role": "user", "content": " a\nb " * 9}
    )
    assert transcript.first_message(items, 6) == "a b a…"
    assert transcript.first_message(items[:1]) == ""


def turn(uuid, parent, text, **more):
    return CLAUDE[0] | {"uuid": uuid, "parentUuid": parent, "message": {"content": text}} | more


def test_claudes_branches_and_compactions_are_marked_as_items_arrive():
    boundary = {"type": "system", "subtype": "compact_boundary", "content": "Compacted"}
    boundary |= {"uuid": "x", "parentUuid": None, "logicalParentUuid": "c"}
    items = items_of(
        turn("a", None, "one"),
        turn("b", "a", "two"),
        turn("c", "a", "three"),
        boundary,
        turn("d", "x", "short", isCompactSummary=True),
        turn("e", "b", "back"),
    )
    outline = Outline()
    assert (dropped(outline.extend(items[:2])), outline.revision) == ([], 0)
    outline.extend(items[2:5])
    assert outline.revision > 0
    assert [each.dropped for each in outline.read(items[:3])] == [
        "compacted",
        "abandoned",
        "compacted",
    ]
    outline.extend(items[5:])
    assert said(outline.read(items)) == [("user", "one"), ("user", "two"), ("user", "back")]


def test_a_commands_arguments_are_the_users_words():
    command = "<command-message>plan is running</command-message><command-name>/plan</command-name>"
    asked = turn("b", "a", f"{command}\n<command-args>a trip to <b>東京</command-args>")
    assert said(read(turn("a", None, command), asked)) == [("user", "/plan a trip to <b>東京")]


def test_blocks_that_hold_only_a_value_are_read():
    values = {"reasoning": "Hm", "text": "See", "image_url": "a.jpg"}
    values["tool_call"] = '{"name": "look", "arguments": {"at": 1}}'
    content = [{"type": kind, "value": value} for kind, value in values.items()]
    (message,) = read({"role": "assistant", "content": content})
    assert said([message]) == [("assistant", "See", ("look", {"at": 1}))]
    assert (message.reasoning, message.media[0].source) == ("Hm", "a.jpg")


def test_parents_that_form_a_ring_are_read():
    assert len(said(read(turn("a", "b", "one"), turn("b", "a", "two"), turn("c", "c", "3")))) == 1


def test_a_thread_whose_few_bytes_stand_for_a_huge_list_is_read():
    nodes = [["null", ""], *([0, [n] * 8] for n in range(30)), [1, [30]], [3, [30]]]
    saved = ["", "1", None, 0, 0, {"messages": 31, "notes": 32}]
    items = items_of({"langgraph": "plain", "nodes": nodes, "checkpoints": [saved]})
    assert [(each.kind, each.shortened) for each in transcript.read(items)] == [("state", True)]
    assert transcript.redact_text(items, CARD).encrypted == ["0"]


@pytest.mark.parametrize(
    ("name", "needs"), [("chat", "page"), ("vertex", "newer"), ("claude", "newer")]
)
def test_the_newest_page_is_right_by_itself(name, needs):
    items, outline = items_of(*CONVERSATIONS[name]), Outline(from_start=False)
    assert outline.extend(items[1:]) == transcript.read(items)[1:]
    assert (outline.needs, "0" in outline, "1" in outline) == (needs, False, True)


def test_it_imports_no_framework():
    code = (
        "import sys, msgspec; before = set(sys.modules); import turnlog.transcript;"
        "print(*{n.partition('.')[0] for n in set(sys.modules) - before} - sys.stdlib_module_names)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["turnlog"]
