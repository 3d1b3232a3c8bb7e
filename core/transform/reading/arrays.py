"""Arrow arrays to and from bytes and numpy. Arrow's own conversions import pandas, which is slow."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

Flags = NDArray[np.bool_]
Integers = NDArray[np.signedinteger[Any]]


def pieces(data: bytes, edges: Integers | Sequence[int]) -> pa.Array:
    """The bytes between each edge and the next, without a copy."""
    offsets = pa.py_buffer(np.asarray(edges, np.int32))
    return pa.Array.from_buffers(pa.binary(), len(edges) - 1, [None, offsets, pa.py_buffer(data)])


def line_ends(data: bytes) -> Flags:
    """Which bytes are the last of a line."""
    codes = np.frombuffer(data, np.uint8)
    ends: Flags = codes == ord("\n")
    if b"\r" in data:
        returns = codes == ord("\r")
        returns[:-1] &= ~ends[1:]
        ends |= returns
    return ends


def as_text(data: bytes) -> pa.Array:
    """One string that holds all the bytes."""
    return pieces(data, [0, len(data)]).view(pa.string())


def strings(values: Sequence[str]) -> pa.Array:
    encoded = [value.encode() for value in values]
    return pieces(b"".join(encoded), np.cumsum([0, *map(len, encoded)])).view(pa.string())


def integers(values: Integers, valid: Flags | None = None) -> pa.Array:
    buffers = [None if valid is None else _bits(valid), pa.py_buffer(np.ascontiguousarray(values, np.int64))]
    return pa.Array.from_buffers(pa.int64(), len(values), buffers)


def doubles(values: NDArray[np.float64]) -> pa.Array:
    return pa.Array.from_buffers(pa.float64(), len(values), [None, pa.py_buffer(values)])


def booleans(flags: Flags) -> pa.Array:
    return pa.Array.from_buffers(pa.bool_(), len(flags), [None, _bits(flags)])


def to_integers(array: pa.Array) -> Integers:
    wide = array.cast(pa.int64())
    return np.frombuffer(wide.buffers()[1] or b"", np.int64, len(wide), wide.offset * 8)


def to_flags(array: pa.Array) -> Flags:
    """A null is false."""
    known = pc.and_kleene(array, pc.is_valid(array))
    bits = np.unpackbits(np.frombuffer(known.buffers()[1], np.uint8), bitorder="little")
    return bits[known.offset : known.offset + len(known)].view(np.bool_)


def matching(array: pa.Array, pattern: str) -> Flags:
    """Which values match the RE2 pattern from start to end."""
    return to_flags(pc.match_substring_regex(array, f"^(?:{pattern})$"))


def content(array: pa.Array) -> pa.Buffer:
    """The values of a string or binary array, end to end."""
    edges = _edges(array)
    return (array.buffers()[2] or pa.py_buffer(b""))[int(edges[0]) : int(edges[-1])]


def first_bytes(array: pa.Array) -> NDArray[np.uint8]:
    """Of each string, with zero for an empty one."""
    edges, codes = _edges(array), np.frombuffer(array.buffers()[2] or b"\0", np.uint8)
    return np.where(edges[:-1] < edges[1:], codes.take(edges[:-1], mode="clip"), np.uint8(0))


def value_starts(array: pa.Array) -> Flags:
    """Which bytes of the `content` are the first of a value."""
    edges = _edges(array)
    starts = np.zeros(edges[-1] - edges[0] + 1, bool)
    starts[edges - edges[0]] = True
    return starts[:-1]


def _edges(array: pa.Array) -> Integers:
    return np.frombuffer(array.buffers()[1], np.int32, len(array) + 1, array.offset * 4)


def spread(array: pa.Array, places: Flags) -> pa.Array:
    """The values in turn at the places that are true, and null at the others."""
    return array if places.all() else array.take(integers(np.cumsum(places) - 1, places))


def blanked(array: pa.Array, places: Flags) -> pa.Array:
    """Null at the places that are true."""
    return pc.if_else(booleans(places), pa.nulls(len(array), array.type), array) if places.any() else array


def _bits(flags: Flags) -> pa.Buffer:
    return pa.py_buffer(np.packbits(flags, bitorder="little"))
