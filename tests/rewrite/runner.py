"""A process that runs models on a real runtime, so that its crash is only a result.

It needs nothing but numpy and the runtime, except for fp16, which Python's interpreter has no flag for.
"""

import os
import pickle
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np


class Runner:
    def __init__(self, python=sys.executable):
        self.python, self.process = python, None

    def run(self, engine, content, feeds):
        """Each feed's outputs, or None where it fails. `engine` is reference, builtin, xnnpack or fp16."""
        if not self.process:
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
            self.process = subprocess.Popen([self.python, __file__], **pipes)
        try:
            pickle.dump((engine, bytes(content), [_packed(feed) for feed in feeds]), self.process.stdin)
            self.process.stdin.flush()
            return [outputs and _unpacked(outputs) for outputs in pickle.load(self.process.stdout)]
        except (EOFError, BrokenPipeError):
            self.close()
            return [self.run(engine, content, [feed])[0] for feed in feeds] if len(feeds) > 1 else [None]

    def close(self):
        if self.process:
            with self.process:
                self.process.kill()
        self.process = None


def _packed(arrays):
    """numpy 1 cannot unpickle the arrays of numpy 2."""
    return [(array.dtype.str, array.shape, array.tobytes()) for array in arrays]


def _unpacked(arrays):
    return [np.frombuffer(data, dtype).reshape(shape) for dtype, shape, data in arrays]


def _interpreted(engine, content, feed):
    try:
        from ai_edge_litert.interpreter import Interpreter, OpResolverType
    except ImportError:
        from tflite_runtime.interpreter import Interpreter, OpResolverType
    resolver = {
        "reference": OpResolverType.BUILTIN_REF,
        "builtin": OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
        "xnnpack": OpResolverType.AUTO,
    }[engine]
    interpreter = Interpreter(model_content=content, experimental_op_resolver_type=resolver)
    inputs = list(zip(interpreter.get_input_details(), feed))  # noqa: B905 (Python 3.9 has no `strict`.)
    for detail, value in inputs:
        if tuple(detail["shape"]) != value.shape:
            interpreter.resize_tensor_input(detail["index"], value.shape)
    interpreter.allocate_tensors()
    for detail, value in inputs:
        interpreter.set_tensor(detail["index"], value)
    interpreter.invoke()
    return [interpreter.get_tensor(detail["index"]) for detail in interpreter.get_output_details()]


def _in_fp16(content, feeds):
    import delegatebench as db

    config = db.load_config({"backend": "xnnpack", "options": {"flags": ["qs8", "qu8", "force_fp16"]}})
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.tflite")
        path.write_bytes(content)
        try:
            session = db.Session(db.load_model(path), config, "litert")
            return [_packed(session.run(feed)) for feed in feeds]
        except db.EngineError:
            return [None] * len(feeds)


def _answer(engine, content, feeds):
    if engine == "fp16":
        return _in_fp16(content, feeds)
    answers = []
    for feed in feeds:
        try:
            answers.append(_packed(_interpreted(engine, content, feed)))
        except (RuntimeError, ValueError):
            answers.append(None)
    return answers


def _serve():
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Kernels print.
    while sys.stdin.buffer.peek(1):
        engine, content, feeds = pickle.load(sys.stdin.buffer)
        pickle.dump(_answer(engine, content, [_unpacked(feed) for feed in feeds]), replies)
        replies.flush()


if __name__ == "__main__":
    _serve()
