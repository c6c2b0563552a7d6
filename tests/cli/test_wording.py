"""Reports use the names that people know, and say each thing once."""

import subprocess
import sys

import numpy as np
import pytest

from delegatebench.model import Op
from delegatebench.model.builder import GraphBuilder
from delegatebench.model.names import readable, shortened
from delegatebench.model.samples import tiny_cnn
from tests.support.cli import QUICK, cli, cli_json, saved, unwrapped
from tests.support.control_flow import composite, counted_loop
from tests.support.field_cases import custom_op
from tests.support.runtimes import ROOT

LLAMA = (
    "__main__.Wrapper/hf.llama.LlamaModel_model/hf.llama.LlamaDecoderLayer_17/hf.llama.LlamaAttention_self_attn/"
    "torch.nn.modules.linear.Linear_q_proj;;__main__.Wrapper/hf.llama.Other_fused;2"
)


def test_a_pytorch_name_keeps_its_layers_number():
    assert readable(LLAMA) == "layer.17.self_attn.q_proj;2"
    assert readable(LLAMA, "FULLY_CONNECTED") == "layer.17.self_attn.q_proj"
    assert shortened(LLAMA, 20) == "layer.17...q_proj;2"
    for width in range(11, 50):
        assert "17" in shortened(LLAMA, width)
        assert len(shortened(LLAMA, width)) <= width


@pytest.mark.parametrize(
    "name", ["", "model/conv_1/Relu;model/conv_1/Conv2D", "tf.math.add", "model/tf.nn.relu/Relu"]
)
def test_other_names_stay(name):
    assert readable(name) == name


BERT = "app.Embedder/hf.BertModel_model/hf.BertEncoder_encoder/hf.BertLayer_3/hf.BertSelfAttention_self"
STAGE = "timm.Net/torch.nn.Sequential_blocks/torch.nn.Sequential_5/timm.InvertedResidual_0"


@pytest.mark.parametrize(
    ("name", "op", "short"),
    [
        (
            f"app.Embedder/torch.nn.LayerNorm_norm;;{BERT}/torch.nn.Linear_key;1",
            "FULLY_CONNECTED",
            "encoder.layer.3.key",
        ),
        (f"{STAGE}/torch.nn.ReLU_act;;{STAGE}/torch.nn.Conv2d_conv;1", "CONV_2D", "blocks.5.0.conv"),
        (f"{STAGE}/torch.nn.ReLU_act;;{STAGE}/torch.nn.Conv2d_conv;1", "MUL", "blocks.5.0.act;1"),
        (
            f"{BERT}/torch.nn.Linear_query;;{BERT}/torch.nn.Linear_key;1",
            "FULLY_CONNECTED",
            "encoder.layer.3.query+key",
        ),
        (
            "MobilenetV2/expanded_conv_12/project/BatchNorm/FusedBatchNorm",
            "CONV_2D",
            "expanded_conv_12/project/BatchNorm/FusedBatchNorm",
        ),
        (f"{BERT}/fix_part_40", "RESHAPE", "encoder.layer.3.fix_part_40"),
        ("app.Embedder/hf.BertModel_model;3", "CAST", "model;3"),
        (
            "tf_bert_model/bert/encoder/layer_._3/attention/self/query/Tensordot/MatMul;" * 4,
            "FULLY_CONNECTED",
            "encoder/layer_._3/attention/self/query/Tensordot/MatMul",
        ),
    ],
)
def test_a_short_name_says_which_layer_it_is(name, op, short):
    assert readable(name, op) == short


def test_reports_show_the_short_name_and_store_the_whole(tmp_path):
    model = saved(custom_op(name=LLAMA), tmp_path)
    assert "layer.17.self_attn" in cli("coverage", model, "-c", "xnnpack").stdout
    assert cli_json("coverage", model)["results"][0]["placement"]["subgraphs"][0]["nodes"][1]["name"] == LLAMA


def test_a_composite_goes_by_its_name(tmp_path):
    model = saved(composite("odml.mystery", Op.ADD), tmp_path)
    profile = ("run", model, "--engine", "numpy", "--profile", *QUICK, "--trace", tmp_path / "trace.json")
    for command in (("inspect", model), ("coverage", model, "-c", "metal"), profile):
        text = cli(*command).stdout
        assert "odml.mystery" in text
        assert "STABLEHLO_COMPOSITE" not in text
    assert '"name": "odml.mystery"' in (tmp_path / "trace.json").read_text()
    node = cli_json("coverage", model)["results"][0]["placement"]["subgraphs"][0]["nodes"][0]
    assert (node["op"], node["composite"]) == ("STABLEHLO_COMPOSITE", "odml.mystery")


def test_flags_go_by_name_and_can_be_set_that_way(tmp_path):
    graph = GraphBuilder()
    bias = graph.constant(np.zeros(4, np.float32))
    dense = graph.op(Op.FULLY_CONNECTED, [graph.input((1, 4)), graph.input((4, 4)), bias])
    coverage = ("coverage", saved(graph.model(dense), tmp_path), "-c", "xnnpack")
    setting = cli_json(*coverage)["results"][0]["placement"]["advice"][0]["setting"]
    assert setting == "options.flags=qs8,qu8,dynamic_fully_connected"
    assert cli_json(*coverage, "--set", setting)["results"][0]["placement"]["coverage"]["nodes"] == 1
    assert (
        "dynamic_fully_connected becomes qs8,qu8"
        in cli("config", "export", "xnnpack", "--set", setting).stderr
    )
    assert "Default: qs8,qu8." in unwrapped(cli("rules", "xnnpack").stdout)


def test_partitions_in_other_subgraphs_say_so(tmp_path):
    model = saved(counted_loop(work=lambda body, x: body.op(Op.ABS, [x])), tmp_path)
    assert "at most 1 partition in each subgraph" in unwrapped(cli("coverage", model, "-c", "metal").stdout)
    text = unwrapped(cli("run", model, "--engine", "numpy", *QUICK).stdout)
    assert "1 delegated in subgraph 2; subgraph 0: cpu 0" in text


def test_a_passing_check_takes_one_line(tmp_path):
    lines = cli("run", saved(tiny_cnn(quantized=False), tmp_path), *QUICK).stdout.splitlines()
    first = next(at for at, line in enumerate(lines) if "agrees with" in line)
    assert lines[first + 1].startswith("numpy")


def test_a_pass_node_by_node_says_how_far_apart_the_outputs_are(tmp_path):
    text = unwrapped(cli("run", saved(tiny_cnn(quantized=True), tmp_path), *QUICK).stdout)
    assert "at each node. The model magnifies rounding: outputs 2 steps apart" in text


def test_an_emulated_diff_says_how_to_try_fp16(tmp_path):
    diff = ("diff", saved(tiny_cnn(quantized=False), tmp_path), "--samples", 1, "-c")

    def hints(*arguments):
        return [each["message"] for each in cli_json(*diff, *arguments)["warnings"] if "fp32" in each["code"]]

    setting = "options.allow_precision_loss=true"
    assert f"--set {setting}" in hints("metal")[0]
    assert not hints("metal", "--set", setting)
    assert not hints("hexagon")


def test_an_error_is_said_once(tmp_path):
    """An observed backend has no prediction to show beside its error."""
    model = saved(custom_op(), tmp_path)
    missing = ("-c", "external", "--allow-library", "--set", "options.library=./absent.so")
    assert unwrapped(cli("run", model, *missing, status=3).output).count("is not a file") == 1
    command = [sys.executable, "-m", "delegatebench", "run", model, "--engine", "numpy"]
    log = subprocess.run(
        command, cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ).stdout
    assert "Coverage" in log
    assert "failed: " in log
    assert "error: " not in log
