"""Runs a flow on the inputs given, with no ledger and no sinks but files in a folder."""

import os
from collections.abc import Mapping
from functools import partial
from glob import glob
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from core.errors import UsageError
from core.flow.model import Flow
from core.flow.steps.ends import Source
from core.transform.job import SPARK_SETTING, Job, Spark
from core.transform.reading.file import InputFile
from core.transform.results import Report

if TYPE_CHECKING:
    from core.transform.stages import Inputs

RUN_ID = "transform"  # what `$pipeline_run_id` is when nothing is delivered


def prepare(
    flow: Flow,
    sources: Mapping[str, Any],
    parameters: Mapping[str, Any],
    home: Path = Path(".dropflow"),
    engine: str | None = None,
) -> tuple[Job, "Inputs"]:
    """Each source is a DataFrame, or a file, folder or wildcard."""
    for name, given in sources.items():
        if not isinstance(given, str | Path) and not len(getattr(given, "columns", ())):
            raise UsageError(f'Source "{name}" must be a path, or a DataFrame with at least one column.')
    inputs = {
        name: _files(name, given) if isinstance(given, str | Path) else given
        for name, given in sources.items()
    }
    names = (
        inputs[source.name] for source in flow.dropped_sources if isinstance(inputs.get(source.name), list)
    )
    file_name = next((files[0].name for files in names), "")
    values, fetch = flow.resolve_parameters(parameters), partial(_fetch, home)
    return Job(flow, values, RUN_ID, file_name, fetch, spark=spark_for(engine)), inputs


def spark_for(engine: str | None) -> Spark | None:
    if engine not in (None, "duckdb", "spark"):
        raise UsageError(f'There is no engine "{engine}". Choose duckdb or spark.')
    return Spark(os.environ.get(SPARK_SETTING) or None) if engine == "spark" else None


def _fetch(home: Path, source: Source, scratch: Path) -> list[InputFile]:
    from core.runs.sources import fetch
    from core.runs.wiring import open_pipeline

    return fetch(open_pipeline(home), source, scratch)


def _files(name: str, given: str | Path) -> list[InputFile]:
    path = Path(given)
    if path.is_dir():
        found = [file for file in path.iterdir() if not file.name.startswith((".", "_"))]
    else:
        found = [path] if path.exists() else [Path(match) for match in glob(str(given))]  # noqa: PTH207
    if not (files := [InputFile.at(file.absolute()) for file in sorted(found) if file.is_file()]):
        raise UsageError(f'Source "{name}": there is no file at {given}.')
    return files


def transform_into(folder: Path, job: Job, inputs: "Inputs") -> Report:
    """Every sink becomes `<sink>.parquet`. A run that fails leaves the folder's files as they were."""
    from core.transform.stages import transform

    try:
        folder.mkdir(parents=True, exist_ok=True)
        work = TemporaryDirectory(prefix=".dropflow-", dir=folder)
    except OSError as error:
        raise UsageError(f"Cannot write to {folder}: {error.strerror}.") from None
    with work:
        report = transform(job, inputs, Path(work.name).absolute())
        if not (report.outputs[-1].rows or job.flow.rejected_output):
            (folder / report.outputs.pop().sink.parquet_name).unlink(missing_ok=True)
        for output in report.outputs:
            name = output.sink.parquet_name
            (Path(work.name) / name).replace(folder / name)
    return report
