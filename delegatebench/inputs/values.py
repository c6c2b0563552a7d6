"""All of a model's inputs: those from the user's files, and generated ones for the rest."""

import numpy as np

from delegatebench.analysis.stated_ranges import pixel_metadata
from delegatebench.config.binding import Binding
from delegatebench.config.input_flags import IMAGE_SUFFIXES
from delegatebench.config.schema import Config, InputSpec
from delegatebench.errors import InputError, MemoryLimitError
from delegatebench.inputs.audio import metadata_rate
from delegatebench.inputs.files import read_input
from delegatebench.inputs.generating import generate
from delegatebench.inputs.llm.feeding import placing_inputs, somewhere
from delegatebench.inputs.padding import padded
from delegatebench.kernels.allocation import available_bytes
from delegatebench.model import Array, Model, Tensor


def bind(model: Model, config: Config) -> Binding:
    """Reads the config's input files. A file of another shape resizes its input, where the model allows."""
    binding = Binding(model, config)
    entry, values = binding.entry, config.to_dict()
    given, notices = {}, []
    for name, spec in config.inputs.items():
        if spec.file is None:
            continue
        position = entry.input_position(name)
        tensor = sized_input(binding, position)
        if spec.file.lower().endswith(IMAGE_SUFFIXES):
            refuse_placeholder(binding, position)
        given[position], notice = read_input(binding, position, tensor)
        if notice:
            notices.append(notice)
        if given[position].shape != tensor.shape:
            values["inputs"][name]["shape"] = given[position].shape
    if not given:
        return binding
    return Binding(model, Config.model_validate(values), given=given, notices=tuple(notices))


def input_values(binding: Binding, sample: int = 0) -> list[Array]:
    """In graph order. Each `sample` draws other values for the generated inputs."""
    if binding.data:
        return binding.data.stored(sample % len(binding.data))

    placing = {}
    if stage := binding.stage:  # Random positions and masks would make a language model compute nonsense.
        placing = placing_inputs(
            somewhere(stage, np.random.default_rng([binding.config.benchmark.seed, sample]))
        )

    def generated(position: int) -> Array:
        rng = np.random.default_rng([binding.config.benchmark.seed, sample, position])
        spec = binding.input_specs.get(position, InputSpec())
        tensor = sized_input(binding, position)
        refuse_placeholder(binding, position)
        if position in placing and not spec.range:
            return placing[position]
        try:
            return generate(binding, tensor, spec, rng)
        except MemoryError as cause:  # Under a limit on this process, such as `ulimit -v`.
            raise _too_large(tensor) from cause

    positions = range(len(binding.entry.subgraph.inputs))
    values = [binding.given[n] if n in binding.given else generated(n) for n in positions]
    return padded(binding, values, sample) if generates_inputs(binding) else values


def stated_specs(binding: Binding) -> dict[int, InputSpec]:
    """The config's, with what the metadata adds. A float original often lacks that of the shipped model."""
    graph, specs = binding.entry.subgraph, dict(binding.input_specs)
    for position, tensor in enumerate(graph.inputs):
        spec, added = specs.get(position, InputSpec()), dict[str, object]()
        pixels = pixel_metadata(binding.model, graph, tensor)
        if pixels and not (spec.mean or spec.std or spec.range):
            added |= {"mean": pixels.mean, "std": pixels.std}
        if not spec.sample_rate and (rate := metadata_rate(binding, position)):
            added["sample_rate"] = rate
        if added:
            specs[position] = spec.model_copy(update=added)
    return specs


def generates_inputs(binding: Binding) -> bool:
    return not binding.data and len(binding.given) < len(binding.entry.subgraph.inputs)


def sized_input(binding: Binding, position: int) -> Tensor:
    tensor = binding.input_tensors[position]
    if tensor.size * (tensor.dtype.numpy.itemsize + 8) > available_bytes():  # It starts as float64.
        raise _too_large(tensor)
    return tensor


def refuse_placeholders(binding: Binding) -> None:
    for position in binding.open_inputs:
        refuse_placeholder(binding, position)


def refuse_placeholder(binding: Binding, position: int) -> None:
    """Converters store 1 for an open axis. A time for a 1x1 image, or a check on one, says nothing."""
    name, tensor = binding.entry.input_names[position], binding.input_tensors[position]
    declared = tensor.shape_signature or ()
    is_sized = binding.input_specs.get(position, InputSpec()).shape is not None
    if not is_sized and (-1, 1) in zip(declared[1:], tensor.shape[1:], strict=False):
        example = ",".join(
            "N" if n and extent == -1 else str(abs(extent)) for n, extent in enumerate(declared)
        )
        raise InputError(
            f'input "{name}" is {list(declared)}: it takes any size, and the stored {list(tensor.shape)} is '
            f"only a placeholder. Give the size to run at, as in --shape {name}={example}"
        )


def _too_large(tensor: Tensor) -> MemoryLimitError:
    return MemoryLimitError(
        f'input "{tensor.name}" as {tensor.type_text} does not fit in free memory. Give a smaller --shape.'
    )
