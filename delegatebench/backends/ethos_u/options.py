"""Vela's options, with Vela's defaults. Each one's upstream name is its flag."""

from pathlib import Path
from typing import Any, Literal

from delegatebench.backends.options import Effect, Option, Where

Accelerator = Literal[
    "ethos-u55-32",
    "ethos-u55-64",
    "ethos-u55-128",
    "ethos-u55-256",
    "ethos-u65-256",
    "ethos-u65-512",
    "ethos-u85-128",
    "ethos-u85-256",
    "ethos-u85-512",
    "ethos-u85-1024",
    "ethos-u85-2048",
]
VELAS_INI = "Arm/vela.ini"  # Vela finds it among its own files.
_COSTS = (Effect.MEMORY, Effect.SCHEDULING)


def _option(
    name: str, kind: Any, default: Any, doc: str, changes: tuple[Effect, ...] = _COSTS, **limits: Any
) -> Option:
    return Option(
        name, kind, default, f"--{name.replace('_', '-')}", doc, changes, (Where.PREDICTION,), **limits
    )


OPTIONS = (
    _option(
        "accelerator_config",
        Accelerator,
        "ethos-u55-256",
        "The NPU, and its MACs per cycle. The U85 has more ops than the U55 and U65.",
        (Effect.SUPPORT, *_COSTS),
    ),
    _option(
        "system_config",
        str,
        None,
        "The clock and the memories: a System_Config of Vela's own vela.ini, or of yours. "
        "Without it, Vela chooses one for the NPU.",
    ),
    _option(
        "memory_mode",
        str,
        None,
        "Where weights and activations are kept: Sram_Only, Shared_Sram, Dedicated_Sram or another "
        "Memory_Mode. Without it, Vela chooses one for the NPU.",
    ),
    _option(
        "config",
        Path,
        None,
        f"Vela's own {VELAS_INI}, which is the default, or an .ini file of yours. "
        "Yours needs system_config and memory_mode.",
        keywords=(VELAS_INI,),
    ),
    _option(
        "optimise",
        Literal["Performance", "Size"],
        "Performance",
        "Size spends cycles to need the least SRAM.",
    ),
    _option(
        "arena_cache_size",
        int,
        None,
        "The bytes of SRAM that Vela may spend on speed. Without it, the memory mode says.",
        minimum=0,
        maximum=2**32,
    ),
    _option(
        "tensor_allocator",
        Literal["HillClimb", "Greedy", "LinearAlloc"],
        "HillClimb",
        "How tensors share memory. LinearAlloc shares none. Vela treats Greedy as HillClimb.",
        (Effect.MEMORY,),
    ),
)
