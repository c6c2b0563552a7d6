"""What is declared once stays true everywhere."""

import ast
import re
from pathlib import Path

import pytest

from delegatebench import codes
from delegatebench.backends.registry import backend_names, get_backend
from scripts.generate import generated_files

OPTIONS = {
    f"{name}.{option.name}": option for name in backend_names() for option in get_backend(name).options
}


def options_with_a_test():
    trees = (ast.parse(path.read_text()) for path in Path(__file__).parent.rglob("test_*.py"))
    calls = (node for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Call))
    return {
        name.value for call in calls if ast.unparse(call.func) == "pytest.mark.option" for name in call.args
    }


def test_every_option_has_a_test_of_its_effect_or_is_device_only():
    assert options_with_a_test() <= OPTIONS.keys()
    assert {
        name for name, option in OPTIONS.items() if not option.device_only
    } - options_with_a_test() == set()


@pytest.mark.parametrize(
    ("path", "content"), generated_files().items(), ids=lambda value: getattr(value, "name", "")
)
def test_generated_files_are_current(path, content):
    assert path.read_bytes() == content, "run scripts/generate.py"


def test_every_warning_is_declared_and_every_declared_one_is_given():
    texts = [path.read_text() for path in Path(codes.__file__).parent.rglob("*.py")]
    spelled_out = [found for text in texts for found in re.findall(r'Notice\(\s*f?"[^"]*"', text)]
    assert spelled_out == [], "declare the code in codes.py, or with codes.declare in a backend"
    used = {name for text in texts for name in re.findall(r"codes\.([A-Z0-9_]+)", text)}
    assert {name for name, value in vars(codes).items() if name.isupper() and isinstance(value, str)} <= used
