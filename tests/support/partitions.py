"""DynamoDB's documented rates for one partition, enforced on loopback in front of a stand-in.

Each partition key is a partition, with a second's units in reserve. AWS may put several keys on
one partition, and a table has limits of its own; neither is modelled.
"""

import math
import random
import threading
import time
from collections import Counter
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import msgspec
import urllib3

from tests.support.engines import HOST, Engine, aws_env
from turnlog.table.dynamodb.model import decode_key

RATES = {"write": 1000, "read": 3000}
UNIT_BYTES = {"write": 1024, "read": 4096}
_THROTTLED = {"__type": "com.amazonaws.dynamodb.v20120810#ProvisionedThroughputExceededException"}


class Partitions:
    def __init__(self, upstream):
        self.units, self.throttled = Counter(), Counter()  # by "write" and "read"
        self.throttled_share = 0  # of all calls, whatever their partitions have left
        self._chance = random.Random(0)
        self._upstream = urllib3.connection_from_url(upstream, maxsize=32, retries=False)
        self._sizes, self._balances, self._lock = {}, {}, threading.Lock()

    def answer(self, headers, body):
        call, request = headers["X-Amz-Target"].rpartition(".")[2], msgspec.json.decode(body)

        def forward():
            sent = {name: text for name, text in headers.items() if name != "Content-Length"}
            reply = self._upstream.request("POST", "/", msgspec.json.encode(request), headers=sent)
            return reply.status, msgspec.json.decode(reply.data)

        handle = getattr(self, f"_{call}", lambda *_: forward())
        answer = self._chance.random() >= self.throttled_share and handle(request, forward)
        return answer or (400, _THROTTLED)

    def _PutItem(self, request, forward):
        return self._write(request["Item"]) and forward()

    def _DeleteItem(self, request, forward):
        return self._write(request["Key"]) and forward()

    def _GetItem(self, request, forward):
        return self._read(request["Key"]) and forward()

    def _BatchWriteItem(self, request, forward):
        ((table, writes),) = request["RequestItems"].items()
        left = _refused(writes, lambda write: self._write(*next(iter(write.values())).values()))
        if writes:
            status, reply = forward()
            return status, reply | {"UnprocessedItems": {table: left} if left else {}}
        return None

    def _BatchGetItem(self, request, forward):
        """Keys that the engine leaves undone, for the size of its reply, cost nothing."""
        ((table, asked),) = request["RequestItems"].items()
        status, reply = forward()
        if status != 200:
            return status, reply
        left = reply.get("UnprocessedKeys", {}).get(table, {}).get("Keys", [])
        done = [key for key in asked["Keys"] if key not in left]
        left += _refused(done, self._read)
        admitted = set(map(decode_key, done))
        items = [item for item in reply["Responses"][table] if decode_key(item) in admitted]
        undone = {table: {"Keys": left}} if left else {}
        return done and (status, {"Responses": {table: items}, "UnprocessedKeys": undone})

    def _Query(self, request, forward):
        """Whole rows count, whatever is projected."""
        status, reply = forward()
        keys = [decode_key(item) for item in reply.get("Items", ())]
        size = sum(self._sizes.get(key, 0) for key in keys)
        if "IndexName" in request or not keys or self._take("read", keys[0].partition, size):
            return status, reply
        return None

    def _read(self, item):
        key = decode_key(item)
        return self._take("read", key.partition, self._sizes.get(key, 0))

    def _write(self, item):
        """A write or a delete costs the larger of the old row and the new."""
        key, size = decode_key(item), _size(item)
        if taken := self._take("write", key.partition, max(size, self._sizes.get(key, 0))):
            self._sizes[key] = size
        return taken

    def _take(self, kind, partition, size):
        units, rate = max(math.ceil(size / UNIT_BYTES[kind]), 1), RATES[kind]
        with self._lock:
            now = time.monotonic()
            balance, then = self._balances.get((kind, partition), (rate, now))
            balance = min(balance + (now - then) * rate, rate)
            taken = units * (units <= balance)
            self._balances[kind, partition] = balance - taken, now
            self.units[kind] += taken
            self.throttled[kind] += not taken
        return bool(taken)


def _refused(parts, admit):
    """Takes them out of `parts`."""
    verdicts = [(part, admit(part)) for part in parts]
    parts[:] = [part for part, admitted in verdicts if admitted]
    return [part for part, admitted in verdicts if not admitted]


def _size(item):
    return sum(
        len(name) + (len(value) * 3 // 4 if kind == "B" else len(value))
        for name, typed in item.items()
        for kind, value in typed.items()
    )


@contextmanager
def partitioned(engine):
    """A fresh table on the engine's server, reached through `Partitions`, as `.partitions`."""
    partitions = Partitions(engine.env["AWS_ENDPOINT_URL"])

    class Handler(BaseHTTPRequestHandler):
        protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

        def handle(self):
            with suppress(ConnectionError):  # its peer was killed
                super().handle()

        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            status, reply = partitions.answer(self.headers, body)
            self.send_response_only(status)
            self.send_header("Content-Length", len(text := msgspec.json.encode(reply)))
            self.end_headers()
            self.wfile.write(text)

    with ThreadingHTTPServer((HOST, 0), Handler) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        try:
            limited = Engine(aws_env(f"http://{HOST}:{proxy.server_port}"))
            limited.partitions = partitions
            yield limited
        finally:
            proxy.shutdown()
