"""A server whose chat model is on loopback, and reads "I live in X" as a fact that replaces one."""

import json
import re

import pytest

from tests.support.api import SessionStore
from tests.support.gateway import Gateway
from tests.support.memory import MemoryStore
from tests.support.model_endpoint import ModelEndpoint
from tests.support.servers import Server
from turnlog import models

SLOW = [pytest.param(place, marks=pytest.mark.slow) for place in ("moto", "lambda")]


def shown(request_body):
    return json.loads(request_body["messages"][-1]["content"])


def read(request_body):
    material, facts = shown(request_body), []
    for turn in material["turns"]:
        for verb, thing in re.findall(r"I (live in|like) (\w+)", turn["text"]):
            homes = [
                k["number"] for k in material["known"] if verb == "live in" and verb in k["text"]
            ]
            facts.append(
                {"text": f"I {verb} {thing}", "turns": [turn["number"]], "replaces": homes}
            )
    return {"facts": facts}


def said(text, role="user"):
    return {"role": role, "content": text}


@pytest.fixture
def model():
    with ModelEndpoint() as endpoint:
        endpoint.reply = read
        endpoint.settings["TURNLOG_EMBEDDING_MODEL"] = "none"
        yield endpoint


@pytest.fixture(params=["sqlite", *SLOW])
def server(request, model):
    if request.param == "moto":
        table = request.getfixturevalue("moto_engine").fresh().table
    else:
        table = request.getfixturevalue("sqlite_table")
    made = models.from_settings(model.settings)
    on_lambda = request.param == "lambda"
    host = Gateway(table, env=model.settings) if on_lambda else Server(table, models=lambda: made)
    with host as running:
        yield running


@pytest.fixture
def chats(server):
    return SessionStore.create(server.http)


@pytest.fixture
def notes(server):
    return MemoryStore.create(server.http)


def facts(notes, actor_id="ann"):
    return sorted(entry["content"] for entry in notes.entries(actor_id))
