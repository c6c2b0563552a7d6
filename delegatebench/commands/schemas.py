"""JSON Schemas for configs, gate files and results, so that editors complete them."""

import json
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from delegatebench.backends.registry import backend_names, get_backend
from delegatebench.config.option_schema import options_schema
from delegatebench.config.schema import Config
from delegatebench.config.template import option_choices
from delegatebench.gating.limits import GateFile
from delegatebench.results.saved import report_types

Schema = dict[str, Any]

_DIALECT = "https://json-schema.org/draft/2020-12/schema"
_BOUNDS = {"ge": "minimum", "le": "maximum", "gt": "exclusiveMinimum", "lt": "exclusiveMaximum"}


def schema_files() -> dict[str, str]:
    """The text of each schema, by its file's name."""
    schemas = {"config": _config(), "gates": _as_typed(GateFile), "result": _result()}
    return {
        f"{name}.schema.json": json.dumps({"$schema": _DIALECT, **schema}, indent=2) + "\n"
        for name, schema in schemas.items()
    }


def _config() -> Schema:
    schema = _as_typed(Config)
    schema["properties"]["backend"]["enum"] = list(backend_names())
    del schema["properties"]["fallback"]["default"]  # It depends on the backend.
    cases = {name: {"properties": {"options": _options(name)}} for name in backend_names()}
    return schema | _by_value("backend", cases)


def _options(backend: str) -> Schema:
    schema = _as_typed(options_schema(backend))
    for option in get_backend(backend).options:
        declared = schema["properties"][option.name]
        for form in declared.get("anyOf", ()):
            if form.get("type") == "array" and (choices := option_choices(option)):
                form["items"] = {"enum": choices}
    return schema | {"type": ["object", "null"]}


def _result() -> Schema:
    """Read as `report` reads it: a file without `command` is one of `run`."""
    types = report_types()
    references, schema = models_json_schema(
        [(kind, "serialization") for kind in dict.fromkeys(types.values())]
    )
    cases = {command: references[kind, "serialization"] for command, kind in types.items()}
    return {
        "title": "Result",
        **cases["run"],
        "required": ["schema_version", "results"],
        "properties": {"command": {"enum": list(types)}},
        **_by_value("command", cases),
        **schema,
    }


def _by_value(key: str, cases: dict[str, Schema]) -> Schema:
    return {
        "allOf": [
            {"if": {"properties": {key: {"const": value}}, "required": [key]}, "then": then}
            for value, then in cases.items()
        ]
    }


def _as_typed(section: type[BaseModel]) -> Schema:
    """The loader also takes a block whose lines are all commented out, and `a, b` for a list."""
    schema: Schema = json.loads(json.dumps(section.model_json_schema()), object_hook=_with_standard_bounds)
    for table in (schema, *schema.get("$defs", {}).values()):
        for name, declared in table["properties"].items():
            if declared.get("type") == "object" or "$ref" in declared:
                table["properties"][name] = _or(declared, "null")
            elif declared.get("type") == "array" and "$ref" not in declared.get("items", {}):
                table["properties"][name] = _or(declared, "string", "integer")
    return schema


def _with_standard_bounds(table: Schema) -> Schema:
    """After a validator of ours, pydantic writes a bound under its own name, which no editor knows."""
    return {
        _BOUNDS.get(key, key): value
        for key, value in table.items()
        if key not in _BOUNDS or value is not None
    }


def _or(declared: Schema, *types: str) -> Schema:
    notes: Schema = {key: declared[key] for key in ("title", "description", "default") if key in declared}
    form = {key: value for key, value in declared.items() if key not in notes}
    return {"anyOf": [form, {"type": list(types)}], **notes}
