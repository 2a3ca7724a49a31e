import gzip
import json
import re
import subprocess
import sys
import threading
import time
from contextlib import closing
from datetime import UTC, datetime

import pytest
from agents import SQLiteSession

from tests.support.api import noise
from tests.support.chat_files import claude_entry, write_lines
from tests.support.servers import TURNLOG, Server
from tests.support.tables import all_text, content_rows
from turnlog import Client, limits
from turnlog.cli.transfer.destination import Destination
from turnlog.cli.transfer.session_copy import SessionCopy
from turnlog.client import Expiry, NewItem, RawJSON

ENGINE = "1234567890123456789"
EXACT = [
    b"1.0",
    b"null",
    b'{"b": 1e-200, "a": ' + b"9" * 50 + b"}",
    '"\\u0000 \\ud800 \\\\ud800 \u2028 \x85 \u00e9"'.encode(),
    b'{\r\n  "pretty": "\\udc00"\n}',
    b"[" * 200 + b"]" * 200,
]
PLAIN = [
    {"id": "one", "messages": [{"role": "user", "content": "Gr\u00fc\u00dfe \u2028"}, {"n": 1.0}]},
    {"id": 2, "messages": [], "actor_id": "bob", "metadata": {"score": 0.5}},
    {"id": "a/b", "messages": ["x"]},
]
PLAIN_TEXT = "".join(json.dumps(line, ensure_ascii=False) + "\n" for line in PLAIN)


@pytest.fixture
def file(tmp_path):
    return tmp_path / "file.jsonl"


def comparable(export):
    return re.sub(r'"item_id":"[^"]*",', "", export)


def raw_items(client, store, session):
    return [bytes(item.raw) for item in client.list_items(store, session)]


def fill(client, store):
    name = client.create_store(
        store, description="d", attributes={"a": 1.0}, default_expiry=Expiry(9000)
    ).name
    state = {"own": RawJSON(b"[1.0,\n2]"), "user:k": "\ud800", "app:k": 1}
    client.create_session(store, "a/b", actor_id="ann", state=state, metadata={"k": "v"})
    client.append(store, "a/b", map(RawJSON, EXACT))
    client.append(store, "a/b", [NewItem({}, event_time=datetime(2020, 1, 1, tzinfo=UTC))])
    family = {"actor_id": "ann", "expiry": Expiry()}
    client.create_session(store, "child", parent_session_id="a/b", **family)
    client.create_session(store, "grandchild", parent_session_id="child", **family)
    client.fork_session(store, "a/b", "fork", actor_id="bob", expiry=Expiry(500, sliding=True))
    for number in range(3):
        fields = {"attributes": {"x": number}, "expiry": Expiry(900), "session_id": "a/b"}
        client.create_entry(name, actor_id="ann", path=f"/{9 - number}", content="t", **fields)


def test_an_engine_moves_between_tables_unchanged(run, client, file, moto_engine):
    fill(client, ENGINE)
    file.write_text(exported := run("export", f"reasoningEngines/{ENGINE}").out)
    with Server(moto_engine.fresh().table) as other:
        there = "--url", other.url
        assert "4 sessions, 14 items and 3 memory" in run("import", ENGINE, file, *there).out
        assert "Imported 0 sessions, 0 items and 0" in run("import", ENGINE, file, *there).out
        assert comparable(run("export", ENGINE, *there).out) == comparable(exported)
        moved = Client(other.url)
        assert raw_items(moved, ENGINE, "a/b")[:-1] == EXACT
        assert moved.describe_actor("ann").stores[0].fork_count == 1
        moved.delete_session(ENGINE, "a/b", force=True)
        assert [session.session_id for session in moved.list_sessions(ENGINE)] == ["fork"]


def test_a_memory_store_moves_with_no_server(run, client, file, tmp_path):
    client.create_store("memory-stores/notes")
    for actor in ("ann", "bob", "ann"):
        client.create_entry("notes", actor_id=actor, path="/p", content="a\nb", mode="append")
    file.write_text(exported := run("export", "notes").out)
    there = "--data", tmp_path / "other"
    assert "into memory-stores/notes" in run("import", "notes", file, *there).out
    assert run("export", "notes", *there).out == exported


def test_actors_keep_their_order_when_ones_write_is_slow(run, client, file, monkeypatch):
    client.create_store("memory-stores/notes")
    for actor, path in (("ann", "/1"), ("ann", "/2"), ("bob", "/1"), ("cem", "/1"), ("bob", "/2")):
        client.create_entry("notes", actor_id=actor, path=path, content="t")
    file.write_text(exported := run("export", "notes").out)
    add_entry = Destination.add_entry

    def slow_for_ann(to, where, entry):
        time.sleep(0.2 * (entry.actor_id == "ann"))
        add_entry(to, where, entry)

    monkeypatch.setattr(Destination, "add_entry", slow_for_ann)
    run("import", "copy", file)
    assert (
        run("export", "copy").out.replace("/copy", "/notes").splitlines()[1:]
        == exported.splitlines()[1:]
    )


def test_an_item_larger_than_a_lambda_request_moves(run, client, sqlite_server, file):
    sqlite_server.service.body_bytes = limits.LAMBDA_BODY_BYTES
    sqlite_server.service.reply_bytes = limits.PAGE_BYTES
    client.create_session("chats", "s", actor_id="ann")
    client.append("chats", "s", [1, noise(5_000_000), 2])
    file.write_text(run("export", "chats").out)
    run("import", "copy", file)
    assert raw_items(client, "copy", "s") == raw_items(client, "chats", "s")


@pytest.mark.parametrize(
    "saved",
    [
        PLAIN_TEXT.encode(),
        PLAIN_TEXT.encode("utf-8-sig"),
        PLAIN_TEXT.replace("\n", "\r\n").encode("utf-16"),
        PLAIN_TEXT.replace("\n", "\r").rstrip().encode(),
        ("\n" + PLAIN_TEXT.replace("\n", " \n\t\n\ufeff")).encode(),
        ("[\n" + PLAIN_TEXT.replace("\n", ",\n", 2) + "]\n").encode(),
        PLAIN_TEXT.replace("\n", "").encode(),
        ("[" + PLAIN_TEXT.replace("\n", "]\n[", 2) + "]").encode(),
    ],
    ids=["clean", "bom", "powershell", "cr", "joined", "array", "no-line-ends", "arrays"],
)
def test_plain_lines_are_read_however_they_were_saved(run, client, file, saved):
    file.write_bytes(saved)
    run("import", "plain", file)
    for line in PLAIN:
        expected = [json.dumps(each, ensure_ascii=False).encode() for each in line["messages"]]
        assert raw_items(client, "plain", str(line["id"])) == expected
    listed = client.list_sessions("plain", order_by="create_time", newest_first=False)
    assert [session.session_id for session in listed] == ["one", "2", "a/b"]
    second = client.get_session("plain", "2")
    assert (second.actor_id, second.metadata["score"]) == ("bob", "0.5")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b'{"id": "x", "messages": [', "not valid JSON"),
        (b'{"id": "x", "messages": ["Gr\xfc\xdfe"]}', "not UTF-8"),
        (b'{"id": "x", "messages": "hi"}', "messages"),
        (b'{"id": "x", "messages": [NaN]}', "no NaN"),
        (b'{"id": "", "messages": []}', '"id" is empty'),
        (b'{"id": "x", "turns": []}', '"messages"'),
        (b"[", "cut short"),
        (b'{"id": "x", "messages": [], "actor_id": ""}', "actor_id"),
        (b'{"id": 1.5, "messages": []}', '"id" must be'),
        (b'{"id": "x", "messages": [], "metadata": []}', '"metadata" must be'),
        (b'{"id": "x", "messages": [' + b"[" * 5000 + b"]" * 5000 + b"]}", "nested"),
    ],
    ids=range(11),
)
def test_a_bad_line_is_named_and_what_precedes_it_is_kept(run, client, file, line, cause):
    file.write_bytes(PLAIN_TEXT.encode() + b"\n" + line)
    error = run("import", "chats", file, status=1).err
    assert "Line 5: " in error
    assert cause in error
    assert sorted(s.item_count for s in client.list_sessions("chats")) == [0, 1, 2]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"type": "item", "session_id": "x", "item": {"data": 1}}', "must follow"),
        ('{"type": "session"}', '"session"'),
    ],
)
def test_a_bad_line_of_an_export_is_named(run, client, file, line, cause):
    file.write_text(run("export", "chats").out + line)
    assert re.search(f"Line 2: .*{cause}", run("import", "copy", file, status=1).err)


def test_an_actors_export_that_spans_stores_keeps_them_apart(run, client, file):
    for store in ("chats", "orders"):
        client.create_store(store, exist_ok=True)
        client.create_session(store, "s", actor_id="ann", state={"user:from": store})
        client.append(store, "s", [store])
    client.create_store("memory-stores/notes")
    client.create_entry("notes", actor_id="ann", path="/p", content="Aisle")
    file.write_text(run("actor", "export", "ann").out)
    assert "into session-stores/copy-orders" in run("import", "copy", file).out
    assert run("import", "copy", file).out.count("Imported 0 sessions, 0 items and 0") == 3
    for store, original in (("copy", "chats"), ("copy-orders", "orders")):
        assert client.history(store, "s").values == [original]
        assert client.get_shared_state(store, actor_id="ann") == {"user:from": original}
    assert [entry.content for entry in client.list_entries("copy", actor_id="ann")] == ["Aisle"]


def test_indented_objects_are_read_and_later_lines_keep_their_numbers(run, client, file):
    text = "".join(json.dumps(line, indent=2) + "\n" for line in PLAIN)
    file.write_text(text + "oops", newline="\r\n")
    assert f"Line {len(text.splitlines()) + 1}: " in run("import", "chats", file, status=1).err
    for line in PLAIN:
        assert list(client.history("chats", str(line["id"])).values) == line["messages"]


def test_a_compressed_file_is_named_as_such(run, client, file):
    file.write_bytes(gzip.compress(PLAIN_TEXT.encode()))
    assert "is compressed" in run("import", "chats", file, status=1).err


@pytest.mark.parametrize("held", [[], ["x"]])
@pytest.mark.parametrize("form", ["plain", "export"])
def test_another_session_of_the_same_id_is_left_alone(run, client, file, form, held):
    file.write_text('{"id": "s", "messages": ["x", "y"]}\n{"id": "t", "messages": [1]}\n')
    if form == "export":
        run("import", "source", file)
        client.create_session("source", "child", actor_id="default", parent_session_id="s")
        file.write_text(run("export", "source").out)
    client.create_session("chats", "s", actor_id="default")
    if held:
        client.append("chats", "s", held)
    assert "a different session has this ID" in run("import", "chats", file, status=1).err
    found = {s.session_id: s.item_count for s in client.list_sessions("chats")}
    assert found == {"s": len(held), "t": 1}


@pytest.mark.parametrize("second", ['{"id": 2}', "{,}"])
def test_a_bad_element_of_an_array_is_named_by_its_line(run, client, file, second):
    file.write_text(f'[\n{{"id": 1,\n"messages": []}},\n{second}\n]')
    assert "Line 4: " in run("import", "chats", file, status=1).err


@pytest.mark.parametrize("time", ["2999-01-01T00:00:00Z", "2000-01-01T00:00:00Z", "01/02/2024"])
def test_a_bad_time_inside_a_batch_is_named_by_its_own_line(run, client, file, time):
    client.create_session("chats", "s", actor_id="ann")
    client.append("chats", "s", [1, 2, 3])
    lines = run("export", "chats").out.splitlines(keepends=True)
    lines[3] = re.sub(r'(?<="create_time":")[^"]*', time, lines[3])
    file.write_text("".join(lines))
    assert re.search("Line 4: .*create_time", run("import", "copy", file, status=1).err)


def test_an_id_given_twice_is_not_merged(run, client, file):
    file.write_text('{"id": "s", "messages": [1]}\n{"id": "s", "messages": [1, 2]}\n')
    assert "Line 2: " in run("import", "chats", file, status=1).err
    assert raw_items(client, "chats", "s") == [b"1"]


def test_what_has_changed_since_an_import_is_not_overwritten(run, client, file):
    client.create_session("chats", "s", actor_id="ann", state={"app:k": 1})
    client.append("chats", "s", [1, 2, 3])
    file.write_text(run("export", "chats").out)
    run("import", "copy", file)
    client.append("copy", "s", [4])
    run("import", "copy", file)
    client.replace_items("copy", "s", [1, 9])
    client.update_shared_state("copy", {"app:k": 2})
    error = run("import", "copy", file, status=1).err
    assert "at item 2" in error
    assert "app:k" in error
    assert client.history("copy", "s").values == [1, 9]
    assert client.get_shared_state("copy") == {"app:k": 2}


def test_a_file_that_was_cut_short_is_reported_and_can_be_completed(run, client, file):
    client.create_session("chats", "s", actor_id="ann")
    client.append("chats", "s", [1, 2, 3])
    lines = run("export", "chats").out.splitlines(keepends=True)
    file.write_text("".join(lines[:-1]))
    assert "cut short" in run("import", "copy", file, status=1).err
    file.write_text("".join(lines))
    run("import", "copy", file)
    assert client.history("copy", "s").values == [1, 2, 3]


def test_what_has_expired_since_the_export_is_left_out(run, client, sqlite_server, file):
    sqlite_server.clock.advance(-3600)
    client.create_session("chats", "s", actor_id="ann", expiry=Expiry(60))
    client.append("chats", "s", [1])
    file.write_text(run("export", "chats").out)
    assert "Left out as expired: 1" in run("import", "copy", file).out
    assert list(client.list_sessions("copy")) == []


def test_a_late_write_of_an_earlier_run_is_not_doubled(run, client, file, monkeypatch):
    write = SessionCopy.write

    def overtaken(copy, items):
        client.append("chats", "s", items[:2])
        write(copy, items)

    monkeypatch.setattr(SessionCopy, "write", overtaken)
    file.write_text('{"id": "s", "messages": [1, 1, 1]}')
    run("import", "chats", file)
    assert client.history("chats", "s").values == [1, 1, 1]


def test_a_rerun_after_a_kill_doubles_nothing(run, client, sqlite_server, file):
    messages = list(range(5000))
    file.write_text("".join(f'{{"id": {n}, "messages": {messages}}}\n' for n in range(4)))
    writes, halfway = [], threading.Event()

    def watch(name, _):
        writes.extend([name] * (name == "put_if"))
        if len(writes) >= 12 and not halfway.is_set():
            process.kill()
            halfway.set()

    sqlite_server.table.after = watch
    with subprocess.Popen([TURNLOG, "import", "chats", file]) as process:
        assert process.wait(60) == -9
    assert "Already there" in run("import", "chats", file).out
    assert [client.history("chats", str(n)).values for n in range(4)] == [messages] * 4


def test_items_travel_in_batches(run, client, sqlite_server, file):
    file.write_text(json.dumps({"id": "s", "messages": list(range(10_000))}))
    with sqlite_server.table.metered() as usage:
        run("import", "chats", file)
    assert len(usage.calls) < 60


def peak_kilobytes(*arguments, out):
    """Through a small parent, since a child's peak starts from its parent's size."""
    measure = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, file=sys.stderr)"
    )
    command = [sys.executable, "-c", measure, TURNLOG, *arguments]
    ran = subprocess.run(command, stdout=out, stderr=subprocess.PIPE, check=True)
    return int(ran.stderr.split()[-1])


@pytest.mark.slow
def test_memory_is_flat_in_the_length_of_a_session(client, file, tmp_path):
    session = {"session_id": "s", "actor_id": "ann", "create_time": "2020-01-01T00:00:00Z"}
    peaks = []
    for count in (30_000, 500_000):
        with file.open("w") as lines:
            print(json.dumps({"type": "session", "session": session}), file=lines)
            for number in range(count):
                item = {"data": f"{number} {'word ' * 40}"}
                print(json.dumps({"type": "item", "session_id": "s", "item": item}), file=lines)
        with (tmp_path / "out").open("w+") as out:
            imported = peak_kilobytes("import", f"size-{count}", file, out=subprocess.DEVNULL)
            peaks.append((imported, peak_kilobytes("export", f"size-{count}", out=out)))
            out.seek(0)
            assert sum(1 for _ in out) == count + 2
    assert all(large < 1.25 * small for small, large in zip(*peaks, strict=True)), peaks


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_an_indented_file_stores_the_same_bytes_as_a_plain_one(run, client, tmp_path, line_end):
    line = {"id": "a", "messages": [{"text": "two\nlines \ud800", "n": [1.0, 10**50]}]}
    for store, indent in (("plain", None), ("indented", 2)):
        (tmp_path / store).write_bytes(
            json.dumps(line, indent=indent).replace("\n", line_end).encode()
        )
        run("import", store, tmp_path / store)
        (item,) = client.list_items(store, "a")
        assert bytes(item.raw) == json.dumps(line["messages"][0]).encode()


@pytest.mark.slow
@pytest.mark.parametrize("form", ["array", "transcript", "database"])
async def test_memory_is_flat_in_the_size_of_another_tools_file(client, tmp_path, form):
    peaks, text = [], "word " * 2000
    for count in (2000, 12_000):
        file, said = tmp_path / f"{count}.jsonl", [{"role": "user", "content": text}] * 20
        if form == "array":
            write_lines(file, [[{"messages": said}] * (count // 20)])
        elif form == "transcript":
            write_lines(file, (claude_entry("s", number, text) for number in range(count)))
        else:
            with closing(SQLiteSession("s", file)) as session:
                await session.add_items(said * (count // 20))
        peaks.append(peak_kilobytes("import", f"size-{count}", file, out=subprocess.DEVNULL))
        assert sum(each.item_count for each in client.list_sessions(f"size-{count}")) == count
    assert peaks[1] < 1.25 * peaks[0], peaks


def test_a_second_import_brings_back_nothing_that_was_removed(run, client, sqlite_server, file):
    client.create_store("old")
    for name, actor in {"deleted": "ann", "cleared": "ann", "popped": "ann", "s": "bob-77"}.items():
        client.create_session("old", name, actor_id=actor, state={f"user:{actor}": 1})
        client.append("old", name, ["one", "two"])
    client.create_session("old", "child", actor_id="ann", parent_session_id="deleted")
    client.create_entry("session-stores/old", actor_id="bob-77", path="/seat", content="Aisle")
    file.write_text(run("export", "old").out)
    client.delete_store("old")
    run("import", "chats", file)
    whole = run("export", "chats").out.count("\n")

    client.delete_session("chats", "deleted", force=True)
    client.clear("chats", "cleared")
    client.pop("chats", "popped")
    client.erase_actor("bob-77")
    before = run("export", "chats").out
    assert "of 7 records" in run("import", "chats", file).out
    assert run("export", "chats").out == before
    sqlite_server.settle()
    assert b"bob-77" not in all_text(sqlite_server.table)

    run("import", "chats", file, "--restore")
    assert run("export", "chats").out.count("\n") == whole
    client.delete_store("chats")
    sqlite_server.settle()
    assert content_rows(sqlite_server.table) == []


def test_a_file_that_has_grown_adds_only_what_is_new(run, client, file):
    lines = [json.dumps({"id": name, "messages": [name]}) + "\n" for name in ("old", "new")]
    file.write_text(lines[0])
    run("import", "chats", file)
    client.delete_session("chats", "old")
    file.write_text("".join(lines))
    run("import", "chats", file)
    assert [each.session_id for each in client.list_sessions("chats")] == ["new"]
