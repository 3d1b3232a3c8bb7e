"""A run's rejected rows, as a CSV that is safe to open in a spreadsheet."""

import codecs
from contextlib import suppress
from typing import BinaryIO

from core.errors import UsageError
from core.runs.records import RunRecord
from core.runs.wiring import Pipeline
from core.runs.work import work_path
from core.storage.store import NotFound, Store

MOST_ROWS = 100_000  # the host holds a whole response in memory

_SIGN = r"[=+\-@＝＋－＠]"
_AT_START = rf"^(\s*{_SIGN}|[\t\r])"
# Where Excel splits on semicolons, as in much of Europe, our quotes do not hold a cell together.
_AFTER_SEPARATOR = rf'([;\t\r\n])([ "]*{_SIGN})'


class NoRejectedRows(UsageError):
    """There is nothing to download."""


def rejected_csv(pipeline: Pipeline, record: RunRecord) -> bytes:
    from core.storage.in_place import InPlace

    for store, path in _places(pipeline, record):
        with suppress(NotFound):
            return _as_csv(InPlace(store, path).reader())
    raise NoRejectedRows(f"Run {record.run_id} has no rejected rows, or they have been removed.")


def _places(pipeline: Pipeline, record: RunRecord) -> list[tuple[Store, str]]:
    if not record.report or not record.report.rejects:
        return []
    if record.status == "quarantined":
        return [(pipeline.quarantine, f"{record.flow}/{record.run_id}.rejected_rows.parquet")]
    output = record.report.outputs[-1]
    published = [(pipeline.lake_files, f"{output.sink.output_name}/{record.run_id}.parquet")]
    # Until the lake has them, they are among the run's work files.
    claim = pipeline.ledger(record.flow).claims.get(record.run_id)
    if claim and claim.delivery.folder:
        return [
            (pipeline.state, work_path(record.flow, claim.delivery.folder, output.sink.parquet_name)),
            *published,
        ]
    return published


def _as_csv(parquet: BinaryIO) -> bytes:
    import pyarrow as pa
    import pyarrow.compute as pc
    import pyarrow.csv as csv
    import pyarrow.parquet as pq

    def as_text(column: pa.Array) -> pa.Array:
        # Quotes do not stop a spreadsheet from running a formula. An apostrophe does.
        inside = pc.replace_substring_regex(column, _AFTER_SEPARATOR, r"\1'\2")
        return pc.replace_substring_regex(inside, _AT_START, r"'\1", max_replacements=1)

    out = pa.BufferOutputStream()
    out.write(codecs.BOM_UTF8)  # without it Excel takes the file for the local code page
    with pq.ParquetFile(parquet, pre_buffer=False) as file, csv.CSVWriter(out, file.schema_arrow) as writer:
        if rows := next(file.iter_batches(MOST_ROWS, use_threads=False), None):
            columns = [as_text(c) if pa.types.is_string(c.type) else c for c in rows.columns]
            writer.write_batch(pa.RecordBatch.from_arrays(columns, schema=rows.schema))
    return bytes(out.getvalue())
