"""Rewritten random graphs against their originals, on LiteRT's own kernels. None of `fix`'s check is used."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

import delegatebench as db
from delegatebench.analysis.prepare import prepare
from delegatebench.analysis.runtime_versions import runtime_need
from delegatebench.config.binding import Binding
from delegatebench.errors import ModelError
from delegatebench.model import DType, Model, Op, Tensor
from delegatebench.model.editing import without_uncalled
from delegatebench.model.writer import rebuilt
from delegatebench.rewrite.applying import Rewritable, apply_rewrites
from delegatebench.rewrite.catalogue import all_rewrites
from delegatebench.rewrite.declaration import EXACTNESS, Rewrite, Trigger
from delegatebench.rewrite.near_misses import refused_nodes
from delegatebench.rewrite.shaping import open_inputs, with_running_shapes
from delegatebench.rewrite.strides import strided_items
from tests.rewrite.cases import FOR_FINITE_VALUES, MATCHES
from tests.rewrite.forcing import built, forced
from tests.rewrite.random_graphs import SPEED_STEPS, Surrounded, random_chain
from tests.rewrite.runner import Runner

BACKENDS = ("xnnpack", "ynnpack", "neuron", "metal", "gpu", "android-gpu")
CURING = (Trigger.OVERFLOW, Trigger.PATTERN, Trigger.REFUSAL)
ENGINES = ("reference", "xnnpack", "fp16")
# A dilated convolution is right where its blocks did not divide the image. A slice clamps to a short axis.
MAY_TAKE_MORE_SIZES = {
    "reference": {"dilation.convolution", "mirror_pad.slices"},
    "xnnpack": {"dilation.convolution", "mirror_pad.slices", "gather.slices"},
}
ADD_A_CONVOLUTION = {
    "transpose_conv.depth_to_space",
    "conv.fourth_channel",
}  # It takes more channels as groups.
HUGE = 1e15  # The builtin kernels clamp an infinity to the largest float, and this is below its root.
FP16_LARGEST = 65504
# As shares of the largest value. Any node that joins an fp16 delegate is rounded, however exact its rewrite.
ROUNDING = {"exact": 0, "rounding": 1e-5, "step": 1e-5, "lossy": 0.05}
OTHER_ORDER, FP16_ROUNDING = 1e-6, 4e-3


@dataclass(frozen=True)
class Trial:
    label: str
    original: Model
    result: Model
    rewrites: frozenset[Rewrite]
    is_frozen: bool

    @property
    def exactness(self):
        return max((each.exactness for each in self.rewrites), key=EXACTNESS.index, default="exact")


def case_trials(rewrite, seed):
    """Each of the rewrite's cases, with inputs that can be resized if it takes those, and else frozen."""
    for number, build in enumerate(MATCHES[rewrite.id]):
        model, node = built(build, seed, Surrounded)
        for is_frozen in (False, True):
            if is_frozen and open_inputs(model.subgraphs[0]):
                break
            if result := forced(model, node, rewrite, is_frozen=is_frozen):
                yield Trial(
                    f"{rewrite.id} case {number} seed {seed}", model, result, frozenset([rewrite]), is_frozen
                )
                break


def trial_for(label, original, config, *, is_frozen=False, peaks=None, triggers=CURING):
    """With every rewrite that the backend's rules call for."""
    frozen = {0: {}} if is_frozen else {}
    model, sites = with_running_shapes(original, frozen), []
    for each_pass in ([Trigger.ALWAYS], triggers):
        refused = refused_nodes(Binding(model, config))
        subject = Rewritable(model, config, set(frozen), refused, peaks(model) if peaks else {})
        applied = apply_rewrites(subject, each_pass)
        model, sites = applied.model, [*sites, *applied.sites]
    rewrites = frozenset(each for site in sites for each in site.rewrites)
    return Trial(label, original, rebuilt(without_uncalled(model, original)), rewrites, is_frozen)


def chain_trials(seed):
    config = db.load_config(BACKENDS[seed // 4 % len(BACKENDS)])
    trial = trial_for(
        f"chain {seed} on {config.backend}", random_chain(seed), config, is_frozen=seed % 4 == 3
    )
    return [trial] if trial.rewrites else []


def speed_trials(seed):
    chain, triggers = random_chain(seed, SPEED_STEPS, 9), (Trigger.PATTERN, Trigger.SPEED, Trigger.REFUSAL)
    config = db.load_config("xnnpack")
    trial = trial_for(f"chain {seed} for speed", chain, config, is_frozen=seed % 4 == 3, triggers=triggers)
    return [trial] if any(each.trigger is Trigger.SPEED for each in trial.rewrites) else []


def _floats(kind, shape, rng):
    value = rng.normal(size=shape)
    rows = rng.random((*shape[:-1], 1)[-len(shape) :] if shape else ()) < 0.4
    padded = np.arange(shape[-1]) >= shape[-1] / 2 if shape else False
    kinds = {
        "ordinary": 2 * value,
        "tiny": 1e-4 * value,
        "small": 1e-2 * value,
        "large": 1e2 * value,
        "huge": np.clip(1e4 * value, -1e4, 1e4),
        "zero rows": np.where(rows, 0, value),
        "padded": np.where(padded, 0, value),
        "masked": np.where(padded, -np.inf, np.minimum(value, 0)),
        "ties": np.round(value),
    }
    return np.asarray(kinds[kind], np.float16).astype(np.float32)  # So that fp16 starts from the same values.


KINDS = ("ordinary", "tiny", "small", "large", "huge", "zero rows", "padded", "ties")


def _feed(model, kind, rng, shapes=None):
    values = []
    for position, tensor in enumerate(model.subgraphs[0].inputs):
        shape, dtype = shapes[position] if shapes else tensor.shape, tensor.dtype.numpy
        if tensor.dtype is DType.FLOAT32:
            values.append(_floats(kind, shape, rng))
        else:
            low, high = (np.iinfo(dtype).min, np.iinfo(dtype).max) if tensor.scale else (0, 3)
            values.append(np.asarray(rng.integers(low, high, shape, endpoint=True), dtype))
    return values


def _other_sizes(model):
    """Each axis, longer and shorter: in one input, and in every input that has its length there."""
    shapes, found = [tensor.shape for tensor in model.subgraphs[0].inputs], []
    for position, shape in enumerate(shapes[:2]):
        for axis, extent in enumerate(shape):
            for length in {4 * extent, extent + 1, extent - 2} - {0, -1}:
                resized = [
                    (*each[:axis], length, *each[axis + 1 :]) if each[axis : axis + 1] == (extent,) else each
                    for each in shapes
                ]
                found += [tuple(resized), (*shapes[:position], resized[position], *shapes[position + 1 :])]
    return list(dict.fromkeys(found))


def _overruns_when_resized(model):
    """A SLICE to the end of an axis writes past its output, where the file gives that a full shape."""
    slices = (node for node in model.subgraphs[0].nodes if node.op is Op.SLICE)
    return any(not node.output.shape_signature and -1 in node.input(2).value() for node in slices)


def _only_happens_to_run(model, shapes):
    """A dense layer drops what does not fill a row, and a convolution makes groups of more channels."""
    try:
        graph = prepare(model, 0, dict(enumerate(shapes))).model.subgraphs[0]
    except ModelError as error:
        return "into rows of" in str(error)
    for node in (node for node in graph.nodes if node.op is Op.STRIDED_SLICE):
        items = zip(strided_items(node, Tensor.value), node.input(0).shape, strict=False)
        if any(isinstance(item, int) and item >= extent for item, extent in items):
            return True  # It reads past the end of the axis that it drops.
    convolutions = (node for node in graph.nodes if node.op is Op.CONV_2D)
    return any(node.input(0).shape[3] != node.input(1).shape[3] for node in convolutions)


def _slices_too_much(model, feed):
    """XNNPACK's SLICE checks no bounds, so it is chance whether a later node fails."""
    try:
        prepare(model, 0, {position: value.shape for position, value in enumerate(feed)})
    except ModelError as error:
        return "(SLICE " in str(error)
    return False


def _error(actual, expected, where):
    return np.abs(actual[where].astype(float) - expected[where]).max(initial=0)


def difference(trial, engine, feed, truth, before, after):
    """How the result is worse than the original on that engine; None if it is not."""
    if after is None:
        return "it does not run"
    for true, old, new in zip(truth, before, after, strict=True):
        if (new.shape, new.dtype) != (true.shape, true.dtype):
            return f"it gives {new.dtype}{list(new.shape)}, for {true.dtype}{list(true.shape)}"
        is_ordinary = (np.abs(true.astype(float)) < HUGE) & (np.abs(old.astype(float)) < HUGE)
        if true.dtype.kind == "f":
            given = [
                np.abs(each[np.isfinite(each)]).max(initial=0) for each in feed if each.dtype.kind == "f"
            ]
            peak = max([np.abs(true[is_ordinary]).max(initial=0), *given])
            if engine == "fp16" and (peak > FP16_LARGEST / 2 or _error(old, true, is_ordinary) > peak / 2):
                continue  # The original has overflowed on the way, or would have.
            share = {"reference": 0, "fp16": FP16_ROUNDING}.get(engine, OTHER_ORDER) + ROUNDING[
                trial.exactness
            ]
            allowed = share * peak + (1e-6 if engine == "fp16" else 0)
        else:
            is_quantized = any(tensor.scale for tensor in trial.original.subgraphs[0].outputs)
            allowed = int(is_quantized and (trial.exactness != "exact" or engine == "fp16"))
        error, own = _error(new, true, is_ordinary), _error(old, true, is_ordinary)
        if not error <= 2 * own + allowed:
            return f"it is {error:.3g} off, where the original is {own:.3g} and {allowed:.3g} more is allowed"
    return None


@dataclass
class Differential:
    runner: Runner = field(default_factory=Runner)
    old_runtimes: dict[tuple[int, ...], Runner] = field(default_factory=dict)  # By release.
    counts: Counter = field(default_factory=Counter)
    reached: Counter = field(default_factory=Counter)

    def faults(self, trial):
        self.counts["graphs"] += 1
        self.reached.update(each.id for each in trial.rewrites)
        rng = np.random.default_rng(list(trial.label.encode()))
        found = [
            *self._in_values(trial, rng),
            *self._at_other_sizes(trial, rng),
            *self._on_old_runtimes(trial, rng),
        ]
        return [f"{trial.label}: {fault}" for fault in found]

    def faults_on(self, trial, *feed, engines=ENGINES):
        faults, refused = self._compare(trial, engines, {"the given inputs": feed}, "{}")
        return [*faults, *(f"the original refuses {name}" for name in refused)]

    def close(self):
        for runner in (self.runner, *self.old_runtimes.values()):
            runner.close()

    def _compare(self, trial, engines, feeds, counter, runner=None):
        """Returns the faults, and the names of the feeds that the original refuses."""
        contents = [model.source.content for model in (trial.original, trial.result)]
        has_custom = any(node.op is Op.CUSTOM for node in trial.original.subgraphs[0].nodes)
        # Only XNNPACK has MediaPipe's ops, and even there they cannot be resized.
        truths = self._run("xnnpack" if has_custom else "reference", contents[0], feeds, self.runner)
        running, faults = {name: feeds[name] for name in feeds if truths[name]}, []
        for engine in engines:
            before, after = (self._run(engine, each, running, runner or self.runner) for each in contents)
            for name, feed in running.items():
                shapes = [[each.shape for each in outputs or ()] for outputs in (before[name], truths[name])]
                if shapes[0] == shapes[1]:
                    self.counts[counter.format(engine)] += 1
                    if why := difference(trial, engine, feed, truths[name], before[name], after[name]):
                        faults.append(f"on {counter.format(engine)} with {name}, {why}")
        return faults, [name for name in feeds if name not in running]

    def _run(self, engine, content, feeds, runner):
        return dict(zip(feeds, runner.run(engine, content, list(feeds.values())), strict=True))

    def _in_values(self, trial, rng):
        feeds = {f"{kind} inputs": _feed(trial.original, kind, rng) for kind in KINDS}
        masked = {"masked inputs": _feed(trial.original, "masked", rng)}
        # Along a chain or in an LSTM, an infinity becomes NaN, and which clamp drops that is chance.
        engines = ("reference",) if trial.label.startswith(("chain", "lstm")) else ENGINES
        faults, refused = self._compare(trial, ENGINES, feeds, "{}")
        # A builtin ADD or MUL clamps an infinity, which matters along a chain where one was removed.
        is_unclamped = trial.label.endswith("for speed")
        if FOR_FINITE_VALUES.isdisjoint(each.id for each in trial.rewrites) and not is_unclamped:
            faults += self._compare(trial, engines, masked, "{}")[0]
        return [*faults, *(["the original never runs"] if len(refused) == len(feeds) else [])]

    def _at_other_sizes(self, trial, rng):
        if _overruns_when_resized(trial.original) and not trial.is_frozen:
            return []
        sizes = [
            each for each in _other_sizes(trial.original) if not _only_happens_to_run(trial.original, each)
        ]
        feeds = {f"shapes {list(shapes)}": _feed(trial.original, "ordinary", rng, shapes) for shapes in sizes}
        faults, refused = [], list(feeds)
        if not trial.is_frozen:
            faults, refused = self._compare(trial, ("reference", "xnnpack"), feeds, "{}, resized")
        ids = set() if trial.is_frozen else {each.id for each in trial.rewrites}
        if ids & ADD_A_CONVOLUTION:
            shapes = {name: [value.shape for value in feeds[name]] for name in refused}
            refused = [name for name in refused if not _only_happens_to_run(trial.result, shapes[name])]
        graph = trial.result.subgraphs[0]
        has_idle_guard = any(
            not graph.consumers(n.output) and n.output not in graph.outputs
            for n in graph.nodes
            if n.op is Op.RESHAPE
        )
        for engine, excused in MAY_TAKE_MORE_SIZES.items():
            if engine == "xnnpack" and has_idle_guard:  # It drops a node that nothing reads.
                continue
            wrong = {name: feeds[name] for name in refused if ids.isdisjoint(excused)}
            if engine == "xnnpack" and not trial.is_frozen:  # It lets the original take more sizes too.
                answers = self._run(engine, trial.original.source.content, wrong, self.runner)
                wrong = {name: feed for name, feed in wrong.items() if not answers[name]}
                wrong = {
                    name: feed for name, feed in wrong.items() if not _slices_too_much(trial.original, feed)
                }
            self.counts[f"{engine}, sizes that must fail"] += len(wrong)
            answers = self._run(engine, trial.result.source.content, wrong, self.runner)
            faults += [
                f"on {engine} it takes {name}, which it must refuse" for name in wrong if answers[name]
            ]
        return faults

    def _on_old_runtimes(self, trial, rng):
        stated = tuple(map(int, (runtime_need(trial.result).version or "0").split(".")))
        feeds, faults = {"ordinary inputs": _feed(trial.original, "ordinary", rng)}, []
        for release, runner in self.old_runtimes.items():
            if stated[:2] <= release:
                counter = f"tflite-runtime {'.'.join(map(str, release))} {{}}"
                faults += self._compare(trial, ("builtin", "xnnpack"), feeds, counter, runner)[0]
        return faults


def trials_of(seed, chains):
    """One round: every case of every rewrite, and that many chains."""
    for rewrite in all_rewrites():
        yield from case_trials(rewrite, seed)
    for number in range(chains):
        yield from chain_trials(seed * chains + number)
        yield from speed_trials(seed * chains + number)
