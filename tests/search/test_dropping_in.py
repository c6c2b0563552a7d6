import numpy as np
import pytest

import delegatebench as db
from delegatebench.config.binding import Binding
from delegatebench.evaluate.subject import Subject
from delegatebench.inputs.feeds import Recorded
from delegatebench.model import Op
from delegatebench.model.builder import GraphBuilder
from delegatebench.search.dropping_in import drop_in_fault
from delegatebench.targets.target import Target

WEIGHTS = np.random.default_rng(0).normal(size=(16, 16)).astype(np.float32)


def dense(builder, value, gain=1):
    return builder.op(Op.FULLY_CONNECTED, [value, builder.constant(WEIGHTS * np.float32(gain)), None])


def unchanged(builder, value):
    return dense(builder, value)


def huge_inside(builder, value):
    return builder.op(Op.MUL, [dense(builder, value, 3e4), builder.constant(np.float32([1 / 3e4]))])


def through_a_quotient(builder, value):
    return dense(builder, builder.op(Op.DIV, [builder.op(Op.SQUARE, [value]), value]))


def shifted(builder, value):
    return builder.op(Op.ADD, [dense(builder, value), builder.constant(WEIGHTS[0])])


def unshifted_on_zeros(builder, value):
    size = builder.op(Op.SIGN, [builder.op(Op.ABS, [value])])
    return builder.op(Op.MUL, [shifted(builder, value), size])


def with_one_row(builder, value):
    rows = builder.op(Op.REDUCE_MAX, [value, builder.constant(np.int32([0]))], keep_dims=True)
    return dense(builder, builder.op(Op.MAXIMUM, [value, rows]))


def built(layers):
    builder = GraphBuilder()
    return builder.model(layers(builder, builder.input([1, 16])))


def fault(original, changed):
    binding = Binding(built(original), db.load_config("xnnpack"))
    samples = np.random.default_rng(1).normal(size=(4, 1, 1, 16)).astype(np.float32)
    fed = Binding(binding.model, binding.config, data=Recorded(binding, list(map(list, samples))))
    return drop_in_fault(Subject(Target(), fed), built(changed), 0.001, is_frozen=False)


@pytest.mark.parametrize(
    ("changed", "message"),
    [
        (huge_inside, "in fp16, it gave NaN or Inf"),
        (through_a_quotient, "with a blank input, it gave NaN or Inf"),
        (with_one_row, "with inputs of [2, 16], its similarity was 0."),
    ],
)
def test_a_model_that_is_right_only_on_the_samples_does_not_drop_in(changed, message):
    assert fault(unchanged, changed).startswith(message)


def test_a_blank_input_must_give_a_like_answer_and_not_just_numbers():
    assert fault(shifted, unshifted_on_zeros).startswith("with a blank input, its similarity was")


def test_rounding_is_no_loss_where_the_answer_to_zeros_is_zero():
    def nudged(builder, value):
        return builder.op(Op.ADD, [dense(builder, value), builder.constant(WEIGHTS[0] / 100)])

    assert fault(unchanged, nudged) is None


def test_a_fault_that_the_original_has_too_is_no_loss():
    assert fault(huge_inside, huge_inside) is None


def test_a_mask_that_the_samples_fill_is_tried_with_padding():
    def masking(uses_it):
        builder = GraphBuilder()
        x, mask = builder.input([1, 16], name="x"), builder.input([1, 16], name="mask")
        kept = builder.op(Op.MAXIMUM, [mask, builder.constant([0.0 if uses_it else 1.0])])
        return builder.model(dense(builder, builder.op(Op.MUL, [x, kept])))

    binding, ones = Binding(masking(True), db.load_config("xnnpack")), np.ones((1, 16), np.float32)
    samples = [[row[None], ones] for row in WEIGHTS[:4]]
    fed = Binding(binding.model, binding.config, data=Recorded(binding, samples))
    assert "padded" in drop_in_fault(Subject(Target(), fed), masking(False), 0.001, is_frozen=False)
