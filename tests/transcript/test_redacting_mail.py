"""A tool's raw email, read back by Python's own parser after a redaction."""

import json
import random
from email import message_from_string, policy
from email.header import Header
from email.message import EmailMessage

import pytest

from tests.transcript.support import CARD, MARK, items_of, redacted
from turnlog import transcript

SECRETS = [CARD, "Ann Lee", "Jürgen_Müller & Söhne?", "山田 太郎"]
CARRIERS = {
    "raw": (lambda mail: mail, lambda mail: mail),
    "in JSON": (lambda mail: json.dumps({"raw": mail}), lambda text: json.loads(text)["raw"]),
    "quoted": (lambda mail: f"Got {json.dumps(mail)}", lambda text: json.loads(text[4:])),
}


def without(secret, content):
    items = items_of({"role": "tool", "tool_call_id": "c", "content": content})
    redaction = transcript.redact_text(items, secret)
    assert not redaction.remaining
    return redacted(items, redaction)[0]["content"]


def parsed(mail):
    return message_from_string(mail, policy=policy.default)


def body_of(text, charset="utf-8", line_end="\r\n"):
    mail = EmailMessage()
    mail.set_content(text, charset=charset, cte="quoted-printable")
    return mail.as_string(policy=policy.default.clone(linesep=line_end))


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize("carrier", CARRIERS)
@pytest.mark.parametrize("secret", SECRETS)
def test_a_text_is_found_wherever_a_line_breaks(secret, carrier, line_end):
    pack, unpack = CARRIERS[carrier]
    text = "".join(f"{'x' * before}{secret} and {secret}.\n" for before in range(30, 80))
    after = unpack(without(secret, pack(body_of(text, line_end=line_end))))
    assert parsed(after).get_content().splitlines() == text.replace(secret, MARK).splitlines()


@pytest.mark.parametrize("charset", ["iso-8859-1", "windows-1252"])
def test_a_text_is_found_in_a_western_character_set(charset):
    after = without("Jürgen Müller", body_of("x" * 70 + "Jürgen Müller grüßt\n", charset))
    assert parsed(after).get_content().strip() == "x" * 70 + f"{MARK} grüßt"


@pytest.mark.parametrize("carrier", CARRIERS)
@pytest.mark.parametrize("secret", SECRETS)
def test_a_text_is_found_across_the_encoded_words_of_a_header(secret, carrier):
    pack, unpack = CARRIERS[carrier]
    chance = random.Random(0)
    for _ in range(20):
        # Python writes the shorter of the two encodings, so the filler chooses between them.
        subject = f"ä{chance.choice('xö') * chance.randrange(90)} {secret} ü_?"
        header = Header(subject, "utf-8", header_name="Subject").encode(linesep="\r\n")
        after = parsed(unpack(without(secret, pack(f"Subject: {header}\r\nTo: a@b.c\r\n\r\n"))))
        assert (after["Subject"], after["To"]) == (subject.replace(secret, MARK), "a@b.c")


@pytest.mark.parametrize(
    "content",
    [
        "Ann_Lee = 1",
        "Subject: =?utf-8?q?Ann?=\n =?utf-8?q?e_Lee?=\n\nAnn=\nLee",
        "=?utf-8?b?A?= =?utf-8?q??= =?utf-8?b?***?= =?none?q?=F?=",
    ],
)
def test_other_text_stays_as_it_is(content):
    assert without("Ann Lee", content) == content


def test_a_broken_text_in_an_id_is_reported():
    items = items_of({"role": "tool", "tool_call_id": "Ann L=\nee", "content": ""})
    assert transcript.redact_text(items, "Ann Lee").remaining == ["0"]
