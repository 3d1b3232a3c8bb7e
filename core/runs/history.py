"""Run records, and pages of their summaries so that a listing reads few files."""

import heapq
import re
from collections.abc import Callable, Iterator
from itertools import groupby

from core.errors import UsageError
from core.runs import documents
from core.runs.clock import Clock
from core.runs.documents import D, Document
from core.runs.records import Kind, RunRecord, Status, Summary
from core.storage.store import Store

RUN_ID = re.compile(r"\d{8}-\d{6}-[0-9a-f]{12}")
ERROR_IN_SUMMARY = 200


class UnknownRun(UsageError):
    """No run has that id."""


class _Page(Document):
    runs: dict[str, Summary] = {}


def _page_path(record: RunRecord) -> str:
    return f"history/{record.flow}/{record.page:017}.json"


class History:
    def __init__(self, store: Store, clock: Clock) -> None:
        self._store, self._clock = store, clock

    def get(self, run_id: str) -> RunRecord:
        return self.read(run_id, RunRecord)

    def read(self, run_id: str, model: type[D]) -> D:
        """As much of a run's record as the model has."""
        record = RUN_ID.fullmatch(run_id) and documents.read(self._store, f"runs/{run_id}.json", model)
        if not record:
            raise UnknownRun(f"No run {run_id[:60]!r}. `dropflow runs` lists them.")
        return record

    def summaries(
        self,
        *,
        flow: str | None = None,
        status: Status | None = None,
        kind: Kind = "file",
        before: int | None = None,
    ) -> Iterator[Summary]:
        """Newest first, reading pages only as they are needed. `before` is a run's `number`."""
        paths = [file.path for file in self._store.list("history/")]
        flows = [
            self._of_flow(list(pages), before)
            for name, pages in groupby(paths, lambda path: path.split("/")[1])
            if flow in (None, name)
        ]
        runs = heapq.merge(*flows, key=lambda run: -run.number)
        return (run for run in runs if run.kind == kind and status in (None, run.status))

    def before(self, record: RunRecord) -> Iterator[Summary]:
        """The flow's earlier runs of files, newest first. Its own page needs no listing to be found."""
        beside = self._of_flow([_page_path(record)], record.number)
        yield from (run for run in beside if run.kind == "file")
        yield from self.summaries(flow=record.flow, before=record.page)

    def update(self, run_id: str, change: Callable[[RunRecord | None], RunRecord | None]) -> RunRecord | None:
        """Gives the new record, or None if `change` left it alone."""
        latest: RunRecord | None = None

        def edit(record: RunRecord | None) -> RunRecord | None:
            nonlocal latest
            changed = change(record)
            if changed:
                changed.edition += 1
            latest = changed or record
            return changed

        written = documents.update(self._store, f"runs/{run_id}.json", RunRecord, edit, self._clock)
        # Even when unchanged: an earlier attempt may have died between the two writes.
        if latest:
            self._list(latest)
        return latest if written else None

    def _list(self, record: RunRecord) -> None:
        summary = Summary(**{name: getattr(record, name) for name in Summary.model_fields})
        summary.error = record.error and record.error[:ERROR_IN_SUMMARY]

        def add(page: _Page | None) -> _Page | None:
            page = page or _Page()
            if (listed := page.runs.get(record.run_id)) and listed.edition >= record.edition:
                return None
            page.runs[record.run_id] = summary
            return page

        documents.update(self._store, _page_path(record), _Page, add, self._clock)

    def _of_flow(self, paths: list[str], before: int | None) -> Iterator[Summary]:
        for path in reversed(paths):
            # A page is named after its first run.
            if before is None or int(path.rpartition("/")[2].removesuffix(".json")) < before:
                page = documents.read(self._store, path, _Page) or _Page()
                runs = (run for run in page.runs.values() if before is None or run.number < before)
                yield from sorted(runs, key=lambda run: -run.number)
