"""Unlike Metal, it lets the app raise the limit of one partition."""

from delegatebench.backends.tflite_gpu.policy import GpuPolicy


class AndroidGpuPolicy(GpuPolicy):
    has_limit_options = True  # tflite/delegates/gpu/delegate.cc: Delegate::MaxDelegatedPartitions
