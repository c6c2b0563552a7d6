"""Calling the command line as a user does, without the cost of a new process."""

import json

from click.testing import CliRunner

from delegatebench.cli.main import main
from delegatebench.model.writer import save_model

QUICK = ("--runs", "3", "--min-secs", "0")


def cli(*arguments, status=0):
    result = CliRunner().invoke(main, [str(argument) for argument in arguments], env={"COLUMNS": "80"})
    assert result.exit_code == status, result.output[-3000:]
    assert "Traceback" not in result.output
    assert "a fault in delegatebench" not in result.output
    return result


def cli_json(*arguments, status=0):
    return json.loads(cli(*arguments, "--format", "json", status=status).stdout)


def saved(model, directory, name="model.tflite"):
    save_model(model, directory / name)
    return directory / name


def unwrapped(text):
    """Terminal output as one line, so that a test does not depend on where it wraps."""
    return " ".join(text.split())
