"""Placeholders for sizes, exports for several contexts, and sliding windows."""

from dataclasses import replace

import numpy as np
import pytest
from flatbuffers import flexbuffers

import delegatebench as db
from delegatebench.config.binding import Binding
from delegatebench.errors import ModelError, UsageError
from delegatebench.inputs.llm.feeding import placing_inputs
from delegatebench.inputs.llm.schedule import Schedule, StageCall
from delegatebench.measure.generation import Generator, Text, random_tokens
from delegatebench.model import DType, Op
from delegatebench.model.builder import GraphBuilder
from delegatebench.model.llm_settings import LlmSettings
from delegatebench.model.resizing import resized
from delegatebench.model.writer import rebuilt
from tests.support.bundles import litertlm
from tests.support.cli import QUICK, cli, cli_json
from tests.support.faults import InProcessTarget, run_in_process
from tests.support.llm import Llama

ONCE = ("--runs", "1", "--min-secs", "0", "--prompt-tokens", "16", "--decode-tokens", "4")
SMALL = Llama(layers=1)
HUNDRED_TOKENS = b"\x0a\x02hi\x28\x64"  # Field 1 is a string, and field 5 is 100.
WINDOW_OF_SIX = b"\x0a\x06\x08\x30\x1a\x02\x18\x06"


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_in_process(monkeypatch)
    return tmp_path


def bundle(path, llama, metadata=b"", executor=b""):
    model = ("tf_lite_prefill_decode", llama.model().source.as_bytes())
    path.write_bytes(litertlm([("", metadata, 5), model, ("", executor, 9)]))
    return path


def bound(model, **config):
    return Binding(model, db.load_config({"backend": "xnnpack", **config}))


def logits(model, engine="litert", **config):
    binding = bound(model, **config)
    llm = binding.language_model
    schedule = Schedule.of(llm, 20, 10)
    with InProcessTarget().start(engine, binding.config) as worker:
        generator = Generator(worker, engine, binding, llm, Text(random_tokens(llm.vocabulary, 30, 0)))
        generator.timed(schedule.prefill, "")
        return np.stack([generator.call(step, ["logits"])["logits"] for step in schedule.decode])


@pytest.mark.parametrize(
    ("stored", "max_tokens", "asked", "real"),
    [
        (32003, None, None, 4096),
        (32003, 1000, None, 1000),
        (32003, 1000, 2048, 2048),
        (1031, None, None, 1024),
        (1531, 4096, None, 1280),
        (131, 131, None, 128),
        (131, None, 131, 131),
        (131, 101, None, 101),
        (7, None, None, 7),
        (4100, 1000, None, 4100),
    ],
)
def test_a_prime_context_gets_the_size_that_litert_lm_gives_it(stored, max_tokens, asked, real):
    model = replace(
        replace(SMALL, context=stored, prefills=(4,)).model(), llm_settings=LlmSettings(max_tokens)
    )
    binding = bound(model, context=asked)
    assert binding.language_model.context == real
    # A worker reads the resized model's bytes, without its bundle.
    assert Binding(rebuilt(binding.model), binding.config).language_model.context == real


@pytest.mark.parametrize("engine", ["litert", "numpy"])
def test_a_resized_model_gives_the_logits_of_one_exported_at_that_size(engine):
    stored = Llama(context=1031, prefills=(11,), composite_norms=True).model()
    expected = logits(Llama(context=48, prefills=(8,), composite_norms=True).model(), engine)
    np.testing.assert_array_equal(logits(stored, engine, context=48), expected)


def test_only_sizes_are_replaced_and_a_constant_is_cut_short():
    graph = GraphBuilder()
    x = graph.op(Op.ADD, [graph.input([13], DType.INT32), graph.constant(list(range(1, 14)))])
    x = graph.op(
        Op.BROADCAST_TO,
        [graph.op(Op.MUL, [x, graph.constant(13)]), graph.constant([2, 13])],
        [2, 13],
        version=2,
    )
    model = resized(graph.model(graph.op(Op.RESHAPE, [x, graph.constant([26])], [26])), {0: {13: 3}})
    (output,) = db.Session(model, db.load_config("cpu"), "litert").run([np.zeros(3, np.int32)])
    assert output.tolist() == [13, 26, 39] * 2


def test_a_cache_update_is_told_the_real_size():
    model = Llama(layers=1, context=131, composite_norms=True).model()
    attributes = {"cache_size": 131, "head_size": 16, "is_ring_buffer": False}
    update = {"name": "odml.cache_update", "composite_attributes": bytes(flexbuffers.Dumps(attributes))}
    first, *others = model.subgraphs
    nodes = [replace(n, options=n.options.replace(**update)) if n.composite else n for n in first.nodes]
    real = bound(replace(model, subgraphs=(replace(first, nodes=tuple(nodes)), *others))).model
    (node,) = (node for node in rebuilt(real).subgraphs[0].nodes if node.composite)
    assert node.attributes() == attributes | {"cache_size": 128}


def test_a_model_that_only_shares_the_names_keeps_its_sizes():
    model = replace(SMALL, context=131).model()
    decode_alone = replace(model, signatures=model.signatures[1:])
    assert bound(decode_alone, context=64).model is decode_alone


@pytest.mark.parametrize(("stored", "words"), [(131, "at most 131"), (48, "fixed at 48")])
def test_a_context_that_the_model_cannot_have_is_refused(stored, words):
    with pytest.raises(UsageError, match=words):
        bound(replace(SMALL, context=stored).model(), context=200)


def test_llm_takes_the_bundles_context_or_the_one_asked_for_and_says_so(here):
    path = bundle(here / "m.litertlm", replace(SMALL, context=32003), HUNDRED_TOKENS)
    report = cli_json("llm", path, *ONCE)
    assert report["llm"]["context"] == 100
    (notice,) = (each for each in report["warnings"] if each["code"] == "placeholder_size")
    assert "32,003 runs at 100" in notice["message"]
    assert report["results"][0]["model"]["sha256"] == db.load_model(path).source.sha256
    assert cli_json("llm", path, *ONCE, "--context", "64")["llm"]["context"] == 64


@pytest.mark.parametrize(
    "command",
    [
        ("inspect",),
        ("coverage", "-c", "xnnpack"),
        ("run", "--signature", "decode", *QUICK),
        ("gate", "--min-coverage", "0%"),
        ("diff", "--samples", "1"),
        ("accuracy", "--reference", "m.litertlm", "--samples", "4"),
    ],
    ids=lambda command: command[0],
)
def test_every_command_gets_the_real_size(here, command):
    bundle(here / "m.litertlm", replace(SMALL, context=32003), HUNDRED_TOKENS)
    text = " ".join(cli(command[0], "m.litertlm", *command[1:]).stdout.split())
    assert "32,003 runs at 100" in text


@pytest.mark.parametrize("metadata", [b"\x28", b"\x0a\x05hi", b"\x0f"])
def test_damaged_metadata_is_refused(tmp_path, metadata):
    with pytest.raises(ModelError, match="metadata is damaged"):
        db.load_model(bundle(tmp_path / "m.litertlm", SMALL, metadata))


def with_contexts(*contexts):
    subgraphs, signatures = [], []
    for context in contexts:
        model = replace(SMALL, context=context, suffix=f"_cache_{context}").model()
        signatures += [replace(each, subgraph=each.subgraph + len(subgraphs)) for each in model.signatures]
        subgraphs += [replace(each, index=each.index + len(subgraphs)) for each in model.subgraphs]
    return rebuilt(replace(model, subgraphs=tuple(subgraphs), signatures=tuple(signatures)))


def test_of_several_contexts_the_signatures_of_one_are_taken_together():
    model = with_contexts(64, 32)

    def keys(**config):
        return [stage.key for stage in bound(model, **config).language_model.stages]

    assert keys() == ["prefill_8_cache_64", "decode_cache_64"]
    assert keys(context=32) == keys(signature="decode_cache_32") == ["prefill_8_cache_32", "decode_cache_32"]
    np.testing.assert_allclose(logits(model, context=32), logits(SMALL.model()), atol=1e-5)
    with pytest.raises(UsageError, match="fixed at 32 or 64"):
        keys(context=40)


def test_a_rings_mask_has_its_slots_and_then_the_new_tokens():
    model = replace(Llama(ring=4, prefills=(2,), bool_mask=True).model(), llm_settings=LlmSettings(window=3))
    llm = bound(model).language_model

    def seen(stage, start):
        position = stage.entry.input_names.index("local_mask")
        return placing_inputs(StageCall(stage, start, stage.tokens))[position][0, 0].astype(int).tolist()

    assert seen(llm.prefills[0], 0) == [[0, 0, 0, 0, 1, 0], [0, 0, 0, 0, 1, 1]]
    assert seen(llm.prefills[0], 5) == [[1, 0, 0, 1, 1, 0], [1, 0, 0, 0, 1, 1]]  # The slots hold 4, 1, 2, 3.
    assert seen(llm.decode, 1) == [[1, 1, 0, 0]]
    assert seen(llm.decode, 5) == [[1, 1, 0, 1]]


def test_a_ring_that_wraps_gives_the_logits_of_one_that_does_not(tmp_path):
    def of(ring, prefill):
        llama = Llama(ring=ring, prefills=(prefill,))
        return logits(db.load_model(bundle(tmp_path / f"{ring}.litertlm", llama, executor=WINDOW_OF_SIX)))

    expected = of(48, 32)
    np.testing.assert_allclose(of(8, 1), expected, atol=1e-4)
    assert abs(logits(Llama().model()) - expected).max() > 0.1  # The window matters.


def test_a_window_that_no_bundle_gives_is_warned_of_unless_the_other_side_has_it(here):
    llama = Llama(ring=24)
    llama.save(here / "m.tflite")
    bundle(here / "m.litertlm", llama, executor=WINDOW_OF_SIX)
    assert "unknown_window" in [each["code"] for each in cli_json("llm", "m.tflite", *ONCE)["warnings"]]
    report = cli_json("accuracy", "m.litertlm", "--reference", "m.tflite", "--samples", "4")
    assert report["sequence"]["error"] == 0
