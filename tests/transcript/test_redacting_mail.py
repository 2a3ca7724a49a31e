"""A tool's raw email, read back by Python's own parser after a redaction."""

import json
import random
import re
from base64 import b64encode
from email import message_from_bytes, message_from_string, policy
from email.header import Header, decode_header
from email.message import EmailMessage
from urllib.parse import unquote

import pytest

from tests.transcript.support import CARD, MARK, items_of, redacted
from turnlog import transcript

SECRETS = [CARD, "Ann Lee", "Jürgen_Müller & Söhne?", "山田 太郎"]
CARRIERS = {
    "raw": (lambda mail: mail, lambda mail: mail),
    "in JSON": (lambda mail: json.dumps({"raw": mail}), lambda text: json.loads(text)["raw"]),
    "quoted": (lambda mail: f"Got {json.dumps(mail)}", lambda text: json.loads(text[4:])),
}


NAMES_BY_CHARSET = [
    ("utf-8", "Jürgen Müller", "grüßt"),
    ("iso-8859-1", "Jürgen Müller", "grüßt"),
    ("windows-1252", "Ann O’Neil", "grüßt"),
    ("iso-8859-2", "Łukasz Żak", "cześć"),
    ("windows-1251", "Иван Петров", "привет"),
    ("koi8-r", "Иван Петров", "привет"),
    ("iso-8859-7", "Νίκος", "γεια"),
    ("shift_jis", "山田 表示", "様へ"),
    ("euc-jp", "山田 太郎", "様へ"),
    ("iso-2022-jp", "山田 太郎", "様へ"),
    ("iso-2022-jp", "Ann 山田", "様へ"),
    ("iso-2022-jp", "ヤマダ Ann", "様へ"),
    ("gbk", "王小明", "你好"),
    ("big5", "許功蓋", "你好"),
    ("euc-kr", "김민수", "안녕"),
]


def redaction_of(secret, content, replacement=MARK):
    items = items_of({"role": "tool", "tool_call_id": "c", "content": content})
    return items, transcript.redact_text(items, secret, replacement)


def without(secret, content, replacement=MARK):
    items, redaction = redaction_of(secret, content, replacement)
    assert not redaction.remaining
    return redacted(items, redaction)[0]["content"]


def parsed(mail):
    return message_from_string(mail, policy=policy.default)


def body_of(text, charset="utf-8", line_end="\r\n", cte="quoted-printable"):
    mail = EmailMessage()
    mail.set_content(text, charset=charset, cte=cte)
    return mail.as_bytes(policy=policy.default.clone(linesep=line_end)).decode("latin-1")


def word_of(text, charset):
    return f"=?{charset}?b?{b64encode(text.encode(charset)).decode()}?="


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize("carrier", CARRIERS)
@pytest.mark.parametrize("secret", SECRETS)
def test_a_text_is_found_wherever_a_line_breaks(secret, carrier, line_end):
    pack, unpack = CARRIERS[carrier]
    text = "".join(f"{'x' * before}{secret} and {secret}.\n" for before in range(30, 80))
    after = unpack(without(secret, pack(body_of(text, line_end=line_end))))
    assert parsed(after).get_content().splitlines() == text.replace(secret, MARK).splitlines()


@pytest.mark.parametrize("carrier", CARRIERS)
@pytest.mark.parametrize("cte", ["quoted-printable", "8bit"])
@pytest.mark.parametrize(("charset", "secret", "other"), NAMES_BY_CHARSET)
def test_a_text_is_found_in_a_body_in_any_character_set(charset, secret, other, cte, carrier):
    pack, unpack = CARRIERS[carrier]
    lines = [f"{'x' * before}{other}{secret}{other} {secret}" for before in range(40, 76)]
    after = unpack(without(secret, pack(body_of("\n".join(lines), charset, cte=cte))))
    body = message_from_bytes(after.encode("latin-1"), policy=policy.default).get_content()
    assert body.splitlines() == [line.replace(secret, MARK) for line in lines]


@pytest.mark.parametrize(("charset", "secret", "other"), NAMES_BY_CHARSET)
def test_a_base64_body_in_any_character_set_is_redacted_or_reported(charset, secret, other):
    mail = body_of(other + secret, charset, cte="base64")
    if charset in ("utf-8", "iso-2022-jp"):
        assert parsed(without(secret, mail)).get_content().strip() == other + MARK
    else:
        assert redaction_of(secret, mail)[1].remaining == ["0"]


@pytest.mark.parametrize("replacement", [MARK, "[gelöscht]"])
@pytest.mark.parametrize(("charset", "secret", "other"), NAMES_BY_CHARSET)
def test_a_text_is_found_in_a_header_in_any_character_set(charset, secret, other, replacement):
    words = word_of(other + secret[:2], charset), word_of(secret[2:] + other, charset)
    for header in ("\n ".join(words), word_of(other + secret + other, charset)):
        after = parsed(without(secret, f"Subject: {header}\n\n", replacement))
        assert after["Subject"] == other + json.dumps(replacement)[1:-1] + other


@pytest.mark.parametrize("label", ["iso-8859-1", "utf-8", "unknown-8bit", "punycode"])
def test_a_text_is_found_in_a_header_with_the_wrong_label(label):
    after = without("Ann O’Neil", f"Subject: =?{label}?q?=E4_Ann_O=92Neil_=80?=")
    assert decode_header(after)[1] == (f"ä {MARK} €".encode("cp1252"), label)


def test_a_text_is_found_across_words_in_different_character_sets():
    words = word_of("ä Jür", "iso-8859-1"), word_of("gen 山田 ö", "utf-8")
    after = without("Jürgen 山田", "Subject: {}\n {}\n\n".format(*words))
    assert parsed(after)["Subject"] == f"ä {MARK} ö"


@pytest.mark.parametrize("carrier", CARRIERS)
@pytest.mark.parametrize(
    "secret", ["Jürgen Lee", "Ann Müller", "Ann Ö. Lee", "4111 1111 1111 1111"]
)
def test_a_text_is_found_where_a_header_is_folded_or_partly_encoded(secret, carrier):
    pack, unpack = CARRIERS[carrier]
    for before in range(40, 66):
        mail = EmailMessage()
        mail["Subject"] = f"{'x' * before} {secret} and more"
        after = parsed(unpack(without(secret, pack(mail.as_string()))))
        assert after["Subject"].split() == ["x" * before, MARK, "and", "more"]


@pytest.mark.parametrize("carrier", CARRIERS)
@pytest.mark.parametrize("secret", SECRETS)
def test_a_text_is_found_in_an_attachments_long_name(secret, carrier):
    pack, unpack = CARRIERS[carrier]
    for before in range(30, 66):
        mail, name = EmailMessage(), f"{'x' * before}{secret}{'y' * 70}.txt"
        mail.set_content("", filename=name)
        after = unpack(without(secret, pack(mail.as_string())))
        parts = re.findall(r"filename\*\d\*=(?:[\w-]+'')?([^;\n]*)", after)
        assert unquote("".join(parts)) == name.replace(secret, MARK)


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


@pytest.mark.parametrize(
    ("secret", "before", "spelt", "after"),
    [
        ("Ann Lee", "filename*=UTF-8''", "%41%6E%6E%20%4C%65%65", "%2E"),
        ("Ann Lee", "Subject: ask ", "Ann\r\n    Lee", "\r\n"),
        ("Ann Lee", "Content-Type: text/plain; format=flowed\n\nask ", "Ann \nLee", " now"),
        ("Ann Öz", "Subject: =?windows-1252?q?", "Ann_=C3=96z", "?="),
        ("Ann Peña", "Subject: =?windows-1250?q?", "Ann_Pe=F1a", "?="),
        ("Łukasz O’Neil", "Hi ", "&#321;ukasz O=92Neil", "."),
        ("Zoe\u0308 O’Neil", "Hi ", "Zo=EB O=92Neil", "."),
        ("E\u0301mile", "Hi ", "Émile".encode().decode("latin-1"), "."),
        ("CORP\\ann", "Hi ", "CORP\\\\\\ann", "."),
        ("山田太郎", "filename*=iso-2022-jp''%1B%24B", "%3B3EDB%40O%3A", "%1B%28B.pdf"),
        ("山田 太郎", "\x1b$B", ";3ED\x1b(J \x1b$BB@O:", "\x1b(J"),
    ],
)
def test_what_other_programs_write_is_found(secret, before, spelt, after):
    left = without(secret, before + spelt + after, "X").removeprefix(before).removesuffix(after)
    assert unquote(left) in ("X", "\x1b(BX\x1b$B", "\x1b(JX\x1b$B")


def test_ascii_that_looks_like_japanese_stays():
    text = "高橋様\nOrder 1f0c-9b66-4e21 shipped\n"
    after = without("高橋", body_of(text, "iso-2022-jp", "\n", "7bit"))
    assert parsed(after).get_content() == text.replace("高橋", MARK)


@pytest.mark.parametrize(
    ("secret", "content"),
    [
        ("山田", "ID ;3ED"),
        ("é", "%E3%8E%AB"),
        ("¥100", r"C:\1000\a"),
        ("€100", "zip=88100&q=%E3%81%A4100"),
        ("12 34", "n\n 12\n 34\n 56"),
    ],
)
def test_what_matches_by_chance_stays(secret, content):
    assert without(secret, content) == content


def test_a_broken_text_in_an_id_is_reported():
    items = items_of({"role": "tool", "tool_call_id": "Ann L=\nee", "content": ""})
    assert transcript.redact_text(items, "Ann Lee").remaining == ["0"]
