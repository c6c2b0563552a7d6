"""A text for a language model, as token ids."""

import numpy as np

from delegatebench.errors import InputError
from delegatebench.inputs.checking import extents
from delegatebench.inputs.data.dataset import Dataset
from delegatebench.inputs.files import blaming
from delegatebench.model import Array


def is_text(dataset: Dataset) -> bool:
    with blaming(dataset.path):
        arrays = dataset.arrays
        rows = arrays.rows(arrays.keys[0]) if arrays and len(arrays.keys) == 1 else None
    return rows is not None and rows.dtype.kind in "iu" and len(extents(rows.shape)) == 1


def read_tokens(dataset: Dataset, vocabulary: int, most: int) -> Array:
    with blaming(dataset.path):
        if not (dataset.arrays and is_text(dataset)) or dataset.labels is not None:
            raise InputError(
                "a language model's data is one array of two or more token ids, with no labels. "
                "For the inputs of one signature, name it with --signature."
            )
        rows = dataset.arrays.rows(dataset.arrays.keys[0])
        tokens = np.concatenate([rows[index].ravel() for index in range(min(len(rows), most))])[:most]
        if len(outside := tokens[(tokens < 0) | (tokens >= vocabulary)]):
            raise InputError(f"it has the token {outside[0]}, and the model knows 0 to {vocabulary - 1:,}.")
        return tokens.astype(np.int64)
