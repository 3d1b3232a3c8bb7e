"""Commands for writing and trying flows."""

import json
import re
import shlex
from pathlib import Path

import click

from core.cli import options
from core.errors import FlowError, UsageError
from core.flow.load import SHIPPED
from core.flow.model import Flow
from core.runs import stateless
from core.runs.flows import flows_named, load_flow
from core.transform.job import Job

_flow = click.argument("flow_name", metavar="FLOW")
_sources = click.option(
    "--source",
    "sources",
    metavar="NAME=PATH",
    multiple=True,
    callback=options.pairs,
    help="A file, folder or wildcard for a source.",
)


@click.command()
@_flow
@_sources
@options.home
@click.option(
    "--out", type=click.Path(file_okay=False, path_type=Path), required=True, help="The folder to write."
)
@options.engine
@options.parameters
@options.as_json
def transform(
    flow_name: str,
    sources: dict[str, str],
    home: Path,
    out: Path,
    engine: str | None,
    parameters: dict[str, str],
    as_json: bool,
) -> None:
    """Run a flow with no state. Every sink becomes OUT/<sink>.parquet."""
    report = stateless.transform_into(
        out, *stateless.prepare(load_flow(flow_name), sources, parameters, home, engine)
    )
    if as_json:
        click.echo(report.model_dump_json())
        return
    lost = {
        "rejected": report.rows_rejected,
        "duplicate": report.rows_duplicate,
        "filtered": report.rows_filtered,
    }
    click.echo(
        ", ".join([f"{report.rows_read:,} rows read", *(f"{n:,} {how}" for how, n in lost.items() if n)])
    )
    for output in report.outputs:
        click.echo(f"{output.rows:>12,}  {out / output.sink.parquet_name}")


@click.command()
@_flow
@options.engine
@options.parameters
@options.as_json
@click.pass_context
def check(
    context: click.Context, flow_name: str, engine: str | None, parameters: dict[str, str], as_json: bool
) -> None:
    """Compile every step of a flow, or of each in an ARM template, and list all its problems."""
    names, passed = flows_named(flow_name), True
    for name in names:
        try:
            passed &= _checks(load_flow(name), engine, parameters, as_json)
        except FlowError as error:
            if len(names) == 1:
                raise
            click.echo(f"Error: {error}", err=True)
            passed = False
    context.exit(0 if passed else 2)


def _checks(flow: Flow, engine: str | None, parameters: dict[str, str], as_json: bool) -> bool:
    from core.transform import authoring

    findings = authoring.check(
        Job(flow, flow.resolve_parameters(parameters), spark=stateless.spark_for(engine))
    )
    if as_json:
        click.echo(json.dumps({"flow": flow.name, **vars(findings)}))
    else:
        for problem in findings.problems:
            click.echo(f"Error: {problem}", err=True)
        for note in findings.unchecked:
            click.echo(f"Not checked: {note}")
        if not findings.problems:
            click.echo(f"{flow.name}: no problems in {len(flow.steps)} steps.")
    return not findings.problems


@click.command()
@_flow
@click.argument("stream", metavar="[STEP]", required=False)
@_sources
@options.home
@click.option("--rows", type=click.IntRange(0), default=20, show_default=True, help="How many to show.")
@options.parameters
@options.as_json
def preview(
    flow_name: str,
    stream: str | None,
    sources: dict[str, str],
    home: Path,
    rows: int,
    parameters: dict[str, str],
    as_json: bool,
) -> None:
    """Show the first rows of a step, or of a branch (STEP@BRANCH). By default, the last step's."""
    from core.transform import authoring

    flow = load_flow(flow_name)
    names, types, values = authoring.preview(
        *stateless.prepare(flow, sources, parameters, home), stream or flow.steps[-1].name, rows
    )
    if as_json:
        for row in values:
            click.echo(json.dumps(dict(zip(names, row, strict=True)), default=str, ensure_ascii=False))
        return
    table = [names, types, *([_cell(value) for value in row] for row in values)]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    table.insert(2, ["-" * width for width in widths])
    for line in table:
        click.echo("  ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)).rstrip())


def _cell(value: object) -> str:
    text = "null" if value is None else "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(value))
    return text if len(text) <= 40 else f"{text[:39]}…"


@click.command()
@click.argument("sample", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--name", help="The flow's name; by default the file's.")
@click.option("--out", type=click.Path(dir_okay=False, path_type=Path), help="By default flows/NAME.yaml.")
@options.parameters
def init(sample: Path, name: str | None, out: Path | None, parameters: dict[str, str]) -> None:
    """Start a new flow from a sample file."""
    from core.transform import authoring
    from core.transform.reading.file import InputFile

    name = re.sub(r"\W+", "_", name or (out or sample).name.partition(".")[0]).lower() or "flow"
    out = out or Path("flows", f"{name}.yaml")
    if out.exists():
        raise UsageError(f"{out} exists. Choose another --name or --out.")
    text = authoring.draft(name, InputFile.at(sample), parameters)
    out.parent.mkdir(parents=True, exist_ok=True)
    out.write_text(text, encoding="utf-8")
    flow, file = shlex.quote(str(out)), shlex.quote(str(sample))
    hides = f' It hides the "{name}" flow that ships.' * (SHIPPED / f"{name}.yaml").exists()
    click.echo(f"Wrote {out}.{hides} Try it:")
    click.echo(f"  dropflow preview {flow} --source file={file}\n  dropflow run {file} --flow {flow}")


@click.command()
def schema() -> None:
    """Print the JSON Schema of flow files, for an editor."""
    described = Flow.model_json_schema()
    described["required"].remove("name")
    click.echo(json.dumps(described, indent=2))
