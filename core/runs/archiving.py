"""Moves a delivery's bytes: pinned on arrival, and out of staging once its outcome is safe."""

from contextlib import suppress

from core.errors import Outage
from core.runs import documents
from core.runs.intake import forget_own_folder
from core.runs.ledger import Claim, Container, Delivery, Ledger, Order
from core.runs.recording import Progress, record_outcome, record_start
from core.runs.sources import holds
from core.runs.wiring import Pipeline
from core.runs.work import work_path
from core.storage.store import Conflict, NotFound

_BESIDE_QUARANTINED = ("reason.txt", "rejected_rows.parquet", "json")


def pin(pipeline: Pipeline, order: Order) -> None:
    """Copy the very version that was claimed. Only this copy is read afterwards."""
    claim = pipeline.ledger(order.flow).claim_of(order)
    if not claim:
        return
    delivery, path = claim.delivery, claim.delivery.path_in("state")
    if delivery.path and delivery.state == "new" and not holds(pipeline.state, path, delivery):
        try:
            pipeline.state.copy_from(pipeline.staging, delivery.path, path, if_match=delivery.etag)
        except (NotFound, Conflict):
            if not holds(pipeline.state, path, delivery):
                _report_lost(pipeline, order)
                return
    record_start(pipeline, claim)


def _report_lost(pipeline: Pipeline, order: Order) -> None:
    def lose(ledger: Ledger) -> bool:
        claim = ledger.claim_of(order)
        if not claim or claim.decided:
            return False
        claim.decided, claim.delivery.state = True, "lost"
        claim.error = (
            f"staging/{claim.delivery.path} was overwritten or removed before this version of it could be "
            "read. Upload it again, under a name of its own, if its rows are wanted."
        )
        return True

    pipeline.update_ledger(order.flow, lose)


def needs_sinks(ledger: Ledger, order: Order) -> bool:
    own = ledger.claim_of(order)
    if not own:
        return False
    changed_nothing = (
        own.error or own.dry_run or (own.delivery.state == "withdrawn" and not own.delivery.folder)
    )
    return not changed_nothing or any(claim.unpublished for claim in ledger.batch(order))


def settle(pipeline: Pipeline, order: Order, progress: Progress) -> None:
    """The last step, taken only after both sinks have confirmed. Each part of it is safe to repeat."""
    ledger = pipeline.ledger(order.flow)
    own, batch = ledger.claim_of(order), ledger.batch(order)
    if not own or not own.decided:
        return
    held = min((sink.generation for sink in progress.sinks.values()), default=0)
    if any(claim.unpublished and claim.delivery.generation > held for claim in batch):
        raise Outage("The sinks have not confirmed this run's rows, so its file stays in staging.")
    for claim in batch:
        started = pipeline.clock.now()
        try:
            location = _file_away(pipeline, claim)
        except NotFound:
            if pipeline.ledger(order.flow).claims.get(claim.delivery.run_id) == claim:
                raise
            continue  # another attempt finished it and removed our source
        progress.timings["archive"] = pipeline.clock.since(started)
        record_outcome(pipeline, ledger, claim, progress, location)
    _close(pipeline, order, batch, held)


def _file_away(pipeline: Pipeline, claim: Claim) -> str | None:
    delivery = claim.delivery
    if not delivery.path or delivery.state == "lost":
        return None
    home: Container = "quarantine" if delivery.state == "quarantined" else "archive"
    store, path = pipeline.container(home), delivery.path_in(home)
    if not holds(store, path, delivery):
        store.copy_from(pipeline.container(claim.kept_in), delivery.path_in(claim.kept_in), path)
        if not holds(store, path, delivery):
            raise Outage(f"{store}/{path} is not a whole copy, so the file stays where it is.")
    if home == "quarantine":
        _explain(pipeline, claim)

    def newer(manifest: Delivery | None) -> Delivery | None:
        return None if manifest and manifest.revision >= delivery.revision else delivery

    documents.update(
        store, delivery.manifest_path, Delivery, newer, pipeline.clock, likely_new=claim.kept_in == "state"
    )
    if claim.kept_in == "state":
        # A corrected file may have landed under this name since we read it.
        with suppress(Conflict):
            pipeline.staging.delete(delivery.path, if_match=delivery.etag)
    if home == "archive" and claim.action not in ("drop", "run") and claim.kept_in != "archive":
        for leftover in [path, *(_beside(delivery, suffix) for suffix in _BESIDE_QUARANTINED)]:
            pipeline.quarantine.delete(leftover)
    return f"{home}/{path}"


def _explain(pipeline: Pipeline, claim: Claim) -> None:
    delivery, rows = claim.delivery, _beside(claim.delivery, "rejected_rows.parquet")
    pipeline.quarantine.write(_beside(delivery, "reason.txt"), f"{claim.error}\n".encode())
    if claim.evidence:
        rejected = work_path(delivery.flow, claim.evidence, "rejected_rows.parquet")
        pipeline.quarantine.copy_from(pipeline.state, rejected, rows)
    elif claim.action == "rerun":
        pipeline.quarantine.delete(rows)


def _close(pipeline: Pipeline, order: Order, batch: list[Claim], held: int) -> None:
    closed: list[Claim] = []
    unused: set[str] = set()

    def close(ledger: Ledger) -> bool:
        nonlocal closed, unused
        before = ledger.folders()
        closed = [claim for claim in batch if ledger.claims.get(claim.delivery.run_id) == claim]
        for claim in closed:
            del ledger.claims[claim.delivery.run_id]
        ledger.published = max(ledger.published, held)
        ledger.builds = {g: folder for g, folder in ledger.builds.items() if g >= ledger.published}
        unused = before - ledger.folders()
        return bool(closed)

    pipeline.update_ledger(order.flow, close)
    if not closed:
        return
    # From here on the run is finished, and whatever a failure leaves behind is the sweep's to remove.
    with suppress(Outage, NotFound):
        pipeline.work.discard(order.flow, unused)
        for claim in closed:
            delivery = claim.delivery
            if claim.kept_in == "state" and delivery.path:
                pipeline.work.delete([delivery.path_in("state")])
                forget_own_folder(pipeline, delivery.path)
            if claim.unpublished and delivery.state == "loaded":
                outputs = pipeline.work.report(order.flow, delivery.folder).outputs
                pipeline.work.delete(
                    work_path(order.flow, delivery.folder, o.sink.parquet_name) for o in outputs
                )


def _beside(delivery: Delivery, suffix: str) -> str:
    return f"{delivery.flow}/{delivery.run_id}.{suffix}"
