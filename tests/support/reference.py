"""Running a model on our kernels and on LiteRT's reference kernels."""

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

import delegatebench as db


def reference_runner(model):
    """A function from inputs to BUILTIN_REF's outputs, which keeps state between calls."""
    interpreter = Interpreter(
        model_content=bytes(model.source.content), experimental_op_resolver_type=OpResolverType.BUILTIN_REF
    )
    interpreter.allocate_tensors()

    def run(inputs):
        for detail, value in zip(interpreter.get_input_details(), inputs, strict=True):
            interpreter.set_tensor(detail["index"], value)
        interpreter.invoke()
        return [interpreter.get_tensor(detail["index"]) for detail in interpreter.get_output_details()]

    return run


def numpy_session(model, **config):
    return db.Session(model, db.load_config({"backend": "cpu", **config}), engine="numpy")


def random_value(rng, tensor):
    """Floats in [-1, 1); 8- and 16-bit integers over their whole range; wider ones in [-100, 100]."""
    dtype = tensor.dtype.numpy
    if dtype.kind == "b":
        return np.asarray(rng.random(tensor.shape) < 0.5)
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        low, high = (limits.min, limits.max) if dtype.itemsize <= 2 else (max(limits.min, -100), 100)
        return np.asarray(rng.integers(low, high, tensor.shape, endpoint=True)).astype(dtype)
    return np.asarray(rng.uniform(-1, 1, tensor.shape)).astype(dtype)


def random_inputs(rng, model):
    return [random_value(rng, tensor) for tensor in model.subgraphs[0].inputs]


def assert_matches_reference(model, inputs, *, tolerance=1e-5, calls=2):
    """Integers bit for bit; floats within `tolerance` of the largest expected magnitude."""
    reference, session = reference_runner(model), numpy_session(model)
    for _ in range(calls):
        for got, want in zip(session.run(inputs), reference(inputs), strict=True):
            assert got.shape == want.shape
            if want.dtype.kind in "SOU":
                assert got.tolist() == want.tolist()
                continue
            assert got.dtype == want.dtype
            if want.dtype.kind in "iub":
                np.testing.assert_array_equal(got, want)
            else:
                largest = np.abs(want[np.isfinite(want)]).max(initial=1e-3)
                np.testing.assert_allclose(got, want, rtol=0, atol=tolerance * largest)
