"""`turnlog serve` in a process of its own, with a clock and caches that its parent controls."""

import os
import subprocess
import sys
import threading
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from unittest import mock

from tests.support.clock import ManualRuntime
from tests.support.engines import HOST, ROOT, free_port, wait_until_listening
from tests.support.servers import finish_background
from turnlog import Client
from turnlog.core import sweeper
from turnlog.core.base.service import Service
from turnlog.hosting import services, sweeper_thread
from turnlog.server import launch, worker

ADMIN_TOKEN = "bench-admin-token"
STORE = "bench"
TURN_GAP_SECONDS = 20
_CACHES = ("blocks", "heads", "access", "memories")


class Host:
    """`token` is an ordinary one, which the server has to look up in the table."""

    def __init__(self, process, port):
        self._process = process
        self.port = port
        self.url = f"http://{HOST}:{port}"
        with Client(self.url, ADMIN_TOKEN) as admin:
            self.token = admin.create_token("bench", independent=True).token
        self.client = Client(self.url, self.token)
        self.client.create_store(STORE, exist_ok=True)

    def advance(self, seconds=TURN_GAP_SECONDS):
        self._order(f"advance {seconds}")

    def forget(self):
        """Empty every cache, the one for access too."""
        self._order("forget")

    def settle(self):
        self._order("settle")

    def sweep(self):
        self._order("sweep")

    def _order(self, line):
        print(line, file=self._process.stdin, flush=True)
        if self._process.stdout.readline() != "done\n":
            raise RuntimeError(f"The server did not carry out '{line}'.")


class InProcess:
    """As `Host`, for a client with no server. `where` is its `data` or its `table`."""

    url = token = None

    def __init__(self, settings, **where):
        self._clock, self._create = _Clock(), services.create
        with (
            mock.patch.dict(os.environ, settings),
            mock.patch.object(services, "create", self._open),
        ):
            self.client = Client(**where)
            self.client.create_store(STORE, exist_ok=True)

    def _open(self, *args, **settings):
        self.service = self._create(*args, runtime=self._clock, **settings)
        return self.service

    def advance(self, seconds=TURN_GAP_SECONDS):
        self._clock.advance(seconds)

    def forget(self):
        for cache in _CACHES:
            getattr(self.service, cache).__init__(getattr(self.service, cache).budget_bytes)

    def settle(self):
        finish_background(self.service)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.client.close()


@contextmanager
def listening(command, port, **options):
    with subprocess.Popen(list(map(str, command)), cwd=ROOT, text=True, **options) as process:
        try:
            wait_until_listening(process, port)
            yield process
        finally:
            process.kill()


@contextmanager
def hosted(run, settings):
    """It logs at the default level. Anything but its requests is shown when it stops."""
    port = free_port()
    env = {**os.environ, **settings, "TURNLOG_ADMIN_TOKEN": ADMIN_TOKEN}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    command = [sys.executable, "-m", __name__, port]
    with (
        (run.scratch / f"server-{port}.log").open("a+") as log,
        listening(command, port, env=env, stderr=log, **pipes) as process,
    ):
        try:
            host = Host(process, port)
            with host.client:
                yield host
        finally:
            log.seek(0)
            sys.stderr.writelines(line for line in log if '"level":"INFO"' not in line)


def embedded(run):
    """Settings for a new SQLite file."""
    directory = run.scratch / os.urandom(4).hex()
    directory.mkdir()
    return {"TURNLOG_DATA": str(directory)}


def _obey(service):
    try:
        for line in sys.stdin:
            fresh = Service(service.table, service.runtime)
            match line.split():
                case ["advance", seconds]:
                    service.runtime.advance(float(seconds))
                case ["forget"]:
                    for cache in _CACHES:
                        setattr(service, cache, getattr(fresh, cache))
                case ["settle"]:
                    finish_background(service)
                case ["sweep"]:
                    # On Lambda the sweeper shares no cache with the requests.
                    assert not sweeper.sweep(fresh).failed
            print("done", flush=True)
    finally:
        os._exit(1)


class _Clock(ManualRuntime):
    def sleep(self, seconds):
        threading.Event().wait(seconds)  # a wait that users would sit through is not skipped


def _serve(port):
    if os.environ.get("BENCH_KEPT_VECTORS"):
        from tests.bench import kept_vectors

        kept_vectors.local.LocalModel.embed = kept_vectors.embed
    service = replace(worker._service(), runtime=_Clock())
    threading.Thread(target=_obey, args=[service], daemon=True).start()
    by_order = mock.patch.object(sweeper_thread, "in_background", return_value=nullcontext())
    with (
        mock.patch.object(worker, "_service", return_value=service),
        by_order if os.environ.get("BENCH_SWEEP_BY_ORDER") else nullcontext(),
    ):
        launch.run(HOST, port)


if __name__ == "__main__":
    _serve(int(sys.argv[1]))
