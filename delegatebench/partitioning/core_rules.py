"""Why a node stays behind when no support rule refuses it. These hold for every delegate."""

from delegatebench.analysis.loading import REPAIR
from delegatebench.backends.rules import Rule

DYNAMIC = Rule(
    "runtime.dynamic_tensor",
    requires="no tensor's size depends on run-time values, in this subgraph or an earlier one",
    fix="Make the shape operands constant: convert with fixed input shapes and a fixed batch size.",
    upstream="core/subgraph.cc: Subgraph::ModifyGraphWithDelegate",
)
VALIDATION = Rule(
    "runtime.validation_subgraph",
    requires='the subgraph\'s name does not start with "VALIDATION:"',
    fix="None needed: the subgraph checks accuracy and is not part of inference.",
    upstream="core/interpreter.cc: Interpreter::ModifyGraphWithDelegateImpl",
)
LOADS = Rule(
    "runtime.loads",
    requires="each tensor's quantization fits its shape, or LiteRT refuses the whole file",
    fix=REPAIR,
    upstream="core/interpreter_builder.cc: InterpreterBuilder::ParseQuantization",
)
COMPILED = Rule(
    "model.compiled",
    requires="the node is not code that was compiled for another accelerator",
    fix="Run this file on that accelerator, or use the model as it was before compiling.",
    upstream="none: only the vendor's delegate has a kernel for it",
)
MAX_PARTITIONS = Rule(
    "limit.max_partitions",
    requires="the node's partition is among the largest that the delegate keeps",
    fix="Join partitions by fixing the nodes between them, or raise the limit where the delegate allows it.",
    upstream="delegates/utils.cc: GraphPartitionHelper::GetFirstNLargestPartitions",
)
MIN_NODES = Rule(
    "limit.min_nodes",
    requires="the node's partition has the minimum number of nodes",
    fix="Fix a neighbouring node, or lower partitioning.min_nodes_per_partition.",
    upstream="delegates/utils.cc: GraphPartitionHelper::GetFirstNLargestPartitions",
)
INLINED = Rule(
    "runtime.inlined_composite",
    requires="the delegate takes every node that an inlined composite becomes",
    fix="Fix the nodes of its decomposition, which are listed under their own subgraph.",
    upstream="core/subgraph.cc: Subgraph::InlineCompositeNodes",
)
BYPASSED = Rule(
    "runtime.bypassed_decomposition",
    requires="the composite that calls this subgraph is not taken whole by another delegate",
    fix="Export without marking it as a composite, or set fallback: cpu.",
    upstream="core/interpreter.cc: Interpreter::ApplyLazyDelegateProviders",
)
EXCLUDED = Rule(
    "config.excluded",
    requires="the config does not exclude the node",
    fix="Remove it from the config's partitioning section.",
    upstream="none: a what-if that real delegates have no option for",
)
NO_DELEGATE = Rule(
    "config.no_delegate",
    requires="a delegate is applied",
    fix="Choose another backend, such as xnnpack.",
    upstream="none",
)
NOT_TAKEN = Rule(
    "observed.not_taken",
    requires="the delegate claims the node",
    fix="See the delegate's own log and documentation; it gave no reason that we could read.",
    upstream="none: observed in the runtime",
)

CORE_RULES = (
    DYNAMIC,
    VALIDATION,
    LOADS,
    COMPILED,
    MAX_PARTITIONS,
    MIN_NODES,
    INLINED,
    BYPASSED,
    EXCLUDED,
    NO_DELEGATE,
    NOT_TAKEN,
)
