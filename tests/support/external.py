"""Moving a model's weights out of its file."""

import flatbuffers
from ai_edge_litert import schema_py_generated as schema


def without_weights(model, name, **fields):
    """The model's bytes, and those of the file that it calls `name`. `fields` overrule each buffer's own."""
    root, weights = schema.ModelT.InitFromPackedBuf(model.source.as_bytes()), bytes(64)
    root.externalBufferGroups, root.externalBuffers = [schema.ExternalBufferGroupT(name)], []
    for tensor in (tensor for graph in root.subgraphs for tensor in graph.tensors if tensor.buffer):
        data, number = root.buffers[tensor.buffer].data.tobytes(), 0x80000000 + len(root.externalBuffers)
        place = {"id": number, "offset": len(weights), "length": len(data), "packing": "unpacked"}
        root.externalBuffers.append(schema.ExternalBufferT(**place | fields))
        tensor.buffer, tensor.externalBuffer, weights = 0, number, weights + data
    for buffer in root.buffers:
        buffer.data = None
    builder = flatbuffers.Builder()
    builder.Finish(root.Pack(builder), file_identifier=b"TFL3")
    return bytes(builder.Output()), weights
