"""Upstream's TFLiteSettings: its fields, its FlatBuffers JSON, and the flatbuffer that delegates take.

Settings are plain dicts. An enum is its upstream name, or a number where no one name spells it.
"""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import reduce
from operator import or_
from pathlib import Path
from typing import Any, TypeAlias

import flatbuffers

from delegatebench.errors import ConfigError, suggest
from delegatebench.files import read_text

Settings: TypeAlias = dict[str, Any]

MAX_SETTINGS_BYTES = 1 << 20


@dataclass(frozen=True)
class Enum:
    values: Mapping[str, int]

    @classmethod
    def of(cls, names: str, prefix: str = "") -> "Enum":
        return cls({prefix + name: number for number, name in enumerate(names.split())})


@dataclass(frozen=True)
class Integer:
    lowest: int
    highest: int
    flatbuffer_type: str


_INT32 = Integer(-(2**31), 2**31 - 1, "Int32")
_INT64 = Integer(-(2**63), 2**63 - 1, "Int64")
_BYTE = Integer(0, 255, "Uint8")

_XNNPACK_FLAG = "TFLITE_XNNPACK_DELEGATE_FLAG_"
_XNNPACK_FLAGS = {
    "QS8": 1,
    "QU8": 2,
    "QS8_QU8": 3,
    "FORCE_FP16": 4,
    "DYNAMIC_FULLY_CONNECTED": 8,
    "VARIABLE_OPERATORS": 16,
    "TRANSIENT_INDIRECTION_BUFFER": 32,
    "ENABLE_LATEST_OPERATORS": 64,
    "ENABLE_SUBGRAPH_RESHAPING": 128,
}
_GPU_PRIORITY = Enum.of("AUTO MAX_PRECISION MIN_LATENCY MIN_MEMORY_USAGE", "GPU_PRIORITY_")
_POWER_STATE = Enum.of(
    "UNDEFINED_POWERSTATE TPU_CORE_OFF READY ACTIVE_MIN_POWER ACTIVE_VERY_LOW_POWER ACTIVE_LOW_POWER "
    "ACTIVE OVER_DRIVE"
)
_TRISTATE = Enum.of("UNDEFINED FALSE TRUE", "TRISTATE_")
_FALLBACK = {
    "allow_automatic_fallback_on_compilation_error": bool,
    "allow_automatic_fallback_on_execution_error": bool,
}

# A dict is a table, whose order gives each field's slot; a list is a vector of its one item.
FIELDS: Mapping[str, Any] = {
    "delegate": Enum.of("NONE NNAPI GPU HEXAGON XNNPACK EDGETPU EDGETPU_CORAL CORE_ML ARMNN MTK_NEURON"),
    "nnapi_settings": {
        "accelerator_name": str,
        "cache_directory": str,
        "model_token": str,
        "execution_preference": Enum.of(
            "UNDEFINED NNAPI_LOW_POWER NNAPI_FAST_SINGLE_ANSWER NNAPI_SUSTAINED_SPEED"
        ),
        "no_of_nnapi_instances_to_cache": _INT32,
        "fallback_settings": _FALLBACK,
        "allow_nnapi_cpu_on_android_10_plus": bool,
        "execution_priority": Enum.of("UNDEFINED LOW MEDIUM HIGH", "NNAPI_PRIORITY_"),
        "allow_dynamic_dimensions": bool,
        "allow_fp16_precision_for_fp32": bool,
        "use_burst_computation": bool,
        "support_library_handle": _INT64,
    },
    "gpu_settings": {
        "is_precision_loss_allowed": bool,
        "enable_quantized_inference": bool,
        "force_backend": Enum.of("UNSET OPENCL OPENGL"),
        "inference_priority1": _GPU_PRIORITY,
        "inference_priority2": _GPU_PRIORITY,
        "inference_priority3": _GPU_PRIORITY,
        "inference_preference": Enum.of("FAST_SINGLE_ANSWER SUSTAINED_SPEED", "GPU_INFERENCE_PREFERENCE_"),
        "cache_directory": str,
        "model_token": str,
    },
    "hexagon_settings": {
        "debug_level": _INT32,
        "powersave_level": _INT32,
        "print_graph_profile": bool,
        "print_graph_debug": bool,
    },
    "xnnpack_settings": {
        "num_threads": _INT32,
        "flags": Enum(
            {"TFLITE_XNNPACK_DELEGATE_NO_FLAGS": 0}
            | {_XNNPACK_FLAG + name: bits for name, bits in _XNNPACK_FLAGS.items()}
        ),
        "weight_cache_file_path": str,
        "runtime_flags": _INT32,
    },
    "coreml_settings": {
        "enabled_devices": Enum.of("ALL WITH_NEURAL_ENGINE", "DEVICES_"),
        "coreml_version": _INT32,
        "max_delegated_partitions": _INT32,
        "min_nodes_per_partition": _INT32,
    },
    "cpu_settings": {"num_threads": _INT32},
    "max_delegated_partitions": _INT32,
    "edgetpu_settings": {
        "inference_power_state": _POWER_STATE,
        "inactive_power_configs": [{"inactive_power_state": _POWER_STATE, "inactive_timeout_us": _INT64}],
        "inference_priority": _INT32,
        "edgetpu_device_spec": {
            "platform_type": Enum.of("MMIO REFERENCE SIMULATOR REMOTE_SIMULATOR"),
            "num_chips": _INT32,
            "device_paths": [str],
            "chip_family": _INT32,
        },
        "model_token": str,
        "float_truncation_type": Enum.of("UNSPECIFIED NO_TRUNCATION BFLOAT16 HALF"),
        "qos_class": Enum.of("QOS_UNDEFINED BEST_EFFORT REALTIME"),
        "hardware_cluster_ids": [_INT32],
        "public_model_id": str,
        "use_layer_ir_tgc_backend": Enum.of("UNSPECIFIED NO YES AUTO", "USE_LAYER_IR_TGC_BACKEND_"),
        "use_tpu_server": bool,
    },
    "coral_settings": {
        "device": str,
        "performance": Enum.of("UNDEFINED MAXIMUM HIGH MEDIUM LOW"),
        "usb_always_dfu": bool,
        "usb_max_bulk_in_queue_length": _INT32,
    },
    "fallback_settings": _FALLBACK,
    "disable_default_delegates": bool,
    "stable_delegate_loader_settings": {"delegate_path": str, "delegate_name": str},
    "google_edgetpu_settings": {
        "log_verbosity": _INT32,
        "enable_tracing": bool,
        "priority": Enum.of("UNDEFINED LOW MEDIUM HIGH", "PRIORITY_"),
        "extension_data": [_BYTE],
        "model_identifier": str,
        "use_async_api": bool,
        "delegate_should_manage_cache_for_inputs": bool,
        "delegate_should_manage_cache_for_outputs": bool,
        "prefer_cache_coherency_for_inputs": _TRISTATE,
        "prefer_cache_coherency_for_outputs": _TRISTATE,
        "allow_fp16_precision_for_fp32": bool,
    },
    "compilation_caching_settings": {"cache_dir": str, "model_token": str},
    "armnn_settings": {"backends": str, "fastmath": bool, "additional_parameters": str},
    "mtk_neuron_settings": {
        "execution_preference": Enum.of(
            "UNDEFINED LOW_POWER FAST_SINGLE_ANSWER SUSTAINED_SPEED TURBO_BOOST", "PREFERENCE_"
        ),
        "execution_priority": Enum(
            {"PRIORITY_UNDEFINED": 0, "PRIORITY_LOW": 90, "PRIORITY_MEDIUM": 100, "PRIORITY_HIGH": 110}
        ),
        "optimization_hints": [Enum.of("NONE LOW_LATENCY DEEP_FUSION BATCH_PROCESSING", "OPTIMIZATION_")],
        "operation_check_mode": Enum.of("NO_OPERATION_CHECK PER_NODE_OPERATION_CHECK PRE_OPERATION_CHECK"),
        "allow_fp16_precision_for_fp32": bool,
        "use_ahwb": bool,
        "use_cacheable_buffer": bool,
        "compile_options": [str],
        "accelerator_names": [str],
        "neuron_config_path": str,
        "inference_deadline_ms": _INT32,
        "inference_abort_time_ms": _INT32,
    },
}

_TOKEN = re.compile(
    r"""(?:\s+|//[^\n]*|/\*.*?\*/)*+("(?:[^"\\\n]|\\.)*+"|'[^'\n]*'|[\w.+-]+|.|$)""",
    re.DOTALL,
)
_NUMBER = re.compile(r"[+-]?(0[xX][0-9a-fA-F]{1,16}|[0-9]{1,20})")
_BOOLEANS = {"true": True, "false": False, "1": True, "0": False}


def load_settings(path: Path) -> Settings:
    return parse_settings(read_text(path, max_bytes=MAX_SETTINGS_BYTES, error=ConfigError), str(path))


def parse_settings(text: str, label: str) -> Settings:
    """As flatc reads JSON: comments, trailing commas, bare keys and bare enum names are all allowed."""
    parser = _Parser(text, label)
    settings: Settings = parser.value(FIELDS, "the settings")
    if parser.token:
        raise parser.error(f"found {parser.token} after the settings. Remove it.")
    return settings


def encode_settings(settings: Settings) -> bytes:
    """A finished flatbuffer whose root is the TFLiteSettings table."""
    builder = flatbuffers.Builder()
    builder.ForceDefaults(True)  # So that we need not know each field's default.
    builder.Finish(_encoded(builder, FIELDS, settings)[1])
    return bytes(builder.Output())


class _Parser:
    def __init__(self, text: str, label: str) -> None:
        self._text, self._label, self._tokens = text, label, _TOKEN.finditer(text)
        self._advance()

    def error(self, problem: str) -> ConfigError:
        line = self._text.count("\n", 0, self._position) + 1
        return ConfigError(f"{self._label}:{line}: {problem}")

    def value(self, kind: Any, name: str) -> Any:
        if isinstance(kind, Mapping):
            return self._table(kind, name)
        if isinstance(kind, list):
            self._expect("[", f"to start the list {name}")
            items = []
            while not self._accept("]"):
                items.append(self.value(kind[0], name))
                self._separator("]")
            return items
        scalar = self._scalar(kind, name)
        self._advance()
        return scalar

    def _table(self, fields: Mapping[str, Any], name: str) -> Settings:
        self._expect("{", f"to start {name}")
        table: Settings = {}
        while not self._accept("}"):
            key = self._word("a field's name")
            if key not in fields:
                raise self.error(f'unknown field "{key}" in {name}. {suggest(key, fields)}')
            if key in table:
                raise self.error(f'duplicate field "{key}". Remove one.')
            self._advance()
            self._expect(":", f'after "{key}"')
            if not self._accept("null"):
                table[key] = self.value(fields[key], key)
            self._separator("}")
        return table

    def _scalar(self, kind: Any, name: str) -> object:
        word = self._word(f"a value for {name}")
        if kind is str:
            if self.token[0] not in "\"'":
                raise self.error(f"{name} is {word}, but should be a string. Put it in quotes.")
            return word
        if kind is bool:
            if word not in _BOOLEANS:
                raise self.error(f'{name} is "{word}". Use true or false.')
            return _BOOLEANS[word]
        if isinstance(kind, Enum):
            return self._enum(kind, word, name)
        return self._integer(kind, word, name)

    def _enum(self, kind: Enum, word: str, name: str) -> str | int:
        if _NUMBER.fullmatch(word):
            number = self._integer(_INT32, word, name)
        else:
            names = [part.rpartition(".")[2] for part in word.split()] or [""]
            if unknown := [part for part in names if part not in kind.values]:
                raise self.error(f'{name} has no value "{unknown[0]}". {suggest(unknown[0], kind.values)}')
            number = reduce(or_, (kind.values[part] for part in names))
        return next((spelling for spelling, value in kind.values.items() if value == number), number)

    def _integer(self, kind: Integer, word: str, name: str) -> int:
        if _NUMBER.fullmatch(word):
            number = int(word, 16 if "x" in word.lower() else 10)
            if kind.lowest <= number <= kind.highest:
                return number
        raise self.error(f'{name} is "{word}". Use a whole number from {kind.lowest} to {kind.highest}.')

    def _word(self, wanted: str) -> str:
        if len(self.token) > 1 and self.token[0] == '"':
            try:
                word: str = json.loads(self.token, strict=False)
                word.encode()
            except ValueError as cause:
                raise self.error(f"{self.token} has a bad escape. Write a backslash twice.") from cause
            return word
        if len(self.token) > 1 and self.token[0] == "'":
            return self.token[1:-1]
        if not re.match(r"[\w.+-]", self.token):
            raise self._unexpected(wanted)
        return self.token

    def _separator(self, closer: str) -> None:
        if self.token != closer and not self._accept(","):
            raise self._unexpected(f'"," or "{closer}"')

    def _expect(self, token: str, purpose: str) -> None:
        if not self._accept(token):
            raise self._unexpected(f'"{token}" {purpose}')

    def _unexpected(self, wanted: str) -> ConfigError:
        return self.error(f"expected {wanted}; found {self.token[:40] or 'the end of the file'}.")

    def _accept(self, token: str) -> bool:
        if accepted := self.token == token:
            self._advance()
        return accepted

    def _advance(self) -> None:
        match = next(self._tokens)
        self.token, self._position = match[1], match.start(1)


def _encoded(builder: Any, kind: Any, value: Any) -> tuple[str, int]:
    """The builder's name for how the value is stored, and the value itself or its offset."""
    if isinstance(kind, Mapping):
        slots = {list(kind).index(name): _encoded(builder, kind[name], item) for name, item in value.items()}
        builder.StartObject(len(kind))
        for slot, (stored_as, item) in slots.items():
            getattr(builder, f"Prepend{stored_as}Slot")(slot, item, 0)
        return "UOffsetTRelative", builder.EndObject()
    if isinstance(kind, list):
        items = [_encoded(builder, kind[0], item) for item in value]
        builder.StartVector(1 if kind[0] is _BYTE else 4, len(items), 4)
        for stored_as, item in reversed(items):
            getattr(builder, f"Prepend{stored_as}")(item)
        return "UOffsetTRelative", builder.EndVector()
    if kind is str:
        return "UOffsetTRelative", builder.CreateString(value)
    if isinstance(kind, Enum):
        return "Int32", kind.values[value] if isinstance(value, str) else value
    return "Bool" if kind is bool else kind.flatbuffer_type, value
