from dataclasses import replace

import numpy as np
import pytest

import delegatebench as db
from delegatebench.analysis.llm.convention import LanguageModel
from delegatebench.config.binding import Binding
from delegatebench.inputs.llm.feeding import MASKED, placing_inputs
from delegatebench.inputs.llm.schedule import Schedule, StageCall
from delegatebench.inputs.values import input_values
from delegatebench.model import Op
from tests.support.llm import Llama
from tests.support.runtimes import arithmetic


def language_model(**shape):
    return LanguageModel.of(Llama(**{"layers": 1, **shape}).model())


def renamed(model, side, names, keys=("prefill_8", "decode")):
    def changed(signature):
        return replace(signature, **{side: {names.get(k, k): v for k, v in getattr(signature, side).items()}})

    return replace(model, signatures=tuple(changed(s) if s.key in keys else s for s in model.signatures))


def test_the_other_spellings_are_known():
    names = {"tokens": "token_ids", "input_pos": "positions", "mask": "attn_mask"}
    llm = LanguageModel.of(renamed(Llama().model(), "inputs", names))
    assert (llm.context, llm.vocabulary, [stage.tokens for stage in llm.stages]) == (48, 96, [8, 1])
    assert [cache.in_place for cache in llm.decode.caches] == [True] * 4


def test_without_a_mask_the_cache_gives_the_context():
    assert LanguageModel.of(renamed(Llama(context=12).model(), "inputs", {"mask": "other"})).context == 12


@pytest.mark.parametrize(
    ("spoil", "found"),
    [
        (lambda model: arithmetic(), "it has no signature"),
        (lambda model: replace(model, signatures=model.signatures[1:]), 'its signatures are "decode"'),
        (lambda model: renamed(model, "inputs", {"input_pos": "at"}), '"prefill_8" takes tokens, at, mask'),
        (
            lambda model: renamed(model, "outputs", {"logits": "y"}),
            '"decode" gives kv_cache_k_0, kv_cache_v_0, y',
        ),
        (
            lambda model: renamed(model, "outputs", {"kv_cache_k_0": "k"}),
            'takes "kv_cache_k_0" and does not give',
        ),
        (
            lambda model: renamed(model, "inputs", {"tokens": "mask", "mask": "tokens"}),
            'input "mask" of "prefill_8" is int32[1,8]',
        ),
    ],
)
def test_a_refusal_says_what_was_found_and_what_was_looked_for(spoil, found):
    with pytest.raises(db.ModelError) as refusal:
        LanguageModel.of(spoil(Llama(layers=1).model()))
    assert found in refusal.value.problem
    assert '"input_pos" or "positions"' in refusal.value.fix


@pytest.mark.parametrize(
    ("lengths", "context", "prompt", "expected"),
    [
        ((64, 16, 4), 999, 80, [64, 16]),
        ((64, 16, 4), 999, 96, [64, 64]),  # Half of one more is padded.
        ((64, 16, 4), 999, 74, [64, 16]),
        ((64, 16, 4), 999, 69, [64, 4, 4]),
        ((64, 16), 999, 18, [16, 16]),
        ((60, 50), 999, 59, [60]),
        ((32, 16), 999, 16, [16]),  # It fits a signature of nearly the same length.
        ((64, 16), 120, 100, [64, 16, 16, 16]),  # A second 64 would write past the cache.
        ((8,), 999, 1, []),
    ],
)
def test_prefill_signatures_are_chosen_as_litert_lm_does(lengths, context, prompt, expected):
    llm = language_model(layers=0, prefills=lengths, context=context)
    schedule = Schedule.of(llm, prompt, 3)
    assert [step.stage.tokens for step in schedule.prefill] == expected
    assert [p for step in schedule.steps for p in range(step.start, step.end)] == list(range(prompt + 2))
    assert all(step.count <= step.stage.tokens <= context - step.start for step in schedule.steps)


@pytest.mark.parametrize(
    ("context", "asked", "expected"),
    [
        (1024, (None, None), (256, 256)),
        (51, (None, None), (24, 27)),
        (48, (40, None), (40, 8)),
        (48, (None, 45), (3, 45)),
    ],
)
def test_counts_that_are_not_given_fit_the_context(context, asked, expected):
    schedule = Schedule.of(language_model(layers=0, context=context), *asked)
    assert (schedule.prompt_tokens, len(schedule.decode)) == expected


@pytest.mark.parametrize(("asked", "message"), [((40, 7), "Its context holds 46"), ((42, 1), "padded to 8")])
def test_counts_that_do_not_fit_are_refused(asked, message):
    with pytest.raises(db.UsageError, match=message):
        Schedule.of(language_model(layers=0, context=46), *asked)


def test_a_padded_call_has_a_causal_mask():
    (prefill,) = language_model(prefills=(3,), context=5).prefills
    positions, mask = placing_inputs(StageCall(prefill, 1, 2)).values()
    assert positions.tolist() == [1, 2, 0]
    assert (mask[0, 0] / MASKED).tolist() == [[0, 0, 1, 1, 1], [0, 0, 0, 1, 1], [1, 1, 1, 1, 1]]


def test_every_command_generates_positions_and_a_mask_that_belong_together():
    binding = Binding(Llama(layers=1).model(), db.load_config("cpu"))
    for sample in range(5):
        _, positions, mask, *_ = input_values(binding, sample)
        assert np.diff(positions).tolist() == [1] * 7 and positions[-1] < 48
        assert ((mask[0, 0] == 0).sum(1) == positions + 1).all()


@pytest.mark.parametrize(
    "shape", [{}, {"composite_norms": True}, {"weights": "dequantized", "bool_mask": True}]
)
def test_every_node_has_its_part_whatever_its_name(shape):
    model = Llama(**shape).model()
    binding = Binding(model, db.load_config("cpu").model_copy(update={"signature": "decode"}))
    parts = {
        node: binding.node_labels[graph.index, node.index]
        for graph in model.reachable_from(1)
        for node in graph.nodes
    }
    by_layer = {
        node.name.split("/")[-2]: part for node, part in parts.items() if node.op is Op.FULLY_CONNECTED
    }
    assert by_layer == {
        **dict.fromkeys(["query", "key", "value", "out"], "attention"),
        **dict.fromkeys(["gate", "up", "down"], "feed-forward"),
        "head": "head",
    }
    by_op = {
        Op.SOFTMAX: "attention",
        Op.COS: "attention",
        Op.LOGISTIC: "feed-forward",
        Op.EMBEDDING_LOOKUP: "embedding",
    }
    assert {(node.op, part) for node, part in parts.items() if node.op in by_op} == set(by_op.items())
    assert sum(part == "norm" for part in parts.values()) == 5 * (7 if "composite_norms" in shape else 6)
