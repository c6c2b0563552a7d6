"""Stands in for either benchmark_model. Its times are made up from the model's size; its outputs are real.

Usage: VARIANT STATE_FOLDER FLAGS... A file in that folder, named as below, makes it misbehave.
The variant "wheel" is LiteRT's program as Linux builds have it, with the runtime's own log and times.
"""

import os
import sys
import time

variant, state, *arguments = sys.argv[1:]
SHARED = """graph signature_to_run_for num_threads num_runs min_secs max_secs warmup_runs warmup_min_secs
    use_gpu xnnpack_weight_cache_file_path input_layer_value_range"""
OWN = {
    "classic": """use_xnnpack use_hexagon xnnpack_force_fp16 input_layer input_layer_shape output_filepath
        input_layer_value_files enable_op_profiling max_delegated_partitions min_nodes_per_partition
        stable_delegate_settings_file external_delegate_path external_delegate_options
        gpu_precision_loss_allowed gpu_wait_type""",
    "litert": "use_npu use_profiler gpu-precision dispatch_library_path compiler_plugin_library_path",
}
OWN["wheel"] = f"{OWN['litert']} require_full_delegation"
KNOWN = f"{SHARED} {OWN[variant]}".split()
# By flag: the tool's name for the delegate, and the runtime's.
DELEGATES = {
    "use_hexagon": ("Hexagon", "TfLiteHexagonDelegate"),
    "use_gpu": ("GPU", "TfLiteGpuDelegateV2" if variant == "classic" else "LITERT_CL"),
    "use_npu": ("NPU", "DispatchDelegate"),
    "stable_delegate_settings_file": ("STABLE_DELEGATE", "NeuronStableDelegate"),
    "external_delegate_path": ("EXTERNAL", "SomeVendorDelegate"),
    "use_xnnpack": ("XNNPACK", "TfLiteXNNPackDelegate"),
}


def told(name):
    path = os.path.join(state, name)
    if os.path.exists(path):
        with open(path) as file:
            return file.read() or "yes"
    return None


def say(line):
    print(f"INFO: {line}", flush=True)


def write_outputs(flags):
    import numpy as np
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    interpreter = Interpreter(
        flags["graph"], experimental_op_resolver_type=OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    )
    shapes = [[int(size) for size in shape.split(",")] for shape in flags["input_layer_shape"].split(":")]
    for detail, shape in zip(interpreter.get_input_details(), shapes, strict=True):
        interpreter.resize_tensor_input(detail["index"], shape)
    interpreter.allocate_tensors()
    files = [item.split(":")[1] for item in flags["input_layer_value_files"].split(",")]
    for detail, shape, file in zip(interpreter.get_input_details(), shapes, files, strict=True):
        interpreter.set_tensor(detail["index"], np.fromfile(file, detail["dtype"]).reshape(shape))
    interpreter.invoke()
    with open(flags["output_filepath"], "wb") as file:
        for detail in interpreter.get_output_details():
            value = interpreter.get_tensor(detail["index"])
            file.write((value + 1 if told("wrong") else value).tobytes())


def apply(tool_name, kernel):
    if told("no hardware"):
        print(f"WARN: Could not create {tool_name} delegate: platform may not support it.")
        return
    taken, total = (told("counts") or "1 1").split()
    if taken == "0":
        if variant == "classic":
            say(
                f"Though {tool_name} delegate is explicitly applied, the model graph will not "
                "be executed by the delegate."
            )
        return
    parts = 1 if taken == total else 2
    say(
        f"Replacing {taken} out of {total} node(s) with delegate ({kernel}) node, "
        f"yielding {parts} partitions."
    )
    if variant == "classic":
        extent = (
            "completely executed by the delegate."
            if parts == 1
            else "partially executed by the delegate w/ 1 delegate kernels."
        )
        say(f"Explicitly applied {tool_name} delegate, and the model graph will be {extent}")


def main():
    flags = dict(argument[2:].partition("=")[::2] for argument in arguments)
    say("STARTING!")
    if not flags["num_runs"].isdigit():
        print("ERROR: usage: benchmark_model <flags>\nFlags:", file=sys.stderr)
        print("\n".join(f"\t--{name}=\tstring\toptional" for name in KNOWN), file=sys.stderr)
        sys.exit(1)
    with open(os.path.join(state, "runs"), "a") as log:
        print("\t".join(arguments), file=log)
    if ignored := [f"--{name}={value}" for name, value in flags.items() if name not in KNOWN]:
        print(f"WARN: Unconsumed cmdline flags: {' '.join(ignored)}")
    while told("hang") or told("flood"):
        print("x" * 100_000) if told("flood") else time.sleep(0.05)
    if variant == "wheel":
        import litert_benchmark

        sys.exit(litert_benchmark.main(flags))
    size = os.path.getsize(flags["graph"])
    say(f"{'Loaded model' if variant == 'classic' else 'Loading model from:'} {flags['graph']}")
    for name in (name for name in flags if name in DELEGATES and flags[name] != "false"):
        apply(*DELEGATES[name])
    if told("crash"):
        print("FATAL: the driver gave up", file=sys.stderr, flush=True)
        os.kill(os.getpid(), 9)
    say(f"The input model file size (MB): {size / 1e6:g}")
    say("Initialized session in 12.5ms.")
    for runs in (flags["warmup_runs"], flags["num_runs"]):
        say(f"Running benchmark for at least {runs} iterations and at least 0 seconds.")
        spread = f"first={size + 9} curr={size} min={size - 9} max={size + 9} avg={size} std=3 median={size}"
        say(f"count=1 curr={size}" if runs == "1" else f"count={runs} {spread}")
    if variant == "classic":
        say(
            f"Inference timings in us: Init: 12500, First inference: {size}, Warmup (avg): {size}, "
            f"Inference (avg): {size}"
        )
    else:
        say("Model initialization: 12.50 ms")
        say(f"Inference (avg):      {size / 1000:.2f} ms ({runs} runs)")
    if {"enable_op_profiling", "use_profiler"} & set(flags):
        print(f"Operator-wise Profiling Info for Regular Benchmark Runs:\n{'=' * 9} Run Order {'=' * 9}")
        print("\t[node type]\t[first]\t[avg ms]\t[%]\t[cdf%]\t[mem KB]\t[times called]\t[Name]")
        print("\tFULLY_CONNECTED\t0.800\t0.750\t100.000%\t100.000%\t0.000\t1\t[out]:0")
    if "output_filepath" in flags and not told("no outputs"):
        write_outputs(flags)


main()
