"""Prints pip constraints that hold each dependency of the product at its floor in pyproject.toml."""

import re
import sys
import tomllib
from pathlib import Path

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
for requirement in [*project["dependencies"], *project["optional-dependencies"]["images"]]:
    if not (floor := re.match(r"([\w.-]+)>=([\w.]+)", requirement)):
        sys.exit(f"error: {requirement} in pyproject.toml needs a floor, as in name>=1.2.")
    print(f"{floor[1]}=={floor[2]}")
