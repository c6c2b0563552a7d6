"""A backend is a folder, of one shape, that can be copied."""

import importlib
import re
import shutil
import sys
from pathlib import Path

import pytest

from delegatebench import backends
from delegatebench.backends.registry import backend_names, get_backend, predicted_backends

ROOT = Path(backends.__file__).parent
LAYOUT = {"__init__", "options", "ops", "rules", "policy", "numerics", "upstream", "compiler"}


@pytest.mark.parametrize("name", backend_names())
def test_a_folder_has_the_common_layout_and_never_imports_itself_by_name(name):
    folder = name.replace("-", "_")
    assert {path.stem for path in (ROOT / folder).iterdir()} - {"__pycache__"} <= LAYOUT
    own_package = re.compile(rf"backends(\.| import ){folder}\b")
    assert not [path for path in (ROOT / folder).rglob("*.py") if own_package.search(path.read_text())]
    assert get_backend(name).name == name


@pytest.mark.parametrize("original", predicted_backends(), ids=lambda backend: backend.name)
def test_a_copy_under_a_new_name_has_rule_ids_of_its_own(original, tmp_path, monkeypatch):
    shutil.copytree(ROOT / original.name.replace("-", "_"), tmp_path / "twin")
    monkeypatch.setattr(backends, "__path__", [*backends.__path__, str(tmp_path)])
    package = f"{backends.__name__}.twin"
    try:
        twin = importlib.import_module(package).BACKEND
    finally:
        for module in [module for module in sys.modules if module.startswith(package)]:
            del sys.modules[module]
        vars(backends).pop("twin", None)
    assert twin.name == "twin"
    assert list(twin.rules.rules) == [id.replace(original.name, "twin", 1) for id in original.rules.rules]
