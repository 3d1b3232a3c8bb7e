"""Brings one sink up to date with the ledger."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

from core.errors import Outage, Refused
from core.flow.output import Output
from core.runs.documents import Fields
from core.runs.ledger import Claim, Ledger, Order
from core.runs.records import Reconciled, SinkState
from core.runs.wiring import Pipeline
from core.runs.work import release
from core.sinks.contract import CATALOGUE, Parquet, Publication
from core.storage.store import NotFound


class Written(Fields):
    sink: SinkState
    reconciliation: list[Reconciled] = []  # the catalogue's outputs, and those of the order's own file


def publish(pipeline: Pipeline, order: Order, kind: str) -> Written:
    ledger = pipeline.ledger(order.flow)
    while True:
        try:
            with pipeline.work.scratch() as scratch:
                return _Publisher(pipeline, order, kind, ledger, scratch).publish()
        except Exception:
            # A later run may have cleaned up this generation's files. Then its own will do.
            seen, ledger = ledger, pipeline.ledger(order.flow)
            if (ledger.generation, ledger.batch(order)) == (seen.generation, seen.batch(order)):
                raise


@dataclass(frozen=True)
class _Publisher:
    pipeline: Pipeline
    order: Order
    kind: str
    ledger: Ledger
    scratch: Path

    def publish(self) -> Written:
        lines: list[Reconciled] = []
        own = self.ledger.claim_of(self.order)
        if own and own.decided:
            lines += self._catalogue()
            if self._taking_over:
                self._withdraw_unknown()
            for claim in self._claims(own):
                published = self._file(claim)
                release(self.scratch, claim.delivery.folder)
                lines += published if claim is own else []
        sent = sum(line.sent for line in lines)
        state = SinkState(
            state="written" if sent else "unchanged" if lines else "unused",
            rows=sum(line.expected for line in lines),
            sent=sent,
            generation=self.ledger.generation,
        )
        return Written(sink=state, reconciliation=lines)

    @cached_property
    def _taking_over(self) -> bool:
        ledger = self.ledger
        return ledger.published < ledger.taken_over_at or any(
            c.take_over and not (c.error or c.dry_run) for c in ledger.batch(self.order)
        )

    def _claims(self, own: Claim) -> Iterator[Claim]:
        # A duplicate may leave staging only when the rows that it repeats have arrived.
        twin = self.ledger.claims.get(own.delivery.duplicate_of or "")
        giving_way = (claim for claim in self.ledger.claims.values() if claim.gives_way)
        claims = {c.delivery.run_id: c for c in [*giving_way, twin, *self.ledger.batch(self.order)] if c}
        return (claim for claim in claims.values() if claim.unpublished)

    def _withdraw_unknown(self) -> None:
        """Take out what the lost ledger published and never archived, which no request could reach now."""
        ledger, flow = self.ledger, self.order.flow
        if not (outputs := self._outputs(ledger.loaded[-1].folder) if ledger.loaded else []):
            return
        held = self.pipeline.destination(self.kind, ledger.parameters or {}).deliveries(flow, outputs)
        known = {part.run_id for part in ledger.loaded} | {
            r for r, c in ledger.claims.items() if c.unpublished
        }
        for run_id in sorted(held - known):
            # At the take-over's generation, so that it loses if the file has been loaded since.
            withdrawal = Publication(
                flow,
                ledger.id,
                run_id,
                ledger.taken_over_at,
                outputs,
                lambda *_: None,
                withdrawn=True,
                take_over=True,
            )
            self._send("", withdrawal)

    def _catalogue(self) -> list[Reconciled]:
        ledger = self.ledger
        if not ledger.catalogue:
            return []
        generation = ledger.catalogue.generation
        return self._send(
            ledger.catalogue.folder,
            Publication(
                self.order.flow,
                ledger.id,
                CATALOGUE,
                generation,
                self._outputs(ledger.catalogue.folder),
                lambda asked, output: self._rows(ledger.builds, generation, asked, output),
                refill=ledger.published < ledger.refill_at,
                take_over=self._taking_over,
            ),
        )

    def _file(self, claim: Claim) -> list[Reconciled]:
        delivery = claim.delivery
        folders = {delivery.generation: delivery.folder}
        withdrawn, part = delivery.state != "loaded", self.ledger.part(delivery.run_id)
        return self._send(
            delivery.folder,
            Publication(
                self.order.flow,
                self.ledger.id,
                delivery.run_id,
                delivery.generation,
                self._outputs(delivery.folder),
                lambda asked, output: (
                    None if withdrawn else self._rows(folders, delivery.generation, asked, output)
                ),
                precedence=(part or delivery).precedence,
                withdrawn=withdrawn,
                refill=claim.refill,
                take_over=self._taking_over,
            ),
        )

    def _send(self, folder: str, publication: Publication) -> list[Reconciled]:
        if not publication.outputs:
            return []
        cluster = self.pipeline.cluster
        if cluster and self.kind == "lake" and not publication.withdrawn and self._is_sparks(folder):
            receipt = cluster.publish_to_lake(publication, folder)
        else:
            receipt = self.pipeline.destination(self.kind, self.ledger.parameters or {}).publish(publication)
        scope: Literal["file", "catalogue"] = "catalogue" if publication.scope == CATALOGUE else "file"
        current = receipt.generation == publication.generation
        if not current and receipt.generation > self.pipeline.ledger(self.order.flow).generation:
            raise Refused(
                f"It holds generation {receipt.generation}, which the ledger has not reached: "
                "was the ledger restored from a backup? `dropflow rebuild --take-over` brings them together."
            )
        lines = []
        for output in publication.outputs:
            name = output.sink.output_name
            expected = 0 if publication.withdrawn else output.rows
            held = receipt.held.get(name) if current else None
            if scope == "catalogue" and held not in (None, expected):
                raise Refused(
                    f'"{name}" holds {held:,} rows where the flow made {expected:,}: '
                    "something else has changed it. `dropflow rebuild` refills it."
                )
            sent = receipt.sent.get(name, 0)
            lines.append(
                Reconciled(output=name, to=self.kind, scope=scope, expected=expected, held=held, sent=sent)
            )
        return lines

    def _outputs(self, folder: str) -> list[Output]:
        return [
            o for o in self.pipeline.work.report(self.order.flow, folder).outputs if o.sink.to == self.kind
        ]

    def _is_sparks(self, folder: str) -> bool:
        """What a cluster made may not fit this machine's disk."""
        return self.pipeline.work.report(self.order.flow, folder).engine == "spark"

    def _rows(self, folders: Mapping[int, str], needed: int, asked: int, output: Output) -> "Parquet | None":
        if asked not in folders:
            return None
        work, file = self.pipeline.work, (self.order.flow, folders[asked], output.sink.parquet_name)
        try:
            if self.pipeline.cluster and self.kind == "sql" and self._is_sparks(folders[asked]):
                return work.in_place(*file)
            return work.fetch(*file, self.scratch)
        except NotFound as error:
            if asked == needed:
                raise Outage(f"{error} `dropflow rebuild` makes it again.") from None
            return None
