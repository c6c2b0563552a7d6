"""Hexagon keeps its few largest partitions, since each is a graph on the DSP."""

from dataclasses import replace

from delegatebench.backends.options import OptionValues
from delegatebench.backends.policy import Limits, Policy

MOST_PARTITIONS = 16


class HexagonPolicy(Policy):
    default_limits = Limits(max_partitions=4, min_nodes=2)
    has_limit_options = True

    def static_only(self, options: OptionValues) -> bool:
        return not options["enable_dynamic_batch_size"]

    def limits(self, requested: Limits) -> Limits:
        limits = super().limits(requested)
        return replace(limits, max_partitions=min(limits.max_partitions or MOST_PARTITIONS, MOST_PARTITIONS))
