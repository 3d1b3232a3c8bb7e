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
import pyarrow.compute as pc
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
FEW_NULLS = 1000  # are cheaper to drop later, from all the columns at once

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
    drawn: list[tuple[pa.ChunkedArray, float]] = field(default_factory=list)  # with the chance that each had


class Profiler:
    """A value's chance is the sample's size over its column's, so a sparse column keeps all that it has."""

    def __init__(self, name: str) -> None:
        self.name, self.rows = name, 0
        self._columns: dict[int, _Column] = {}  # by place
        self._most, self._bytes = MOST_ROWS, 0

    def add(self, rows: pa.Table) -> None:
        if not self._columns:
            self._columns = {
                place: _Column(name, type_)
                for place, (name, type_) in enumerate(zip(rows.column_names, rows.schema.types, strict=True))
                if not name.startswith("_dropflow_") and name not in _AUDIT_COLUMNS
            }
            self._most = min(MOST_ROWS, max(MOST_CELLS // max(len(self._columns), 1), FEWEST_ROWS))
        lots = _Lots(seed=self.rows)
        self.rows, self._bytes = self.rows + len(rows), self._bytes + rows.get_total_buffer_size()
        if self._bytes > MOST_BYTES:
            self._most = min(self._most, math.ceil(self.rows * MOST_BYTES / self._bytes))
        for place, column in self._columns.items():
            values = rows.column(place)
            column.present += len(values) - values.null_count
            if values.null_count < len(values) and kind_of(column.type) != "other":
                column.ends += ends_of(values)
                drawn = lots.draw(values, chance := self._chance(column))
                column.drawn.append((drawn.drop_null() if drawn.null_count > FEW_NULLS else drawn, chance))

    def profile(self) -> Profile:
        lots = _Lots(seed=self.rows)

        def sample(column: _Column) -> Sample:
            # Values that came early had too good a chance, as the column's size was not known yet.
            pieces = (lots.draw(values, self._chance(column) / chance) for values, chance in column.drawn)
            chunks = [chunk for piece in pieces for chunk in piece.chunks]
            return Sample(
                column.name, column.type, self.rows - column.present, column.present, column.ends, chunks
            )

        columns = summarise([sample(column) for column in self._columns.values()])
        return Profile(name=self.name, rows=self.rows, estimated=self.rows > self._most, columns=columns)

    def _chance(self, column: _Column) -> float:
        return min(self._most / column.present, 1)


class _Lots:
    """A random number for each row, which all the columns share."""

    def __init__(self, seed: int) -> None:
        self._seed, self._numbers = seed, np.empty(0)
        self._last: tuple[tuple[int, float], pa.Array] | None = None

    def draw(self, values: pa.ChunkedArray, chance: float) -> pa.ChunkedArray:
        if chance >= 1:
            return values
        if len(self._numbers) < len(values):
            self._numbers = np.from_dlpack(pc.random(len(values), initializer=self._seed)).view(float)
        if not self._last or self._last[0] != (len(values), chance):
            self._last = (len(values), chance), integers((self._numbers[: len(values)] < chance).nonzero()[0])
        return values.take(self._last[1])
