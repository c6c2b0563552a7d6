"""Hexagon's options, and the traps in their values."""

from collections.abc import Iterator, Sequence

from delegatebench import codes
from delegatebench.backends import name_of
from delegatebench.backends.options import Effect, Option, OptionValues, Where
from delegatebench.model import Model, Tensor
from delegatebench.notices import Notice

_NAME = name_of(__name__)
NO_BATCH = -1
_INT32_MAX = 2**31 - 1
_STRUCT = "TfLiteHexagonDelegateOptions"

OPTIONS = (
    Option(
        "debug_level",
        int,
        0,
        f"{_STRUCT}.debug_level",
        "How much the Hexagon SDK logs; 0 is nothing.",
        changes=(Effect.DIAGNOSTICS,),
        minimum=0,
        maximum=_INT32_MAX,
    ),
    Option(
        "powersave_level",
        int,
        0,
        f"{_STRUCT}.powersave_level",
        "The Hexagon SDK's power level; 0 is the fastest and draws the most.",
        changes=(Effect.SCHEDULING,),
        minimum=0,
        maximum=_INT32_MAX,
    ),
    Option(
        "print_graph_profile",
        bool,
        False,
        f"{_STRUCT}.print_graph_profile",
        "Report time per node: DSP cycles on the device, host time in the numpy engine here.",
        changes=(Effect.DIAGNOSTICS,),
        acts_on=(Where.NUMPY,),
    ),
    Option(
        "print_graph_debug",
        bool,
        False,
        f"{_STRUCT}.print_graph_debug",
        "List each delegated graph: the DSP's nodes on the device, the predicted partitions here.",
        changes=(Effect.DIAGNOSTICS,),
        acts_on=(Where.PREDICTION,),
    ),
    Option(
        "enable_dynamic_batch_size",
        bool,
        False,
        f"{_STRUCT}.enable_dynamic_batch_size",
        "Let the batch size change between runs. Dynamic tensors then no longer block a subgraph.",
        changes=(Effect.SUPPORT,),
        acts_on=(Where.PREDICTION,),
    ),
    Option(
        "max_batch_size",
        int,
        0,
        f"{_STRUCT}.max_batch_size",
        "With a dynamic batch, the most that the DSP takes at once; it runs a larger batch in pieces.",
        changes=(Effect.MEMORY, Effect.SCHEDULING),
        minimum=0,
        maximum=_INT32_MAX,
    ),
    *(
        Option(
            f"{side}_batch_dimensions",
            list[int],
            [],
            f"{_STRUCT}.{side}_batch_dimensions",
            f"With a dynamic batch, the batch axis of each {side}, or {NO_BATCH} where it has none.",
            changes=(Effect.SCHEDULING,),
            minimum=NO_BATCH,
            maximum=_INT32_MAX,
        )
        for side in ("input", "output")
    ),
)

_DEPRECATED = codes.declare(f"{_NAME}.deprecated", "The rules are those of the deprecated Hexagon delegate.")
_DYNAMIC_BATCH_WHOLE_GRAPH = codes.declare(
    f"{_NAME}.dynamic_batch.whole_graph", "A dynamic batch needs the whole graph on the delegate."
)
_DYNAMIC_BATCH_INVALID = codes.declare(
    f"{_NAME}.dynamic_batch.invalid", "The options for a dynamic batch do not fit the model."
)
_DYNAMIC_BATCH_OFF = codes.declare(
    f"{_NAME}.dynamic_batch.off", "An option for a dynamic batch is set, and that is off."
)


def notices(model: Model, options: OptionValues) -> Iterator[Notice]:
    yield Notice(
        _DEPRECATED,
        "These are the rules of the deprecated Hexagon delegate, not of Qualcomm's QNN delegate.",
    )
    if options["enable_dynamic_batch_size"]:
        yield Notice(
            _DYNAMIC_BATCH_WHOLE_GRAPH,
            "Hexagon supports a dynamic batch only when it takes the whole graph.",
        )
        yield from (Notice(_DYNAMIC_BATCH_INVALID, fault) for fault in _batch_faults(model, options))
        return
    for name in ("max_batch_size", "input_batch_dimensions", "output_batch_dimensions"):
        if options[name]:
            yield Notice(_DYNAMIC_BATCH_OFF, f"{name} does nothing without enable_dynamic_batch_size.")


def _batch_faults(model: Model, options: OptionValues) -> Iterator[str]:
    if not options["max_batch_size"]:
        yield "enable_dynamic_batch_size needs a max_batch_size of 1 or more."
    main = model.subgraphs[0]
    yield from _axis_faults("input", options["input_batch_dimensions"], main.inputs)
    yield from _axis_faults("output", options["output_batch_dimensions"], main.outputs)
    if set(options["input_batch_dimensions"]) == {NO_BATCH}:
        yield "input_batch_dimensions gives no input a batch axis, so resizing fails on the device."


def _axis_faults(side: str, axes: Sequence[int], tensors: Sequence[Tensor]) -> Iterator[str]:
    option = f"{side}_batch_dimensions"
    if len(axes) != len(tensors):
        yield f"{option} needs one entry for each {side}: it has {len(axes)}, and the model {len(tensors)}."
        return
    for axis, tensor in zip(axes, tensors, strict=True):
        given = f'{option} gives axis {axis} for "{tensor.name}"'
        if axis >= tensor.rank:
            yield f"{given}, which has rank {tensor.rank}."
        elif axis > 0:
            yield f"{given}, but Hexagon supports a batch only on axis 0."
