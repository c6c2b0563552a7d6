"""YNNPACK takes every node that passes its rules, having inlined the composites that do not."""

from delegatebench.backends.options import OptionValues
from delegatebench.backends.policy import Policy


class YnnpackPolicy(Policy):
    inlines_composites = True

    def static_only(self, options: OptionValues) -> bool:
        return False
