"""Writes a run's record as it starts, fails or finishes."""

import logging
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from core.errors import DropflowError, UsageError
from core.runs.anomalies import find_anomalies
from core.runs.documents import Fields
from core.runs.drift import with_retyped
from core.runs.ledger import Claim, Ledger, Order
from core.runs.logs import log_event
from core.runs.parameters import effective
from core.runs.records import Reconciled, RunRecord, SinkState, Status
from core.runs.wiring import Pipeline
from core.storage.store import NotFound

_STATUS: dict[str, Status] = {
    "duplicate": "duplicate",
    "withdrawn": "withdrawn",
    "quarantined": "quarantined",
}
_COUNTS = ("rows_read", "rows_accepted", "rows_rejected", "rows_duplicate", "rows_filtered")


class Progress(Fields):
    """What the orchestrator has gathered from the activities."""

    timings: dict[str, float] = {}
    sinks: dict[str, SinkState] = {}
    reconciliation: list[Reconciled] = []
    error: str | None = None
    flow_at_fault: bool = False


def record_start(pipeline: Pipeline, claim: Claim) -> None:
    def start(record: RunRecord) -> None:
        if record.status == "failed":
            record.started = pipeline.clock.now()
        record.status, record.error, record.finished, record.seconds = "running", None, None, None

    _write(pipeline, claim, start)


def record_failure(pipeline: Pipeline, order: Order, progress: Progress) -> None:
    def fail(ledger: Ledger, claim: Claim, record: RunRecord) -> None:
        _describe(pipeline, ledger, claim, record, progress)
        record.status, record.error, record.flow_at_fault = "failed", progress.error, progress.flow_at_fault

    try:
        ledger = pipeline.ledger(order.flow)
        if claim := ledger.claim_of(order):
            _announce(_write(pipeline, claim, partial(fail, ledger, claim)))
    except DropflowError:
        # The alert must fire even when it is the storage that has failed.
        _log_outcome(
            {"run_id": order.run_id, "flow": order.flow, "status": "failed", "error": progress.error}
        )
        raise


def record_outcome(
    pipeline: Pipeline, ledger: Ledger, claim: Claim, progress: Progress, location: str | None
) -> None:
    def finish(record: RunRecord) -> None:
        _describe(pipeline, ledger, claim, record, progress)
        state = claim.delivery.state
        record.status, record.error = _STATUS.get(state, "succeeded"), claim.error
        if claim.error and state != "quarantined":
            record.status = "failed"
            record.error = (
                claim.error if state == "lost" else f"The {claim.action} changed nothing. {claim.error}"
            )
        record.location, record.settled, record.flow_at_fault = location, True, False
        judged = claim.leads and record.status in ("succeeded", "quarantined")
        if record.report and (judged or any(source.inferred for source in record.report.sources)):
            earlier = pipeline.earlier.runs_before(record)
            record.report = with_retyped(record.report, earlier)
            if judged:
                record.anomalies = find_anomalies(record, earlier)

    _announce(_write(pipeline, claim, finish))


def _write(pipeline: Pipeline, claim: Claim, change: Callable[[RunRecord], None]) -> RunRecord | None:
    delivery = claim.delivery

    def edit(record: RunRecord | None) -> RunRecord | None:
        record = record or _new_record(claim)
        if (record.revision, record.settled) > (delivery.revision, False):
            return None
        if record.revision < delivery.revision and claim.leads:
            record.action, record.started = claim.action, claim.since
        record.revision, record.settled = delivery.revision, False
        change(record)
        return record

    return pipeline.history.update(delivery.run_id, edit)


def _new_record(claim: Claim) -> RunRecord:
    delivery = claim.delivery
    return RunRecord(
        run_id=delivery.run_id,
        kind="file" if delivery.path else "rebuild",
        flow=delivery.flow,
        source_file_name=delivery.file_name,
        size=delivery.size,
        started=claim.since,
        number=delivery.number,
        action=claim.action,
        revision=delivery.revision,
        page=delivery.page,
        uploaded=delivery.modified,
        location=f"staging/{delivery.path}" if delivery.path else None,
        dry_run=claim.dry_run,
    )


def _describe(
    pipeline: Pipeline, ledger: Ledger, claim: Claim, record: RunRecord, progress: Progress
) -> None:
    delivery = claim.delivery
    # A run that another takes along keeps its own timings.
    if claim.leads or record.status != "succeeded":
        record.finished, record.seconds = pipeline.clock.now(), pipeline.clock.since(record.started)
        record.timings, record.sinks = progress.timings, progress.sinks
        record.reconciliation = [r for r in progress.reconciliation if claim.leads or r.scope == "catalogue"]
    record.sha256, record.generation, record.changes = delivery.sha256, delivery.generation, claim.changes
    record.duplicate_of, record.replaced_by = delivery.duplicate_of, delivery.replaced_by
    record.flow_digest = delivery.flow_digest
    if claim.error and delivery.state != "quarantined" and not claim.unpublished:
        return  # its rows are as they were

    given = delivery.parameters if claim.decided and delivery.path else claim.parameters
    record.parameters = {**(delivery.catalogue or ledger.parameters or {}), **given}
    with suppress(UsageError):
        record.parameters = effective(pipeline.flows.require(delivery.flow).flow, record.parameters)

    # Whoever removed a report has recorded, or will record, something newer.
    with suppress(NotFound):
        folder = claim.evidence if delivery.state == "quarantined" else delivery.folder
        if folder or delivery.state != "withdrawn":
            record.report = pipeline.work.report(delivery.flow, folder) if folder else None
            for count in _COUNTS:
                setattr(record, count, getattr(record.report, count, 0))
        if (
            claim.leads
            and ledger.catalogue
            and any(line.scope == "catalogue" for line in progress.reconciliation)
        ):
            record.catalogue_report = pipeline.work.report(delivery.flow, ledger.catalogue.folder)
    engines = {report.engine for report in (record.report, record.catalogue_report) if report}
    record.engine = "spark" if claim.on_spark or "spark" in engines else "duckdb"


def _announce(record: RunRecord | None) -> None:
    if record:
        fields = ("run_id", "flow", "status", "action", "source_file_name", "seconds", "error", *_COUNTS)
        _log_outcome({name: getattr(record, name) for name in fields})
        for anomaly in record.anomalies if record.status == "succeeded" else ():
            log_event(logging.INFO, "anomaly", record.run_id, record.flow, **anomaly.model_dump())


def _log_outcome(outcome: dict[str, Any]) -> None:
    """The failed-run alert queries this line."""
    level = logging.ERROR if outcome["status"] in ("failed", "quarantined") else logging.INFO
    log_event(level, "run_finished", **outcome)
