"""Bundles of models."""

import io
import struct
import zipfile

import flatbuffers


def zipped(members, compression=zipfile.ZIP_STORED):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", compression) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return stream.getvalue()


def litertlm(sections):
    """Each section is a model_type, its bytes, and perhaps the number of its kind."""
    builder = flatbuffers.Builder()

    def table(*offsets, numbers=(), kind=0):
        builder.StartObject(4)
        for slot, offset in offsets:
            builder.PrependUOffsetTRelativeSlot(slot, offset, 0)
        for slot, number in numbers:
            builder.PrependUint64Slot(slot, number, 0)
        builder.PrependUint8Slot(3, kind, 0)
        return builder.EndObject()

    def vector(offsets):
        builder.StartVector(4, len(offsets), 4)
        for offset in reversed(offsets):
            builder.PrependUOffsetTRelative(offset)
        return builder.EndVector()

    objects, contents = (
        [],
        [content.ljust(len(content) // 4096 * 4096 + 4096, b"\0") for _, content, *_ in sections],
    )
    for position, (name, content, *kind) in enumerate(sections):
        begin = 4096 + sum(map(len, contents[:position]))
        pair = table((0, builder.CreateString("model_type")), (2, table((0, builder.CreateString(name)))))
        objects.append(
            table((0, vector([pair])), numbers=[(1, begin), (2, begin + len(content))], kind=sum(kind))
        )
    builder.Finish(table((1, table((0, vector(objects))))))
    header = b"LITERTLM" + struct.pack("<4IQ", 1, 5, 0, 0, 32 + len(builder.Output())) + builder.Output()
    return b"".join([header.ljust(4096, b"\0"), *contents])
