"""How often a default `gate` passes a harmful change or fails a harmless one, with 16 samples and with none.

    python -m scripts.bench_similarity TASK MODEL DATA.npy [--rounds 4] [--seed 0] [--only CHANGE ...]

The gate gets the first 16 samples. The others say what a change did: bare LiteRT runs both models, and TASK
finds the share of the baseline's answers that are kept. Samples are as the model's input stores them. For
`tokens` they are rows of token ids, and the gate gets the first row. Exits 1 on a miss or a false alarm.
"""

import argparse
import sys
from collections import Counter
from functools import partial

import numpy as np
from ai_edge_litert.interpreter import Interpreter

import delegatebench as db
from delegatebench.model import Op
from delegatebench.model.editor import Editor
from delegatebench.model.tensor import Quantization
from delegatebench.model.writer import serialize
from tests.support.llm import logits_by_hand

SAMPLES, PROMPT = 16, 8
HARMFUL, HARMLESS = 0.8, 0.98  # Shares of the answers that are kept.
LAYERS = (Op.CONV_2D, Op.DEPTHWISE_CONV_2D, Op.FULLY_CONNECTED)
FOUND, NEARLY_FOUND, SAME_BOX = 0.5, 0.4, 0.5
CLEAR_LEAD, NEAR_LANDMARK = 1.5, 0.05


def overlap(a, b):
    shared = np.prod((np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2])).clip(0))
    return shared / max(np.prod(a[2:] - a[:2]) + np.prod(b[2:] - b[:2]) - shared, 1e-9)


def ssd_detections(outputs):
    boxes, classes, scores, _ = (each[0] for each in outputs)
    return [found for found in zip(scores, classes, boxes, strict=True) if found[0] >= NEARLY_FOUND]


def blazeface_detections(outputs):
    cells = [(n, x, y) for n, each in ((16, 2), (8, 6)) for y, x, _ in np.ndindex(n, n, each)]
    anchors = np.array([((x + 0.5) / n, (y + 0.5) / n) for n, x, y in cells]) * 128
    offsets, scores = outputs[0][0], 1 / (1 + np.exp(-outputs[1].ravel().clip(-50, 50)))
    centres, halves, kept = anchors + offsets[:, :2], offsets[:, 2:4] / 2, []
    boxes = np.hstack([centres - halves, centres + halves])
    for index in np.argsort(-scores)[:50]:
        if scores[index] >= NEARLY_FOUND and all(overlap(boxes[index], box) < 0.3 for *_, box in kept):
            kept.append((scores[index], 0, boxes[index]))
    return kept


def matching_detections(decode, before, after):
    """Each side's detections that the other side has too, perhaps with a slightly lower score."""
    pairs = [(decode(a), decode(b)) for a, b in zip(before, after, strict=True)]
    return np.mean(
        [
            any(label == other and overlap(box, place) >= SAME_BOX for _, other, place in theirs)
            for pair in pairs
            for ours, theirs in (pair, pair[::-1])
            for score, label, box in ours
            if score >= FOUND
        ]
    )


def same_best(before, after):
    """Top-1 agreement, where the baseline's best probability has a clear lead."""
    second, best = np.partition(before, -2)[:, -2:].T
    return np.mean((before.argmax(1) == after.argmax(1))[best > CLEAR_LEAD * second])


def same_classes(before, after):
    return same_best(*(np.stack([outputs[0].ravel() for outputs in side]) for side in (before, after)))


def same_tokens(before, after):
    before, after = (np.vstack(side) for side in (before, after))
    return same_best(np.exp(before - before.max(1, keepdims=True)), after)


def same_hands(before, after):
    """The worst of MediaPipe's four outputs: landmarks, presence, handedness and world landmarks."""
    before, after = ([np.vstack(each) for each in zip(*side, strict=True)] for side in (before, after))
    every, hands = slice(None), before[1].ravel() >= FOUND

    def near(output):
        a, b = (side[output][hands].reshape(-1, 21, 3) for side in (before, after))
        size = np.linalg.norm(np.ptp(a, axis=1), axis=1, keepdims=True)
        return np.mean(np.linalg.norm(a - b, axis=2) <= NEAR_LANDMARK * size)

    def same_side(output, rows):
        a, b = before[output][rows], after[output][rows]
        return np.mean(((a >= FOUND) == (b >= FOUND)) | (abs(a - b) <= FOUND - NEARLY_FOUND))

    return min(near(0), same_side(1, every), same_side(2, hands), near(3))


TASKS = {
    "ssd": partial(matching_detections, ssd_detections),
    "blazeface": partial(matching_detections, blazeface_detections),
    "classes": same_classes,
    "hands": same_hands,
    "tokens": same_tokens,
}


def answers(content, samples, task):
    interpreter = Interpreter(model_content=content, num_threads=1)
    if task == "tokens":
        steps = samples.shape[1] - PROMPT
        return [logits_by_hand(interpreter, row, PROMPT, steps).reshape(steps, -1) for row in samples]
    interpreter.allocate_tensors()
    (source,), results = interpreter.get_input_details(), []
    for sample in samples:
        interpreter.set_tensor(source["index"], sample.reshape(source["shape"]))
        interpreter.invoke()
        results.append([interpreter.get_tensor(each["index"]) for each in interpreter.get_output_details()])
    return results


def layers(graph):
    """Each node with weights, and the constant that holds them."""
    for node in graph.nodes:
        if node.op in LAYERS:
            supplier = graph.producer(node.input(1))
            if (weights := supplier.input(0) if supplier else node.input(1)).is_constant:
                yield node, weights


def pick(items, rng):
    return items[rng.integers(len(items))]


def reweighted(edit, model, rng, share=0.0):
    """Edits one layer, or a share of them. It writes the file's bytes, so every signature follows."""
    content, every = np.frombuffer(model.source.content, np.uint8), list(layers(any_graph(model, rng)))
    edited = content.copy()
    for index in rng.choice(len(every), max(1, round(share * len(every))), replace=False):
        weights = every[index][1]
        stored, zero = weights.value(), weights.zero_point
        values = edit(stored.astype(np.float32) - zero, rng) + zero
        if stored.dtype.kind in "iu":
            top = np.iinfo(stored.dtype).max
            values = values.round().clip(-top if stored.dtype.kind == "i" else 0, top)
        start = np.frombuffer(weights.data, np.uint8).ctypes.data - content.ctypes.data
        edited[start : start + stored.nbytes] = values.astype(stored.dtype).ravel().view(np.uint8)
    return edited.tobytes()


def rounded(values, rng):
    """To 8 bits for each filter. Weights that have 8 bits already lose one."""
    if (values == values.round()).all():
        return (values / 2).round() * 2
    axes = tuple(range(1, values.ndim)) if len(values) > 1 else tuple(range(values.ndim - 1))
    step = abs(values).max(axes, keepdims=True).clip(1e-12) / 127
    return (values / step).round() * step


def noisy(values, rng):
    return values * (1 + rng.choice([0.003, 0.01]) * rng.standard_normal(values.shape, np.float32))


def any_graph(model, rng):
    return model.subgraphs[pick(model.signatures, rng).subgraph if model.signatures else 0]


def dropped_activation(model, rng):
    graph = any_graph(model, rng)
    editor = Editor(model, graph.index)
    # A quantized layer's range clamps as its activation does, so dropping that would change nothing.
    nodes = [
        node
        for node in graph.nodes
        if not node.output.quantization
        and node.output not in graph.outputs
        and (node.op in (Op.RELU, Op.LOGISTIC) or node.options.fields.get("fused_activation_function"))
    ]
    if not nodes:
        return None
    if (node := pick(nodes, rng)).op in (Op.RELU, Op.LOGISTIC):
        editor.rewire(node.output, node.input(0))
        editor.remove(node)
    else:
        kind = type(node.options.fused_activation_function)
        editor.update_node(node, options=node.options.replace(fused_activation_function=kind(0)))
    return serialize(editor.finish())


def wrong_scale(model, rng):
    """A layer reads its input times a factor."""
    graph = any_graph(model, rng)
    editor, (node, _) = Editor(model, graph.index), pick(list(layers(graph)), rng)
    source, factor = node.input(0), rng.choice([0.25, 0.5, 1.01, 2])
    constant = editor.constant(np.full(1, 1 if source.quantization else factor, source.dtype.numpy))
    if source.quantization:
        constant = editor.update_tensor(constant, quantization=Quantization.of(factor))
    scaled = editor.before(node).op(Op.MUL, [source, constant])
    scaled = editor.update_tensor(scaled, quantization=source.quantization)
    editor.update_node(node, inputs=(scaled, *node.inputs[1:]))
    return serialize(editor.finish())


CHANGES = {
    "rolled": partial(reweighted, lambda values, rng: np.roll(values, 1, -1)),
    "scaled": partial(reweighted, lambda values, rng: values * rng.choice([0.25, 0.5, 2])),
    "reversed": partial(reweighted, lambda values, rng: values.ravel()[::-1]),
    "rounded": partial(reweighted, rounded, share=0.1),
    "noise": partial(reweighted, noisy, share=0.5),
    "activation": dropped_activation,
    "scale": wrong_scale,
}


def verdict(changed, baseline, data):
    report = db.gate(changed, baseline=baseline, data=data, max_slowdown="off").to_dict()
    for check in report["checks"]:
        if check["name"] == "outputs_close" or check["status"] not in ("pass", "skipped"):
            print(f"    {check['name']} {check['status']}: {check['message']}", file=sys.stderr)
    return report["verdict"]


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("task", choices=TASKS)
    parser.add_argument("model")
    parser.add_argument("data")
    parser.add_argument("--rounds", type=int, default=4, help="of every change")
    parser.add_argument("--seed", type=int, default=0, help="of the first round")
    parser.add_argument("--only", nargs="+", choices=CHANGES, metavar="CHANGE")
    arguments = parser.parse_args()
    task, baseline = arguments.task, serialize(db.load_model(arguments.model))
    given, held_out = np.split(np.load(arguments.data), [1 if task == "tokens" else SAMPLES])
    model, before = db.load_model(baseline), answers(baseline, held_out, task)
    counts, unscored = Counter(), 0
    for seed in range(arguments.seed, arguments.seed + arguments.rounds):
        for name in arguments.only or CHANGES:
            changed = CHANGES[name](model, np.random.default_rng([seed, *name.encode()]))
            if changed in (None, baseline):
                continue
            kept = TASKS[task](before, answers(changed, held_out, task))
            print(f"{name}, seed {seed}: keeps {kept:.1%}", file=sys.stderr)
            if HARMFUL < kept < HARMLESS:
                unscored += 1
                continue
            for feed, data in (("16 samples", given), ("None", None)):
                counts[feed, kept >= HARMLESS, verdict(changed, baseline, data)] += 1
    print("| Data | Harmful: fail / inconclusive / pass | Harmless: pass / inconclusive / fail | Unscored |")
    print("|---|--:|--:|--:|")
    order = ("fail", "inconclusive", "pass")
    for feed in ("16 samples", "None"):
        harmful = " / ".join(str(counts[feed, False, each]) for each in order)
        harmless = " / ".join(str(counts[feed, True, each]) for each in reversed(order))
        print(f"| {feed} | {harmful} | {harmless} | {unscored} |")
    return int(any(found not in ("inconclusive", "pass" if sound else "fail") for _, sound, found in counts))


if __name__ == "__main__":
    sys.exit(main())
