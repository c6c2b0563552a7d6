"""A quantized model must run wherever its original does: without a delegate, and at other sizes."""

from dataclasses import replace

import numpy as np

from delegatebench.config.binding import Binding
from delegatebench.errors import DelegateBenchError
from delegatebench.evaluate.bindings import reference_binding
from delegatebench.evaluate.paired import stored_inputs
from delegatebench.evaluate.subject import Subject
from delegatebench.inputs.real_values import to_real
from delegatebench.inputs.values import input_values
from delegatebench.model import Array, Model
from delegatebench.progress import announce
from delegatebench.search.original_runs import at_shapes, other_sizes
from delegatebench.search.precision.calibrating import on_default_delegate
from delegatebench.targets.choice import REAL_ENGINE
from delegatebench.targets.target import Target


def drop_in_fault(original: Subject, model: Model, *, is_frozen: bool) -> str | None:
    announce("Running the result on the builtin kernels, and at other sizes")
    usual, here = original.binding, Target(timeout=original.target.timeout)
    real = list(map(to_real, input_values(usual), usual.input_tensors))
    plain = Binding(usual.model, on_default_delegate(usual.config))
    places = {"on the builtin kernels": reference_binding(plain)}
    for shapes in () if usual.given or is_frozen else other_sizes(usual):
        places[f"with inputs of {', '.join(str(list(each)) for each in shapes.values())}"] = at_shapes(
            plain, shapes
        )
    for place, binding in places.items():
        # Most results pass, and then the original need not run at all.
        if (after := _run(here, replace(binding, model=model), real)) and not _run(here, binding, real):
            return f"{place}, it failed: {after}"
    return None


def _run(target: Target, binding: Binding, real: list[Array]) -> str | None:
    """Why it does not."""
    try:
        sized = [np.resize(value, shape) for value, shape in zip(real, binding.input_shapes, strict=True)]
        with target.start(REAL_ENGINE, binding.config) as worker:
            worker.outputs(REAL_ENGINE, binding, [stored_inputs(binding, sized)])
    except DelegateBenchError as error:
        return str(error)
    return None
