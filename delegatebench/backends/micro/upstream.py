"""benchmark_model and its settings know nothing of TFLite Micro."""

from delegatebench.backends.upstream import Upstream

UPSTREAM = Upstream(rank=22, aliases=("tflm", "tflite-micro"))
