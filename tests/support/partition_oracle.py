"""Asking the runtime itself how it would partition a graph."""

from ctypes import CFUNCTYPE, POINTER, addressof, byref, c_int, c_void_p

from ai_edge_litert.interpreter import Interpreter, OpResolverType

from delegatebench.runtime import abi

Preview = CFUNCTYPE(c_int, c_void_p, c_void_p, POINTER(POINTER(abi.DelegateParams)), POINTER(c_int))


def preview_partitions(model, node_sets):
    """For each set of subgraph 0's nodes, PreviewDelegatePartitioning's partitions, in execution order."""
    answers = []

    def prepare(context, delegate):
        preview = Preview(abi.CContext.from_address(context).preview_partitioning)
        for nodes in node_sets[len(answers) :]:  # Only the first call, for subgraph 0, finds any.
            claimed = (c_int * (len(nodes) + 1))(len(nodes), *sorted(nodes))
            partitions, count = POINTER(abi.DelegateParams)(), c_int()
            if preview(context, claimed, byref(partitions), byref(count)):
                return 1
            answers.append([list(abi.int_array(partitions[n].nodes)) for n in range(count.value)])
        return 0

    delegate = abi.Delegate(prepare=abi.Callback(prepare), flags=abi.ALLOW_DYNAMIC_TENSORS)
    interpreter = Interpreter(
        model_content=bytes(model.source.content),
        experimental_op_resolver_type=OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
    )
    interpreter._interpreter.ModifyGraphWithDelegate(addressof(delegate))
    del interpreter  # Before the delegate that it points to.
    return answers
