"""The numpy engine's service. It runs only on this host, and reads the model and the config itself."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from delegatebench.config.binding import Binding
from delegatebench.config.schema import Config
from delegatebench.engines.numpy.engine import NumpyEngine
from delegatebench.kernels.dynamic_range import Scheme, quantizing
from delegatebench.model import Array, Model
from delegatebench.model.editing import is_data
from delegatebench.model.graph import Source
from delegatebench.model.loader import map_model
from delegatebench.model.mapping import map_open_file
from delegatebench.model.reader import read_bytes, read_model
from delegatebench.model.streaming import mapping_of
from delegatebench.runtime.protocol import Message
from delegatebench.runtime.residency import resident_bytes
from delegatebench.runtime.service import Service
from delegatebench.runtime.usage import peak_rss_mb


class NumpyService(Service[NumpyEngine]):
    _model: Model | None = None  # The last one. Once it is closed, only one whose weights are in its file.
    _is_from_file = False

    def on_close(self, arrays: Sequence[Array] = ()) -> None:
        super().on_close()
        if not self._is_from_file:
            self._model = None

    def on_import(self, arrays: Sequence[Array]) -> None:
        """Its answer says that the process has started."""

    def on_open(
        self, content: Sequence[Array], source: dict[str, Any] | None, config: Any, profile: bool
    ) -> Message:
        """The model is `content` or the pieces, if any were sent; otherwise the file that `source` names.

        Without a source it is the last one, which is then not read again.
        """
        former, self._model = self._model if source is None else None, None
        self.on_close()
        if source is None:
            assert former
            model = former
        elif spool := self.take_spool():
            with spool:
                model = read_model(Source(source["label"], map_open_file(spool)))
        else:
            model = read_bytes(content[0].tobytes(), source["label"]) if content else map_model(**source)
        self._model, self._is_from_file = model, bool(source["file"]) if source else self._is_from_file
        mappings = (mapping_of(each.data) for each in (model.source, *model.source.made_from))
        self.model_inodes = {mapping.status.st_ino for mapping in mappings if mapping}
        binding = Binding(model, Config.model_validate(config))
        self.idle_rss_mb = peak_rss_mb()
        self.resident = {"idle": resident_bytes(self.model_inodes)}
        self.runner = NumpyEngine(binding, profile)
        self.resident["loaded"] = resident_bytes(self.model_inodes)
        return Message({"init_ms": self.runner.init_ms})

    def on_feed(self, inputs: Sequence[Array], signature: str | None) -> None:
        self.runner.select(signature)
        self.inputs = inputs

    def on_state(self, arrays: Sequence[Array]) -> Message:
        return Message(self.runner.state().to_dict())

    def on_profile(self, arrays: Sequence[Array], runs: int) -> Message:
        return Message({"rows": [row.to_dict() for row in self.runner.profile(self.inputs, runs)]})

    def on_computed(self, arrays: Sequence[Array]) -> Message:
        return Message({"indices": [tensor.index for tensor in self.runner.computed() if is_data(tensor)]})

    def on_replay(
        self, observed: Sequence[Array], indices: list[int], scheme: Scheme | None, nodes: list[int] | None
    ) -> Message:
        """A value that is the observed one, bit for bit, is not sent back."""
        given = dict(zip(indices, observed, strict=True))
        with quantizing(scheme):
            computed = self.runner.replay(self.inputs, given, None if nodes is None else set(nodes))
        tensors = self.runner.binding.entry.subgraph.tensors
        data = [index for index in computed if is_data(tensors[index])]
        sent = [index for index in data if not (index in given and _same_bits(computed[index], given[index]))]
        return Message(
            {"indices": data, "sent": sent, "handles": sorted(computed.keys() - data)},
            [computed[index] for index in sent],
        )


def _same_bits(ours: Array, theirs: Array) -> bool:
    if ours.dtype != theirs.dtype or ours.dtype.kind not in "biuf":
        return False
    return np.array_equal(ours.view(f"u{ours.itemsize}"), theirs.view(f"u{ours.itemsize}"))
