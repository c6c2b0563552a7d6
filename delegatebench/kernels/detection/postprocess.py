"""TFLite_Detection_PostProcess: an SSD's box offsets and class scores to its best detections."""

import heapq
from collections.abc import Callable, Iterator
from dataclasses import MISSING, dataclass, fields
from typing import TypeAlias

import numpy as np

from delegatebench.errors import ModelError
from delegatebench.kernels.context import Context
from delegatebench.kernels.detection.boxes import HeapEntry, overlaps
from delegatebench.kernels.registry import Invoke, kernel
from delegatebench.model import Array, DType, Node, Tensor
from delegatebench.model.custom_ops import (
    DETECTION_POSTPROCESS,
)

# Candidates are decoded and compared this many at a time; most runs need only the first block or two.
_BLOCK = 64

_Decode: TypeAlias = Callable[[Array], Array]  # Anchor indices to boxes.


@dataclass(frozen=True)
class _Settings:
    """Under the names that the file uses."""

    max_detections: int
    num_classes: int
    nms_iou_threshold: float
    y_scale: float
    x_scale: float
    h_scale: float
    w_scale: float
    nms_score_threshold: float = 0.0
    max_classes_per_detection: int = 0
    detections_per_class: int = 100
    use_regular_nms: bool = False

    @classmethod
    def of(cls, node: Node) -> "_Settings":
        found = node.attributes()
        if missing := [f.name for f in fields(cls) if f.default is MISSING and f.name not in found]:
            raise ModelError(f"{node} lacks {', '.join(missing)}. Export the model again.")
        settings = cls(**{f.name: found[f.name] for f in fields(cls) if f.name in found})
        if min(settings.max_classes_per_detection, settings.detections_per_class, settings.num_classes) < 1:
            raise ModelError(f"{node} has a class or detection count below 1: {found}.")
        return settings


def _real(values: Array, tensor: Tensor) -> Array:
    if tensor.dtype is DType.FLOAT32:
        return values
    real: Array = (values.astype(np.float32) - np.float32(tensor.zero_point)) * np.float32(tensor.scale)
    return real


def _corners(offsets: Array, anchors: Array) -> Array:
    """Both are float64 rows of (centre y, centre x, height, width)."""
    centres = (offsets[:, :2] * anchors[:, 2:] + anchors[:, :2]).astype(np.float32)
    halves = (0.5 * np.exp(offsets[:, 2:]) * anchors[:, 2:]).astype(np.float32)
    return np.concatenate([centres - halves, centres + halves], axis=1)


def _ranked(scores: Array, threshold: float) -> Iterator[Array]:
    """Blocks of the anchors that reach the threshold, best first. Most are never sorted."""
    candidates = np.flatnonzero(scores >= np.float32(threshold))
    keys = -scores[candidates]
    leading = keys <= (np.partition(keys, _BLOCK - 1)[_BLOCK - 1] if len(keys) > _BLOCK else np.inf)
    for group in leading, ~leading:
        ranked = candidates[group][np.argsort(keys[group], kind="stable")]
        for start in range(0, len(ranked), _BLOCK):
            yield ranked[start : start + _BLOCK]


def _suppress(scores: Array, decode: _Decode, limit: int, settings: _Settings) -> Array:
    """Greedily chosen anchors, best first; the earlier anchor wins a tie."""
    threshold = np.float32(settings.nms_iou_threshold)
    chosen, chosen_boxes = np.empty(0, np.intp), np.empty((0, 4), np.float32)
    for block in _ranked(scores, settings.nms_score_threshold):
        boxes = decode(block)
        covers = overlaps(np.concatenate([chosen_boxes, boxes]), boxes) > threshold
        suppressed = np.logical_or.reduce(covers[: len(chosen)])
        kept = []
        for position, covered in enumerate(covers[len(chosen) :]):
            if not suppressed[position]:
                kept.append(position)
                suppressed |= covered
        chosen = np.concatenate([chosen, block[kept]])
        chosen_boxes = np.concatenate([chosen_boxes, boxes[kept]])
        if len(chosen) >= limit:
            break
    return chosen[:limit]


def _best_classes(scores: Array, count: int) -> list[int]:
    """A partial heap sort, whose order of ties no stable sort gives."""
    entries = [HeapEntry(score, index) for index, score in enumerate(scores.tolist())]
    best = entries[:count]
    heapq.heapify(best)
    for entry in entries[count:]:
        if entry > best[0]:
            heapq.heapreplace(best, entry)
    return [heapq.heappop(best).index for _ in range(count)][::-1]


def _fast(scores: Array, tensor: Tensor, decode: _Decode, settings: _Settings) -> tuple[Array, Array]:
    """One suppression, on each anchor's best score. Returns anchors, and a row of classes for each."""
    best = scores.argmax(axis=1)  # Quicker than max over short rows.
    anchors = _suppress(
        _real(scores[np.arange(len(scores)), best], tensor), decode, settings.max_detections, settings
    )
    count = min(settings.max_classes_per_detection, settings.num_classes)
    if count == 1:
        return anchors, best[anchors, None]
    return anchors, np.array([_best_classes(row, count) for row in scores[anchors]], int).reshape(-1, count)


def _regular(scores: Array, tensor: Tensor, decode: _Decode, settings: _Settings) -> tuple[Array, Array]:
    """One suppression per class; the earlier class wins a tie."""
    by_class = _real(np.ascontiguousarray(scores.T), tensor)
    limit = min(settings.detections_per_class, settings.max_detections)
    chosen = [_suppress(row, decode, limit, settings) for row in by_class]
    anchors, classes = np.concatenate(chosen), np.repeat(np.arange(len(chosen)), [len(c) for c in chosen])
    order = np.argsort(-by_class[classes, anchors], kind="stable")[: settings.max_detections]
    return anchors[order], classes[order, None]


@kernel(DETECTION_POSTPROCESS, dtypes={DType.FLOAT32, DType.UINT8})
def detection_postprocess(node: Node, context: Context) -> Invoke:
    """Slots past the count are zero; the runtime's fast form leaves them uninitialized."""
    settings = _Settings.of(node)
    offsets_tensor, scores_tensor, anchors_tensor = map(node.input, range(3))
    real_anchors = context.packed(anchors_tensor, lambda a: _real(a, anchors_tensor).astype(np.float64))
    scales = np.array([settings.y_scale, settings.x_scale, settings.h_scale, settings.w_scale], np.float32)
    select = _regular if settings.use_regular_nms else _fast
    slot_count = settings.max_detections * settings.max_classes_per_detection
    stride = 1 if settings.use_regular_nms else settings.max_classes_per_detection

    def invoke(offsets: Array, scores: Array, anchors: Array) -> tuple[Array, ...]:
        background = scores.shape[-1] - settings.num_classes
        if background not in (0, 1) or not offsets.shape[:-1] == scores.shape[:-1] == (1, len(anchors)):
            raise ValueError(
                f"expected one image, {len(anchors)} anchors and {settings.num_classes} classes, "
                f"but found boxes {list(offsets.shape)} and scores {list(scores.shape)}"
            )
        scores, anchors = scores[0, :, background:], real_anchors(anchors)

        def decode(indices: Array) -> Array:
            real = _real(offsets[0, indices, :4], offsets_tensor)
            return _corners(real.astype(np.float64) / scales, anchors[indices])

        chosen, classes = select(scores, scores_tensor, decode, settings)
        slots = np.arange(len(chosen))[:, None] * stride + np.arange(classes.shape[1])
        boxes = np.zeros((1, slot_count, 4), np.float32)
        labels, confidences = np.zeros((1, slot_count), np.float32), np.zeros((1, slot_count), np.float32)
        boxes[0, slots] = decode(chosen)[:, None]
        labels[0, slots] = classes
        confidences[0, slots] = _real(scores[chosen[:, None], classes], scores_tensor)
        return boxes, labels, confidences, np.array([len(chosen)], np.float32)

    return invoke
