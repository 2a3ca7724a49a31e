"""The backup and restore commands of docs/operations.md, run as they are written."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from tests.support.api import SessionStore, ok, refused
from tests.support.engines import ROOT
from tests.support.servers import TURNLOG, http_client, server_process


def run_documented(heading, folder, **env):
    section = (ROOT / "docs/operations.md").read_text().split(f"# {heading}\n")[1]
    script = re.search(r"```sh\n(.*?)```", section, re.DOTALL)[1]
    env = {**os.environ, **env, "PATH": f"{Path(TURNLOG).parent}:{os.environ['PATH']}"}
    subprocess.run(["bash", "-euc", script], cwd=folder, env=env, check=True)


@pytest.mark.slow
def test_a_restore_brings_back_data_but_no_erased_actor_or_revoked_token(tmp_path):
    data, first_token = tmp_path / "data", {"TURNLOG_ADMIN_TOKEN": ""}
    with server_process("--data", data, env=first_token) as server:
        token = (data / "admin-token").read_text().strip()
        env = {"DATA": str(data), "TURNLOG_URL": server.url, "TURNLOG_TOKEN": token}
        with http_client(server.url, token) as http:
            store = SessionStore.create(http)
            store.session("kept", "ann").append("hello")
            store.session("erased", "bob").append("forget me")
            valid, revoked = (ok(http.post("/tokens", json={"principal": "app"})) for _ in "12")
            run_documented("Back up the SQLite file", tmp_path, **env)
            ok(http.post("/actors:erase", json={"actor_id": "bob"}))
            ok(http.delete(f"/tokens/{revoked['token_id']}"))
        run_documented("Save the audit trail", tmp_path, **env)
    assert not any(path.stat().st_mode & 0o077 for path in (tmp_path / "backup").iterdir())

    run_documented("Restore the SQLite file", tmp_path)
    with server_process("--data", tmp_path / "restored", env=first_token) as server:
        with http_client(server.url, token) as http:
            assert SessionStore(http).ids() == ["kept"]
            assert SessionStore(http)["kept"].data() == ["hello"]
        with http_client(server.url, valid["token"]) as http:
            ok(http.get("/tokens/self"))
        with http_client(server.url, revoked["token"]) as http:
            refused(http.get("/tokens/self"), 401)
