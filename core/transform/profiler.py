"""Samples a file's rows as they are written, so that its profile needs no second reading.

Nulls and ranges are of every row. The rest is from a sample, which the same rows in the same order repeat.
"""

import logging
from collections import defaultdict
from collections.abc import Iterator, Mapping
from concurrent.futures import Executor, Future
from contextlib import contextmanager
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

log = logging.getLogger("dropflow")

MOST_ROWS = 20_000
MOST_CELLS = 120_000  # so a wide file gives fewer rows
FEWEST_ROWS = 200
NUMBER_ROWS = 1000  # a change of scale shows less well in fewer
NUMBER_CELLS = 300_000
TEXT_BYTES = 16_000_000  # among the columns of long text

Lots = NDArray[np.float32]

_AUDIT_COLUMNS = ("pipeline_run_id", "source_file_name")


class Profilers:
    """Of the files, by the name of the step, that an engine is about to write. They work on a `thread`."""

    def __init__(self, engine: Engine, files: Mapping[str, Path], thread: Executor) -> None:
        self._engine, self._files, self._thread = engine, files, thread
        self._made: dict[str, Future[Profile | None]] = {}
        if isinstance(engine, DuckDB):
            engine.watchers |= {path: partial(self._watch, name) for name, path in files.items()}

    def finish(self) -> list[Profile]:
        """A file that another machine wrote, or that has no rows to show its columns, is read back."""
        with self._engine.blaming([]):
            found = [
                self._made[name].result()
                if name in self._made
                else self._engine.ask(partial(_read_back, name, path))
                for name, path in self._files.items()
            ]
        return [profile for profile in found if profile]

    def _watch(self, name: str, groups: Iterator[pa.Table]) -> Iterator[pa.Table]:
        profiler = Profiler(name)
        for group in groups:
            adding = self._thread.submit(profiler.add, group)
            yield group
            adding.result()
        if profiler.rows:
            self._made[name] = self._thread.submit(profiler.profile)


def _read_back(name: str, path: Path, db: DuckDB) -> Profile | None:
    return profile_file(name, *db.local([path]))


def profile_file(name: str, path: Path) -> Profile | None:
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
        self._numbers, self._failed = 0, False

    def add(self, rows: pa.Table) -> None:
        first, self.rows = self.rows, self.rows + len(rows)
        with self._failing_alone():
            if not self._names:
                self._make_blocks(rows.schema)
            if len(rows):
                lots = np.from_dlpack(pc.random(len(rows), initializer=first)).astype(np.float32)
                for block in self._blocks:
                    block.add(rows, lots)

    def profile(self) -> Profile | None:
        with self._failing_alone():
            samples = [block.sample() for block in self._blocks]
            found = {column.name: column for sample in samples for column in summarise(sample, self.rows)}
        if self._failed:
            return None
        return Profile(
            name=self.name,
            rows=self.rows,
            estimated=any(sample.is_partial for sample in samples),
            sample_size=min(self.rows, self._numbers),
            columns=[found[name] for name in self._names],
        )

    def _make_blocks(self, schema: pa.Schema) -> None:
        alike: dict[pa.DataType, dict[str, int]] = defaultdict(dict)
        for place, (name, type_) in enumerate(zip(schema.names, schema.types, strict=True)):
            if not name.startswith("_dropflow_") and name not in _AUDIT_COLUMNS:
                self._names.append(name)
                alike[type_][name] = place
        width = max(len(self._names), 1)
        size = min(MOST_ROWS, max(MOST_CELLS // width, FEWEST_ROWS))
        self._numbers = max(size, min(NUMBER_ROWS, NUMBER_CELLS // width))
        self._blocks = [
            _Block(type_, places, self._numbers if kind_of(type_) in ("whole", "number") else size)
            for type_, places in alike.items()
        ]

    @contextmanager
    def _failing_alone(self) -> Iterator[None]:
        """Good rows must not be held up for want of their profile."""
        try:
            yield
        except (pa.ArrowException, MemoryError) as error:
            log.warning('Step "%s" has no profile: %s', self.name, type(error).__name__)
            self._blocks, self._failed = [], True


class _Block:
    """The columns of one type, laid end to end: a call into Arrow costs as much as hundreds of values."""

    def __init__(self, type_: pa.DataType, places: Mapping[str, int], size: int) -> None:
        self._kind, self._places, self._size = kind_of(type_), places, size
        self._present, self._bytes = np.zeros((2, len(places)), int)
        self._chances = np.ones(len(places), np.float32)
        self._ends = np.full((len(places), 2), np.nan)
        self._values = [pa.nulls(0, type_)]  # drawn so far
        self._lots: list[Lots] = []  # of those
        self._counts: list[Integers] = []  # from each row group, by column

    def add(self, rows: pa.Table, lots: Lots) -> None:
        columns = [rows.column(place) for place in self._places.values()]
        self._present += [len(rows) - column.null_count for column in columns]
        if self._kind == "other":
            return
        chunks = [column.chunks for column in columns]
        cells = pa.chunked_array([chunk for own in chunks for chunk in own])
        if self._kind == "text":
            self._bytes += [sum(len(chunk.buffers()[2] or b"") for chunk in own) for own in chunks]
        elif self._kind != "boolean":
            ends = ends_of(cells, len(columns))
            self._ends = np.stack([np.fmin(self._ends, ends)[:, 0], np.fmax(self._ends, ends)[:, 1]], axis=1)
        self._lower_chances()
        drawn = lots <= self._chances[:, None]
        if cells.null_count:
            drawn &= to_flags(cells.is_valid().combine_chunks()).reshape(drawn.shape)
        self._values += cells.filter(booleans(drawn.ravel())).chunks
        self._lots.append(np.broadcast_to(lots, drawn.shape)[drawn])
        self._counts.append(np.array([np.count_nonzero(column) for column in drawn]))

    def sample(self) -> Sample:
        values, places = pa.concat_arrays(self._values), np.arange(len(self._places))
        sizes = self._counts[0] if self._counts else np.zeros_like(places)
        if len(self._counts) > 1:
            # Values that came early had too good a chance, as their column's size was not known yet.
            owners = np.concatenate([places.repeat(counts) for counts in self._counts])
            [kept] = (np.concatenate(self._lots) <= self._chances[owners]).nonzero()
            values = values.take(integers(kept[owners[kept].argsort(kind="stable")]))
            sizes = np.bincount(owners[kept], minlength=len(places))
        return Sample(list(self._places), values, sizes, self._present, self._ends)

    def _lower_chances(self) -> None:
        by_count = np.minimum(self._chances, self._size / np.maximum(self._present, 1))
        long = np.count_nonzero(by_count * self._bytes > TEXT_BYTES / len(self._places))
        self._chances = np.minimum(by_count, TEXT_BYTES / np.maximum(long * self._bytes, 1)).astype(
            np.float32
        )
