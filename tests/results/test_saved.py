import json

import pytest

from delegatebench.errors import UsageError
from delegatebench.results import saved as reading
from delegatebench.results.saved import is_saved_result, load_report
from tests.support.cli import cli_json, saved
from tests.support.gates import SPLIT, chain, write_result

PLACEMENT = {
    "backend": "hexagon",
    "source": "predicted",
    "subgraph": 0,
    "coverage": {"nodes": 0.5, "macs": 0.9, "delegated_nodes": 1, "total_nodes": 2, "partitions": 1},
    "subgraphs": [
        {
            "index": 0,
            "partitions": [{"backend": "hexagon", "nodes": [0]}, {"backend": "cpu", "nodes": [1]}],
            "nodes": [
                {"index": 0, "op": "ADD", "name": "a", "status": "delegated", "reasons": []},
                {"index": 1, "op": "SUM", "name": "b", "status": "unsupported", "reasons": []},
            ],
        }
    ],
}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_result_reads_back_as_it_was_written(tmp_path, encoding):
    document = cli_json("coverage", saved(chain(*SPLIT), tmp_path))
    (tmp_path / "result").write_text(json.dumps(document), encoding=encoding)
    assert is_saved_result(str(tmp_path / "result"))
    assert not is_saved_result(str(tmp_path / "model.tflite"))
    assert load_report(tmp_path / "result").to_dict() == document


def test_a_figure_that_is_not_a_number_is_unknown(tmp_path):
    (result,) = load_report(
        write_result(tmp_path / "r.json", placement=PLACEMENT, init_ms=float("nan"))
    ).results
    assert result.headline.init_ms is None


def test_missing_counts_are_refused_and_not_taken_for_zero(tmp_path):
    placement = PLACEMENT | {"coverage": {"nodes": 0.5, "macs": 0.9}}
    with pytest.raises(UsageError, match="a placement lacks its counts"):
        load_report(write_result(tmp_path / "r.json", placement=placement))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "not a saved result"),
        ("[1]", "not a saved result"),
        ('{"name": "package"}', "not a saved result"),
        ('{"schema_version": 1, "results": [', "damaged or cut short"),
        ('{"a":' * 100_000, "damaged or cut short"),
        ('{"schema_version": 2, "results": []}', "schema_version is 2"),
        ('{"schema_version": 1, "results": [{"model": 3}]}', "damaged at results.0.model"),
        ('{"schema_version": 1, "results": [], "command": "os:system"}', "cannot read results"),
    ],
    ids=range(8),
)
def test_other_files_are_refused(tmp_path, text, message):
    (tmp_path / "r.json").write_text(text)
    with pytest.raises(UsageError, match=message):
        load_report(tmp_path / "r.json")


def test_a_placement_that_contradicts_itself_is_refused(tmp_path):
    with pytest.raises(UsageError, match="names a node or subgraph that it lacks"):
        load_report(write_result(tmp_path / "r.json", placement=PLACEMENT | {"subgraph": 3}))


def test_the_size_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(reading, "MAX_RESULT_BYTES", 10)
    with pytest.raises(UsageError, match="limit of 10 bytes"):
        load_report(write_result(tmp_path / "r.json"))
