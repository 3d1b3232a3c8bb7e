"""The ways to run a flow: one file's part of it, the catalogue's part, or all of it with no state."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from core.errors import FlowError, UsageError, suggest
from core.flow.base import Step
from core.flow.graph import reads, upstream
from core.flow.model import Flow
from core.flow.steps.ends import Sink, Source
from core.transform import rejected
from core.transform.accounting import Accounts
from core.transform.build import Build
from core.transform.compiler import Compiler
from core.transform.contract import Engine, open_engine
from core.transform.engine import DuckDB
from core.transform.job import ACCEPTED, Job, Part, Spark
from core.transform.memo import memoize
from core.transform.reading.file import InputFile
from core.transform.results import Report, TooManyRejected
from core.transform.schedule import Schedule

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa

T = TypeVar("T")
Inputs = Mapping[str, "Sequence[InputFile] | pd.DataFrame"]


def transform_file(job: Job, file: InputFile, out: Path) -> Report:
    """Runs all that is not after `accumulate`. Writes each sink's file and, for `accumulate`, ACCEPTED."""
    from core.transform.profiler import Profilers

    flow = job.flow
    dropped = _dropped(flow).name
    after = {step.name for step in flow.catalogue_steps}
    read = {name for step in flow.steps for name in reads(step, flow.steps)}
    ends = [s for s in flow.steps if s is flow.accumulate or s.name not in after | read or s.name == dropped]
    with open_engine(job.spark, out) as engine, ThreadPoolExecutor(1) as thread:
        build = Build(job, engine, out, {dropped: [file]}, dropped, keeps_catalogue=True)
        files = {sink.name: out / sink.parquet_name for sink in flow.steps_of(Sink)}
        profilers = Profilers(
            engine, {flow.accumulate.name: out / ACCEPTED} if flow.accumulate else files, thread
        )
        report = _run(build, upstream(ends, flow.steps))
        report.profiles = profilers.finish()
        return _judged(build, report, needs_rows=True)


def build_catalogue(job: Job, parts: Sequence[Part], out: Path, newcomer: Part | None = None) -> Report:
    """Merges the parts and runs the steps after `accumulate`. Writes their sinks' files, and SNAPSHOT."""
    flow = job.flow
    dropped = _dropped(flow)
    steps = upstream(flow.catalogue_steps, flow.steps, stop_at=flow.accumulate)
    if dropped in steps:
        raise FlowError(
            f'{flow.where}: a step after accumulate reads "{dropped.name}", which is only one file.'
        )
    with open_engine(job.spark, out) as engine:
        # With no parts, the steps before `accumulate` run on no rows, to give its columns.
        build = Build(
            job, engine, out, {dropped.name: None}, parts=parts, newcomer=newcomer, keeps_catalogue=True
        )
        report = _run(build, steps if parts else upstream(flow.catalogue_steps, flow.steps))
    report.steps = [rows for rows in report.steps if any(rows.name == step.name for step in steps)]
    if not any(getattr(step, "on_failure", None) == "reject" for step in steps):
        report.outputs.pop()
    return report


def ask(spark: Spark | None, question: Callable[[DuckDB], T]) -> T:
    """Looks at a stage's files from a machine that can reach them."""
    with open_engine(spark) as engine, engine.blaming([]):
        return engine.ask(question)


def rows_standing(snapshot: Path, order: int, spark: Spark | None = None) -> int:
    """How many of a part's rows the catalogue still holds."""
    from core.transform.steps import parts

    return ask(spark, lambda db: parts.rows_standing(db, snapshot, order))


def transform(job: Job, inputs: Inputs, out: Path, *, in_order: bool = False) -> Report:
    """Runs the whole flow on these inputs alone. Writes each sink's file."""
    with open_engine(job.spark, out) as engine:
        return _whole_flow(job, engine, inputs, out, in_order)


def tables(job: Job, inputs: Inputs) -> "dict[str, pa.Table]":
    """As `transform`, but gives each sink's rows, in order, by its name."""
    from pyarrow.parquet import read_table

    from core.transform.in_memory import InMemory

    with open_engine(job.spark) if job.spark else InMemory() as engine:
        out = engine.scratch / "out"
        report = _whole_flow(job, engine, inputs, out, in_order=True)
        read = engine.tables.pop if isinstance(engine, InMemory) else read_table
        return {o.sink.name: read(out / o.sink.parquet_name) for o in report.outputs}


def _whole_flow(job: Job, engine: Engine, inputs: Inputs, out: Path, in_order: bool) -> Report:
    build = stateless_build(job, engine, inputs, out)
    build.in_order = in_order
    return _judged(build, _run(build, job.flow.steps), needs_rows=False)


def stateless_build(job: Job, engine: Engine, inputs: Inputs, out: Path) -> Build:
    flow = job.flow
    inner = (step for flowlet in flow.flowlets.values() for step in flowlet.steps)
    sources = [step.name for step in (*flow.steps, *inner) if isinstance(step, Source)]
    for name in inputs:
        if name not in sources:
            raise UsageError(
                f'{flow.where} has no source "{name}".{suggest(name, sources)} Sources: {", ".join(sources)}.'
            )
    first = next(iter([*flow.dropped_sources, *flow.steps_of(Source)]), None)
    return Build(job, engine, out, inputs, first.name if first else None)


def _dropped(flow: Flow) -> Source:
    if len(sources := flow.dropped_sources) != 1:
        raise FlowError(
            f"{flow.where}: to run on a dropped file, exactly one source must have no `path`, `table` or "
            f"`query`. It has {', '.join(source.name for source in sources) or 'none'}."
        )
    return sources[0]


def _run(build: Build, steps: Iterable[Step]) -> Report:
    build.out.mkdir(parents=True, exist_ok=True)
    with build.engine.blaming([]):
        compiler = Compiler(build)
        compiler.compile_flow(list(steps))
        for add_nodes in build.last:
            add_nodes()
        accounts = Accounts(build, compiler.compiled)
        spools = rejected.gather(build)
        if build.large:
            memoize(build.plan, build.engine)
        Schedule(build.plan, build.engine, build.targets, accounts.nodes).run()
        for check in build.afterwards:
            check()
        written = {output.sink.name: output for output in build.outputs}
        build.outputs = [written[step.name] for step in build.job.flow.steps if step.name in written]
        return accounts.report(rejected.write(build, spools))


def _judged(build: Build, report: Report, *, needs_rows: bool) -> Report:
    limit = build.job.parameters["max_rejected"]
    if (report.rows_read or needs_rows) and (message := rejected.too_many(build, report, limit)):
        raise TooManyRejected(message, report)
    return report
