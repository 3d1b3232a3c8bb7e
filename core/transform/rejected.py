"""Writes the rejected rows, each beside its text as it arrived, and sums them up by rule."""

from collections import Counter
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from core.expressions.database import text_literal
from core.flow.output import Output, OutputColumn
from core.flow.steps.rows import DUPLICATE_KEY
from core.transform.build import Build
from core.transform.engine import DuckDB
from core.transform.reading.read_ahead import read_ahead
from core.transform.results import RejectedSample, Report, RuleRejects
from core.transform.schedule import Target

if TYPE_CHECKING:
    from core.transform.reading.csv_file import CsvFile

_COLUMNS = {
    "row_number": "long",
    "rule": "string",
    "reason": "string",
    "raw_row": "string",
    "pipeline_run_id": "string",
    "source_file_name": "string",
}
_SAMPLES = 5


@dataclass
class Rejected:
    rules: list[RuleRejects] = field(default_factory=list)
    by_step: Counter[str] = field(default_factory=Counter)
    rows: int = 0
    source_rows: int = 0  # of the dropped file, each once


def gather(build: Build) -> list[tuple[str, Path]]:
    """Has each step's rejected rows put in a file as they turn up. The list gains those that hold any."""
    spools: list[tuple[str, Path]] = []
    names = dict(zip(("number", "rule", "reason", "json"), build.reject_ids, strict=True))

    def spool(step: str, select: str) -> int:
        path = build.engine.spool()
        if rows := build.engine.write(select, names, path):
            spools.append((step, path))
        return rows

    build.targets += [Target(r.node, build.reject_ids, partial(spool, r.step)) for r in build.rejects]
    return spools


def write(build: Build, spools: list[tuple[str, Path]]) -> Rejected:
    job, sink = build.job, build.job.flow.rejected_sink
    path = build.out / sink.parquet_name
    found = build.engine.ask(partial(_write, spools, build.dropped_file, path, job.run_id, job.file_name))
    columns = [OutputColumn(name=name, type=type_) for name, type_ in _COLUMNS.items()]
    build.outputs.append(Output(sink=sink, columns=columns, rows=found.rows))
    return found


def _write(
    spools: list[tuple[str, Path]],
    csv: "CsvFile | None",
    path: Path,
    run_id: str,
    file_name: str,
    engine: DuckDB,
) -> Rejected:
    engine.rows("CREATE TEMP TABLE rejected (step TEXT, number BIGINT, rule TEXT, reason TEXT, json TEXT)")
    for step, spool in spools:
        engine.rows(f"INSERT INTO rejected SELECT {text_literal(step)}, * FROM {engine.parquet([spool])}")
    tally = engine.rows("SELECT step, rule, count(*) FROM rejected GROUP BY ALL")
    raw = "(SELECT 0 AS row, '' AS raw_row WHERE false)"
    if tally and csv:
        import pyarrow as pa

        wanted = engine.arrow("SELECT DISTINCT number FROM rejected WHERE number IS NOT NULL ORDER BY 1")
        numbers = pa.concat_arrays(wanted["number"].chunks) if len(wanted) else None
        if numbers is not None:
            schema = pa.schema([("row", pa.int64()), ("raw_row", pa.string())])
            raw = engine.stream(schema, lambda: read_ahead(csv.raw_rows(numbers)))
    select = f"""
        SELECT number AS row_number, rule, reason, coalesce(raw_row, json) AS raw_row,
               {text_literal(run_id)} AS pipeline_run_id,
               {text_literal(file_name)} AS source_file_name
        FROM rejected LEFT JOIN {raw} AS raw ON raw.row = number"""
    rows = engine.write(select, {name: name for name in _COLUMNS}, path, "row_number, rule, reason, raw_row")

    found, by_rule = Rejected(rows=rows), Counter[str]()
    for step, rule, count in tally:
        by_rule[rule] += count
        found.by_step[step] += count * (rule != DUPLICATE_KEY)
    for rule, count in sorted(by_rule.items(), key=lambda item: (-item[1], item[0])):
        first = engine.rows(
            f"SELECT row_number, left(reason, 500), left(raw_row, 500) FROM {engine.parquet([path])} "
            f"WHERE rule = {text_literal(rule)} LIMIT {_SAMPLES}"
        )
        samples = [
            RejectedSample(row_number=n, reason=reason or "", raw_row=text) for n, reason, text in first
        ]
        found.rules.append(RuleRejects(rule=rule, rows=count, samples=samples))
    if tally:
        [(found.source_rows,)] = engine.rows(
            f"SELECT count(DISTINCT number) FROM rejected WHERE rule <> '{DUPLICATE_KEY}'"
        )
    return found


def _is_over(read: int, rejected: int, limit: float) -> bool:
    return rejected == read or rejected > limit * read + 1e-9


def too_many(build: Build, report: Report, limit: float) -> str | None:
    """Why the file cannot be published, if it cannot."""
    read, rejected, rows = report.rows_read, report.rows_rejected, "rows"
    for step in report.steps:
        # Groups, and rows from Python or from another source, are not among the file's own.
        if step.name in build.rejects_apart and not _is_over(read, rejected, limit):
            read = step.rows_rejected + max(step.rows_out.values(), default=0) or 1
            rejected, rows = step.rows_rejected, f'rows of step "{step.name}"'
    if not _is_over(read, rejected, limit):
        return None
    headers = next((s.headers for s in report.sources if s.name == build.dropped), [])
    found = f"Headers found: {', '.join(headers[:40])}{', ...' * (len(headers) > 40)}."
    if not read:
        return f"The file has no data rows. {found}"
    worst = next(rule for rule in report.rejects if rule.rule != DUPLICATE_KEY)
    share = rejected / read
    lines = [
        f"No row is valid: all {read:,} {rows} were rejected."
        if rejected == read
        else f"{rejected:,} of {read:,} {rows} ({share:.1%}) were rejected; max_rejected={limit:g}.",
        f'The rule that failed most is "{worst.rule}", on {worst.rows:,}:',
        *(f"  row {sample.row_number}: {sample.reason}" for sample in worst.samples[:3]),
        found,
        build.hints.get(worst.rule, ""),
    ]
    if rejected < read:
        lines.append(
            f"To load the valid rows anyway, rerun with max_rejected={-(-100 * rejected // read) / 100:g}."
        )
    return "\n".join(filter(None, lines))
