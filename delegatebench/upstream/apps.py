"""The flags of upstream's benchmark apps, which take them in other ways than a command line does."""

import json
import re
from collections.abc import Sequence
from itertools import pairwise

from delegatebench.config.tflite_settings import FIELDS
from delegatebench.errors import ConfigError
from delegatebench.upstream.benchmark_flags import FLAGS

_KEY = re.compile(r'"(\w+)"\s*:')


def android_flags(words: Sequence[str]) -> list[str] | None:
    """`am start ... --es args "FLAGS"` passes them as one string, which the app splits at spaces."""
    for at, pair in enumerate(pairwise(words)):
        if pair in (("--es", "args"), ("-e", "args")):
            return [flag for word in words[at + 2 :] for flag in word.strip("\"'").split() if "=" in flag]
    return None


def ios_flags(text: str, label: str) -> list[str] | None:
    """benchmark_params.json has a key for each flag. None for other JSON, such as a delegate's settings."""
    first_keys = _KEY.findall(text.partition("{")[2].partition("{")[0])
    if not any(key in FLAGS and key not in FIELDS for key in first_keys):
        return None
    try:
        values = json.loads(text)
    except json.JSONDecodeError as cause:
        advice = "The iOS app takes plain JSON, without comments, trailing commas or ``` lines."
        raise ConfigError(f"{label}:{cause.lineno}: not valid JSON: {cause.msg.lower()}. {advice}") from cause
    except (RecursionError, ValueError) as cause:
        raise ConfigError(f"{label}: a value is too large or too deeply nested.") from cause
    if not isinstance(values, dict):
        raise ConfigError(f'{label}: it should be one object, such as {{"num_threads": "2"}}.')
    return [
        f"--{key}={value if isinstance(value, str) else json.dumps(value)}" for key, value in values.items()
    ]
