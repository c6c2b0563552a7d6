"""Whether an accelerator finds its hardware, which shows only when it compiles a model."""

from functools import cache

import numpy as np

from delegatebench.config.binding import Binding
from delegatebench.config.schema import Config
from delegatebench.errors import EngineError, EngineUnavailableError
from delegatebench.model import Op
from delegatebench.model.builder import GraphBuilder
from delegatebench.targets.target import Target


@cache
def why_no_hardware(target: Target, engine: str, backend: str) -> EngineUnavailableError | None:
    graph = GraphBuilder()
    value = graph.input((1, 4))
    binding = Binding(graph.model(graph.op(Op.ABS, [value])), Config(backend=backend))
    try:
        with target.start(engine, binding.config) as worker:
            worker.open(engine, binding, [np.zeros(value.shape, np.float32)])
    except EngineUnavailableError as reason:
        return reason
    except EngineError as error:
        return EngineUnavailableError(f"{backend} cannot compile even one ABS on this host: {error}")
    return None
