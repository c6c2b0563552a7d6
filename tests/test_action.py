"""The GitHub Action's script, in a shallow clone as the runner makes one."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.support.cli import saved
from tests.support.gates import SPLIT, WHOLE, chain

ROOT = Path(__file__).parent.parent
NAME = "my $(model).tflite"


@pytest.fixture
def run_action(tmp_path):
    def git(*arguments):
        identity = ("-c", "user.name=test", "-c", "user.email=test@example.com")
        return subprocess.check_output(["git", *identity, *arguments], cwd=origin, text=True).strip()

    (origin := tmp_path / "origin").mkdir()
    git("init", "-q")
    for steps in (WHOLE, SPLIT):
        saved(chain(*steps), origin, NAME)
        git("add", ".")
        git("commit", "-qm", "model")
    git("clone", "-q", "--depth=1", origin.as_uri(), tmp_path / "clone")

    def run(**inputs):
        given = {
            "TARGET": NAME,
            "CONFIG": "neuron",
            "BASELINE": "auto",
            "ARGS": "",
            "BASE_COMMIT": git("rev-parse", "HEAD~1"),
        }
        assert (
            given.keys()
            == yaml.safe_load((ROOT / "action.yml").read_text())["runs"]["steps"][-1]["env"].keys()
        )
        runner = {
            "RUNNER_TEMP": str(tmp_path),
            "GITHUB_STEP_SUMMARY": str(tmp_path / "summary"),
            "GITHUB_OUTPUT": str(tmp_path / "outputs"),
            "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
        }
        script, variables = ROOT / "scripts" / "action-gate", os.environ | runner | given | inputs
        return subprocess.run([script], cwd=tmp_path / "clone", env=variables, capture_output=True, text=True)

    return run


def test_a_worse_model_fails_and_is_summarized(run_action, tmp_path):
    done = run_action(ARGS="--accept 'outputs_valid, outputs_agree'")
    assert done.returncode == 1, done.stderr
    assert "running_total" in done.stdout and "max_new_undelegated" in (
        tmp_path / "summary"
    ).read_text().replace("\\", "")
    outputs = dict(line.split("=", 1) for line in (tmp_path / "outputs").read_text().splitlines())
    assert json.loads(Path(outputs["result"]).read_text())["verdict"] == "fail"
    assert Path(outputs["report"]).is_file()


def test_without_a_base_commit_it_asks_for_a_baseline(run_action):
    done = run_action(BASE_COMMIT="0" * 40)
    assert (done.returncode, "no base commit" in done.stderr) == (2, True)
    assert run_action(BASELINE="none", ARGS="--max-size-mb 1").returncode == 0
