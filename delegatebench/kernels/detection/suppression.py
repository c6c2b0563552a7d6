"""NON_MAX_SUPPRESSION_V4, and V5, which adds soft suppression."""

import heapq

import numpy as np

from delegatebench.kernels.allocation import require_room
from delegatebench.kernels.context import Context
from delegatebench.kernels.detection.boxes import HeapEntry, overlaps
from delegatebench.kernels.registry import Invoke, kernel
from delegatebench.model import Array, DType, Node, Op


def _select(
    boxes: Array, scores: Array, limit: int, iou_threshold: float, score_threshold: float, sigma: float
) -> list[HeapEntry]:
    """The chosen boxes in order, keyed by their negated final scores."""
    queue: list[HeapEntry] = []
    for index in np.flatnonzero(scores > score_threshold).tolist():
        heapq.heappush(queue, HeapEntry(-float(scores[index]), index))
    limit = min(limit, len(queue))
    chosen: list[HeapEntry] = []
    chosen_boxes = np.empty((limit, 4), np.float32)
    compared_with = [0] * len(boxes)  # How many of the chosen each box has already met.
    while queue and len(chosen) < limit:
        entry = heapq.heappop(queue)
        box = boxes[entry.index]
        overlap = overlaps(box[None], chosen_boxes[compared_with[entry.index] : len(chosen)])[0]
        if (overlap >= iou_threshold).any():
            continue
        compared_with[entry.index] = len(chosen)
        score = np.float32(-entry.key)
        if sigma > 0:
            for decay in np.exp(np.float32(-0.5 / sigma) * overlap * overlap)[::-1]:
                score *= decay
        if score == -entry.key:
            chosen_boxes[len(chosen)] = box
            chosen.append(entry)
        if score > score_threshold:  # Even a chosen box returns, as in the runtime: that moves the ties.
            heapq.heappush(queue, HeapEntry(-float(score), entry.index))
    return chosen


@kernel(Op.NON_MAX_SUPPRESSION_V4, Op.NON_MAX_SUPPRESSION_V5, dtypes={DType.FLOAT32})
def non_max_suppression(node: Node, context: Context) -> Invoke:
    def invoke(boxes: Array, scores: Array, *settings: Array) -> tuple[Array, ...]:
        limit, iou_threshold, score_threshold, *soft = (setting.item() for setting in settings)
        sigma = soft[0] if soft else 0.0
        if limit < 0 or sigma < 0:
            raise ValueError(f"the output size ({limit}) and sigma ({sigma}) must not be negative")
        if boxes.shape != (len(scores), 4):
            raise ValueError(f"{len(scores)} scores do not fit boxes of shape {list(boxes.shape)}")
        require_room((limit, 2), scores.dtype)
        upright = np.sort(boxes.reshape(-1, 2, 2), axis=1).reshape(-1, 4)
        chosen = _select(upright, scores, limit, iou_threshold, score_threshold, sigma)
        indices, final_scores = np.zeros(limit, np.int32), np.zeros(limit, np.float32)
        indices[: len(chosen)] = [entry.index for entry in chosen]
        final_scores[: len(chosen)] = [-entry.key for entry in chosen]
        count = np.array(len(chosen), np.int32)
        return (indices, final_scores, count) if soft else (indices, count)

    return invoke
