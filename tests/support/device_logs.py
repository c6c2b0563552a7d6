"""Logs of our own, in the formats that the versions of benchmark_model write."""

PHASES = """\
Running benchmark for at least 1 iterations and at least 0.5 seconds but terminate if exceeding 150 seconds.
count=61 first=21000 curr=8100 min=7900 max=21000 avg=8250.5 std=1650

Running benchmark for at least 50 iterations and at least 1 seconds but terminate if exceeding 150 seconds.
count=124 first=8050 curr=8010 min=7800 max=9100 avg=8020.25 std=140

"""
SUMMARY = (
    "Inference timings in us: Init: 412500, First inference: 21000,"
    " Warmup (avg): 8250.5, Inference (avg): 8020.25\n"
)
_COLUMNS = "\t[node type]\t  [first]\t [avg ms]\t     [%]\t  [cdf%]\t  [mem KB]\t[times called]\t[Name]"
_RUN_ORDER = f"{'=' * 30} Run Order {'=' * 30}\n{_COLUMNS}"

PROFILE = f"""\
Profiling Info for Benchmark Initialization:
{_RUN_ORDER}
\t ModifyGraphWithDelegate\t400.000\t400.000\t100.000%\t100.000%\t  2048.000\t  1\tModifyGraphWithDelegate/0

Operator-wise Profiling Info for Regular Benchmark Runs:
Primary graph (name: main) profile:
{_RUN_ORDER}
\t   TfLiteHexagonDelegate\t    7.100\t    7.000\t 87.500%\t 87.500%\t     0.000\t  1\t[pool/Mean]:9
\t  Copy (NC, X8) Identity\t    0.100\t    0.125\t  3.125%\t 90.625%\t     0.000\t  2\tDelegate/Copy:0
\t                 SOFTMAX\t    0.800\t    0.750\t  9.375%\t100.000%\t     0.000\t  1\t[STARTING!, b:1]:8

{"=" * 30} Top by Computation Time {"=" * 30}
{_COLUMNS}
\t   TfLiteHexagonDelegate\t    7.100\t    7.000\t 87.500%\t 87.500%\t     0.000\t  1\t[pool/Mean]:9

Number of nodes executed: 3
Timings (microseconds): count=124 first=1 curr=2 min=1 max=3 avg=2 std=1
Memory (bytes): count=0
Delegate internal:
{_RUN_ORDER}
\t        DelegateOpInvoke\t    6.000\t    6.000\t100.000%\t100.000%\t     0.000\t  1\tDelegate/Supernode:3
"""


def hexagon_log(delegated=7, total=9, partitions=2, size_mb=0.25):
    return f"""\
STARTING!
Log parameter values verbosely: [0]
Num threads: [2]
Graph: [/data/local/tmp/net.tflite]
Use Hexagon: [1]
Loaded model /data/local/tmp/net.tflite
Created TensorFlow Lite XNNPACK delegate for CPU.
TfLiteHexagonDelegate delegate: {delegated} nodes delegated out of {total} nodes with 5 partitions.
Explicitly applied Hexagon delegate, and the model graph will be partially executed by the delegate \
w/ {partitions} delegate kernels.
Replacing 1 out of 4 node(s) with delegate (TfLiteXNNPackDelegate) node, yielding 3 partitions for subgraph 0.
The input model file size (MB): {size_mb:g}
Initialized session in 412.5ms.
{PHASES}{SUMMARY}\
Memory footprint delta from the start of the tool (MB): init=12.5 overall=20.25
Overall peak memory footprint (MB) via periodic monitoring: 100
{PROFILE}"""


OLDEST = f"""\
STARTING!
Min num runs: [50]
Num threads: [1]
Graph: [net.tflite]
Use nnapi : [0]
Loaded model net.tflite
Initialized session in 412.5ms
{PHASES.replace(" but terminate if exceeding 150 seconds.", "")}\
Average inference timings in us: Warmup: 8250.5, Init: 412500, no stats: 8020.25
{"=" * 30} Run Order {"=" * 30}
      [node type]     [start]   [first]   [avg ms]    [%]    [cdf%]   [mem KB]  [times called]  [Name]
          CONV_2D       0.000     8.100      8.000  100.0%   100.0%      0.000           0      [conv/Relu6]
"""

LITERT_SUMMARY = """\
INFO: [benchmark_litert_model.h:89]
========== BENCHMARK RESULTS ==========
INFO: [benchmark_litert_model.h:92] Signature name:       <placeholder signature>
INFO: [benchmark_litert_model.h:94] Model initialization: 412.50 ms
INFO: [benchmark_litert_model.h:96] Warmup (first):       21.00 ms
INFO: [benchmark_litert_model.h:98] Warmup (avg):         8.25 ms (61 runs)
INFO: [benchmark_litert_model.h:100] Inference (avg):      8.02 ms (124 runs)
INFO: [benchmark_litert_model.h:104] Inference (min):      7.80 ms
INFO: [benchmark_litert_model.h:106] Inference (max):      9.10 ms
INFO: [benchmark_litert_model.h:108] Inference (std):      0.14
INFO: [benchmark_litert_model.h:126] Init footprint:       12.50 MB
INFO: [benchmark_litert_model.h:128] Overall footprint:    20.25 MB
INFO: [benchmark_litert_model.h:135] Peak memory usage not available. (peak_mem_mb <= 0)
"""
