"""Which work goes to Spark, and how its executors find the files."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from core.flow.model import Flow
from core.flow.output import Output
from core.flow.steps.rows import Python
from core.runs.places import Places
from core.runs.work import work_path
from core.sinks.contract import Publication, Receipt
from core.storage.store import NotFound
from core.transform.files import StoredFiles
from core.transform.job import Spark

if TYPE_CHECKING:
    from core.transform.engine import DuckDB

PACKING = 4  # a catalogue's Parquet counts as this many times its size in CSV


@dataclass(frozen=True)
class Cluster:
    endpoint: str | None = field(repr=False)
    places: Places
    above: int | None  # bytes; None when it takes everything

    def is_for(self, size: int) -> bool:
        return self.above is None or size > self.above

    def takes(self, flow: Flow, size: int) -> bool:
        # A Python step would bring all the rows back to this machine.
        steps = [*flow.steps, *(step for flowlet in flow.flowlets.values() for step in flowlet.steps)]
        in_python = any(isinstance(step, Python) for step in steps)
        return self.above is None or (self.is_for(size) and not in_python)

    def spark(self, flow: str) -> Spark:
        return Spark(self.endpoint, StoredFiles(partial(self.places.container, "state"), work_path(flow)))

    def publish_to_lake(self, publication: Publication, folder: str) -> Receipt:
        """An executor does it, because the files in this work folder may not fit this machine's disk."""
        from core.transform.stages import ask

        sendable = replace(publication, rows=lambda *_: None)
        return ask(self.spark(publication.flow), partial(_publish, self.places, sendable, folder))


def _publish(places: Places, publication: Publication, folder: str, db: "DuckDB") -> Receipt:
    from core.sinks.lake import Lake

    def rows(_: int, output: Output) -> Path | None:
        with suppress(NotFound):
            return db.local([Path(folder, output.sink.parquet_name)])[0]
        return None

    return Lake(places.lake()).publish(replace(publication, rows=rows))
