import html
import json
import quopri
from base64 import b64encode, encodebytes, urlsafe_b64encode
from unicodedata import normalize
from urllib.parse import quote, urlencode

import pytest
from google.adk.events import Event
from google.genai.types import Content
from langchain_core.messages import convert_to_openai_messages, messages_from_dict

from tests.transcript import providers, shapes
from tests.transcript.support import CARD, MARK, items_of, read, redacted
from turnlog import transcript
from turnlog.errors import InvalidError, NotFoundError, PreconditionError

CHECKED = {
    "chat": (shapes.CHAT, providers.check_chat),
    "anthropic": (shapes.ANTHROPIC, providers.check_anthropic),
    "responses": (shapes.RESPONSES, providers.check_responses),
    "google": (shapes.GOOGLE, lambda values: [Content.model_validate(each) for each in values]),
    "vertex": (shapes.VERTEX, lambda values: [Event(**each | {"timestamp": 0}) for each in values]),
    "langchain": (
        shapes.CONVERSATIONS["langchain's history"],
        lambda values: providers.check_chat(convert_to_openai_messages(messages_from_dict(values))),
    ),
    "claude": (
        shapes.CLAUDE,
        lambda values: providers.check_anthropic([v["message"] for v in values]),
    ),
    "hosted": (
        shapes.HOSTED,
        lambda values: providers.check_type(providers.ResponseInputItemParam, values),
    ),
    **{name: (values, providers.check_responses) for name, values in shapes.TOOLS.items()},
}


def links(values):
    return [
        (m.role, m.dropped, m.result, [(c.id, c.name, c.result_item_id) for c in m.calls])
        for m in read(*values)
    ]


def replaced(value, text=CARD):
    items = items_of(value)
    return redacted(items, transcript.redact_text(items, text))[0]


@pytest.mark.parametrize("name", CHECKED)
def test_text_goes_and_the_shape_stays(name):
    values, check = CHECKED[name]
    redaction = transcript.redact_text(items := items_of(*values), CARD)
    after = redacted(items, redaction)
    assert (CARD in json.dumps(after), redaction.remaining, redaction.encrypted) == (False, [], [])
    assert links(after) == links(values)
    check(after)


@pytest.mark.parametrize("name", CHECKED)
def test_a_stand_in_keeps_the_shape_and_no_word_or_picture(name):
    values, check = CHECKED[name]
    items = items_of(*values)
    after = [json.loads(transcript.redact_item(items, i.id).changed[i.id]) for i in items]
    assert CARD not in json.dumps(after)
    assert "iVBORw0KGgo=" not in json.dumps(after)
    assert links(after) == links(values)
    check(after)


@pytest.mark.parametrize("name", CHECKED)
@pytest.mark.parametrize("text", ["e", "t", "c", "1", "o"])
def test_no_letter_can_break_a_shape(name, text):
    values, check = CHECKED[name]
    after = redacted(items := items_of(*values), transcript.redact_text(items, text))
    assert links(after) == links(values)
    check(after)


def test_untouched_items_are_not_rewritten_and_touched_ones_keep_their_numbers():
    odd = rb'{"n":[1.10,1e999,123456789012345678901234567890],"s":"\ud83d%s"}'
    redaction = transcript.redact_text(items_of(odd % b"", odd % CARD.encode()), CARD)
    assert redaction.changed == {"1": odd % MARK.encode()}


@pytest.mark.parametrize(
    "wrapped",
    [
        lambda text: {text: [text]},
        lambda text: json.dumps({"a": [text]}, indent=2),
        lambda text: json.dumps([json.dumps([text])]),
        lambda text: f"The reply was {json.dumps(text)}",
        lambda text: f"The reply was {json.dumps([json.dumps(text)])}",
        lambda text: f"GET /users/{quote(text)}?{urlencode({'q': text})}",
        lambda text: html.escape(text),
        lambda text: html.escape(text).replace("&#x27;", "&#39;"),
        lambda text: str({"name": f"\"{text}'"}),
        lambda text: normalize("NFD", text),
        lambda text: b64encode(text.encode()).decode(),
        lambda text: f"Got {text.encode()!r}",
        lambda text: f"Got {json.dumps(str((chr(34) + chr(39) + text).encode()))}",
        lambda text: f"Got {text!a}",
        lambda text: f"Got {text.encode('utf-16')!r}",
        lambda text: f"Got {text.encode('utf-16-be')!r}",
        lambda text: json.dumps({"out": text.encode("utf-16-le").decode("latin-1")}),
        lambda text: f"Got {text.encode().hex()}",
        lambda text: text.encode().decode("latin-1"),
        lambda text: html.escape(text).encode("ascii", "xmlcharrefreplace").decode(),
        lambda text: html.escape(text).replace("ü", "&uuml;"),
        lambda text: json.dumps(text).replace("00fc", "00FC") + " came",
        lambda text: f"Authorization: Basic {b64encode(text.encode()).decode()} was sent",
        lambda text: f"See ![](data:text/plain;base64,{b64encode(text.encode()).decode()}).",
        lambda text: f"Got {b64encode(b64encode(json.dumps(text).encode()))!r}",
        lambda text: f"Attached:\n\n{encodebytes(('x' * 50 + text).encode()).decode()}\n--end",
        lambda text: (
            "data:application/json;base64," + b64encode(json.dumps(text).encode()).decode()
        ),
    ],
)
def test_escaped_and_packed_text_is_found(wrapped):
    secret = 'Jürgen "J" O\'山田'
    message = {"role": "tool", "tool_call_id": "c", "content": wrapped(f"<{secret}>")}
    assert replaced(message, secret) == message | {"content": wrapped(f"<{MARK}>")}


@pytest.mark.parametrize(
    ("spelt", "text"),
    [
        ("j%c3%bcrgen%40x.de", "jürgen@x.de"),
        ("j%25C3%25BCrgen%2540x.de", "jürgen@x.de"),
        (quopri.encodestring("Jürgen".encode()).decode(), "Jürgen"),
        (r"J\303\274rgen", "Jürgen"),
        (r"12\/34", "12/34"),
        (r"C:\\\u00dcbel", r"C:\Übel"),
        (r"\U0001f600!", "😀!"),
    ],
)
def test_any_mix_of_escapes_is_found(spelt, text):
    assert replaced({"note": f"is {spelt}."}, text) == {"note": f"is {MARK}."}


def test_a_tokens_claims_are_redacted():
    def token(card):
        claims = urlsafe_b64encode(json.dumps({"card": card}).encode()).decode().rstrip("=")
        return {"note": f"Bearer eyJhbGciOiJub25lIn0.{claims}.c2ln"}

    assert replaced(token(CARD)) == token(MARK)


@pytest.mark.parametrize(
    "text",
    [
        *(f"See x.de/{'a' * n}/{b64encode(CARD.encode()).decode()} now" for n in range(4)),
        f"See {b64encode(bytes([255]) + CARD.encode()).decode()} now",
        f"See {b64encode(CARD.encode('utf-16')).decode()} now",
        b64encode(f"ü{CARD}".encode("utf-16-le")).decode(),
    ],
)
def test_base64_that_cannot_be_edited_is_reported(text):
    items = items_of({"role": "user", "content": text}, {"role": "user", "content": "", "id": text})
    assert transcript.redact_text(items, CARD).remaining == ["0", "1"]


def test_what_must_stay_is_reported():
    image = "data:image/png;base64," + b64encode(b"\xff\xd8" + CARD.encode()).decode()
    items = items_of(
        {"role": "tool", "tool_call_id": CARD, "content": CARD},
        {"role": "user", "content": [{"type": "input_image", "image_url": image}]},
        b'{"a": "%s", "a": 1}' % CARD.encode(),
        {"type": "compaction", "encrypted_content": "gAAAA"},
        {"__enc__": 1, "payload": "gAAAA"},
    )
    redaction = transcript.redact_text(items, CARD)
    assert (redaction.remaining, redaction.encrypted) == (["0", "1", "2"], ["3", "4"])
    assert list(redaction.changed) == ["0"]


def test_a_persons_name_goes_and_a_tools_stays():
    assert replaced({"role": "user", "name": "pay", "content": ""}, "pay")["name"] == MARK
    assert replaced(shapes.RESPONSES[1], "pay")["name"] == "pay"


def test_thinking_that_no_longer_fits_its_signature_becomes_text():
    assert replaced(shapes.ANTHROPIC[1])["content"][0] == {"type": "text", "text": MARK}


def test_state_and_titles_take_the_same_redaction():
    redaction = transcript.redact_text([], CARD, "X")
    assert (
        redaction.apply(b'{"id": %s, "a": "my %s"}' % (2 * (CARD.encode(),)))
        == b'{"id":0,"a":"my X"}'
    )
    assert redaction.apply(b'{ "a": 1.0 }') == b'{ "a": 1.0 }'


def test_a_stand_in_for_a_huge_output_is_small():
    items = items_of(shapes.RESPONSES[2] | {"output": "x " * 3_000_000})
    assert redacted(items, transcript.redact_item(items, "0")) == [
        shapes.RESPONSES[2] | {"output": MARK}
    ]


def test_claudes_shortened_copy_of_a_prompt_goes_with_it():
    prompt = "my\nsecret " * 50
    copy = {
        "type": "last-prompt",
        "sessionId": "s",
        "lastPrompt": prompt.replace("\n", " ")[:200] + "…",
    }
    items = items_of(shapes.CLAUDE[0] | {"message": {"role": "user", "content": prompt}}, copy)
    assert redacted(items, transcript.redact_item(items, "0"))[1] == copy | {"lastPrompt": MARK}


def test_what_cannot_be_done_is_refused():
    items = items_of({"__enc__": 1}, {"mine": CARD})
    assert transcript.redact_item(items, "1").changed == {"1": b'{"redacted":true}'}
    with pytest.raises(PreconditionError, match="encrypted"):
        transcript.redact_item(items, "0")
    with pytest.raises(NotFoundError):
        transcript.redact_item(items, "2")
    with pytest.raises(InvalidError):
        transcript.redact_text(items, " ")
