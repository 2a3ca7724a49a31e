import json

import pytest
from jsonschema import Draft202012Validator

from turnlog.errors import TooLargeError
from turnlog.models import BadReplyError, Fact, Turn, extract, stretches

TURNS = [Turn("i1", "assistant", "Still in Köln?"), Turn("i2", "user", "No, I moved to Oslo.")]
RELATED = {"home": "Lives in Köln", "drink": "Likes tea"}


def fact(text="Lives in Oslo", turns=(2,), replaces=()):
    return {"text": text, "turns": turns, "replaces": replaces}


def test_a_fact_cites_its_items_and_names_what_it_supersedes(endpoint, models):
    endpoint.reply = {"facts": [fact(turns=[2, 1, 2], replaces=[3])]}
    facts = extract(models.chat, TURNS, RELATED, instructions="Only places.")
    assert facts == [Fact("Lives in Oslo", ("i1", "i2"), ("home",))]
    [request] = endpoint.requests
    system, *_, user = (message["content"] for message in request.body["messages"])
    assert system.endswith("Only places.")
    assert json.loads(user)["known"][0] == {"number": 3, "text": "Lives in Köln"}


def test_repeats_and_the_assistants_own_claims_are_left_out(endpoint, models):
    repeat, claim = fact("likes  TEA.", replaces=[4]), fact("Is a pilot", turns=[1])
    endpoint.reply = {"facts": [repeat, fact(), fact(), claim]}
    assert extract(models.chat, TURNS, RELATED) == [Fact("Lives in Oslo", ("i2",), ())]


@pytest.mark.parametrize(
    "bad",
    [
        fact(" ", replaces=[3]),
        fact("x" * 501),
        fact("..."),
        fact(turns=[]),
        fact(turns=[0]),
        fact(turns=[3]),
        fact(replaces=[2]),
        fact(replaces=[5]),
        {"text": "Lives in Oslo"},
        "Lives in Oslo",
    ],
)
def test_one_bad_fact_spoils_the_reply(endpoint, models, bad):
    endpoint.reply = {"facts": [fact("Has moved"), bad]}
    with pytest.raises(BadReplyError):
        extract(models.chat, TURNS, RELATED)


@pytest.mark.parametrize(
    "reply", ["", "I cannot help.", "{}", json.dumps({"facts": [fact()]})[:-2]]
)
def test_a_reply_that_is_not_whole_is_not_taken_for_no_facts(endpoint, models, reply):
    endpoint.reply = reply
    with pytest.raises(BadReplyError):
        extract(models.chat, TURNS, RELATED)


def test_the_schema_allows_only_the_numbers_that_were_given(endpoint, models):
    extract(models.chat, TURNS, {})
    schema = endpoint.requests[0].body["response_format"]["json_schema"]["schema"]
    is_valid = Draft202012Validator(schema).is_valid
    assert is_valid({"facts": [fact(turns=[1, 2], replaces=[])]})
    for turns, replaces in [([], []), ([3], []), ([2], [2]), ([2], [3])]:
        assert not is_valid({"facts": [fact(turns=turns, replaces=replaces)]})


def test_a_fact_that_is_copied_from_an_example_is_left_out(endpoint, models):
    endpoint.reply = lambda body: body["messages"][2]["content"]
    assert extract(models.chat, TURNS[1:], {}) == []
    assert json.loads(endpoint.requests[0].body["messages"][2]["content"])["facts"]


def test_no_call_is_made_without_a_turn_of_the_users(endpoint, models):
    assert extract(models.chat, TURNS[:1], RELATED) == []
    assert endpoint.requests == []


def test_a_long_conversation_goes_in_stretches_that_lose_nothing(endpoint, models):
    turns = [*TURNS, Turn("long", "user", "tea \ud800" * 6000), *TURNS * 200]
    with pytest.raises(TooLargeError):
        extract(models.chat, turns, {})
    runs = [*stretches(turns)]
    assert "".join(turn.text for run in runs for turn in run) == "".join(t.text for t in turns)
    for run in runs:
        extract(models.chat, run, {str(number): "Likes tea" for number in range(1000)})
    assert len(endpoint.requests) == len(runs) < 10
    assert all(len(each.body["messages"][-1]["content"]) < 14_000 for each in endpoint.requests)
