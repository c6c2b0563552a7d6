import csv
import io
import json

import numpy as np
import pytest
from PIL import Image

import delegatebench as db
from tests.support.accuracy import write_example
from tests.support.cli import cli, cli_json, saved, unwrapped
from tests.support.faults import run_in_process
from tests.support.networks import SHAPES, cnn, shapes, transformer

LABELLED = ("--data", "images.npy", "--labels", "labels.txt")
AGAINST_FLOAT = ("--reference", "shapes_f32.tflite")


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    return write_example(tmp_path_factory.mktemp("example"))


@pytest.fixture(autouse=True)
def inside(example, monkeypatch):
    monkeypatch.chdir(example)


@pytest.fixture
def quick(monkeypatch):
    run_in_process(monkeypatch)
    return ("--engine", "numpy", "--config", "cpu")


def top1_by_hand(path):
    model, (images, labels) = db.load_model(path), shapes(120)
    (source,) = model.subgraphs[0].inputs
    if source.scale:
        images = (np.floor(images / np.float32(source.scale) + 0.5) + source.zero_point).clip(-128, 127)
    with db.Session(model, db.load_config("xnnpack"), "litert") as session:
        scores = [session.run([image[None].astype(source.dtype.numpy)])[0] for image in images]
    return np.mean(np.concatenate(scores).argmax(1) == labels)


def test_a_bad_calibration_is_measured_and_blamed_in_every_format(tmp_path):
    result = tmp_path / "result.json"
    cli("accuracy", "shapes_badcal.tflite", *AGAINST_FLOAT, *LABELLED, "-o", result)
    report = json.loads(result.read_text())
    top1 = report["accuracy"]
    assert top1["model"] == top1_by_hand("shapes_badcal.tflite") < 0.5
    assert top1["reference"] == top1_by_hand("shapes_f32.tflite") > 0.85
    assert top1["interval"][0] < top1["difference"] < top1["interval"][1] < 0
    assert (report["diagnosis"]["kind"], report["inputs"][0]["fit"]) == ("calibration", "too_wide")
    errors = [layer["own_error"] for layer in report["layers"]]
    assert errors == sorted(errors, reverse=True)
    worst = report["worst_samples"][0]
    assert worst["name"].startswith("images.npy[")
    assert worst["label"] == worst["reference"] != worst["model"]
    for form in ("table", "markdown", "html"):
        assert "Calibration is to blame" in cli("report", result, "--format", form).stdout
    assert 'failures="2"' in cli("report", result, "--format", "junit").stdout
    row = next(csv.DictReader(io.StringIO(cli("report", result, "--format", "csv").stdout)))
    assert (float(row["top1"]), row["cause"]) == (top1["model"], "coarse_scale")


def test_a_sound_model_is_not_blamed(quick):
    report = cli_json("accuracy", "shapes_int8.tflite", *AGAINST_FLOAT, *LABELLED, *quick)
    assert report["accuracy"]["interval"][0] < 0 < report["accuracy"]["interval"][1]
    assert report["top5"]["model"] >= report["accuracy"]["model"]
    assert (report["diagnosis"], report["outputs"][0]["collapse"], report["warnings"]) == (None, None, [])


def test_without_labels_there_is_agreement_and_without_data_a_warning(quick):
    report = cli_json(
        "accuracy", "shapes_int8.tflite", *AGAINST_FLOAT, *LABELLED[:2], "--samples", 20, *quick
    )
    assert (report["accuracy"], report["data"]["samples"]) == (None, 20)
    assert report["agreement"] >= 0.9
    assert "prove little" in unwrapped(cli("accuracy", "shapes_int8.tflite", *AGAINST_FLOAT, *quick).stdout)


def test_subfolders_of_images_are_classes(tmp_path, quick):
    for number, (image, label) in enumerate(zip(*shapes(18), strict=True)):
        (tmp_path / SHAPES[label]).mkdir(exist_ok=True)
        pixels = (image[..., 0] * 255).astype(np.uint8)
        Image.fromarray(pixels).save(tmp_path / SHAPES[label] / f"{number}.png")
    command = ("accuracy", "shapes_int8.tflite", *AGAINST_FLOAT, "--data", tmp_path, "--no-layers", *quick)
    assert cli_json(*command)["accuracy"]["model"] > 0.8
    bright = cli_json(*command, "--set", "inputs.image.std=1")
    assert bright["inputs"][0]["fit"] == "too_narrow"
    assert bright["data"]["readings"] == ["images were resized to 16x16 and normalised with mean 0 and std 1"]
    (tmp_path / "box" / "1.png").write_bytes(b"not an image")
    assert "box/1.png: it is not a readable image" in cli(*command, status=2).output


def test_labels_that_are_off_by_one_are_noticed(tmp_path, quick):
    np.save(tmp_path / "y.npy", np.maximum(shapes(120)[1] - 1, 0))
    flags = (*LABELLED[:3], tmp_path / "y.npy", "--no-layers", *quick)
    assert "off by one" in cli("accuracy", "shapes_int8.tflite", *AGAINST_FLOAT, *flags, status=2).stderr


def test_what_cannot_be_compared_is_refused(tmp_path):
    np.save(tmp_path / "y.npy", np.full(120, 6))
    for flags, message in [
        (("--reference", saved(transformer(), tmp_path)), "different inputs"),
        ((*AGAINST_FLOAT, *LABELLED[2:]), "Add --data"),
        ((*AGAINST_FLOAT, *LABELLED[:3], tmp_path / "y.npy"), "images.npy[0] has class 6"),
        ((*AGAINST_FLOAT, *LABELLED, "-o", "labels.txt"), "would lose it"),
    ]:
        assert message in cli("accuracy", "shapes_int8.tflite", *flags, status=2).output


def test_a_reference_with_other_weights_is_called_that(tmp_path, quick):
    report = cli_json("accuracy", "shapes_int8.tflite", "--reference", saved(cnn(1), tmp_path), *quick)
    assert "other_weights" in [warning["code"] for warning in report["warnings"]]
