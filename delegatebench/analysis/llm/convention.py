"""Recognising a language model by the names that LiteRT-LM looks for."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import Enum
from typing import Literal, TypeAlias

from delegatebench import codes
from delegatebench.analysis.carried import CarriedTensor
from delegatebench.analysis.op_groups import VIEWS
from delegatebench.errors import ModelError
from delegatebench.model import Model, Op, Subgraph, Tensor
from delegatebench.model.entry import Entry
from delegatebench.model.resizing import CACHE_UPDATE
from delegatebench.notices import Notice

Phase: TypeAlias = Literal["prefill", "decode"]

LOGITS = "logits"
USUAL_CONTEXT = 4096  # What LiteRT-LM asks for, if neither the app nor the bundle says.
_CACHE_LENGTH = re.compile(r"_cache_\d+$")  # It ends each key of an export for several contexts.
_CACHE_PREFIXES = ("kv_cache_", "k_cache_", "v_cache_")
_LOOKED_FOR = (
    'A language model has a signature "decode", and others that start with "prefill". Each takes "tokens", '
    '"token_ids" or "embeddings"; "input_pos" or "positions"; and perhaps "mask" or "attn_mask". It gives '
    'back its KV cache under the same names, and "decode" gives "logits". `run` times any model.'
)


class Role(Enum):
    """What an input is for. The value is the names that it may have."""

    TOKENS = ("tokens", "token_ids")
    EMBEDDINGS = ("embeddings",)
    LAYER_EMBEDDINGS = ("per_layer_embeddings",)
    POSITIONS = ("input_pos", "positions")
    MASK = ("mask", "attn_mask")
    LOCAL_MASK = ("local_mask", "attn_mask_local", "local_attn_mask")
    SPAN = ("param_tensor",)  # Where in the cache the call writes.


class NotALanguageModelError(ModelError):
    def __init__(self, model: Model, found: str) -> None:
        super().__init__(f"{model.source.label} cannot run as a language model: {found}.", fix=_LOOKED_FOR)


@dataclass(frozen=True)
class Stage:
    """A prefill or a decode signature."""

    entry: Entry
    key: str
    phase: Phase
    tokens: int  # In one call.
    roles: Mapping[int, Role]  # By input position.
    caches: tuple[CarriedTensor, ...]
    logits: int | None
    ring: int | None  # How many tokens a sliding layer's cache holds. The newest overwrites the oldest.
    window: int | None  # How many of them it sees, if the bundle says.

    def inputs(self, role: Role) -> list[Tensor]:
        return [self.entry.subgraph.inputs[position] for position, own in self.roles.items() if own is role]

    @property
    def fed(self) -> list[int]:
        """The positions of the inputs that are not the cache."""
        carried = {cache.input for cache in self.caches}
        return [position for position in range(len(self.entry.subgraph.inputs)) if position not in carried]

    @property
    def context(self) -> int | None:
        """How many tokens the cache holds."""
        if masks := self.inputs(Role.MASK):
            return max(mask.shape[-1] for mask in masks)
        if self.ring:
            return self.ring
        return max((_cache_length(self.entry.subgraph, cache) for cache in self.caches), default=None)


@dataclass(frozen=True)
class LanguageModel:
    model: Model
    prefills: tuple[Stage, ...]  # Longest first.
    decode: Stage
    context: int
    vocabulary: int
    contexts: tuple[int, ...]  # Each that the model has signatures for.

    @classmethod
    def of(cls, model: Model, context: int | None = None) -> "LanguageModel":
        """Of several contexts it takes the smallest that holds `context`, or else the largest.

        The error says what is missing, and what was looked for.
        """
        stages = [_stage(model, Entry.of(model, each.key)) for each in model.signatures if phase_of(each.key)]
        decodes = sorted((s for s in stages if s.phase == "decode"), key=lambda stage: stage.context or 0)
        wanted = context or model.llm_settings.max_tokens or USUAL_CONTEXT
        decode = next(iter([s for s in decodes if (s.context or 0) >= wanted] or decodes[-1:]), None)
        prefills = [s for s in stages if decode and s.phase == "prefill" and _decode_key(s.key) == decode.key]
        prefills.sort(key=lambda stage: -stage.tokens)
        if not (decode and prefills):
            keys = ", ".join(f'"{each.key}"' for each in model.signatures[:8])
            raise NotALanguageModelError(
                model, f"its signatures are {keys}" if keys else "it has no signature"
            )
        if problem := next(_problems(decode, prefills), None):
            raise NotALanguageModelError(model, problem)
        assert decode.logits is not None and decode.context
        vocabulary = decode.entry.subgraph.outputs[decode.logits].shape[-1]
        contexts = tuple(stage.context for stage in decodes if stage.context)
        return cls(
            model, tuple(prefills), decode, decode.context, min([vocabulary, *table_rows(decode)]), contexts
        )

    @property
    def stages(self) -> list[Stage]:
        return [*self.prefills, self.decode]


def find_language_model(model: Model, context: int | None = None) -> LanguageModel | None:
    try:
        return LanguageModel.of(model, context)
    except NotALanguageModelError:
        return None


def stage_of(model: Model, entry: Entry) -> Stage | None:
    """None for any other signature."""
    try:
        return _stage(model, entry) if phase_of(entry.key or "") else None
    except NotALanguageModelError:
        return None


def phase_of(key: str) -> Phase | None:
    return "decode" if key == _decode_key(key) else "prefill" if key.startswith("prefill") else None


def window_notices(stage: Stage) -> Iterator[Notice]:
    if stage.ring and not stage.window:
        yield Notice(
            codes.UNKNOWN_WINDOW,
            f"The file does not say how long its sliding window is, so the local mask shows the last "
            f"{stage.ring:,} tokens. That changes no time, but logits past the real window are not the "
            "model's own. A .litertlm bundle can hold the length.",
        )


def _decode_key(key: str) -> str:
    """Of the decode signature that shares this one's cache."""
    return "decode" + "".join(_CACHE_LENGTH.findall(key))


def _ring(model: Model, key: str) -> int | None:
    """A prefill's local mask may have more columns than the ring, so decode's tells."""
    for signature in model.signatures:
        if signature.key == _decode_key(key):
            tensors = model.subgraphs[signature.subgraph].tensors
            masks = (
                tensors[index] for name, index in signature.inputs.items() if name in Role.LOCAL_MASK.value
            )
            return next((mask.shape[-1] for mask in masks if mask.rank), None)
    return None


def _stage(model: Model, entry: Entry) -> Stage:
    key, inputs, outputs = entry.key or "", entry.input_names, entry.output_names
    roles = {position: role for position, name in enumerate(inputs) for role in Role if name in role.value}
    tensors = {role: entry.subgraph.inputs[position] for position, role in roles.items()}
    if Role.POSITIONS not in tensors or not tensors.keys() & {Role.TOKENS, Role.EMBEDDINGS}:
        raise NotALanguageModelError(model, f'"{key}" takes {", ".join(inputs[:8]) or "nothing"}')
    phase, tokens = phase_of(key), tensors[Role.POSITIONS].size
    assert phase
    for position, role in roles.items():
        if not _fits(role, tensor := entry.subgraph.inputs[position], tokens):
            found = f'input "{inputs[position]}" of "{key}" is {tensor.type_text}'
            raise NotALanguageModelError(
                model, f"{found}, which does not fit one sequence of length {tokens}"
            )
    logits = outputs.index(LOGITS) if LOGITS in outputs else None
    ring = _ring(model, key) if Role.LOCAL_MASK in tensors else None
    return Stage(
        entry,
        key,
        phase,
        tokens,
        roles,
        tuple(_caches(entry, roles)),
        logits,
        ring,
        model.llm_settings.window,
    )


def _fits(role: Role, tensor: Tensor, tokens: int) -> bool:
    kind = tensor.dtype.numpy.kind
    if not tensor.size:
        return False
    match role:
        case Role.TOKENS | Role.POSITIONS:
            return kind == "i" and tensor.size == tokens == max(tensor.shape, default=1)
        case Role.SPAN:
            return kind == "i" and tensor.size >= 3
        case Role.MASK | Role.LOCAL_MASK:
            return kind in "fb" and tensor.rank > 1 and tokens in tensor.shape[:-1]
    return tensor.size % tokens == 0


def _caches(entry: Entry, roles: Mapping[int, Role]) -> Iterator[CarriedTensor]:
    graph = entry.subgraph
    inputs = {name: position for position, name in enumerate(entry.input_names) if position not in roles}
    outputs = {name: position for position, name in enumerate(entry.output_names)}
    for name in inputs | outputs:
        taken, given = inputs.get(name), outputs.get(name)
        if taken is not None and given is not None:
            old, new = graph.inputs[taken], graph.outputs[given]
            if old.type_text == new.type_text:
                yield CarriedTensor(name, old, taken, given, _is_only_updated(graph, old, new))
        elif name.startswith(_CACHE_PREFIXES):
            tensor = graph.inputs[inputs[name]] if given is None else graph.outputs[given]
            yield CarriedTensor(name, tensor, taken, given, False)


def _is_only_updated(graph: Subgraph, old: Tensor, new: Tensor) -> bool:
    """Any other reader of the old cache might see the new values, if both were in one buffer."""
    writer = graph.producer(new)
    if writer is None or graph.consumers(old) != (writer,) or old in graph.outputs:
        return False
    if writer.composite == CACHE_UPDATE:
        return True
    return writer.op is Op.DYNAMIC_UPDATE_SLICE and writer.inputs[0] is old and writer.inputs[1] is not old


def _cache_length(graph: Subgraph, cache: CarriedTensor) -> int:
    """The axis along which it is updated; failing that, its longest."""
    shape = cache.tensor.shape
    writer = None if cache.output is None else graph.producer(graph.outputs[cache.output])
    if writer and writer.op is Op.DYNAMIC_UPDATE_SLICE:
        parts = zip(shape, writer.input(1).shape, strict=False)
        shape = tuple(whole for whole, part in parts if whole != part) or shape
    return max(shape, default=1)


def table_rows(stage: Stage) -> Iterator[int]:
    """Of each table that the tokens index."""
    graph, pending = stage.entry.subgraph, stage.inputs(Role.TOKENS)
    for tensor in pending:
        for node in graph.consumers(tensor):
            if node.op in (*VIEWS, Op.CAST) and node.output not in pending:
                pending.append(node.output)
            elif node.op in (Op.EMBEDDING_LOOKUP, Op.GATHER, Op.GATHER_ND):
                yield from node.input(1 if node.op is Op.EMBEDDING_LOOKUP else 0).shape[:1]


def _problems(decode: Stage, prefills: list[Stage]) -> Iterator[str]:
    if decode.logits is None:
        yield f'"{decode.key}" gives {", ".join(decode.entry.output_names[:8]) or "nothing"}'
    elif not (logits := decode.entry.subgraph.outputs[decode.logits]).rank or not logits.size:
        yield f'its "logits" are {logits.type_text}'
    if decode.tokens != 1:
        yield f'"decode" takes {decode.tokens} tokens at once, and not one'
    if not decode.context:
        yield '"decode" has neither a mask nor a KV cache'
    types = {cache.name: cache.tensor.type_text for cache in decode.caches}
    for stage in (decode, *prefills):
        names, carried = stage.entry.input_names, {cache.input for cache in stage.caches}
        for position, name in enumerate(names):
            if name.startswith(_CACHE_PREFIXES) and position not in carried:
                yield f'"{stage.key}" gives back "{name}" in another shape or type'
        for cache in stage.caches:
            if stage is decode and cache.output is None:
                yield f'"decode" takes "{cache.name}" and does not give it back'
            if (expected := types.get(cache.name, cache.tensor.type_text)) != cache.tensor.type_text:
                found = f'{cache.tensor.type_text} in "{stage.key}"'
                yield f'"{cache.name}" is {found}, and {expected} in "decode"'
    if decode.context == 1:
        yield "its context holds one token. If that is a placeholder, export it with a fixed cache size"
