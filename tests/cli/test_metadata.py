"""Metadata is part of the interface, and `inspect` shows it."""

import json
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from delegatebench.model import DType, Op, Quantization
from delegatebench.model.builder import GraphBuilder
from delegatebench.model.metadata import METADATA_KEY, read_metadata
from tests.support.cli import cli, cli_json, saved, unwrapped
from tests.support.faults import run_in_process
from tests.support.gates import checks
from tests.support.metadata import described, image, labelled, sound

UNTIMED = ("--max-slowdown", "off")


@pytest.fixture(autouse=True)
def quickly(monkeypatch):
    run_in_process(monkeypatch)


def bare():
    graph = GraphBuilder()
    return graph.model(graph.op(Op.NEG, [graph.input([1, 2, 2, 3], name="x")], name="y"))


def shipped(inputs=None, outputs=None, labels="cat\ndog\nowl\n"):
    files = labels and {"labels.txt": labels}
    return described(bare(), inputs or [image([127.5], [127.5])], outputs or [labelled("labels.txt")], files)


def interface_check(model, baseline, folder, status):
    report = cli_json("gate", saved(model, folder), "--baseline", baseline, *UNTIMED, status=status)
    return checks(report)["interface"]


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (bare(), "TFLITE_METADATA is gone"),
        (shipped([image([0], [255])]), "as mean 127.5 and std 127.5, and states mean 0 and std 255"),
        (shipped([sound(8000)]), 'input "x" no longer states its normalization'),
        (shipped(outputs=[{}]), 'output "y" no longer states its labels'),
        (shipped(labels="dog\ncat\nowl\n"), '"labels.txt" has its lines in another order'),
        (shipped(labels="cat\ndog\n"), "had 3 lines, and has 2"),
        (shipped(labels=None), '"labels.txt" is gone'),
    ],
)
def test_a_change_that_misleads_an_app_fails(tmp_path, model, message):
    check = interface_check(model, saved(shipped(), tmp_path, "old.tflite"), tmp_path, 1)
    assert (check["status"], message in check["message"]) == ("fail", True)


def test_new_metadata_and_another_way_to_write_the_same_pass(tmp_path):
    same = shipped([image([127.5] * 3, [127.5] * 3)], labels="cat\r\ndog\r\nowl")
    assert (
        interface_check(same, saved(shipped(), tmp_path, "a.tflite"), tmp_path, 0)["message"] == "unchanged"
    )
    check = interface_check(same, saved(bare(), tmp_path, "b.tflite"), tmp_path, 0)
    assert "TFLITE_METADATA is new" in check["details"]


def test_a_saved_result_records_labels_that_are_packed_without_metadata(tmp_path):
    old, new = (described(bare(), files={"labels.txt": text}) for text in ("a\nb", "b\na"))
    cli("coverage", saved(old, tmp_path), "--config", "xnnpack", "--output", result := tmp_path / "old.json")
    assert interface_check(new, result, tmp_path, 1)["status"] == "fail"

    document = json.loads(result.read_text())
    del document["results"][0]["model"]["interface"][0]["metadata"]  # As 0.2.0 saved it.
    result.write_text(json.dumps(document))
    assert "metadata was not compared" in interface_check(new, result, tmp_path, 0)["details"][0]


def test_a_reference_without_metadata_reads_images_as_the_model_states(tmp_path):
    Image.new("RGB", (2, 2), "red").save(tmp_path / "a.png")
    flags = ("--reference", saved(bare(), tmp_path, "float.tflite"), "--data", tmp_path, "--no-layers")
    text = unwrapped(cli("accuracy", saved(shipped(), tmp_path), *flags).stdout)
    assert "normalised with mean 127.5 and std 127.5" in text


def test_damaged_metadata_is_none():
    model = shipped()
    assert read_metadata(model).inputs[0].mean == (127.5,)
    assert read_metadata(replace(model, metadata={METADATA_KEY: model.metadata[METADATA_KEY][:60]})) is None


def test_inspect_shows_what_the_model_states(tmp_path):
    text = unwrapped(cli("inspect", saved(shipped(), tmp_path)).stdout)
    assert "Toy v1 Input 0 normalization: mean 127.5 and std 127.5 Output 0 labels: labels.txt" in text
    assert "labels.txt, 3 lines" in text


@pytest.mark.parametrize("kind", ["full-integer", "dynamic-range", "weight-only"])
def test_inspect_names_the_kind_of_quantization(tmp_path, kind):
    graph, form = GraphBuilder(), Quantization.of(0.1, 0)
    x = graph.input([1, 4], DType.INT8, form) if kind == "full-integer" else graph.input([1, 4])
    weights = graph.constant(np.ones((4, 4), np.int8), quantization=form)
    if kind == "weight-only":
        weights = graph.op(Op.DEQUANTIZE, [weights], dtype=DType.FLOAT32)
    model = graph.model(graph.op(Op.FULLY_CONNECTED, [x, weights, None]))
    assert f"Quantization {kind} (int8 weights" in unwrapped(cli("inspect", saved(model, tmp_path)).stdout)
