"""The commands that change what the sinks hold."""

from collections.abc import Iterable
from pathlib import Path

import click

from core.cli import collect_often, options
from core.cli.progress import ProgressLine
from core.cli.summary import plain, summary
from core.runs.arrivals import Arrivals
from core.runs.driver import finish
from core.runs.intake import stage
from core.runs.ledger import Order
from core.runs.records import RunRecord
from core.runs.requests import request_rebuild, request_rerun, request_withdrawal
from core.runs.sweep import sweep as find_unfinished
from core.runs.sweep import tidy
from core.runs.wiring import Pipeline, open_pipeline


@click.command()
@click.argument(
    "files", nargs=-1, required=True, type=click.Path(exists=True, dir_okay=False, path_type=Path)
)
@options.home
@options.flow
@options.engine
@options.parameters
@options.as_json
def run(
    files: tuple[Path, ...],
    home: Path,
    flow_name: str,
    engine: str | None,
    parameters: dict[str, str],
    as_json: bool,
) -> None:
    """Copy each file into staging and take it to the archive."""
    pipeline = open_pipeline(home, engine=engine)
    flow = pipeline.flows.choose(flow_name)
    for file in files:
        if not file.is_file():
            raise click.UsageError(f"{file} is not a regular file. Save it to one first.")

    if len(files) > 1:
        collect_often()

    def load(file: Path) -> RunRecord:
        with ProgressLine(file.name, file.stat().st_size) as line:
            pipeline.progress = line.read
            return finish(pipeline, stage(pipeline, flow, file, parameters), line.activity)

    _exit(_report(map(load, files), as_json))


@click.command()
@click.argument("run_id")
@options.home
@options.parameters
@options.as_json
def rerun(run_id: str, home: Path, parameters: dict[str, str], as_json: bool) -> None:
    """Process a run's file again, from staging, quarantine or the archive."""
    pipeline = open_pipeline(home)
    _exit(_report([_finish(pipeline, request_rerun(pipeline, run_id, parameters))], as_json))


@click.command()
@click.argument("run_id")
@options.home
@options.as_json
def withdraw(run_id: str, home: Path, as_json: bool) -> None:
    """Take a run's rows out of both sinks. Its file stays in the archive."""
    pipeline = open_pipeline(home)
    _exit(_report([_finish(pipeline, request_withdrawal(pipeline, run_id))], as_json))


@click.command()
@options.home
@options.flow
@options.parameters
@click.option("--dry-run", is_flag=True, help="Only show what would change.")
@click.option(
    "--take-over", is_flag=True, help="Recover a lost ledger from the archive, and claim the sinks."
)
@options.as_json
def rebuild(
    home: Path, flow_name: str, parameters: dict[str, str], dry_run: bool, take_over: bool, as_json: bool
) -> None:
    """Compute every output again from the archive."""
    pipeline = open_pipeline(home)
    flow = pipeline.flows.choose(flow_name)
    order = request_rebuild(pipeline, flow.name, parameters, dry_run=dry_run, take_over=take_over)
    _exit(_report([_finish(pipeline, order)], as_json))


@click.command()
@options.home
@options.as_json
def sweep(home: Path, as_json: bool) -> None:
    """Finish whatever a crash or a lost event left behind."""
    pipeline = open_pipeline(home)
    arrivals = Arrivals(pipeline)
    swept = find_unfinished(pipeline, arrivals.whole_after_a_look())
    status = _report((_finish(pipeline, order) for order in swept.orders), as_json)
    removed = swept.removed + sum(tidy(pipeline, flow)[1] for flow in {order.flow for order in swept.orders})
    for error in swept.errors:
        click.echo(f"Error: {error}", err=True)
    for path in [*swept.waiting, *(file.path for file in arrivals.unfinished)]:
        click.echo(f"Left staging/{plain(path)}: it looks unfinished.", err=True)
    click.echo(f"Runs resumed: {len(swept.orders)}. Work files removed: {removed}.", err=as_json)
    _exit(max(status, bool(swept.errors)))


def _finish(pipeline: Pipeline, order: Order) -> RunRecord:
    with ProgressLine(order.run_id) as line:
        return finish(pipeline, order, line.activity)


def _report(records: Iterable[RunRecord], as_json: bool) -> int:
    """Prints each record as it comes, and gives the exit status."""
    status = 0
    for record in records:
        click.echo(record.as_json() if as_json else summary(record) + "\n")
        if record.status in ("failed", "quarantined"):
            status = max(status, 2 if record.flow_at_fault else 1)
    return status


def _exit(status: int) -> None:
    click.get_current_context().exit(int(status))
