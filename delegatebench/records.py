"""The base of everything that is stored as JSON and read back."""

import json
from typing import Any

from pydantic import BaseModel, ConfigDict


class Record(BaseModel):
    # Deferred building keeps start-up short: a command pays only for the records that it uses.
    model_config = ConfigDict(frozen=True, defer_build=True, ser_json_inf_nan="null")

    def to_dict(self) -> dict[str, Any]:
        document: dict[str, Any] = json.loads(self.model_dump_json())
        return document
