"""The same awkward models, given to each command that takes one. Commands are found, not listed."""

import json

import click
import numpy as np
import pytest
from click.testing import CliRunner

from delegatebench.cli.main import main
from delegatebench.model import DType, Op, Quantization, Signature
from delegatebench.model.builder import GraphBuilder, assemble
from tests.support.bundles import litertlm
from tests.support.cli import cli, saved, unwrapped
from tests.support.faults import run_in_process
from tests.support.gates import chain
from tests.support.llm import Llama

CONTEXT = click.Context(main)
COMMANDS = {name: main.get_command(CONTEXT, name) for name in main.list_commands(CONTEXT)}


def flags_of(name):
    return {each.opts[0]: each for each in COMMANDS[name].get_params(CONTEXT)}


def argument_of(name):
    return next(
        (each.metavar or "" for each in COMMANDS[name].params if isinstance(each, click.Argument)), ""
    )


def with_flag(flag):
    """The commands that take a model, and have this flag."""
    takes_a_model = (name for name in COMMANDS if argument_of(name).startswith(("MODEL", "A [B]")))
    return pytest.mark.parametrize("name", [name for name in takes_a_model if flag in flags_of(name)])


@pytest.fixture(autouse=True)
def quick(monkeypatch, one_round):
    run_in_process(monkeypatch)


def outcome(name, model, *more):
    """The exit status, and all that it said. A second model, where one is needed, is the same one."""
    flags = flags_of(name)
    words = [name, model, *([model] if argument_of(name) == "A [B]" else [])]
    usual = {"--reference": model, "--baseline": model, "--runs": 1, "--min-secs": 0, "--vary": "threads=1"}
    words += (word for flag, value in usual.items() if flag in flags for word in (flag, value))
    words += ["--outputs-agree"] if "--outputs-agree" in flags else []
    result = CliRunner().invoke(main, [*map(str, words), *map(str, more), "--format", "json"])
    assert "a fault in delegatebench" not in result.output
    return result.exit_code, result.output, json.loads(result.stdout or "{}")


def values_of(key, document):
    if isinstance(document, dict) and key in document:
        yield document[key]
    for item in (
        document.values() if isinstance(document, dict) else document if isinstance(document, list) else ()
    ):
        yield from values_of(key, item)


def warned(report):
    """Placements hold warnings too. These are the ones that a reader is shown."""
    pages = [report, *report.get("other_signatures", [])]
    return {each["code"] for page in pages for each in page.get("warnings", [])}


VERDICTS = {
    "accuracy": "a similarity of 1",
    "compare": "B takes",
    "coverage": "placements take every node",
    "diff": "xnnpack agrees (litert)",
    "fix": "unchanged: no rewrite gains anything",
    "gate": "gate: pass",
    "inspect": "",
    "llm": "tokens/s",
    "optimize": "unchanged",
    "run": "agrees (litert)",
    "sweep": "best: threads=1",
}


@with_flag("--output")
def test_a_report_that_goes_to_a_file_leaves_its_verdict(name, tmp_path):
    model, file = (
        saved(Llama(layers=1).model() if name == "llm" else chain("ABS"), tmp_path),
        tmp_path / "report.json",
    )
    status, text, report = outcome(name, model, "--output", file)
    (line,) = text.splitlines()
    assert (status, report) == (0, {})
    assert VERDICTS[name] in line and line.endswith(f"Wrote {file}")


def two_signatures(folder, second):
    graphs = []
    for index, (key, op) in enumerate({"first": Op.ABS, "second": second}.items()):
        graph = GraphBuilder(key)
        graphs.append(graph.subgraph(graph.op(op, [graph.input([1, 8])]), index=index))
    named = [Signature(g.name, g.index, {"x": g.inputs[0].index}, {"y": g.outputs[0].index}) for g in graphs]
    return saved(assemble(graphs, named), folder)


@with_flag("--signature")
def test_a_signature_that_nothing_can_run_does_not_fail_the_others(name, tmp_path):
    status, text, _ = outcome(name, two_signatures(tmp_path, "Mystery"), "--signature", "all")
    assert status == 0 and "second" in text


@with_flag("--signature")
def test_signature_all_covers_each(name, tmp_path):
    status, _, report = outcome(name, two_signatures(tmp_path, Op.NEG), "--signature", "all")
    assert status == 0
    assert len(report.get("other_signatures", [])) == 1 or {
        each["signature"] for each in report["results"]
    } == {"first", "second"}


@with_flag("--signature")
def test_a_file_that_litert_refuses_is_said_to_be_one(name, tmp_path):
    graph = GraphBuilder()
    image = graph.input([1, 4, 4, 4], DType.INT8, Quantization.of(0.1))
    weights = graph.constant(np.ones((1, 3, 3, 4)), DType.INT8, Quantization.of([0.1] * 4, axis=3))
    bias = graph.constant(np.zeros(4), DType.INT32, Quantization.of([0.01] * 4, axis=3))
    model = graph.model(graph.op(Op.DEPTHWISE_CONV_2D, [image, weights, bias], stride_h=1, stride_w=1))
    engine = ["--engine", "numpy"] if "--engine" in flags_of(name) else []
    status, text, report = outcome(name, saved(model, tmp_path), *engine)
    assert "will_not_load" in warned(report) or (status and "invalid quantization" in text)


@with_flag("--signature")
@pytest.mark.parametrize("code", ["edgetpu-custom-op", "cros-mtk-pre-compile"])
def test_a_compiled_file_is_said_to_be_one(name, code, tmp_path):
    status, text, report = outcome(name, saved(chain("ABS", code), tmp_path))
    assert "already_compiled" in warned(report) or (status == 3 and "compiled for" in text)


@with_flag("--config")
def test_an_upper_bound_is_said_to_be_one(name, tmp_path):
    model = Llama(layers=1).model() if "--prompt-tokens" in flags_of(name) else chain("ABS")
    status, text, report = outcome(name, saved(model, tmp_path), "--config", "qualcomm")
    assert "upper_bound" in warned(report) or (status == 3 and "cannot time" in text)


@with_flag("--format")
def test_a_bundle_with_an_embedder_opens_as_its_language_model(name, tmp_path):
    split = Llama(layers=1, takes_embeddings=True)
    members = {"tf_lite_embedder": split.embedder(), "tf_lite_prefill_decode": split.model()}
    path = tmp_path / "model.litertlm"
    path.write_bytes(litertlm([(key, model.source.as_bytes()) for key, model in members.items()]))
    status, text, report = outcome(name, path)
    assert status == 0, text
    assert f"{path}#tf_lite_prefill_decode" in values_of("path", report)


@with_flag("--input")
def test_a_command_that_takes_inputs_reads_data(name, tmp_path):
    model = saved(chain("ABS"), tmp_path)
    for width, status in ((4, 0), (5, 2)):
        np.save(tmp_path / "data.npy", np.random.default_rng(0).normal(size=(2, 4, 4, width)))
        assert outcome(name, model, "--data", tmp_path / "data.npy")[0] == status


@with_flag("--config")
def test_a_command_that_takes_a_config_can_allow_its_library(name):
    assert "--allow-library" in flags_of(name)


@with_flag("--threads")
def test_two_values_for_one_flag_are_refused(name, tmp_path):
    status, text, _ = outcome(name, saved(chain("ABS"), tmp_path), "--threads", 1, "--threads=2")
    assert (status, text) == (2, 'error: --threads takes one value, and got "1" and "2". Give it once.\n')


def test_help_has_headings_and_whole_summaries():
    text = unwrapped(cli("--help").stdout)
    assert all(f"{name} {command.help.splitlines()[0]}" in text for name, command in COMMANDS.items())
    assert "Catch regressions: compare" in text
    assert "Limits against the baseline: --max-new-undelegated N" in unwrapped(cli("gate", "--help").stdout)


def test_diff_of_two_models_names_the_commands_that_take_two():
    assert "`compare A B`, or for a quantized one `accuracy" in cli("diff", "a", "b", status=2).stderr
