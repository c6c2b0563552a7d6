"""Sizes that an export leaves open, and the real ones that LiteRT-LM puts in their place when it loads.

A placeholder is a prime above 10, since no other size in the graph is then likely to be a multiple of it.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from weakref import WeakValueDictionary

from delegatebench import codes
from delegatebench.analysis.llm.convention import (
    LOGITS,
    USUAL_CONTEXT,
    LanguageModel,
    Role,
    find_language_model,
    phase_of,
)
from delegatebench.errors import UsageError
from delegatebench.model import Model, Shape
from delegatebench.model.entry import Entry
from delegatebench.model.resizing import resized
from delegatebench.notices import Notice

_SMALLEST = 11
_STEP = 256

# Many bindings are made of one model. Each value holds its original, so no id is used again meanwhile.
_RESIZED: WeakValueDictionary[tuple[int, int | None], Model] = WeakValueDictionary()


@dataclass(frozen=True)
class _Placeholders:
    context: int | None
    prefills: frozenset[int]
    batch: int | None  # How many answers `decode` makes at once.

    @classmethod
    def of(cls, model: Model) -> "_Placeholders":
        """Where signatures disagree on the context or the batch, LiteRT-LM replaces nothing."""
        contexts, prefills, batches = set[int](), set[int](), set[int]()
        for entry in _stages(model):
            inputs = dict(zip(entry.input_names, entry.subgraph.inputs, strict=True))
            outputs = dict(zip(entry.output_names, entry.subgraph.outputs, strict=True))
            contexts.update(*(_primes(inputs[name].shape[-1:]) for name in inputs.keys() & Role.MASK.value))
            if phase_of(entry.key or "") == "prefill":
                positions = inputs.keys() & Role.POSITIONS.value
                prefills.update(*(_primes(inputs[name].shape[-1:]) for name in positions))
            elif LOGITS in outputs:
                batches.update(_primes(outputs[LOGITS].shape[:-1][:1]))
        if len(contexts) > 1 or len(batches) > 1:
            return cls(None, frozenset(), None)
        return cls(min(contexts, default=None), frozenset(prefills), min(batches, default=None))


def at_real_sizes(model: Model, context: int | None) -> tuple[Model, int | None]:
    """The model as it runs, and the context to ask for to get the same again.

    `context` is the one that the user asks for. Any model but a language model comes back as it is.
    """
    stored = _Placeholders.of(model)
    real = stored.context and (min(context or 0, stored.context) or _default_context(model, stored.context))
    if (result := _RESIZED.get((id(model), real))) is None:
        result = _resized(model, stored, real)
    if result is not model:
        _RESIZED[id(model), real] = result
    if context and (llm := find_language_model(result, context)) and llm.context != context:
        raise _no_such_context(llm, stored, context)
    return result, context if result is model else context or real


def placeholder_notices(model: Model) -> Iterator[Notice]:
    if not model.resized_from:
        return
    stored, llm = _Placeholders.of(model.resized_from), LanguageModel.of(model)
    changes = [
        f"its prefill of {size:,} runs at {_real_prefill(size, llm.context):,}"
        for size in sorted(stored.prefills)
    ]
    if stored.batch:
        changes.append(f"its batch of {stored.batch:,} runs at 1")
    if stored.context and stored.context != llm.context:
        changes.insert(0, f"its context of {stored.context:,} runs at {llm.context:,}")
    advice = " `llm --context` or the config's `context` sets the one that your app asks for."
    yield Notice(
        codes.PLACEHOLDER_SIZE,
        f"The file has placeholder sizes, which LiteRT-LM replaces too: {', '.join(changes)}."
        + (advice if stored.context else ""),
    )


def _resized(model: Model, stored: _Placeholders, context: int | None) -> Model:
    shared = {stored.context: context} if stored.context and context else {}
    own = {
        "prefill": {size: _real_prefill(size, context) for size in stored.prefills},
        "decode": {stored.batch: 1} if stored.batch else {},
        None: {},
    }
    sizes = {
        each.subgraph: {old: new for old, new in (own[phase_of(each.key)] | shared).items() if old != new}
        for each in model.signatures
    }
    if not any(sizes.values()):
        return model
    result = resized(model, sizes)
    return result if find_language_model(result) else model


def _default_context(model: Model, placeholder: int) -> int:
    wanted = model.llm_settings.max_tokens or USUAL_CONTEXT
    return wanted if wanted < placeholder else _round_below(placeholder)


def _real_prefill(placeholder: int, context: int | None) -> int:
    return min(_round_below(placeholder), context or placeholder)


def _round_below(placeholder: int) -> int:
    """The largest multiple of 256, or else the largest power of two."""
    return placeholder // _STEP * _STEP or 1 << placeholder.bit_length() - 1


def _no_such_context(llm: LanguageModel, stored: _Placeholders, context: int) -> UsageError:
    problem = f"{llm.model.source.label} cannot run with a context of {context:,}"
    if stored.context:
        return UsageError(f"{problem}: it was exported for at most {stored.context:,}.", fix="Ask for less.")
    fixed = " or ".join(f"{size:,}" for size in llm.contexts)
    return UsageError(
        f"{problem}: its context is fixed at {fixed}.", fix="Export it again with that cache length."
    )


def _stages(model: Model) -> Iterator[Entry]:
    return (Entry.of(model, each.key) for each in model.signatures if phase_of(each.key))


def _primes(extents: Shape) -> list[int]:
    return [
        n for n in extents if n >= _SMALLEST and all(n % factor for factor in range(2, math.isqrt(n) + 1))
    ]
