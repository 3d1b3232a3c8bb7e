"""The one place where settings become stores and sinks. A test builds a `Pipeline` from its own parts."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from core.errors import UsageError
from core.flow.output import Output
from core.runs import documents
from core.runs.clock import Clock
from core.runs.cluster import Cluster
from core.runs.deployed import Flows
from core.runs.earlier import Earlier
from core.runs.history import History
from core.runs.ledger import Container, Ledger
from core.runs.notify import Webhook
from core.runs.places import STORAGE_SETTING, Places
from core.runs.turns import Turns
from core.runs.work import Work
from core.sinks.contract import Destination, Parquet
from core.storage.store import Store
from core.transform.job import SPARK_SETTING

if TYPE_CHECKING:
    from azure.core.credentials import TokenCredential

SETTINGS = (STORAGE_SETTING, "DROPFLOW_LAKE", "DROPFLOW_SQL")
MAX_FILE_SETTING = "DROPFLOW_MAX_FILE_MB"
MAX_FILE_MB_IN_AZURE = 600
WORK_MEMORY = 48 << 20
WORK_CONNECTIONS = 4


class Database(Destination, Protocol):
    def admit(
        self, flow: str, outputs: Sequence[Output], rows: Callable[[Output], Parquet] | None = None
    ) -> None:
        """Given each output's file in `rows`, this also refuses values that the database cannot hold."""

    def read(self, out: Path, *, table: str | None = None, query: str | None = None) -> None: ...


@dataclass
class Pipeline:
    staging: Store
    archive: Store
    quarantine: Store
    state: Store
    lake_files: Store
    lake: Callable[[], Destination]
    sql: Callable[[Mapping[str, Any]], Database]  # from the catalogue's parameters
    flows: Flows
    work: Work
    clock: Clock
    max_file_bytes: int | None = None
    cluster: Cluster | None = None
    webhook: Webhook | None = None
    turns: Turns | None = None
    progress: Callable[[int], None] | None = None  # told the bytes read so far

    @cached_property
    def history(self) -> History:
        return History(self.state, self.clock)

    @cached_property
    def earlier(self) -> Earlier:
        return Earlier(self.history)

    def destination(self, kind: str, parameters: Mapping[str, Any]) -> Destination:
        return self.lake() if kind == "lake" else self.sql(parameters)

    def container(self, name: Container) -> Store:
        return {"state": self.state, "archive": self.archive, "quarantine": self.quarantine}[name]

    def flows_with_ledgers(self) -> list[str]:
        return [Path(file.path).stem for file in self.state.list("ledgers/")]

    def ledger(self, flow: str) -> Ledger:
        """With no id if the flow has none yet."""
        return documents.read(self.state, f"ledgers/{flow}.json", Ledger) or Ledger(id="")

    def update_ledger(self, flow: str, change: Callable[[Ledger], bool]) -> Ledger:
        """`change` edits the ledger and says whether to store it. It runs again if a rival wrote first."""
        latest = Ledger(id="")

        def edit(ledger: Ledger | None) -> Ledger | None:
            nonlocal latest
            latest = ledger or Ledger(id=self.clock.token())
            return latest if change(latest) else None

        documents.update(self.state, f"ledgers/{flow}.json", Ledger, edit, self.clock)
        return latest


def open_pipeline(
    home: Path,
    settings: Mapping[str, str] = os.environ,
    *,
    in_azure: bool = False,
    credential: "TokenCredential | None" = None,
    clock: Clock | None = None,
    engine: str | None = None,
) -> Pipeline:
    """Connects to nothing yet. Whatever has no setting lives in `home`, except in Azure.

    Unless an `engine` is chosen, Spark takes what is too large for this machine, if there is a cluster.
    """
    storage, lake_url, sql = (settings.get(name) or None for name in SETTINGS)
    if in_azure and (missing := [name for name in SETTINGS if not settings.get(name)]):
        raise UsageError(
            f"The app has no setting {' or '.join(missing)}. Add it: "
            "in Azure, data must never land on an instance's own disk."
        )
    limit = settings.get(MAX_FILE_SETTING) or (str(MAX_FILE_MB_IN_AZURE) if in_azure else "")
    if limit and not limit.isdecimal():
        raise UsageError(f"{MAX_FILE_SETTING} is {limit!r}. Give a whole number of megabytes.")
    home = home.resolve()
    places = Places(storage, lake_url, home, credential)
    lake_files = places.lake()

    def database(parameters: Mapping[str, Any]) -> Database:
        from core.sinks.sql import SqlDatabase

        return SqlDatabase(
            sql, home, parameters.get("target_schema"), parameters.get("table_prefix"), credential
        )

    def lake() -> Destination:
        from core.sinks.lake import Lake

        return Lake(lake_files)

    cluster, endpoint = None, settings.get(SPARK_SETTING) or None
    if engine == "spark" or (endpoint and not engine):
        above = None if engine else int(limit or MAX_FILE_MB_IN_AZURE) * 10**6
        cluster = Cluster(endpoint, places, above)

    clock = clock or Clock()
    state = places.container("state")
    scratch = home / ".scratch"
    return Pipeline(
        staging=places.container("staging"),
        archive=places.container("archive"),
        quarantine=places.container("quarantine"),
        state=state,
        lake_files=lake_files,
        lake=lake,
        sql=database,
        flows=Flows(clock, None if in_azure else home / ".flows"),
        work=Work(state, scratch, clock, WORK_MEMORY, WORK_CONNECTIONS)
        if storage
        else Work(state, scratch, clock),
        clock=clock,
        max_file_bytes=int(limit) * 10**6 if limit else None,
        cluster=cluster,
        webhook=Webhook.from_settings(settings),
        turns=Turns() if in_azure else None,
    )
