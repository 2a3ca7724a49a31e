"""The benchmark's own instruments. Its long sections are run only by `make bench`."""

import json
import subprocess

import boto3
import pytest

from tests.bench.meter import metering
from tests.support.engines import ROOT, dynalite

pytestmark = pytest.mark.slow

_BENCH = ROOT / ".tools/peers/bin/python", "-m", "tests.bench"
_SHORT_SECTIONS = (
    "sqlite postgres conversations growth",
    "reads requests cold-start",
    "transcripts operations imports",
)


def test_the_meter_follows_dynamodbs_rules():
    with dynalite() as engine, metering(engine.env["AWS_ENDPOINT_URL"]) as meter:
        table = boto3.resource("dynamodb", endpoint_url=meter.url).Table(engine.name)
        key, listed = {"p": "p", "s": "s"}, {"a": "actor", "h": "shard", "o": "1"}

        def used(*names):
            usage = meter.take()
            return [usage[name] for name in ("calls", *names)]

        table.put_item(Item=key | listed | {"b": b"x" * 5000})
        assert used("write_units", "index_write_units") == [1, 5 + 2, 2]
        table.get_item(Key=key, ProjectionExpression="p")
        assert used("read_units") == [1, 2]
        names = {"ExpressionAttributeValues": {":p": "p", ":no": "no"}}
        table.query(KeyConditionExpression="p = :p", FilterExpression="a = :no", **names)
        assert used("read_units") == [1, 2]
        table.put_item(Item=key | listed | {"o": "2"})  # the larger row counts, and both keys move
        assert used("write_units", "index_write_units") == [1, 5 + 4, 4]
        with pytest.raises(table.meta.client.exceptions.ConditionalCheckFailedException):
            table.put_item(Item=key, ConditionExpression="attribute_not_exists(p)")
        assert used("write_units", "stored_bytes") == [1, 1, 0]


@pytest.mark.parametrize("names", _SHORT_SECTIONS)
def test_a_short_section_gives_figures(tmp_path, names):
    results, names = tmp_path / "results.json", names.split()
    quick = ["--results", results, "--quick", "--items", "30", "--only", *names]
    subprocess.run([*_BENCH, *quick], cwd=ROOT, check=True)
    measured = json.loads(results.read_text())
    assert [
        name for name in names if measured[name]["comparisons"] + measured[name]["tables"]
    ] == names


def test_a_section_runs_and_its_figures_reach_the_page(tmp_path):
    results, page = tmp_path / "results.json", tmp_path / "docs/benchmarks.md"
    page.parent.mkdir()
    (tmp_path / "README.md").touch()
    command = [*_BENCH, "--results", results]
    subprocess.run([*command, "--quick", "--only", "turn", "--items", "30"], cwd=ROOT, check=True)
    measured = json.loads(results.read_text())["turn"]["data"]["30 items"]
    assert measured["failures"] == {}

    page.write_text("Before.\n<!-- figures: turn -->\nStale.\n<!-- end -->\nAfter.\n")
    subprocess.run([*command, "--publish", "--docs", page.parent], cwd=ROOT, check=True)
    text = page.read_text()
    assert "Stale." not in text
    assert all(part in text for part in ["Before.", "After.", *measured["turn"]])
