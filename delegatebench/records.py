"""The base of everything that is stored as JSON and read back."""

import json
from typing import Any

from pydantic import BaseModel, ConfigDict


class Record(BaseModel):
    # Deferred building keeps start-up short: a command pays only for the records that it uses.
    model_config = ConfigDict(frozen=True, defer_build=True, ser_json_inf_nan="null")

    def to_dict(self) -> dict[str, Any]:
        # Not model_dump_json, which refuses a path whose bytes are not UTF-8.
        text = json.dumps(self.model_dump(mode="json"))
        document: dict[str, Any] = json.loads(text, parse_constant=lambda _: None)
        return document
