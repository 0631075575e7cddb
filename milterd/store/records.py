"""A model as one value: a msgpack header, then its arrays, which are read in place.

u32 length of the header | header | arrays, little-endian, each at a multiple of 8 | correspondents
"""

import msgpack
import numpy as np
from xxhash import xxh32_hexdigest

from milterd.core.models.types import Model

ALIGNMENT = 8
FORMAT_1_HEADER = b"\x94"  # how msgpack begins a list of four


def _padded(data: bytes) -> bytes:
    return data + bytes(-len(data) % ALIGNMENT)


def pack_model(model: Model) -> bytes:
    layout, chunks, offset = [], [], 0
    for name, array in model.arrays.items():
        dtype = array.dtype.newbyteorder("<")
        layout.append((name, dtype.str, array.size, offset))
        chunks.append(_padded(array.astype(dtype, copy=False).tobytes()))
        offset += len(chunks[-1])
    body = b"".join((*chunks, model.senders))
    described = (model.method, model.values, model.rests_on_starter, layout)
    header = msgpack.packb((*described, offset, xxh32_hexdigest(msgpack.packb(described) + body)))
    return _padded(len(header).to_bytes(4, "little") + header) + body


def is_outdated(record: bytes | memoryview) -> bool:
    """Whether format 1 wrote it. Such a model cannot be served, only refitted from its ledger."""
    return bytes(record[4:5]) == FORMAT_1_HEADER


def unpack_model(record: bytes | memoryview) -> Model:
    """The arrays are views of `record`: from a transaction, they die with it."""
    end = 4 + int.from_bytes(record[:4], "little")
    method, values, rests_on_starter, layout, *rest = msgpack.unpackb(record[4:end], use_list=False)
    start = end + -end % ALIGNMENT
    arrays = {name: np.frombuffer(record, dtype, size, start + at) for name, dtype, size, at in layout}
    size, version = rest or (len(record), "")
    return Model(method, values, arrays, rests_on_starter, record[start + size :], version)
