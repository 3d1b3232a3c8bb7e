"""One try at an order: it runs the flow into work folders, and changes nothing that others can see."""

import hashlib
import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path

from core.errors import Outage, Refused
from core.flow.model import Flow
from core.flow.output import Output
from core.runs import sources
from core.runs.cluster import PACKING
from core.runs.deployed import Deployed
from core.runs.ledger import Catalogue, Claim, Delivery, Loaded, Order, Parameters, contents
from core.runs.parameters import of_file
from core.runs.wiring import Pipeline
from core.runs.work import release, work_path
from core.sinks.contract import Parquet
from core.transform.job import ACCEPTED, SNAPSHOT, Job, Part, Spark
from core.transform.reading.file import InputFile
from core.transform.results import Report, TooManyRejected


@dataclass
class Attempt:
    pipeline: Pipeline
    claim: Claim
    scratch: Path
    folders: list[str] = field(default_factory=list)  # all that it has written
    evidence: str = ""
    on_spark: bool = False  # whether any stage ran there

    @property
    def order(self) -> Order:
        return self.claim.order

    @cached_property
    def deployed(self) -> Deployed:
        return self.pipeline.flows.require(self.order.flow)

    @property
    def flow(self) -> Flow:
        return self.deployed.flow

    @cached_property
    def file_rules(self) -> str:
        """Changes when the flow would make different rows of a file that it has already loaded."""
        later = {step.name for step in self.flow.catalogue_steps if step is not self.flow.accumulate}
        earlier = [step for step in self.flow.steps if step.name not in later]
        rules = self.flow.model_copy(update={"steps": earlier, "description": ""})
        return _digest(rules.model_dump_json(exclude_defaults=True))

    def fingerprint(self, sha256: str, parameters: Parameters) -> str:
        """Only values that were chosen count, so that a new parameter does not make old bytes look new."""
        declared = self.flow.all_parameters
        chosen = {n: v for n, v in of_file(self.flow, parameters).items() if v != declared[n].default}
        return _digest(sha256 + json.dumps(chosen, sort_keys=True))

    def transform(self, delivery: Delivery, file: InputFile, parameters: Parameters) -> str:
        from core.transform.stages import transform_file

        cluster, out = self.pipeline.cluster, self._new_folder()
        spark = cluster.spark(self.flow.name) if cluster and cluster.takes(self.flow, file.size) else None
        try:
            report = transform_file(self._job(delivery, parameters, spark), file, out)
        except TooManyRejected as error:
            if delivery.run_id == self.order.run_id:
                self.evidence = self._keep(out, error.report)
            raise
        self._admit(report, out, parameters)
        return self._keep(out, report)

    def build(
        self, parts: Sequence[Loaded], last: Catalogue | None, parameters: Parameters, newcomer: str | None
    ) -> Catalogue:
        """The catalogue of these parts, from the last one's snapshot if they only add to it."""
        from core.transform.stages import build_catalogue

        started = self.pipeline.clock.now()
        snapshot, start = [], 0
        if last and last.parts and contents(parts[: last.parts]) == last.contents:
            snapshot, start = [(last.folder, SNAPSHOT)], last.parts
        newer = parts[start:]
        spark, files = self.reach([*snapshot, *((part.folder, ACCEPTED) for part in newer)])
        merged = [Part(files.pop(0), None) for _ in snapshot]
        added = {part.run_id: Part(files[place], start + place) for place, part in enumerate(newer)}
        out = self._new_folder()
        job = self._job(self.claim.delivery, parameters, spark)
        report = build_catalogue(job, [*merged, *added.values()], out, added.get(newcomer or ""))
        if last:
            release(self.scratch, last.folder)
        if all(output.sink.name != self.flow.rejected_sink.name for output in report.outputs):
            (out / self.flow.rejected_sink.parquet_name).unlink(missing_ok=True)
        report.outputs = [self._apart_from_files(output) for output in report.outputs]
        if self.claim.action != "withdraw":
            self._admit(report, out, parameters)
        folder = self._keep(out, report)
        seconds = self.pipeline.clock.since(started)
        return Catalogue(folder=folder, parts=len(parts), contents=contents(parts), seconds=seconds)

    def all_stand(self, catalogue: Catalogue, part: Loaded, order: int) -> bool:
        """Whether the catalogue still holds every row of this part."""
        from core.transform.stages import rows_standing

        spark, [snapshot, own] = self.reach([(catalogue.folder, SNAPSHOT), (part.folder, ACCEPTED)])
        # In its own file, a part's rows are numbered as the first part's are in a snapshot.
        return rows_standing(snapshot, order, spark) == rows_standing(own, 0, spark)

    def reach(self, files: Sequence[tuple[str, str]]) -> tuple[Spark | None, list[Path]]:
        """Work files by folder and name. They stay in storage for Spark if they are too large to fetch."""
        flow, cluster = self.flow, self.pipeline.cluster
        if cluster:
            size = sum(self.pipeline.state.stat(work_path(flow.name, *file)).size for file in files)
            if cluster.takes(flow, size * PACKING):
                return cluster.spark(flow.name), [Path(*file) for file in files]
        return None, self.pipeline.work.fetch_all(self.order.flow, files, self.scratch)

    def _job(self, delivery: Delivery, parameters: Parameters, spark: Spark | None) -> Job:
        self.on_spark |= bool(spark)
        return Job(
            self.flow,
            parameters,
            run_id=delivery.run_id,
            file_name=delivery.file_name,
            fetch=partial(sources.fetch, self.pipeline),
            progress=None if spark else self.pipeline.progress,
            now=self.pipeline.clock.now(),
            spark=spark,
        )

    def _admit(self, report: Report, out: Path, parameters: Parameters) -> None:
        """Refuses columns and values that a sink could never take, before they are accepted."""
        tables = [output for output in report.outputs if output.sink.to == "sql"]
        # Nothing else about a lake output can depend on the file.
        files = [
            output
            for output in report.outputs
            if output.sink.to == "lake" and (output.sink.file_name or any(c.drifted for c in output.columns))
        ]
        # A sink that is down must not hold up the other. Its own write will say what is wrong.
        with suppress(Outage, Refused):

            def rows(output: Output) -> Parquet:
                if report.engine == "duckdb":
                    return out / output.sink.parquet_name
                return self.pipeline.work.in_place(self.order.flow, out.name, output.sink.parquet_name)

            self.pipeline.sql(parameters).admit(self.flow.name, tables, rows)
        with suppress(Outage, Refused):
            self.pipeline.lake().admit(self.flow.name, files)

    def _apart_from_files(self, output: Output) -> Output:
        """Each build replaces the catalogue's rejected rows, so they need a folder of their own."""
        if output.sink.name != self.flow.rejected_sink.name:
            return output
        sink = output.sink.model_copy(update={"output": f"{output.sink.output_name}_catalogue"})
        return output.model_copy(update={"sink": sink})

    def _new_folder(self) -> Path:
        out = self.pipeline.work.new_folder(self.order.ticket, self.scratch)
        self.folders += [out.name] * bool(self.pipeline.cluster)  # which writes before anything is kept
        return out

    def _keep(self, out: Path, report: Report) -> str:
        self.folders.append(self.pipeline.work.keep(self.order.flow, out, report))
        return self.folders[-1]


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:24]
