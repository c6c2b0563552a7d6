"""The manual's examples work as written, and its links lead somewhere."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import yaml

import delegatebench as db
from delegatebench.config.document import Document
from delegatebench.gating.limits import GateFile
from tests.support.cli import QUICK, cli, unwrapped
from tests.support.device_logs import hexagon_log

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").rglob("*.md"))]


def examples(language):
    return [
        pytest.param(code, id=f"{page.relative_to(ROOT)}-{number}")
        for page in PAGES
        for number, code in enumerate(
            re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.M | re.S)
        )
    ]


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """A repository with the files that the examples name, and an `adb` that prints a log."""
    root = tmp_path_factory.mktemp("project")
    for directory in ("models", "configs"):
        shutil.copytree(ROOT / directory, root / directory)
    for directory in ("scripts", "tests"):
        (root / directory).symlink_to(ROOT / directory)
    for name in ("model.tflite", "old.tflite", "new.tflite"):
        shutil.copy(ROOT / "models" / "tiny_cnn_int8.tflite", root / name)
    image = np.random.default_rng(0).integers(-128, 128, (1, 96, 96, 3), np.int8)
    np.savez(root / "inputs.npz", image=image)
    (scores,) = db.Session(db.load_model(root / "model.tflite"), db.load_config("cpu")).run([image])
    np.savez(root / "outputs.npz", output_0=scores)
    size_mb = (root / "model.tflite").stat().st_size / 1e6
    (root / "device.log").write_text(hexagon_log(delegated=13, total=13, partitions=1, size_mb=size_mb))
    (root / "adb").write_text("#!/bin/sh\ncat device.log\n")
    (root / "adb").chmod(0o755)
    device = ("--device", "Pixel 4", "--model", root / "model.tflite")
    cli("import-log", root / "device.log", *device, "--output", root / "last_release.json")
    identity = "-c user.name=test -c user.email=test@example.com"
    script = f"git init -qb main && git add . && git {identity} commit -qm models && git branch origin/main"
    subprocess.run(script, shell=True, cwd=root, check=True)
    return root


def run_in(project, *command):
    path = os.pathsep.join([str(project), str(Path(sys.executable).parent), os.environ["PATH"]])
    done = subprocess.run(
        command, cwd=project, env=os.environ | {"PATH": path}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("code", examples("sh"))
def test_shell_examples(project, code):
    run_in(project, "bash", "-euo", "pipefail", "-c", code)


@pytest.mark.parametrize("code", examples("console"))
def test_shown_output_is_the_real_output(project, code, monkeypatch):
    monkeypatch.chdir(project)
    for session in code.split("$ delegatebench ")[1:]:
        command, *shown = session.splitlines()
        printed = cli(*command.split(), status=1 if re.search("Gate: fail|disagrees", session) else 0).stdout
        for line in shown:
            assert unwrapped(line) in unwrapped(printed)


@pytest.mark.parametrize("code", examples("console varies"))
def test_examples_that_show_a_time_run(project, code, monkeypatch):
    monkeypatch.chdir(project)
    cli(*code.splitlines()[0].removeprefix("$ delegatebench ").split(), *QUICK, "--max-secs", "1")


@pytest.mark.parametrize("code", examples("python"))
def test_python_examples(project, code):
    run_in(project, sys.executable, "-c", code)


@pytest.mark.parametrize("code", examples("yaml"))
def test_yaml_examples(code):
    keys = yaml.safe_load(code).keys()
    if "backend" in keys:
        assert db.load_config(yaml.safe_load(code)).backend
    elif "gates" in keys:
        assert Document.parse(code, "example", ROOT).validate(GateFile).gates
    else:
        assert "delegatebench gate" in code  # A CI system's own file.


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]
