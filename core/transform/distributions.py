"""From a sample of columns to their profiles."""

import re
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from core.transform.profile import ColumnProfile, Kind, Spread
from core.transform.reading.arrays import Integers, doubles, integers, to_flags, to_integers

TOP_VALUES = 5
BINS = 24
LONGEST_VALUE = 80

Floats = NDArray[np.float64]

_MARKS = np.array([0, 0.05, 0.25, 0.5, 0.75, 0.95, 1])  # of a `Spread`
_TICKS_A_DAY = {"s": 86400, "ms": 86400e3, "us": 86400e6, "ns": 86400e9}


@dataclass(frozen=True)
class Sample:
    """Of columns that share a type. Each array but `values` has an entry for each column."""

    names: list[str]
    values: pa.Array  # column after column, with no null
    sizes: Integers  # how many of those
    present: Integers  # values in the whole column
    ends: Floats  # the least and most of those, unless they are text

    @property
    def is_partial(self) -> bool:
        return kind_of(self.values.type) != "other" and bool((self.sizes < self.present).any())


class _Filled:
    """The columns of a sample that have values in it."""

    def __init__(self, columns: list[ColumnProfile], sizes: Integers, present: Integers) -> None:
        self.columns, self.sizes, self.present = columns, sizes, present
        self.starts = np.cumsum(sizes) - sizes
        self.spans = list(map(slice, self.starts.tolist(), np.cumsum(sizes).tolist()))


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


def ends_of(cells: pa.ChunkedArray, columns: int) -> Floats:
    """Of each of these columns, laid end to end: the least and most finite values as measures, or NaN."""
    type_, rows = cells.type, len(cells) // columns
    if pa.types.is_decimal(type_):
        found = (pc.min_max(cells.slice(place * rows, rows)).as_py() for place in range(columns))
        return np.array([(ends["min"], ends["max"]) for ends in found], float)
    array = pa.concat_arrays(cells.chunks)
    code = "f" if pa.types.is_floating(type_) else "u" if pa.types.is_unsigned_integer(type_) else "i"
    table = np.frombuffer(array.buffers()[1], f"{code}{type_.byte_width}", len(array))
    if not (usable := np.isfinite(table) & to_flags(array.is_valid())).all():
        table = np.where(usable, table, np.nan)
    least, most = (end.reduce(table.reshape(columns, rows), axis=1) for end in (np.fmin, np.fmax))
    return np.stack([least, most], axis=1).astype(np.float64) / _ticks(type_)


def summarise(sample: Sample, rows: int) -> list[ColumnProfile]:
    kind, nulls = kind_of(sample.values.type), (rows - sample.present).tolist()
    columns = [ColumnProfile(name, kind, count) for name, count in zip(sample.names, nulls, strict=True)]
    [places] = sample.sizes.nonzero()
    if len(places):
        filled = _Filled(
            [columns[place] for place in places.tolist()], sample.sizes[places], sample.present[places]
        )
        measures = _measures(sample.values, filled)
        _add_frequencies(filled, *_counted(sample.values, measures, filled))
        if kind != "boolean":
            _add_spreads(filled, measures, sample.ends[places], sample.values.type)
    return columns


def _counted(values: pa.Array, measures: Floats, filled: _Filled) -> tuple[pa.Array, Integers, Integers]:
    """The columns' distinct values end to end, how often each is there, and where each column's begin."""
    type_ = values.type
    if (pa.types.is_integer(type_) or pa.types.is_floating(type_)) and np.abs(measures).max() < 2**53:
        # Here the measures are the values, and finding their runs takes a tenth as long as hashing.
        is_first = np.concatenate([[True], measures[1:] != measures[:-1]])
        is_first[filled.starts] = True
        [firsts] = is_first.nonzero()
        distinct = doubles(measures[firsts] + 0.0).cast(type_)  # which makes -0.0 into 0.0
        return distinct, np.diff(firsts, append=len(measures)), firsts.searchsorted(filled.starts)
    if pa.types.is_floating(type_):
        values = doubles(np.add(np.from_dlpack(values), 0.0, dtype=float)).cast(type_)
    counted = [values[span].value_counts() for span in filled.spans]
    distinct, counts = pa.concat_arrays(counted).flatten()
    return distinct, to_integers(counts), np.cumsum([0, *map(len, counted[:-1])])


def _add_frequencies(filled: _Filled, values: pa.Array, counts: Integers, starts: Integers) -> None:
    sizes, present, different = filled.sizes, filled.present, np.diff(starts, append=len(counts))
    once = np.add.reduceat(counts == 1, starts, dtype=np.int32)
    # Haas and Stokes's estimator, which is exact when the sample is everything.
    distinct = sizes * different / (sizes - once + once * sizes / present)
    for column, count in zip(filled.columns, distinct.tolist(), strict=True):
        column.distinct = round(count)

    # In a sample, a value that turns up a few times may be as rare as any other.
    [common] = (counts >= np.repeat(np.where(sizes == present, 2, 10), different)).nonzero()
    owners = starts.searchsorted(common, "right") - 1
    common = common[np.lexsort((-counts[common], owners))]
    top = np.arange(len(owners)) - owners.searchsorted(owners) < TOP_VALUES
    common, owners = common[top], owners[top]
    texts, rows = _spelt(values.take(integers(common))), counts[common] * present[owners] / sizes[owners]
    for owner, text, count in zip(owners.tolist(), texts, rows.tolist(), strict=True):
        cut = text if len(text) <= LONGEST_VALUE else text[:LONGEST_VALUE] + "…"
        filled.columns[owner].top.append((cut, round(count)))


def _spelt(values: pa.Array) -> list[str]:
    if pa.types.is_decimal(values.type):
        return [f"{value:f}" for value in values.to_pylist()]  # Arrow writes a zero as 0E-10
    texts: list[str] = values.cast(pa.string()).to_pylist()
    if pa.types.is_timestamp(values.type):
        return [re.sub(r"(\.0+)?Z?$", "", text) for text in texts]
    return texts


def _measures(values: pa.Array, filled: _Filled) -> Floats:
    """Column after column: its finite measures in order, and then infinity for each of the others."""
    type_ = values.type
    if (kind := kind_of(type_)) == "text":
        values = pc.utf8_length(values)
    elif kind in ("date", "timestamp"):
        values = values.view(pa.int32() if kind == "date" else pa.int64())
    measures = np.from_dlpack(values.cast(pa.float64(), safe=False)).view(np.float64) / _ticks(type_)
    measures[~np.isfinite(measures)] = np.inf
    for span in filled.spans:
        measures[span].sort()
    return measures


def _ticks(type_: pa.DataType) -> float:
    return _TICKS_A_DAY[type_.unit] if pa.types.is_timestamp(type_) else 1


def _add_spreads(filled: _Filled, measures: Floats, ends: Floats, type_: pa.DataType) -> None:
    kind, finite = kind_of(type_), np.add.reduceat(measures < np.inf, filled.starts, dtype=np.int32)
    [places] = finite.nonzero()
    marks = measures[filled.starts[places, None] + np.rint((finite[places, None] - 1) * _MARKS).astype(int)]
    if kind != "text":
        marks = marks.clip(ends[places, :1], ends[places, 1:])  # Arrow rounds a decimal less well than Python
        marks[:, [0, -1]] = ends[places]
    edges, steps = _edges(marks[:, :1], marks[:, -1:], kind)
    below = [
        measures[filled.spans[place]].searchsorted(cuts) for place, cuts in zip(places, edges, strict=True)
    ]
    scale = (filled.present / filled.sizes)[places, None]
    bins = np.rint(np.diff(np.array(below).reshape(-1, BINS), prepend=0) * scale).astype(int)
    if type_ == pa.float32():
        marks = marks.astype(np.float32).astype(str).astype(float)  # or 0.1 would read 0.100000001490116
    for place, seven, rows, bars in zip(places, marks.tolist(), bins.tolist(), steps.tolist(), strict=True):
        least, p5, p25, median, p75, p95, most = seven
        filled.columns[place].spread = Spread(least, p5, p25, median, p75, p95, most, rows[:bars])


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
