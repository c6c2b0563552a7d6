"""The GitHub Action's script, in a shallow clone as the runner makes one."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.support.board import script
from tests.support.cli import saved
from tests.support.gates import SPLIT, WHOLE, chain

ROOT = Path(__file__).parent.parent
NAME = "my $(model).tflite"


@pytest.fixture
def git(tmp_path):
    def run(*arguments):
        identity = ("-c", "user.name=test", "-c", "user.email=test@example.com")
        return subprocess.check_output(["git", *identity, *arguments], cwd=origin, text=True).strip()

    (origin := tmp_path / "origin").mkdir()
    run("init", "-q")
    for steps in (WHOLE, SPLIT):
        saved(chain(*steps), origin, NAME)
        run("add", ".")
        run("commit", "-qm", "model")
    return run


@pytest.fixture
def run_action(tmp_path, git):
    def run(**inputs):
        if not (tmp_path / "clone").exists():
            git("clone", "-q", "--depth=1", (tmp_path / "origin").as_uri(), tmp_path / "clone")
        given = {
            "TARGET": NAME,
            "CONFIG": "neuron",
            "BASELINE": "auto",
            "ARGS": "",
            "BASE_COMMIT": git("rev-parse", "HEAD~1"),
            "PULL_REQUEST_HEAD": "",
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
        step, variables = ROOT / "scripts" / "action-gate", os.environ | runner | given | inputs
        return subprocess.run([step], cwd=tmp_path / "clone", env=variables, capture_output=True, text=True)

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


def test_a_pull_request_is_not_blamed_for_what_its_base_gained_since(run_action, git):
    stale = git("rev-parse", "HEAD~1")
    head = git("commit-tree", f"{stale}^{{tree}}", "-p", stale, "-m", "no change to the model")
    git("merge", "-q", "--no-ff", "-m", "merge", head)
    done = run_action(BASE_COMMIT=stale, PULL_REQUEST_HEAD=head, ARGS="--max-slowdown off")
    assert done.returncode == 0, done.stdout + done.stderr
    assert run_action(BASE_COMMIT=stale, ARGS="--max-slowdown off").returncode == 1


def test_a_baseline_in_args_wins_over_the_input(run_action):
    done = run_action(BASE_COMMIT="", ARGS="--baseline=git:HEAD")
    assert done.returncode == 0, done.stderr


def test_it_installs_extras_with_a_python_that_needs_its_library_path(tmp_path):
    """The stand-in for Python starts only where its libpython would be found, and its venv has a fake pip."""
    finds_library = f'case $LD_LIBRARY_PATH in "{tmp_path}/tool cache/lib"*) ;; *) exit 127;; esac'
    pip = script(tmp_path / "pip", f'{finds_library}; echo "$3"')
    venv = f'[ "$1" = -m ] && mkdir -p "$4/bin" && exec cp "{pip}" "$4/bin"'
    python = script(
        tmp_path / "tool cache/bin/python", f'{finds_library}; {venv}; exec "{sys.executable}" "$@"'
    )

    def install(extras):
        given = {"PYTHON": python, "EXTRAS": extras, "RUNNER_TEMP": tmp_path, "GITHUB_ACTION_PATH": ROOT}
        steps = 'scripts/action-install && source "$RUNNER_TEMP/delegatebench/environment" && pip - - later'
        return subprocess.run(
            ["bash", "-c", steps], cwd=ROOT, env=os.environ | given, capture_output=True, text=True
        )

    assert install(" ethos-u,\n").stdout == f"{ROOT}[images,ethos-u]\nlater\n"
    assert "no extra ethosu" in (refused := install("ethosu")).stderr and refused.returncode == 2
