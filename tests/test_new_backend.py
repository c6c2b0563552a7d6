"""A new delegate is one folder. These tests add some, and use the command line in a new process."""

import json
import os
import shutil
import subprocess
import sys

import jsonschema
import pytest

from delegatebench.model.samples import tiny_cnn
from tests.support.cli import QUICK, saved
from tests.support.device_logs import SUMMARY
from tests.support.runtimes import ROOT

TOY = """
from delegatebench.backends import name_of
from delegatebench.backends.backend import Backend
from delegatebench.backends.options import Effect, Option
from delegatebench.backends.rules import RuleSet, Violation
from delegatebench.model import Op

RULES = RuleSet(name_of(__name__), [Op.CONV_2D, Op.SOFTMAX], upstream="toy.cc: Supports")
OPTIONS = (Option("gear", int, 1, "ToyOptions.gear", "How fast it turns.", (Effect.SCHEDULING,)),)

@RULES.rule("softmax", ops=[Op.SOFTMAX], requires="it is a holiday", fix="Wait.")
def softmax(node, scope):
    return Violation("it is not")

BACKEND = Backend(name_of(__name__), "Toy", engines=("numpy",), options=OPTIONS, rules=RULES)
"""
TOY_UPSTREAM = """
from delegatebench.backends.upstream import Upstream

UPSTREAM = Upstream(
    aliases=("plaything",),
    switches=("use_toy",),
    flags={"toy_gear": "options.gear"},
    new_flags={"use_toy": False, "toy_gear": 1},
    log_names=("toy",),
)
"""
FLAGLESS = """
from delegatebench.backends.backend import Backend

BACKEND = Backend("no-flags", "Flagless", engines=("numpy",))
"""


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """Python imports sitecustomize as it starts, so workers find the folders too."""
    home = tmp_path_factory.mktemp("new_backends")
    files = {"toy/__init__.py": TOY, "toy/upstream.py": TOY_UPSTREAM, "no_flags/__init__.py": FLAGLESS}
    for name, text in files.items():
        (home / "backends" / name).parent.mkdir(parents=True, exist_ok=True)
        (home / "backends" / name).write_text(text)
    shutil.copytree(ROOT / "delegatebench/backends/metal", home / "backends/tin")
    facts = home / "backends/tin/upstream.py"
    facts.write_text(facts.read_text().replace("rank=3,", ""))
    (home / "sitecustomize.py").write_text(
        f"from delegatebench import backends\nbackends.__path__.append({str(home / 'backends')!r})\n"
    )
    saved(tiny_cnn(quantized=False), home)
    return home


@pytest.fixture
def cli(home):
    def run(*arguments, status=0):
        result = subprocess.run(
            [sys.executable, "-m", "delegatebench", *arguments],
            cwd=home,
            env=os.environ | {"PYTHONPATH": f"{home}{os.pathsep}{ROOT}"},
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert result.returncode == status, result.stderr
        return result

    return run


def test_its_rules_have_its_own_ids(cli):
    assert "toy.softmax" in cli("rules", "toy").stdout
    copied = cli("rules", "tin", "--format", "json").stdout
    assert '"tin.op"' in copied
    assert '"metal.op"' not in copied


def test_coverage_predicts_it_after_the_five(cli):
    results = json.loads(cli("coverage", "model.tflite", "--format", "json").stdout)["results"]
    plans = {result["config"]["backend"]: result["placement"] for result in results}
    assert list(plans)[:5] == ["xnnpack", "hexagon", "metal", "neuron", "ynnpack"]
    assert {"tin", "toy"} <= plans.keys()
    nodes = {node["op"]: node for node in plans["toy"]["subgraphs"][0]["nodes"]}
    assert nodes["CONV_2D"]["status"] == "delegated"
    assert [reason["rule"] for reason in nodes["SOFTMAX"]["reasons"]] == ["toy.softmax"]


def test_the_schema_knows_its_options(cli):
    validator = jsonschema.Draft202012Validator(json.loads(cli("config", "schema", "config").stdout))
    validator.validate({"backend": "toy", "options": {"gear": 2}})
    validator.validate({"backend": "no-flags"})
    assert not validator.is_valid({"backend": "toy", "options": {"gear": "top"}})


def test_its_flags_go_out_and_come_back(cli):
    exported = cli("config", "export", "toy", "--set", "options.gear=3")
    assert "--use_toy=true --toy_gear=3" in exported.stdout
    assert not exported.stderr
    imported = cli("config", "import", exported.stdout, "--backend", "plaything")
    assert imported.stdout == "backend: toy\noptions: {gear: 3}\n"


@pytest.mark.parametrize(("target", "expected"), [("flags", "--use_gpu=true"), ("settings", '"GPU"')])
def test_it_may_share_a_flag(cli, target, expected):
    exported = cli("config", "export", "tin", "--to", target)
    assert expected in exported.stdout
    assert "does not carry over" not in exported.stderr
    imported = cli("config", "import", exported.stdout)
    assert imported.stdout.startswith("backend: metal")
    assert "--backend tin reads it as tin." in imported.stderr


def test_without_a_flag_it_is_not_exported_as_if_it_had_one(cli):
    refused = cli("config", "export", "no-flags", status=2)
    assert "benchmark_model has no flag for no-flags" in refused.stderr
    assert not refused.stdout


def test_a_log_names_it(cli, home):
    replacing = "Replacing 2 out of 9 node(s) with delegate (ToyDelegate) node, yielding 2 partitions"
    (home / "run.log").write_text(f"STARTING!\n{replacing}\n{SUMMARY}\n")
    (result,) = json.loads(cli("import-log", "run.log", "--format", "json").stdout)["results"]
    assert (result["config"]["backend"], result["placement"]["coverage"]["delegated_nodes"]) == ("toy", 2)


def test_sweep_runs_it(cli):
    options = ("--config", "toy", "--vary", "threads=1,2", "--engine", "numpy", *QUICK, "--max-secs", "1")
    results = json.loads(cli("sweep", "model.tflite", *options, "--format", "json").stdout)["results"]
    assert sorted(result["config"]["threads"] for result in results) == [1, 2]
    for result in results:
        assert result["placement"]["backend"] == "toy"
        assert result["measurements"][0]["latency_ms"]
        assert "toy.softmax" in json.dumps(result["placement"])
