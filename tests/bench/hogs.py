"""What one bound token does to a server, within every limit of size. Each gives its statuses."""

import asyncio
import json
import random
import re
import time
from collections import Counter
from functools import partial
from itertools import accumulate

from tests.bench.load import request
from tests.support.api import noise
from tests.support.engines import HOST
from tests.support.servers import BASE
from turnlog import limits

SESSIONS, ENTRIES = f"{BASE}/session-stores/chats/sessions", f"{BASE}/memory-stores/notes/entries"
SMALL = 700  # sessions or entries, which a bound token's rate allows at once
_PAGE = f"{SESSIONS}/long/items?max_items=10000"
_VOCABULARY = [f"word{number}" for number in range(20_000)]
_HAN = [chr(0x4E00 + number) for number in range(4096)]
_ZIPF = list(accumulate(1 / rank for rank in range(1, len(_HAN) + 1)))
_LENGTH = re.compile(rb"content-length: (\d+)", re.IGNORECASE)


class Peer:
    """One token's connections, which stay open until `close`."""

    def __init__(self, port, token):
        self.statuses, self.first_success = Counter(), None
        self._port, self.token, self._writers = port, token, []

    def asking(self, path, body=None, method=None):
        text = request(path, self.token, b"" if body is None else json.dumps(body).encode())
        return method.encode() + text[text.index(b" ") :] if method else text

    async def connect(self):
        reader, writer = await asyncio.open_connection(HOST, self._port, limit=1 << 18)
        self._writers.append(writer)
        return reader, writer

    async def ask(self, connection, text):
        reader, writer = connection
        writer.write(text)
        head = await reader.readuntil(b"\r\n\r\n")
        left = int(_LENGTH.search(head)[1])
        while left:
            left -= len(await reader.readexactly(min(left, 1 << 18)))
        self.statuses[int(head[9:12])] += 1
        if self.statuses[200] and not self.first_success:
            self.first_success = time.perf_counter()

    async def in_turn(self, texts):
        connection = await self.connect()
        for text in texts:
            await self.ask(connection, text)

    async def at_once(self, texts):
        await asyncio.gather(*(self.in_turn([text]) for text in texts))

    def close(self):
        for writer in self._writers:
            writer.transport.abort()


def words(count, seed):
    return " ".join(random.Random(seed).choices(_VOCABULARY, k=count))


def chinese(count, seed):
    """As skewed as a real text, but in no order, so with more distinct pairs."""
    return "".join(random.Random(seed).choices(_HAN, cum_weights=_ZIPF, k=count))


def _forever(text):
    while True:
        yield text


async def searches(peer):
    body = {"actor_id": "ann", "query": words(4700, 0)}
    await peer.at_once([peer.asking(f"{ENTRIES}:search", body)] * 200)


async def memory_writes(peer, count=150):
    bodies = ({"actor_id": "ann", "path": f"/new/{n}", "content": "Tea."} for n in range(count))
    await peer.at_once(peer.asking(ENTRIES, body) for body in bodies)


async def lists(peer):
    await peer.at_once([peer.asking(f"{SESSIONS}?filter=metadata.topic%3D%22none%22")] * 70)


async def _never_read(peer, path):
    _, writer = await peer.connect()
    writer.transport.pause_reading()
    writer.write(peer.asking(path))


async def stalls(peer):
    never_read = partial(_never_read, peer, f"{SESSIONS}/large/items")

    async def never_finish():
        _, writer = await peer.connect()
        head = peer.asking(f"{SESSIONS}/large/items:append", {})[:-2]
        writer.write(head.replace(b"Length: 2", b"Length: %d" % (64 * limits.MIB)))
        for _ in range(63 * 4):
            writer.write(b" " * (256 * limits.KIB))
            await writer.drain()

    await asyncio.gather(*(step() for step in [never_read, never_read, never_finish] * 20))


async def large_reads(peer):
    await peer.in_turn(_forever(peer.asking(f"{SESSIONS}/large/items")))


async def unread_pages(peer):
    await peer.in_turn([peer.asking(_PAGE)])  # so that it is cached
    await asyncio.gather(*(_never_read(peer, _PAGE) for _ in range(300)))
    await asyncio.Event().wait()


async def page_reads(peer, path=_PAGE):
    await asyncio.gather(*(peer.in_turn(_forever(peer.asking(path))) for _ in range(8)))


async def state_reads(peer):
    await page_reads(peer, f"{SESSIONS}/long?view=FULL")


def large_writes():
    body = json.dumps({"items": [{"data": noise(limits.ITEM_BYTES - 2)}], "echo": False}).encode()

    async def send(peer):
        head = peer.asking(f"{SESSIONS}/large/items:append", {})[:-2]
        connection = _, writer = await peer.connect()
        while True:
            writer.write(head.replace(b"Length: 2", b"Length: %d" % len(body)))
            for start in range(0, len(body), 1 << 18):
                writer.write(body[start : start + (1 << 18)])
                await writer.drain()
            await peer.ask(connection, b"")

    return send


def repeated_searches(text):
    async def send(peer):
        bodies = ({"actor_id": "ann", "query": text(4, number)} for number in range(50))
        await peer.in_turn(peer.asking(f"{ENTRIES}:search", body) for body in bodies)

    return send


async def state_churn(peer):
    path = f"{BASE}/session-stores/chats/shared-state?actor_id=ann"
    for batch in range(4):
        names = [f"user:{batch}-{number}" for number in range(5000)]
        changes = {"state_delta": dict.fromkeys(names, 1)}, {"remove_state_keys": names[1:]}
        await peer.in_turn(peer.asking(path, body, "PATCH") for body in changes)
    await peer.in_turn([peer.asking(path)] * 1000)


async def store_deletion(peer):
    await peer.in_turn([peer.asking(f"{BASE}/session-stores/chats", method="DELETE")])
    await asyncio.Event().wait()  # the sweeper does the work


async def forks(peer):
    body = {"source_session_id": "medium", "actor_id": "ann"}
    await peer.in_turn([peer.asking(f"{SESSIONS}:fork", body)] * 60)


async def empty_clears(peer):
    await peer.in_turn([peer.asking(f"{SESSIONS}/empty/items:clear", {})] * 2000)


def small_session(number):
    return [
        {"role": "user", "content": words(8, number)},
        {"role": "assistant", "content": words(30, -number)},
    ]


def small_entry(number):
    return words(20, number)


async def small_sessions(peer):
    def texts(number):
        yield peer.asking(f"{SESSIONS}?session_id=s{number}", {"actor_id": "ann"})
        items = [{"data": item} for item in small_session(number)]
        yield peer.asking(f"{SESSIONS}/s{number}/items:append", {"items": items})

    await peer.in_turn(text for number in range(SMALL) for text in texts(number))


async def small_entries(peer):
    bodies = ({"actor_id": "ann", "path": f"/{n}", "content": small_entry(n)} for n in range(SMALL))
    await peer.in_turn(peer.asking(ENTRIES, body) for body in bodies)
