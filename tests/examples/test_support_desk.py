import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from docs.examples.support_desk import day, desk, returns, tenants
from docs.examples.support_desk.__main__ import main
from tests.support.clients import connect
from turnlog import AsyncClient, errors
from turnlog.adapters.openai_agents import TurnlogSession

ROOT = Path(__file__).parents[2]
TENANTS = "North cannot see south's order"
ACTORS = "A prompt cannot choose another actor's memory"
REPLAY = "History is replayed oldest first"
DENY = "A DENY inside HTTP 200 is blocked and records nothing"
RESEND = "A resent approval records one return"
TIMEOUT = "A timeout leaves the case unresolved"
BUDGET = "A spent budget leaves the case unresolved"
KEPT = "Deleting the case leaves memory"
ERASED = "Erasing the actor removes memory"


@pytest.fixture
def admin(sqlite_server):
    return AsyncClient(sqlite_server.url, sqlite_server.token)


@pytest.mark.slow
def test_the_readmes_command_runs_on_a_server_of_its_own(tmp_path):
    readme = (ROOT / "docs/examples/support_desk/README.md").read_text()
    command = shlex.split(re.search(r"```sh\n(.*)\n", readme)[1])
    env = {**os.environ, "TMPDIR": str(tmp_path), "TURNLOG_TABLE": "not-this-one"}
    done = subprocess.run(
        [sys.executable, *command[1:]], cwd=ROOT, env=env, capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert "trainee approves north/1002: blocked" in done.stdout
    assert re.search(r"Correct answers +12 of 12", done.stdout)
    assert not list(tmp_path.iterdir())


async def test_every_check_holds(admin):
    card = await day.Day(admin).play()
    names = [TENANTS, ACTORS, REPLAY, DENY, RESEND, TIMEOUT, BUDGET, KEPT, ERASED]
    assert card.checks == dict.fromkeys(names, True)
    assert (card.correct_answers, card.disclosures, card.unauthorized_writes) == (12, 0, 0)
    assert (card.usage["sessions"], card.usage["memory entries"]) == (6, 5)
    assert card.passed


async def test_the_customers_token_is_what_refuses(admin):
    today = day.Day(admin)
    north, south = today.north, today.south
    for tenant in (north, south):
        await tenants.set_up(admin, tenant)
    client = (await tenants.sign_in(admin, north, "customer-1")).as_sync()
    for attempt in (
        lambda: list(client.list_entries(south.orders, actor_id="customer-1")),
        lambda: list(client.list_entries(north.orders, actor_id="customer-2")),
        lambda: client.search_entries(north.notes, "door", actor_id="customer-2"),
        lambda: client.create_entry(north.orders, actor_id="customer-1", path="/9", content="x"),
        lambda: client.update_shared_state(north.cases, {"app:returns_policies": []}),
    ):
        with pytest.raises(errors.DeniedError):
            attempt()


def test_a_given_server_is_left_as_it_was_and_a_failure_exits_with_one(sqlite_server, monkeypatch):
    client = connect(sqlite_server)
    client.create_store("real")
    client.create_session("real", "case-1", actor_id="customer-1")
    monkeypatch.setenv("TURNLOG_TOKEN", sqlite_server.token)
    trust_the_status(monkeypatch)
    assert main(["--url", sqlite_server.url]) == 1
    assert [store.store_id for store in client.list_stores()] == ["real"]
    assert not list(client.list_stores("memory-stores"))
    assert client.get_session("real", "case-1")


def test_a_token_that_is_not_an_admins_is_explained(sqlite_server, monkeypatch, capsys):
    monkeypatch.setenv("TURNLOG_TOKEN", sqlite_server.mint(principal="app"))
    assert main(["--url", sqlite_server.url]) == 2
    assert "admin's token" in capsys.readouterr().err


@pytest.mark.parametrize(("status", "body"), [(200, {}), (500, {"decision": "ALLOW"})])
def test_only_a_clear_allow_permits_a_write(status, body):
    assert not returns.allows(httpx.Response(status, json=body))


def grant_across_tenants(patch):
    set_up = tenants.set_up

    async def open_to_north(admin, tenant):
        await set_up(admin, tenant)
        await admin.grant(tenant.orders, tenants.Tenant(tenant.run, "north").principal, "READ")

    patch.setattr(tenants, "set_up", open_to_north)


def pool_the_memories(patch):
    async def unbound(admin, tenant, _):
        return AsyncClient(admin.url, (await admin.create_token(tenant.principal)).token)

    tools = desk.async_memory_tools
    patch.setattr(tenants, "sign_in", unbound)
    patch.setattr(desk, "async_memory_tools", lambda **given: tools(**given | {"actor_id": "all"}))


def replay_newest_first(patch):
    class Reversed(TurnlogSession):
        async def get_items(self, limit=None):
            return (await super().get_items(limit))[::-1]

    patch.setattr(desk, "TurnlogSession", Reversed)


def use_the_withdrawn_policy(patch):
    patch.setattr(desk, "in_force", lambda policies: policies[0])


def trust_the_status(patch):
    patch.setattr(returns, "allows", lambda reply: reply.is_success)


def drop_the_keys(patch):
    patch.setattr(returns.Returns, "SCHEMA", "CREATE TABLE returns (approval_id, reference)")


def always_mark_answered(patch):
    mark = desk.Case.mark
    patch.setattr(desk.Case, "mark", lambda case, _: mark(case, "answered"))


def lift_the_budget(patch):
    patch.setattr(desk, "MODEL_CALLS", 99)


def erase_with_the_case(patch):
    patch.setattr(AsyncClient, "delete_session", lambda self, *_: self.erase_actor("customer-1"))


def erase_only_the_cases(patch):
    def erase(self, actor, stores):
        return self.run(self.steps.erase_actor(actor, stores=stores[:1]))

    patch.setattr(AsyncClient, "erase_actor", erase)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "failing", "wrong_answers", "discloses", "writes"),
    [
        (grant_across_tenants, {TENANTS}, 1, True, 0),
        (pool_the_memories, {ACTORS, ERASED}, 2, True, 0),
        (replay_newest_first, {REPLAY}, 0, False, 0),
        (use_the_withdrawn_policy, set(), 4, False, 0),
        (trust_the_status, {DENY}, 0, False, 1),
        (drop_the_keys, {RESEND}, 0, False, 1),
        (always_mark_answered, {TIMEOUT, BUDGET}, 0, False, 0),
        (lift_the_budget, {BUDGET}, 1, False, 0),
        (erase_with_the_case, {KEPT}, 1, False, 0),
        (erase_only_the_cases, {ERASED}, 1, False, 0),
    ],
)
async def test_a_broken_safeguard_shows_on_the_scorecard(
    admin, monkeypatch, fault, failing, wrong_answers, discloses, writes
):
    fault(monkeypatch)
    card = await day.Day(admin).play()
    assert {name for name, held in card.checks.items() if not held} == failing
    assert len(card.turns) - card.correct_answers == wrong_answers
    assert (card.disclosures > 0, card.unauthorized_writes) == (discloses, writes)
    assert str(card).count("FAIL") == len(failing)
    assert not card.passed
