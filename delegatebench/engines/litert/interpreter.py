"""A config as a job for the Interpreter of either package."""

import time
from collections.abc import Sequence

from delegatebench.backends.backend import CPU, DEFAULT_DELEGATE
from delegatebench.backends.policy import Limits
from delegatebench.backends.xnnpack.options import Flag, cache_sources
from delegatebench.config.binding import Binding
from delegatebench.engines.link import Link
from delegatebench.engines.litert.base import RuntimeEngine, call_of
from delegatebench.engines.litert.cache_hazards import cache_hazard
from delegatebench.errors import OptionNotAppliedError
from delegatebench.partitioning.placer import NodeId, Placer
from delegatebench.runtime.jobs import IN_MEMORY, LITERT, CacheRequest, DelegateRequest, InterpreterJob

_OPERATORS_PER_NODE = 32  # A composite becomes many.


class InterpreterEngine(RuntimeEngine):
    def __init__(
        self, binding: Binding, package: str, link: Link, delegates: Sequence[DelegateRequest], profile: bool
    ) -> None:
        super().__init__(binding, package, link)
        config, model = binding.config, binding.model
        most_nodes = max(len(subgraph.nodes) for subgraph in model.subgraphs)
        self._job = InterpreterJob(
            backend=config.backend,
            subgraphs=len(model.subgraphs),
            package=package,
            threads=config.threads,
            call=call_of(binding.entry.subgraph),
            shapes=binding.input_shapes,
            resized=list(binding.resized_inputs),
            delegates=list(delegates),
            # tflite-runtime's XNNPACK is reachable only as the default delegate, which takes no options.
            default_xnnpack=package != LITERT and DEFAULT_DELEGATE in (config.backend, config.fallback),
            withheld=[],
            cache=None,
            logged_operators=_OPERATORS_PER_NODE * (1 + most_nodes) if profile else 0,
        )
        link.send_model(model.source)
        self._withhold()
        # A profile does not measure start-up, and must not count as one more session of a shared cache.
        if config.backend == DEFAULT_DELEGATE and package == LITERT and not profile:
            self._job["cache"] = self._cache_request()
        self._load()
        self.init_ms, self.adapter, self.cache = (
            self.observed.init_ms,
            self.observed.adapter,
            self.observed.cache,
        )
        self.notices += self.observed.notices
        self.note_if_idle()

    def _load(self) -> None:
        self._job["withheld"] = list(self.withheld)
        self.observe("load", job=self._job)
        if forced := self._taken().intersection(self.withheld):
            subgraph, index = min(forced)
            raise OptionNotAppliedError(
                f"{self.binding.config.backend} took {self.binding.model.subgraphs[subgraph].nodes[index]}, "
                "which the config's partitioning keeps from it.",
                fix="`coverage` predicts this config without running it.",
            )

    def _withhold(self) -> None:
        """Chooses the nodes to keep from the delegate. Limits need a trial load."""
        config = self.binding.config
        if config.backend == CPU or "partitioning" not in config.changed_values():
            return
        placer = Placer(self.binding, config.delegate, config.options)
        self.withheld = {node: ("excluded", (reason,)) for node, reason in placer.exclusions.items()}
        if placer.limits == Limits():
            return
        self._load()
        taken = self._taken()
        for graph in self.binding.model.subgraphs:
            own = frozenset(node.index for node in graph.nodes if (graph.index, node.index) in taken)
            for index, reason in placer.over_limits(graph.index, own).items():
                self.withheld[graph.index, index] = ("dropped", (reason,))

    def _taken(self) -> set[NodeId]:
        steps = (step for plan in self.observed.plans for step in plan)
        backend = self.binding.config.backend
        return {(step.subgraph, node) for step in steps if step.backend == backend for node in step.nodes}

    def _cache_request(self) -> CacheRequest | None:
        binding, options = self.binding, self.binding.config.options
        if not (cache_sources(options) or options["weight_cache_provider"]):
            return None
        if hazard := cache_hazard(binding.model, Flag(options["flags"])):
            from delegatebench.runtime.weight_cache import unusable

            self.notices.append(unusable(hazard))
            return None
        place = next((options[source] for source in cache_sources(options)), None)
        if isinstance(place, str) and place != IN_MEMORY and not options["weights_cache"]:
            place = self.link.cache_path(place)
        # Shapes and withheld nodes decide which operators XNNPACK makes.
        shapes = [binding.entry.subgraph.index, binding.input_shapes] if binding.resized_inputs else None
        facts = {"runtime": self.runtime, "flags": options["flags"], "shapes": shapes}
        if self.withheld:
            facts["withheld"] = sorted(self.withheld)
        start = time.perf_counter()
        return CacheRequest(
            place=place,
            shared=options["weights_cache"],
            finalize=options["weights_cache_finalize"],
            provider=options["weight_cache_provider"],
            lock_memory=options["weight_cache_lock_memory"],
            facts=facts,
            model_sha256=binding.model.source.sha256,
            hashing_ms=(time.perf_counter() - start) * 1e3,
        )
