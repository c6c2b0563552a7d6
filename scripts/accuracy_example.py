"""Writes the models and the data of the example in docs/guides/accuracy.md.

python -m scripts.accuracy_example DIRECTORY
"""

import sys
from pathlib import Path

from tests.support.accuracy import write_example

if __name__ == "__main__":
    directory = Path(sys.argv[1])
    directory.mkdir(parents=True, exist_ok=True)
    write_example(directory, count=600)
