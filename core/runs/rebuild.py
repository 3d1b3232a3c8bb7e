"""Computes every output again from the archive."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from core.errors import BadFile
from core.flow.output import Output
from core.runs import documents
from core.runs.attempt import Attempt
from core.runs.generation import Generation, current_delivery, decide
from core.runs.ledger import Catalogue, Change, Claim, Delivery, Ledger, Loaded
from core.runs.parameters import effective
from core.runs.sources import holds

if TYPE_CHECKING:
    from core.transform.engine import DuckDB


def rebuild(attempt: Attempt, ledger: Ledger) -> Ledger:
    claim = attempt.claim
    manifests = _manifests(attempt) if claim.take_over else []
    if claim.take_over and not (manifests or ledger.loaded):
        raise BadFile(
            f'{attempt.pipeline.archive} holds no file of flow "{attempt.order.flow}", so taking over would '
            "only empty the sinks. Check --home and DROPFLOW_STORAGE, or restore the archive."
        )
    accepted = [manifest for manifest in manifests if manifest.state == "loaded"]
    # A ledger begun after the loss knows less about the catalogue than the archive does.
    fixed = max(accepted, key=lambda m: m.revision).catalogue if accepted else ledger.parameters
    newest = current_delivery(attempt, ledger, ledger.loaded[-1].run_id).delivery if ledger.loaded else None
    parameters = effective(attempt.flow, newest.parameters if newest else None, fixed, claim.parameters)
    new_id = attempt.pipeline.clock.token()

    def restate_all(latest: Ledger, _: Claim) -> None:
        latest.refill_at = latest.generation
        if claim.take_over:
            # A new id, because the sinks may be ahead of a ledger that came back from a backup.
            latest.id, latest.taken_over_at = new_id, latest.generation
            _recover(attempt, latest)

    generation = Generation(attempt, ledger, restate_all, parameters, overrides=claim.parameters)
    if not claim.dry_run:
        return generation.commit()

    after = ledger.model_copy(deep=True)
    catalogue = generation.trial(after)
    changes = [
        *_catalogue_changes(attempt, ledger.catalogue, catalogue),
        *_file_changes(attempt, ledger, after),
    ]

    def note(_: Ledger, own: Claim) -> None:
        own.changes = changes

    return decide(attempt, note)


def _manifests(attempt: Attempt) -> list[Delivery]:
    archive = attempt.pipeline.archive
    paths = [file.path for file in archive.list(f"{attempt.order.flow}/") if file.path.count("/") == 1]
    found = (documents.read(archive, path, Delivery) for path in paths if path.endswith(".json"))
    return [manifest for manifest in found if manifest]


def _recover(attempt: Attempt, ledger: Ledger) -> None:
    """Make the ledger agree with the archive, except for runs that are still open."""
    parts, manifests = {part.run_id: part for part in ledger.loaded}, _manifests(attempt)
    for manifest in manifests:
        if manifest.run_id in ledger.claims:
            continue
        if manifest.state == "loaded":
            parts.setdefault(manifest.run_id, Loaded.of(manifest, fingerprint=""))
        else:
            parts.pop(manifest.run_id, None)
            _record_again(attempt, ledger, manifest)
    for manifest in manifests:
        if twin := parts.get(manifest.duplicate_of or ""):
            twin.precedence = max(twin.precedence, manifest.precedence_for_twin)
    ledger.loaded = sorted(parts.values(), key=lambda part: part.precedence)


def _record_again(attempt: Attempt, ledger: Ledger, manifest: Delivery) -> None:
    """A withdrawn file or a duplicate gets its run record back, so that it can be found and rerun."""
    if holds(attempt.pipeline.archive, manifest.path_in("archive"), manifest):
        ticket, since = attempt.order.ticket, attempt.claim.since
        ledger.open(
            Claim(
                delivery=manifest,
                action="rebuild",
                ticket=ticket,
                since=since,
                kept_in="archive",
                decided=True,
            )
        )


def _outputs(attempt: Attempt, folder: str) -> dict[tuple[str, str], Output]:
    outputs = attempt.pipeline.work.report(attempt.order.flow, folder).outputs
    return {(output.sink.output_name, output.sink.to): output for output in outputs}


def _catalogue_changes(attempt: Attempt, old: Catalogue | None, new: Catalogue | None) -> list[Change]:
    from core.transform.stages import ask

    if not new:
        return []
    before = _outputs(attempt, old.folder) if old else {}
    changes = []
    for (name, to), output in _outputs(attempt, new.folder).items():
        earlier, same = before.get((name, to)), 0
        if old and earlier and [c.name for c in earlier.columns] == [c.name for c in output.columns]:
            spark, files = attempt.reach(
                [(old.folder, earlier.sink.parquet_name), (new.folder, output.sink.parquet_name)]
            )
            same = ask(spark, partial(_shared, files))
        held = earlier.rows if earlier else 0
        changes.append(
            Change(
                output=name,
                to=to,
                rows_before=held,
                rows_after=output.rows,
                rows_in=output.rows - same,
                rows_out=held - same,
            )
        )
    return changes


def _shared(files: list[Path], db: "DuckDB") -> int:
    sides = (f"SELECT COLUMNS(*)::VARCHAR FROM {db.parquet([file])}" for file in files)
    return int(db.rows(f"SELECT count(*) FROM ({' INTERSECT ALL '.join(sides)})")[0][0])


def _file_changes(attempt: Attempt, before: Ledger, after: Ledger) -> list[Change]:
    """Each file's own outputs are not kept once published, so only their counts can be compared."""
    changes: dict[tuple[str, str], Change] = {}
    for ledger in before, after:
        for part in ledger.loaded:
            for (name, to), output in _outputs(attempt, part.folder).items():
                change = changes.setdefault(
                    (name, to), Change(output=name, to=to, rows_before=0, rows_after=0)
                )
                if ledger is before:
                    change.rows_before += output.rows
                else:
                    change.rows_after += output.rows
    return list(changes.values())
