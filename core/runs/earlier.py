"""The runs that a new one is compared with."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from itertools import islice

from core.errors import Refused
from core.runs.documents import Document, Fields
from core.runs.history import History, UnknownRun
from core.runs.records import RunRecord
from core.transform.profile import Outline

RUNS_COMPARED = 14
RUNS_SEARCHED = 200


@dataclass(slots=True)
class Seen:
    """A column in one run."""

    column: Outline
    rows: int
    values: int  # that are not null


def seen_by_name(columns: Iterable[Outline], rows: int) -> dict[str, Seen]:
    return {column.name: Seen(column, rows, rows - column.nulls) for column in columns}


class _Profile(Fields):
    name: str
    rows: int
    columns: list[Outline]

    @cached_property
    def seen(self) -> dict[str, Seen]:
        return seen_by_name(self.columns, self.rows)


class _Source(Fields):
    name: str
    inferred: dict[str, str] = {}


class _Report(Fields):
    profiles: list[_Profile] = []
    sources: list[_Source] = []


class Past(Document):
    """The part of a run's record that is compared. The whole takes over twice as long to read."""

    rows_read: int = 0
    rows_rejected: int = 0
    report: _Report | None = None


class Earlier:
    """Remembers each flow's last answer, so that the next one needs only the records that have changed."""

    def __init__(self, history: History) -> None:
        self._history = history
        self._last: dict[str, dict[tuple[str, datetime, int], Past]] = {}

    def runs_before(self, run: RunRecord) -> list[Past]:
        """Newest first. Only runs whose rows still stand count, so withdrawing a bad file also forgets it."""
        known, found = self._last.get(run.flow, {}), {}
        # A damaged or deleted record of another run must not fail this one.
        with suppress(Refused):
            recent = islice(self._history.before(run), RUNS_SEARCHED)
            for other in islice((other for other in recent if other.status == "succeeded"), RUNS_COMPARED):
                key = other.run_id, other.started, other.edition
                with suppress(Refused, UnknownRun):
                    found[key] = known.get(key) or self._history.read(other.run_id, Past)
        self._last[run.flow] = found
        return list(found.values())
