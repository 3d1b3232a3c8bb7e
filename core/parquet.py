"""Writes Parquet with Arrow, which takes a third of DuckDB's time and works while DuckDB makes more rows."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pyarrow as pa
    from duckdb import DuckDBPyRelation

Watcher = Callable[[Iterator["pa.Table"]], Iterator["pa.Table"]]  # passes on each row group

_GROUP_ROWS = 250_000
_GROUP_CELLS = 5_000_000  # so that a wide table takes no more memory than a narrow one
_GROUP_BYTES = 64_000_000
_SAMPLE_ROWS = 10_000


def row_groups(rows: "DuckDBPyRelation", size: int | None = None) -> "pa.RecordBatchReader":
    return rows.to_arrow_reader(size or _group_rows(len(rows.columns)))


def write_parquet(
    batches: "pa.RecordBatchReader", path: Path, compression: str = "snappy", watcher: Watcher = iter
) -> int:
    import pyarrow.parquet as pq

    groups, rows = watcher(_gathered(batches, _group_rows(len(batches.schema)))), 0
    first = next(groups, None)
    with pq.ParquetWriter(
        path,
        batches.schema,
        compression=compression,
        store_schema=False,
        use_dictionary=_repetitive(first) if first and len(first) > _SAMPLE_ROWS else True,
        dictionary_pagesize_limit=256 * 1024,  # gives up early on a column whose values stop repeating
    ) as writer:
        for group in chain([first] if first else [], groups):
            writer.write_table(group)
            rows += len(group)
    return rows


def _group_rows(columns: int) -> int:
    return min(_GROUP_ROWS, _GROUP_CELLS // columns)


def _gathered(batches: Iterable["pa.RecordBatch"], wanted: int) -> Iterator["pa.Table"]:
    """After a window or a filter an engine gives small batches, which would each be a row group."""
    import pyarrow as pa

    held, rows, size = [], 0, 0
    for batch in batches:
        held.append(batch)
        rows, size = rows + len(batch), size + batch.nbytes
        if rows >= wanted // 2 or size >= _GROUP_BYTES:
            yield pa.Table.from_batches(held)
            held, rows, size = [], 0, 0
    if rows:
        yield pa.Table.from_batches(held)


def _repetitive(rows: "pa.Table") -> list[str]:
    """The columns that a dictionary would shrink."""
    import pyarrow as pa

    return [
        name
        for name, column in zip(rows.column_names, rows.slice(0, _SAMPLE_ROWS).columns, strict=True)
        if not pa.types.is_nested(column.type) and len(column.unique()) < 0.8 * _SAMPLE_ROWS
    ]
