"""Samples a file's rows as they are written, so that its profile needs no second reading.

Nulls and ranges are of every row. The rest is from a sample of each column's values, the same at every rerun.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from core.transform.contract import Engine
from core.transform.distributions import Sample, ends_of, kind_of, summarise
from core.transform.engine import DuckDB
from core.transform.profile import Profile
from core.transform.reading.arrays import integers

MOST_ROWS = 20_000
MOST_CELLS = 200_000  # so a wide file gives fewer rows
FEWEST_ROWS = 200
MOST_BYTES = 16_000_000  # and so does long text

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


@dataclass(slots=True)
class _Column:
    name: str
    type: pa.DataType
    present: int = 0  # values that are not null
    ends: list[float] = field(default_factory=list)  # of each row group
    drawn: list[tuple[pa.ChunkedArray, int]] = field(default_factory=list)  # and from how many values


class Profiler:
    def __init__(self, name: str) -> None:
        self.name, self.rows = name, 0
        self._columns: dict[int, _Column] = {}  # by place
        self._most, self._bytes = MOST_ROWS, 0
        self._draws: dict[tuple[int, int], pa.Array] = {}

    def add(self, rows: pa.Table) -> None:
        if not self._columns:
            self._columns = {
                place: _Column(name, type_)
                for place, (name, type_) in enumerate(zip(rows.column_names, rows.schema.types, strict=True))
                if not name.startswith("_dropflow_") and name not in _AUDIT_COLUMNS
            }
            self._most = min(MOST_ROWS, max(MOST_CELLS // max(len(self._columns), 1), FEWEST_ROWS))
        self.rows, self._bytes = self.rows + len(rows), self._bytes + rows.nbytes
        if self._bytes > MOST_BYTES:
            self._most = min(self._most, math.ceil(self.rows * MOST_BYTES / self._bytes))
        for place, column in self._columns.items():
            values = rows.column(place)
            present = len(values) - values.null_count
            column.present += present
            if present and kind_of(column.type) != "other":
                values = values.drop_null() if values.null_count else values
                column.ends += ends_of(values)
                column.drawn.append((self._share(values, present, column), present))
        self._draws.clear()

    def profile(self) -> Profile:
        samples = [
            Sample(
                column.name,
                column.type,
                nulls=self.rows - column.present,
                present=column.present,
                ends=column.ends,
                # An early row group gave more than its share, which was not known yet.
                chunks=[c for values, of in column.drawn for c in self._share(values, of, column).chunks],
            )
            for column in self._columns.values()
        ]
        estimated = self.rows > self._most
        return Profile(name=self.name, rows=self.rows, estimated=estimated, columns=summarise(samples))

    def _share(self, values: pa.ChunkedArray, of: int, column: _Column) -> pa.ChunkedArray:
        """As many of the values as their row group, which had `of`, is due among those so far."""
        draw = len(values), math.ceil(of * self._most / column.present)
        if draw[1] >= draw[0]:
            return values
        if draw not in self._draws:
            random = np.random.default_rng([self.rows, *draw])
            self._draws[draw] = integers(np.sort(random.choice(*draw, replace=False, shuffle=False)))
        return values.take(self._draws[draw])
