"""The numpy engine beside LiteRT's kernels; how its time grows; and how much memory its activations take.

Usage: python -m scripts.bench_numpy_engine [--small] MODEL...   Exits 1 on a missed target.
With --small: generated small networks and any MODEL, beside the builtin kernels alone.

Each time is the best of calls that take turns in one process, and includes passing inputs and outputs.
"""

import math
import statistics
import sys
import time
import tracemalloc
from collections import defaultdict
from functools import partial
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from threadpoolctl import threadpool_info

import delegatebench as db
from delegatebench.analysis.memory import peak_activation_bytes
from delegatebench.inputs.values import bind, input_values
from delegatebench.kernels.linear import scratch
from delegatebench.model import Activation, DType, Op, Quantization
from delegatebench.model.builder import GraphBuilder
from scripts.small_networks import small_networks

MAX_RATIO_TO_BUILTIN = {"float": 1.0, "quantized": 2.5}
MAX_SMALL_RATIO = {"float": 0.9, "quantized": 2.0}
SMALL_SEEDS = range(4)
SCALE, MAX_GROWTH = 10, 12
MAX_MEMORY_RATIO = 3
ROUNDS, SECONDS_PER_CALL = 40, 0.5
KERNEL_SETS = {
    "Builtin": OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
    "Reference": OpResolverType.BUILTIN_REF,
    "XNNPACK": OpResolverType.AUTO,
}


def inputs_for(model):
    return input_values(bind(model, db.load_config("cpu")))


def numpy_call(model, inputs, threads=1):
    config = db.load_config({"backend": "cpu", "threads": threads})
    return partial(db.Session(model, config, engine="numpy").run, inputs)


def litert_call(model, inputs, resolver, threads):
    content = model.source.as_bytes()
    interpreter = Interpreter(
        model_content=content, experimental_op_resolver_type=resolver, num_threads=threads
    )
    interpreter.allocate_tensors()
    sources = [detail["index"] for detail in interpreter.get_input_details()]
    results = [detail["index"] for detail in interpreter.get_output_details()]

    def call():
        for index, value in zip(sources, inputs, strict=True):
            interpreter.set_tensor(index, value)
        interpreter.invoke()
        return [interpreter.get_tensor(index) for index in results]

    return call


def best_ms(calls, seconds_per_call=SECONDS_PER_CALL, clock=time.perf_counter):
    """A call sits out once it has used its seconds, so the slow reference kernels may run only once."""
    samples = [[] for _ in calls]
    for _ in range(ROUNDS):
        for call, taken in zip(calls, samples, strict=True):
            if sum(taken) < seconds_per_call:
                start = clock()
                call()
                taken.append(clock() - start)
    return [min(taken) * 1e3 for taken in samples]


def kind_of(model):
    """By the type that the layers compute in."""
    layers = [node for node in model.subgraphs[0].nodes if node.op in (Op.CONV_2D, Op.FULLY_CONNECTED)]
    return "quantized" if any(node.input(0).dtype is not DType.FLOAT32 for node in layers) else "float"


def print_row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_header(*titles):
    print()
    print_row(*titles)
    print_row(*["---"] * len(titles))


def judged(measure, figure, limit, *details):
    print_row(measure, *details, f"{figure:.2f}", limit, "yes" if figure <= limit else "no")
    return figure <= limit


def speed(paths):
    print_header("Model", "Threads", "numpy, ms", *(f"{name}, ms" for name in KERNEL_SETS), "numpy / builtin")
    ratios = defaultdict(list)
    for threads in (1, 2):
        for path in paths:
            model = db.load_model(path)
            inputs = inputs_for(model)
            ours = numpy_call(model, inputs, threads)
            theirs = [litert_call(model, inputs, resolver, threads) for resolver in KERNEL_SETS.values()]
            # Idle worker threads spin for a while, and would take the cores from whoever ran next.
            times = best_ms([ours, *theirs]) if threads == 1 else [best_ms([c])[0] for c in (ours, *theirs)]
            print_row(path.stem, threads, *(f"{ms:.2f}" for ms in times), f"{times[0] / times[1]:.2f}")
            if threads == 1:
                ratios[kind_of(model)].append(times[0] / times[1])
    yield from mean_ratios(ratios, MAX_RATIO_TO_BUILTIN)


def mean_ratios(ratios, limits):
    print_header("numpy / builtin at one thread", "Geometric mean", "Limit", "Target met")
    for kind, values in ratios.items():
        yield judged(f"{len(values)} {kind} models", statistics.geometric_mean(values), limits[kind])


def small_speed(origin, named_models):
    """In CPU time, at one thread. The first result includes preparing the model, but not the imports."""
    print_header(origin, "First result, ms", "numpy, ms", "Builtin, ms", "numpy / builtin")
    ratios = defaultdict(list)
    for name, model in named_models:
        inputs, started = inputs_for(model), time.thread_time()
        ours = numpy_call(model, inputs)
        ours()
        first = (time.thread_time() - started) * 1e3
        theirs = litert_call(model, inputs, KERNEL_SETS["Builtin"], 1)
        times = best_ms([ours, theirs], 0.2, time.thread_time)
        print_row(name, f"{first:.0f}", *(f"{ms:.2f}" for ms in times), f"{times[0] / times[1]:.2f}")
        ratios[kind_of(model)].append(times[0] / times[1])
    yield from mean_ratios(ratios, MAX_SMALL_RATIO)


def separable_network(dtype, batch, pairs, channels=32):
    """Pairs of a depthwise and a pointwise convolution, whose weights keep the values' size."""
    rng, graph, is_float = np.random.default_rng(0), GraphBuilder(), dtype is DType.FLOAT32
    value = graph.input((batch, 32, 32, channels), dtype, None if is_float else Quantization.of(0.05, -128))
    layers = [(Op.DEPTHWISE_CONV_2D, (1, 3, 3, channels)), (Op.CONV_2D, (channels, 1, 1, channels))]
    for op, shape in layers * pairs:
        steps, scale = rng.integers(-127, 128, shape, np.int8), 0.015 / math.sqrt(math.prod(shape) / channels)
        if is_float:
            operands = graph.constant(steps * np.float32(scale)), graph.constant([0.1] * channels)
        else:
            bias = graph.constant([100] * channels, quantization=Quantization.of(0.05 * scale))
            operands = graph.constant(steps, quantization=Quantization.of(scale)), bias
        value = graph.op(
            op, [value, *operands], stride_h=1, stride_w=1, fused_activation_function=Activation.RELU6
        )
    return graph.model(value)


def growth(batch=2, pairs=10):
    print_header(f"{SCALE} times the", "Before, ms", "After, ms", "Growth", "Limit", "Target met")
    for dtype in (DType.FLOAT32, DType.INT8):
        sizes = (batch, pairs), (batch * SCALE, pairs), (batch, pairs * SCALE)
        models = [separable_network(dtype, *size) for size in sizes]
        # CPU time, since on a shared machine only the long calls would lose the core partway.
        base, *larger = best_ms([numpy_call(m, inputs_for(m)) for m in models], 3, time.thread_time)
        for what, ms in zip(("batch", "nodes"), larger, strict=True):
            yield judged(f"{what}, {dtype}", ms / base, MAX_GROWTH, f"{base:.2f}", f"{ms:.2f}")


def activation_bytes(model):
    """The inputs, the scratch that the session keeps, and the most that a call allocates at once."""
    inputs = inputs_for(model)
    call = numpy_call(model, inputs)
    tracemalloc.start()
    outputs = sum(output.nbytes for output in call())  # The engine still holds its own copy of these.
    kept = tracemalloc.take_snapshot().filter_traces([tracemalloc.Filter(True, scratch.__file__)]).traces
    scratch_bytes = sum(trace.size for trace in kept if trace.domain == np.lib.tracemalloc_domain)
    before = tracemalloc.get_traced_memory()[0] - outputs
    tracemalloc.reset_peak()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return sum(value.nbytes for value in inputs) + scratch_bytes + peak - before


def memory(paths):
    print_header("Model", "Activations, MB", "Live tensors at 4 bytes, MB", "Ratio", "Limit", "Target met")
    for path in paths:
        model = db.load_model(path)
        used, live = activation_bytes(model), peak_activation_bytes(model.subgraphs[0], 4)
        yield judged(path.stem, used / live, MAX_MEMORY_RATIO, f"{used / 1e6:.2f}", f"{live / 1e6:.2f}")


def main(arguments):
    paths = [Path(argument) for argument in arguments if argument != "--small"]
    for library in threadpool_info():
        print(f"BLAS: {library['internal_api']} {library['version']}, {library.get('architecture')} kernel")
    if "--small" not in arguments:
        return int(not all([*speed(paths), *growth(), *memory(paths)]))
    verdicts = [*small_speed("Generated", small_networks(SMALL_SEEDS))]
    if paths:
        verdicts += small_speed("Model", ((path.stem, db.load_model(path)) for path in paths))
    return int(not all(verdicts))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]) if sys.argv[1:] else __doc__)
