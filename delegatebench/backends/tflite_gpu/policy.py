"""A GPU delegate takes one partition by default, and float16 weights only along with the whole graph."""

from delegatebench.backends.fp16.weights import Fp16WeightsPolicy
from delegatebench.backends.policy import Limits


class GpuPolicy(Fp16WeightsPolicy):
    default_limits = Limits(max_partitions=1)
