"""Screening a sweep's variants, timing those that are right, and ranking them."""

import math
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from itertools import chain
from pathlib import Path

from delegatebench import codes
from delegatebench.config.variants import Variant, default_axes, parse_axes, variants
from delegatebench.errors import EngineError, EngineUnavailableError, MemoryLimitError, UsageError
from delegatebench.evaluate.checker import check_outputs
from delegatebench.evaluate.foreseen import weigh_prediction
from delegatebench.evaluate.sides import numpy_notices
from delegatebench.evaluate.subject import Subject
from delegatebench.files import refuse_to_overwrite
from delegatebench.inputs.calls import call_inputs
from delegatebench.kernels.allocation import available_bytes
from delegatebench.measure.interleave import interleave, ratio_of
from delegatebench.measure.observation import Observation
from delegatebench.measure.ratio import ALPHA, verdict
from delegatebench.model import Model
from delegatebench.notices import Notice
from delegatebench.partitioning.plan import Plan
from delegatebench.results.building import result_of
from delegatebench.results.report import Failure, Result, distinct
from delegatebench.results.sweep import Standing, SweepReport
from delegatebench.targets.choice import REAL_ENGINE, named_engine, timing_engine
from delegatebench.targets.host import MB
from delegatebench.targets.target import Target

MOST_ROUNDS = 10
IDLE_WORKER_BYTES = 80 * MB


def sweep_subject(
    subject: Subject, vary: Sequence[str], threshold: float, writes: Sequence[Path]
) -> SweepReport:
    """`writes` are the command's output files, which no variant may read."""
    target, model, config = subject.target, subject.binding.model, subject.config
    engine = named_engine(target) or REAL_ENGINE
    cores = target.core_count if target.is_device else None
    axes = parse_axes(vary) or default_axes(model, config, only_threads=engine == "numpy", cores=cores)
    chosen = variants(config, axes)
    refuse_to_overwrite(writes, (file for variant in chosen for file in variant.config.files))
    if engine == "numpy" and set(axes) != {("threads",)} and any(v.config.backend != "cpu" for v in chosen):
        raise UsageError("numpy's time cannot rank delegates or their options. With it, vary only threads.")
    _check_room(model, chosen)
    subjects = {
        variant.label: Subject.of(target, model, variant.config, subject.dataset) for variant in chosen
    }
    observations = {label: Observation(engine, each.binding) for label, each in subjects.items()}
    every = list(observations.values())
    screening = _screen(target, every)
    plans = {label: each.prediction(advise=False) for label, each in subjects.items()}
    for label, each in observations.items():
        weigh_prediction(each, plans[label])
    if all(isinstance(each.error, EngineUnavailableError) for each in every):
        raise EngineUnavailableError(f"{every[0].error} `coverage` compares configs without timing them.")
    # The leader is chosen by the data, so any two may end up compared.
    alpha = ALPHA / max(1, math.comb(sum(map(_is_in_the_running, every)), 2))
    notices = [*numpy_notices(engine), *_time(target, observations, alpha, threshold)]
    ranked = rank(observations, alpha, threshold)
    if any(standing.status == "unresolved" for standing in ranked):
        notices.append(
            Notice(codes.NO_CLEAR_WINNER, "The best was not shown to beat or match every other config.")
        )
    unranked = [
        _unranked(position, label, each)
        for position, (label, each) in enumerate(observations.items())
        if not _is_in_the_running(each)
    ]
    results = tuple(_result(each, plans[label], is_asked=bool(vary)) for label, each in observations.items())
    notices += chain.from_iterable(map(Subject.warnings, subjects.values(), results))
    return SweepReport(
        results=results,
        environment=target.environment(),
        warnings=distinct([*notices, *screening]),
        ranking=(*ranked, *unranked),
        threshold=threshold,
        error=None
        if ranked
        else Failure.of(EngineError("no config ran on its delegate and gave the right outputs.")),
    )


def rank(observations: Mapping[str, Observation], alpha: float, threshold: float) -> list[Standing]:
    """Of those shown to be as fast as the fastest, the best has the fewest threads, then was listed first."""
    labels = list(observations)
    timed = {n: each for n, each in enumerate(observations.values()) if _is_in_the_running(each)}
    if not timed:
        return []
    anchor = next(iter(timed.values()))
    order = sorted(timed, key=lambda n: ratio_of(timed[n], anchor, alpha, threshold).estimate)
    verdicts = {n: verdict(ratio_of(timed[n], timed[order[0]], alpha, threshold), threshold) for n in order}
    equals = [order[0], *(n for n in order if verdicts[n] == "same")]
    best = min(equals, key=lambda n: (timed[n].binding.config.threads, n))
    standings = [Standing(result=best, variant=labels[best], status="best", rank=1)]
    for n in sorted(order, key=lambda n: verdicts[n] == "slower"):
        if n != best:
            is_slower = verdicts[n] == "slower"
            standings.append(
                Standing(
                    result=n,
                    variant=labels[n],
                    status="slower" if is_slower else "tied" if n in equals else "unresolved",
                    rank=len(standings) + 1 if is_slower else 1,
                    ratio=ratio_of(timed[n], timed[best], alpha, threshold),
                )
            )
    return standings


def _is_in_the_running(observation: Observation) -> bool:
    is_right = observation.agreement is None or observation.agreement.ok
    return not observation.error and is_right and not _is_idle(observation)


def _is_idle(observation: Observation) -> bool:
    return any(notice.code == codes.NOTHING_DELEGATED for notice in observation.notices)


def _check_room(model: Model, chosen: Sequence[Variant]) -> None:
    """Refuses more variants than memory holds: each worker packs its own copy of the weights."""
    needed, free = len(chosen) * (IDLE_WORKER_BYTES + model.source.size), available_bytes()
    if needed > free:
        raise MemoryLimitError(
            f"{len(chosen)} configs side by side need about {needed / MB:,.0f} MB, and {free / MB:,.0f} MB "
            "are free. Vary fewer values."
        )


def _screen(target: Target, observations: Sequence[Observation]) -> list[Notice]:
    """They share a worker, whose start is most of the cost, until one fails."""
    notices, worker = [], None
    with ExitStack() as stack:
        for each in observations:
            config, inputs = each.binding.config, call_inputs(each.binding)
            try:
                timing_engine(target, config)
                worker = worker or stack.enter_context(target.start("numpy", config))
                notices += (found := check_outputs(target, [each], inputs, worker))
            except EngineError as error:
                each.error, found = error, []
            if each.error or any(notice.code == codes.UNCHECKED_OUTPUTS for notice in found):
                stack.close()
                worker = None
    return notices


def _time(
    target: Target, observations: Mapping[str, Observation], alpha: float, threshold: float
) -> list[Notice]:
    """One that fails midway drops out, and the rest start again."""
    while running := list(filter(_is_in_the_running, observations.values())):
        try:
            return _until_resolved(target, observations, alpha, threshold)
        except EngineError:
            if all(map(_is_in_the_running, running)):
                raise
            for each in running:
                each.processes.clear()
    return []


def _until_resolved(
    target: Target, observations: Mapping[str, Observation], alpha: float, threshold: float
) -> list[Notice]:
    """After each look, those that are shown to be slower sit out."""
    every, notices = list(observations.values()), []
    contenders = list(filter(_is_in_the_running, every))
    deadline = time.monotonic() + contenders[-1].binding.config.benchmark.max_secs
    while len(contenders[0].processes) < MOST_ROUNDS:
        notices += interleave(target, contenders, lambda: True, MOST_ROUNDS, deadline)
        leading = [standing for standing in rank(observations, alpha, threshold) if standing.rank == 1]
        contenders = [each for each in contenders if any(each is every[one.result] for one in leading)]
        is_open = len(contenders) > 1 and any(standing.status == "unresolved" for standing in leading)
        if not is_open or time.monotonic() > deadline:
            break
    return notices


def _unranked(position: int, label: str, observation: Observation) -> Standing:
    if error := observation.error:
        status = "unavailable" if isinstance(error, EngineUnavailableError) else "failed"
        return Standing(result=position, variant=label, status=status, message=str(error))
    if _is_idle(observation):
        message = (
            f"{observation.binding.config.backend} took no node. `--config cpu` sweeps the builtin kernels."
        )
        return Standing(result=position, variant=label, status="idle", message=message)
    assert observation.agreement
    message = f"its outputs disagree with the reference: {observation.agreement.summary}"
    if observation.agreement.is_predicted:
        message = f"it {observation.agreement.verb}. {observation.agreement.detail}"
    return Standing(result=position, variant=label, status="rejected", message=message)


def _result(observation: Observation, plan: Plan | None, *, is_asked: bool) -> Result:
    """A variant of our own choosing that this host cannot run is no error of the user's."""
    binding, error = observation.binding, observation.error
    return result_of(
        binding,
        plan,
        [observation.measurement()] if _is_in_the_running(observation) else [],
        Failure.of(error) if error and is_asked else None,
    )
