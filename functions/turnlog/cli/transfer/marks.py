"""The store's record of earlier imports: what it had and now lacks, someone has removed."""

import threading

from msgspec import json

from turnlog.cli.transfer.conversation import digest
from turnlog.client import Client

_BATCH = 100


class Marks:
    """One for each session, entry and shared key. A session's counts its items."""

    def __init__(self, client: Client, store: str, *, heeded: bool) -> None:
        self._client, self._path, self.heeded = client, f"/{store}/import-marks", heeded
        self._unsent: dict[str, int] = {}
        self._lock = threading.Lock()

    def get(self, *identity: object) -> int | None:
        if not self.heeded:
            return None
        body = json.encode({"marks": [name := digest(*identity)]})
        reply = self._client.request("POST", f"{self._path}:read", body=body)
        return json.decode(reply, type=dict[str, dict[str, int]])["counts"].get(name)

    def set(self, *identity: object, count: int = 0) -> None:
        """Only once it is stored, or the next import would take it for removed."""
        with self._lock:
            self._unsent[digest(*identity)] = count
            if len(self._unsent) >= _BATCH:
                self.flush()

    def flush(self) -> None:
        if self._unsent:
            body = json.encode({"counts": self._unsent})
            self._client.request("POST", f"{self._path}:write", body=body)
            self._unsent = {}
