"""TFLite Micro's interpreter, with none of our code around it."""

import subprocess
import sys

_LOAD = """
import sys
from tflite_micro.python.tflite_micro import runtime
runtime.Interpreter.from_file(sys.argv[1], arena_size=int(sys.argv[2]))
"""


def loads(path, arena):
    return not subprocess.run([sys.executable, "-c", _LOAD, path, str(arena)], capture_output=True).returncode
