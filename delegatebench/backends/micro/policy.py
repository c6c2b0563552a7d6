"""One node that TFLite Micro cannot run stops the model."""

from delegatebench.backends.options import OptionValues
from delegatebench.backends.policy import Policy
from delegatebench.backends.rules import Reason, Violation

from .rules.refusals import LEFT_BEHIND


class MicroPolicy(Policy):
    keeps_file_order = True

    def left_behind(self, options: OptionValues) -> Reason:
        return LEFT_BEHIND.reason(Violation("it cannot run this one"))
