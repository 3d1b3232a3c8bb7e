"""Samples a file's rows as they are written, so that its profile needs no second reading.

Nulls and ranges are of every row. The rest is from a sample of each column's values, the same at every rerun.
"""

import math
from collections import defaultdict
from collections.abc import Mapping
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray

from core.transform.contract import Engine
from core.transform.distributions import Sample, ends_of, kind_of, summarise
from core.transform.engine import DuckDB
from core.transform.profile import Profile
from core.transform.reading.arrays import Integers, booleans, integers, to_flags

MOST_ROWS = 20_000
MOST_CELLS = 120_000  # so a wide file gives fewer rows
FEWEST_ROWS = 200
MOST_BYTES = 16_000_000  # and so does long text

Lots = NDArray[np.float32]

_AUDIT_COLUMNS = ("pipeline_run_id", "source_file_name")


class Profilers:
    """Of the files, by the name of the step, that an engine is about to write."""

    def __init__(self, engine: Engine, files: Mapping[str, Path]) -> None:
        self._engine = engine
        self._profilers = {path: Profiler(name) for name, path in files.items()}
        if isinstance(engine, DuckDB):
            engine.watchers |= {path: profiler.add for path, profiler in self._profilers.items()}

    def finish(self) -> list[Profile]:
        """A file that another machine wrote, or that has no rows to show its columns, is read back."""
        with self._engine.blaming([]):
            return [
                one.profile() if one.rows else self._engine.ask(partial(_read_back, one.name, path))
                for path, one in self._profilers.items()
            ]


def _read_back(name: str, path: Path, db: DuckDB) -> Profile:
    return profile_file(name, *db.local([path]))


def profile_file(name: str, path: Path) -> Profile:
    profiler = Profiler(name)
    with pq.ParquetFile(path) as file:
        profiler.add(pa.Table.from_batches([], file.schema_arrow))
        for group in range(file.num_row_groups):
            profiler.add(file.read_row_group(group))
    return profiler.profile()


class Profiler:
    """Each row draws a lot from 0 to 1. A value is in the sample if that is under its column's chance.

    The chance is the sample's size over the column's, so a sparse column keeps all that it has.
    """

    def __init__(self, name: str) -> None:
        self.name, self.rows = name, 0
        self._names: list[str] = []
        self._blocks: list[_Block] = []
        self._most, self._bytes = MOST_ROWS, 0

    def add(self, rows: pa.Table) -> None:
        if not self._names:
            self._meet(rows.schema)
        if not len(rows):
            return
        lots = np.from_dlpack(pc.random(len(rows), initializer=self.rows)).astype(np.float32)
        self.rows, self._bytes = self.rows + len(rows), self._bytes + rows.get_total_buffer_size()
        if self._bytes > MOST_BYTES:
            self._most = min(self._most, math.ceil(self.rows * MOST_BYTES / self._bytes))
        for block in self._blocks:
            block.add(rows, lots, self._most)

    def profile(self) -> Profile:
        samples = (block.sample(self._most) for block in self._blocks)
        found = {column.name: column for sample in samples for column in summarise(sample, self.rows)}
        columns = [found[name] for name in self._names]
        return Profile(
            name=self.name,
            rows=self.rows,
            estimated=self.rows > self._most,
            sample_size=min(self.rows, self._most),
            columns=columns,
        )

    def _meet(self, schema: pa.Schema) -> None:
        alike: dict[pa.DataType, dict[str, int]] = defaultdict(dict)
        for place, (name, type_) in enumerate(zip(schema.names, schema.types, strict=True)):
            if not name.startswith("_dropflow_") and name not in _AUDIT_COLUMNS:
                self._names.append(name)
                alike[type_][name] = place
        self._blocks = [_Block(type_, places) for type_, places in alike.items()]
        self._most = min(MOST_ROWS, max(MOST_CELLS // max(len(self._names), 1), FEWEST_ROWS))


class _Block:
    """The columns of one type, laid end to end: a call into Arrow costs as much as hundreds of values."""

    def __init__(self, type_: pa.DataType, places: Mapping[str, int]) -> None:
        self._type, self._places = type_, places
        self._present = np.zeros(len(places), int)
        self._ends = np.full((len(places), 2), np.nan)
        self._values = [pa.nulls(0, type_)]  # drawn so far
        self._lots: list[Lots] = []  # of those
        self._counts: list[Integers] = []  # from each row group, by column

    def add(self, rows: pa.Table, lots: Lots, most: int) -> None:
        columns = [rows.column(place) for place in self._places.values()]
        self._present += [len(rows) - column.null_count for column in columns]
        if (kind := kind_of(self._type)) == "other":
            return
        if kind not in ("text", "boolean"):
            ends = np.array([ends_of(column) for column in columns])
            self._ends = np.stack([np.fmin(self._ends, ends)[:, 0], np.fmax(self._ends, ends)[:, 1]], axis=1)
        cells = pa.chunked_array([chunk for column in columns for chunk in column.chunks])
        drawn = lots <= self._chances(most)[:, None]
        if cells.null_count:
            drawn &= to_flags(cells.is_valid().combine_chunks()).reshape(drawn.shape)
        self._values += cells.filter(booleans(drawn.ravel())).chunks
        self._lots.append(np.broadcast_to(lots, drawn.shape)[drawn])
        self._counts.append(np.array([np.count_nonzero(column) for column in drawn]))

    def sample(self, most: int) -> Sample:
        values, places = pa.concat_arrays(self._values), np.arange(len(self._places))
        seen = self._counts[0] if self._counts else np.zeros_like(places)
        if len(self._counts) > 1:
            # Values that came early had too good a chance, as their column's size was not known yet.
            owners = np.concatenate([places.repeat(counts) for counts in self._counts])
            [kept] = (np.concatenate(self._lots) <= self._chances(most)[owners]).nonzero()
            values = values.take(integers(kept[owners[kept].argsort(kind="stable")]))
            seen = np.bincount(owners[kept], minlength=len(places))
        return Sample(list(self._places), values, seen, self._present, self._ends)

    def _chances(self, most: int) -> Lots:
        return (most / np.maximum(self._present, 1)).astype(np.float32)
