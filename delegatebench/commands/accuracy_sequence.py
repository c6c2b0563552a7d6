"""Two language models along one forced sequence."""

from dataclasses import replace

from delegatebench import codes
from delegatebench.backends.backend import DEFAULT_DELEGATE
from delegatebench.config.binding import Binding
from delegatebench.config.schema import Config
from delegatebench.errors import InputError, UsageError
from delegatebench.evaluate.blame import blamed_layers, emulation_notices, layers_unchecked
from delegatebench.evaluate.paired import start_runners
from delegatebench.evaluate.sequence import (
    Forced,
    StateSamples,
    follow,
    only_logits,
    real_logits,
    sequence_figures,
)
from delegatebench.inputs.data.dataset import Dataset
from delegatebench.inputs.data.tokens import read_tokens
from delegatebench.inputs.llm.opening import with_settings_of
from delegatebench.measure.generation import random_tokens, stage_binding
from delegatebench.measure.observation import Observation
from delegatebench.model import Model
from delegatebench.notices import Notice
from delegatebench.partitioning.planner import predict
from delegatebench.results.accuracy import AccuracyReport, Layer
from delegatebench.results.building import mismatches, result_of
from delegatebench.results.report import ModelInfo, distinct
from delegatebench.results.scores import DataInfo
from delegatebench.targets.choice import checking_engine
from delegatebench.targets.target import Target
from delegatebench.verify.fidelity.interface import Interface
from delegatebench.verify.fidelity.outputs import OutputTally

GENERATED_STEPS, MOST_STEPS = 64, 512  # Both sides keep the logits of each.

_GENERATED_TOKENS = Notice(
    codes.GENERATED_INPUTS,
    "These tokens are random, so the model is unsure at every step and its first choice flips easily. "
    "Give the token ids of a real text with --data, which adds perplexity.",
)


def accuracy_along_sequence(
    model: Model,
    reference: Model,
    config: Config,
    target: Target,
    dataset: Dataset | None,
    steps: int | None,
    layers: bool,
) -> AccuracyReport:
    """Two language models need only their vocabulary in common. To blame layers, their caches must match."""
    plain = Config(backend=DEFAULT_DELEGATE, threads=config.threads, benchmark=config.benchmark)
    wholes = (
        Binding(with_settings_of(reference, model), config),
        Binding(with_settings_of(model, reference), plain),
    )
    llms = [whole.language_model for whole in wholes]
    binding, original = (stage_binding(whole, whole.language_model.decode) for whole in wholes)
    logits = only_logits(binding)
    sizes = [each.entry.subgraph.outputs[0].size for each in (logits, only_logits(original))]
    if sizes[0] != sizes[1]:
        raise UsageError(
            f"the two models have different vocabularies: {sizes[0]:,} tokens against {sizes[1]:,}."
        )
    context, vocabulary = min(llm.context for llm in llms), min(llm.vocabulary for llm in llms)
    if dataset:
        forced = Forced.of(read_tokens(dataset, vocabulary, context), context, steps or MOST_STEPS)
    else:
        forced = Forced.of(
            random_tokens(vocabulary, context, config.benchmark.seed), context, steps or GENERATED_STEPS
        )
    engines = checking_engine(target, config), checking_engine(target, plain)
    ours = follow(target, engines[0], binding, forced)
    theirs = follow(
        target, engines[1], original, forced, {forced.steps // 2, forced.steps - 1} if layers else ()
    )
    real, tally = (real_logits(binding, ours), real_logits(original, theirs)), OutputTally(logits)
    for mine, other in zip(*real, strict=True):
        tally.add([mine], [other])
    ranked, blame, notices = list[Layer](), None, list[Notice]()
    try:
        if layers:
            interface = Interface.of(binding, replace(original, data=theirs.states))
            with start_runners(target, interface, engines) as runners:
                ranked, blame, notices = blamed_layers(
                    target, runners, interface, StateSamples(interface.reference)
                )
    except (UsageError, InputError) as error:
        notices.append(layers_unchecked(error))
    observation = Observation(engines[0], binding, ours.status, device=target.device(engines[0], config))
    predicted = None if config.delegate.observed_only else predict(binding)
    result = result_of(binding, predicted, [observation.measurement()])
    figures = sequence_figures(forced, *real, is_text=bool(dataset))
    notices += [
        *([] if dataset else [_GENERATED_TOKENS]),
        *emulation_notices(observation),
        *result.placement_warnings,
        *observation.notices,
    ]
    return AccuracyReport(
        results=(result,),
        environment=target.environment(),
        warnings=distinct([*notices, *mismatches(binding, result)]),
        reference=ModelInfo.of(reference),
        data=DataInfo(path=dataset and str(dataset.path), samples=forced.steps, generated=not dataset),
        agreement=figures.same_token,
        sequence=figures,
        outputs=tuple(tally.figures()),
        blame=blame,
        layers=tuple(ranked),
    )
