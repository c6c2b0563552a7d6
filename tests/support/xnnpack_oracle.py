"""Asking the real XNNPACK delegate what it claims."""

from contextlib import contextmanager

from ai_edge_litert.interpreter import Interpreter, OpResolverType

import delegatebench as db
from delegatebench.model import Op
from delegatebench.runtime import xnnpack
from delegatebench.runtime.observer import Observer
from tests.support.random_nodes import random_case


@contextmanager
def delegated(model, flags=3):
    """Gives the real partitions, and the function that prepares them."""
    interpreter = Interpreter(
        model_content=bytes(model.source.content),
        experimental_op_resolver_type=OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
    )
    observer = Observer(len(model.subgraphs), "xnnpack")
    pointer, destroy = xnnpack.delegate(flags)
    try:
        for delegate in (observer.pointer, pointer):
            interpreter._interpreter.ModifyGraphWithDelegate(delegate)
        partitions = [sorted(step.nodes) for step in observer.plans()[0] if step.backend == "xnnpack"]
        yield partitions, lambda: interpreter.allocate_tensors()
    finally:
        interpreter = None  # Its kernels point into the delegate, so it goes first.
        destroy()


def predicted(model, flags=3):
    plan = db.partition(model, db.load_config({"backend": "xnnpack", "options": {"flags": flags}}))
    return [sorted(part.nodes) for part in plan.subgraphs[0].partitions if part.backend == "xnnpack"]


def compare(seed, flags):
    """Predicted and observed partitions; None for a node that the real predicate cannot be asked about."""
    case = random_case(seed)
    tensors = [tensor for tensor in (*case.inputs, *case.outputs) if tensor]
    # For these ops the real predicate crashes while logging a scale or a zero point that it refuses.
    if case.kind in (Op.QUANTIZE, Op.BATCH_MATMUL) and any(
        t.scale == 0 or (t.zero and isinstance(t.scale, list)) for t in tensors
    ):
        return None
    model = case.model()
    with delegated(model, flags) as (observed, _):
        return predicted(model, flags), observed
