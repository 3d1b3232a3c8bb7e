"""Drift that shows only beside a flow's earlier runs."""

from collections.abc import Sequence

from core.runs.earlier import Past
from core.transform.results import Report, SourceReport


def with_retyped(report: Report, earlier: Sequence[Past]) -> Report:
    """An inferred column is retyped when the last file that had values in it gave it another type."""
    return report.model_copy(update={"sources": [_compared(source, earlier) for source in report.sources]})


def _compared(source: SourceReport, earlier: Sequence[Past]) -> SourceReport:
    waiting, retyped = {name.casefold(): name for name in source.inferred}, dict(source.retyped)
    pasts = (past for run in earlier if run.report for past in run.report.sources if past.name == source.name)
    while waiting and (past := next(pasts, None)):
        for spelt, before in past.inferred.items():
            if (name := waiting.pop(spelt.casefold(), None)) and source.inferred[name] != before:
                retyped[name] = f"{before} -> {source.inferred[name]}"
    return source.model_copy(update={"retyped": retyped})
