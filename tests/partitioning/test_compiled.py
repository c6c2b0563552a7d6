"""What every backend that asks a compiler shares, with a toy compiler beside ynnpack's rules."""

import os
import sys
from dataclasses import dataclass, field, replace
from uuid import uuid4

import pytest

import delegatebench as db
from delegatebench.backends import compiler_process, ynnpack
from delegatebench.backends.compiler import Compilation, CompiledStep, Compiler
from delegatebench.backends.estimate import Estimate
from delegatebench.backends.rules import DOES_NOT_COMPILE, Rule, Violation
from delegatebench.errors import EngineTimeoutError, EngineUnavailableError
from delegatebench.model.samples import tiny_cnn
from delegatebench.model.writer import rebuilt
from tests.support.cli import cli, cli_json, saved, unwrapped

CNN = tiny_cnn(quantized=False)
COMPILES = Rule(f"ynnpack.{DOES_NOT_COMPILE}", "it compiles", "Pray.", "none")


@dataclass
class Toy:
    version: str | None = field(default_factory=lambda: f"toy {uuid4()}")
    fails: bool = False
    calls: int = 0

    def revision(self):
        if not self.version:
            raise EngineUnavailableError("The toy is not installed.")
        return self.version

    def compile(self, model, options):
        self.calls += 1
        steps = [[CompiledStep(tuple(range(len(graph.nodes))), True)] for graph in model.subgraphs]
        if self.fails:
            return Compilation(steps, {}, failure=COMPILES.reason(Violation("it gave up")))
        return Compilation(steps, {}, Estimate(compiler="Toy", accelerator="T1", spill_bytes=2_500_000))


@pytest.fixture
def toy(monkeypatch):
    toy = Toy()
    compiler = Compiler(toy.revision, toy.compile, (COMPILES,))
    monkeypatch.setattr(ynnpack, "BACKEND", replace(ynnpack.BACKEND, compiler=compiler))
    return toy


def plan_of(model):
    return db.partition(model, db.load_config("ynnpack"))


def test_rules_stand_in_for_a_compiler_that_is_not_installed(toy):
    assert (plan_of(CNN).source, plan_of(CNN).revision) == ("observed", toy.version)
    toy.version = None
    assert (plan_of(CNN).source, plan_of(CNN).estimate) == ("predicted", None)


def test_the_same_content_is_compiled_once_by_each_version(toy):
    for model in (CNN, rebuilt(CNN), tiny_cnn(quantized=True)):
        plan_of(model)
    assert toy.calls == 2
    toy.version += ".1"
    plan_of(CNN)
    assert toy.calls == 3


def test_default_coverage_starts_no_compiler_and_fits_80_columns(toy, tmp_path):
    lines = cli("coverage", saved(CNN, tmp_path)).stdout.splitlines()
    assert toy.calls == 0
    assert max(len(line) for line in lines if line.startswith(("Predicted for", "ynnpack"))) <= 80


def test_a_model_that_does_not_compile_fails_a_gate_and_no_node_is_blamed(toy, tmp_path):
    toy.fails, path = True, saved(CNN, tmp_path)
    (check, _) = cli_json("gate", path, "--config", "ynnpack", "--max-partitions=1", status=1)["checks"]
    assert check["message"].startswith("ynnpack: does not compile [ynnpack.does_not_compile]")
    assert not check["nodes"]
    text = unwrapped(cli("coverage", path, "--config", "ynnpack").output)
    assert "; does not compile" in text
    assert "it gave up" in text
    assert "node 0" not in text


def test_a_gate_limits_only_the_figures_that_the_compiler_gives(toy, tmp_path):
    gate = ("gate", saved(CNN, tmp_path), "--config", "ynnpack")
    passed = cli_json(*gate, "--max-spill-mb=2.5")
    assert passed["checked"] == ["estimated spill"]
    assert not [aspect for aspect in passed["not_checked"] if "estimated" in aspect]
    (check,) = cli_json(*gate, "--max-spill-mb=0", status=1)["checks"]
    assert check["message"] == "Toy's estimate for T1 is 2.5 MB of spill; the maximum is 0"
    assert "no figure for SRAM" in cli_json(*gate, "--max-sram-kib=9", status=2)["checks"][0]["message"]
    text = cli("coverage", *gate[1:]).stdout
    assert "2,500,000 bytes" in text
    assert "cycles" not in text


def test_a_compiler_that_hangs_or_crashes(tmp_path, monkeypatch):
    def run(code):
        return compiler_process.run_compiler("Toy", [sys.executable, "-c", code], tmp_path)

    if os.name == "posix":
        assert run("import os; os.kill(os.getpid(), 9)").crash.startswith("Killed")
    monkeypatch.setattr(compiler_process, "TIMEOUT_SECS", 0.01)
    with pytest.raises(EngineTimeoutError, match="Toy did not finish"):
        run("import time; time.sleep(60)")
