"""From samples to column profiles.

A call into Arrow or numpy costs as much as hundreds of values, so the columns of a type share each one.
"""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from core.transform.profile import ColumnProfile, Kind, Spread
from core.transform.reading.arrays import Integers, integers, to_integers

TOP_VALUES = 5
BINS = 24
LONGEST_VALUE = 80

Floats = NDArray[np.float64]

_QUANTILES = np.array([0.05, 0.25, 0.5, 0.75, 0.95])
_TICKS_A_DAY = {"s": 86400, "ms": 86400e3, "us": 86400e6, "ns": 86400e9}


@dataclass(slots=True)
class Sample:
    name: str
    type: pa.DataType
    nulls: int
    present: int  # values in the whole column
    ends: list[float]  # among which are the whole column's least and most
    chunks: list[pa.Array]
    seen: int = field(init=False)  # values in those

    def __post_init__(self) -> None:
        self.seen = sum(len(chunk) - chunk.null_count for chunk in self.chunks)


@cache
def kind_of(type_: pa.DataType) -> Kind:
    tests: dict[Kind, bool] = {
        "whole": pa.types.is_integer(type_),
        "number": pa.types.is_floating(type_) or pa.types.is_decimal(type_),
        "date": pa.types.is_date32(type_),
        "timestamp": pa.types.is_timestamp(type_),
        "text": pa.types.is_string(type_) or pa.types.is_large_string(type_),
        "boolean": pa.types.is_boolean(type_),
    }
    return next((kind for kind, fits in tests.items() if fits), "other")


def ends_of(values: pa.ChunkedArray) -> list[float]:
    """The least and the most, as a `Spread` measures them. None for text, whose lengths are sampled."""
    kind = kind_of(values.type)
    if kind in ("text", "boolean"):
        return []
    found = (end for end in pc.min_max(values).values() if end.is_valid)
    ends = [
        end.value / _ticks(values.type) if kind in ("date", "timestamp") else float(end.as_py())
        for end in found
    ]
    return ends if all(map(math.isfinite, ends)) else ends_of(values.filter(pc.is_finite(values)))


def summarise(samples: Sequence[Sample]) -> list[ColumnProfile]:
    alike: dict[pa.DataType, list[Sample]] = defaultdict(list)
    for sample in samples:
        if sample.seen:
            alike[sample.type].append(sample)
    found = {column.name: column for group in alike.values() for column in _of_one_type(group)}
    return [
        found.get(one.name) or ColumnProfile(name=one.name, kind=kind_of(one.type), nulls=one.nulls)
        for one in samples
    ]


def _of_one_type(samples: Sequence[Sample]) -> list[ColumnProfile]:
    values = pa.concat_arrays([chunk for sample in samples for chunk in sample.chunks]).drop_null()
    seen, present = np.array([s.seen for s in samples]), np.array([s.present for s in samples])
    kind = kind_of(samples[0].type)
    distinct, tops = _frequencies(values, seen, present)
    spreads = [None] * len(samples) if kind == "boolean" else _spreads(samples, _measures(values, seen))
    return [
        ColumnProfile(name=sample.name, kind=kind, nulls=sample.nulls, distinct=count, top=top, spread=spread)
        for sample, count, top, spread in zip(samples, distinct, tops, spreads, strict=True)
    ]


def _frequencies(
    columns: pa.Array, seen: Integers, present: Integers
) -> tuple[list[int], list[list[tuple[str, int]]]]:
    """Of columns laid end to end: each one's count of distinct values, and its commonest ones."""
    spans = zip((np.cumsum(seen) - seen).tolist(), seen.tolist(), strict=True)
    counted = [columns.slice(*span).value_counts() for span in spans]
    different = np.array([len(one) for one in counted])
    values, times = pa.concat_arrays(counted).flatten()
    counts, owners = to_integers(times), np.repeat(np.arange(len(seen)), different)
    once = np.add.reduceat(counts == 1, np.cumsum(different) - different, dtype=int)
    # Haas and Stokes's estimator, which is exact when the sample is everything.
    distinct = seen * different / (seen - once + once * seen / present)
    # In a sample, a value that turns up a few times may be as rare as any other.
    common = np.flatnonzero(counts >= np.repeat(np.where(seen == present, 2, 10), different))
    common = common[np.lexsort((-counts[common], owners[common]))]
    common = common[np.arange(len(common)) - owners[common].searchsorted(owners[common]) < TOP_VALUES]
    rows = counts[common] * present[owners[common]] / seen[owners[common]]
    tops: list[list[tuple[str, int]]] = [[] for _ in seen]
    for owner, text, count in zip(
        owners[common].tolist(), _spelt(values.take(integers(common))), _whole(rows), strict=True
    ):
        tops[owner].append((text if len(text) <= LONGEST_VALUE else text[:LONGEST_VALUE] + "…", count))
    return _whole(distinct), tops


def _spelt(values: pa.Array) -> list[str]:
    if pa.types.is_decimal(values.type):
        return [f"{value:f}" for value in values.to_pylist()]  # Arrow writes a zero as 0E-10
    texts: list[str] = values.cast(pa.string()).to_pylist()
    if pa.types.is_timestamp(values.type):
        return [re.sub(r"(\.0+)?Z?$", "", text) for text in texts]
    return texts


def _measures(values: pa.Array, seen: Integers) -> Floats:
    """A row for each column: its finite measures in order, and then infinity."""
    type_ = values.type
    if (kind := kind_of(type_)) == "text":
        values = pc.utf8_length(values)
    elif kind in ("date", "timestamp"):
        values = values.view(pa.int32() if kind == "date" else pa.int64())
    floats = np.from_dlpack(values.cast(pa.float64(), safe=False)).view(np.float64) / _ticks(type_)
    table = np.full((len(seen), seen.max()), np.inf)
    table[np.arange(seen.max()) < seen[:, None]] = np.where(np.isfinite(floats), floats, np.inf)
    table.sort()
    return table


def _ticks(type_: pa.DataType) -> float:
    return _TICKS_A_DAY[type_.unit] if pa.types.is_timestamp(type_) else 1


def _spreads(samples: Sequence[Sample], table: Floats) -> list[Spread | None]:
    finite = (table < np.inf).sum(axis=1)
    places = np.rint(np.maximum(finite - 1, 0)[:, None] * [0, *_QUANTILES, 1]).astype(int)
    marks = np.where(finite[:, None], np.take_along_axis(table, places, axis=1), 0)
    if kind_of(samples[0].type) != "text":
        ends = np.array([(min(s.ends, default=0), max(s.ends, default=0)) for s in samples], float)
        marks = marks.clip(ends[:, :1], ends[:, 1:])
        marks[:, [0, -1]] = ends
    edges, steps = _edges(marks[:, :1], marks[:, -1:], kind_of(samples[0].type))
    below = np.array([row.searchsorted(cuts) for row, cuts in zip(table, edges, strict=True)])
    scale = np.array([[s.present / s.seen] for s in samples])
    bins = np.rint(np.diff(below, prepend=0) * scale).astype(int).tolist()
    if samples[0].type == pa.float32():
        marks = marks.astype(np.float32).astype(str).astype(float)  # or 0.1 would read 0.100000001490116
    return [
        Spread(least=least, p5=p5, p25=p25, median=median, p75=p75, p95=p95, most=most, bins=rows[:bars])
        if any_finite
        else None
        for (least, p5, p25, median, p75, p95, most), rows, bars, any_finite in zip(
            marks.tolist(), bins, steps.tolist(), finite.tolist(), strict=True
        )
    ]


def _edges(least: Floats, most: Floats, kind: Kind) -> tuple[Floats, Integers]:
    """Where each column's bins end, and how many it has. The last ends at infinity."""
    n = np.arange(1, BINS + 1)
    edges, steps = least * (1 - n / BINS) + most * (n / BINS), np.where(least < most, BINS, 1)
    if kind in ("whole", "date", "text"):
        # Every bin spans as many whole values as the next, or the bars would be a comb.
        width, exact = np.ceil((most - least + 1) / BINS), most - least < 2**53
        edges = np.where(exact, least + width * n, edges)
        steps = np.where(exact, (most - least) // width + 1, steps).astype(int)
    return np.where(n < steps, edges, np.inf), steps[:, 0]


def _whole(values: Floats) -> list[int]:
    rounded: list[int] = np.rint(values).astype(int).tolist()
    return rounded
