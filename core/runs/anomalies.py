"""What is unusual about a run, beside the flow's earlier ones. A false alarm costs more than a near miss."""

import math
from collections.abc import Iterator, Sequence
from statistics import median

from core.runs.earlier import Past, Seen, seen_by_name
from core.runs.records import Anomaly, RunRecord
from core.transform.profile import Kind, Measures, roughly

FEWEST_RUNS = 3
FEWEST_VALUES = 10
MOST_ANOMALIES = 10

VOLUME_FACTOR = 3
VOLUME_ROWS = 50
SCALE_FACTOR = 1.6
NULL_POINTS = 0.3
MOVING_MARGIN = 20
MOVING_DAYS = 366
MOVING_SHARE = 0.001  # 20261231 is followed by 20270101, and 202612 by 202701
STANDARD_ERRORS = 4


def find_anomalies(record: RunRecord, earlier: Sequence[Past]) -> list[Anomaly]:
    if len(earlier) < FEWEST_RUNS or not record.report:
        return []
    found = [*_volume(record, earlier), *_rejects(record, earlier)]
    for profile in record.report.profiles:
        pasts = [
            t.seen for run in earlier if run.report for t in run.report.profiles if t.name == profile.name
        ]
        for name, now in seen_by_name(profile.columns, profile.rows).items():
            before = [past[name] for past in pasts if name in past]
            found += [
                Anomaly(kind=kind, table=profile.name, column=name, message=message)
                for kind, message in (
                    *_nulls(now, before),
                    *_values(now, before, profile.sample_size or profile.rows),
                )
            ]
    return found[:MOST_ANOMALIES]


def _usual(values: Sequence[float]) -> tuple[float, float]:
    """The lowest and highest, leaving out one freak at each end once there are runs to spare."""
    ordered = sorted(values)
    return (ordered[1], ordered[-2]) if len(ordered) >= 10 else (ordered[0], ordered[-1])


def _between(low: str, high: str) -> str:
    return low if low == high else f"{low} to {high}"


def _volume(run: RunRecord, earlier: Sequence[Past]) -> Iterator[Anomaly]:
    fewest, most = _usual([other.rows_read for other in earlier])
    # A feed that already swings widely gets that much more room.
    factor = VOLUME_FACTOR * math.sqrt(most / max(fewest, 1)) or VOLUME_FACTOR
    rows = run.rows_read
    if rows > max(most * factor, most + VOLUME_ROWS) or rows < min(fewest / factor, fewest - VOLUME_ROWS):
        usual = _between(f"{fewest:,}", f"{most:,}")
        yield Anomaly(kind="volume", message=f"Rows read: {rows:,}, where earlier files had {usual}.")


def _rejects(run: RunRecord, earlier: Sequence[Past]) -> Iterator[Anomaly]:
    _, most = _usual([other.rows_rejected / max(other.rows_read, 1) for other in earlier])
    # Small files may have had no rejects by luck.
    likely = max(most, 2 / max(sum(other.rows_read for other in earlier), 1))
    if run.rows_rejected > _by_chance(run.rows_read, likely) and (
        (share := run.rows_rejected / run.rows_read) > max(2 * most, most + 0.02)
    ):
        message = f"{share:.1%} of the rows were rejected, where earlier files had at most {most:.1%}."
        yield Anomaly(kind="rejects", message=message)


def _by_chance(rows: int, share: float) -> float:
    """The most rows that luck would give, if each had this chance."""
    return rows * share + STANDARD_ERRORS * math.sqrt(rows * share * max(1 - share, 0)) + 2


def _nulls(now: Seen, before: Sequence[Seen]) -> Iterator[tuple[str, str]]:
    if now.rows < FEWEST_VALUES or now.column.nulls <= NULL_POINTS * now.rows:
        return
    shares = [seen.column.nulls / seen.rows for seen in before if seen.rows >= FEWEST_VALUES]
    if len(shares) < FEWEST_RUNS:
        return
    share, (_, most) = now.column.nulls / now.rows, _usual(shares)
    if share > most + NULL_POINTS and now.column.nulls > _by_chance(now.rows, most):
        name = now.column.name
        yield (
            "nulls",
            f'"{name}" is null in {share:.0%} of the rows, where earlier files had at most {most:.0%}.',
        )


def _values(now: Seen, before: Sequence[Seen], sample_size: int) -> Iterator[tuple[str, str]]:
    name, kind, new = now.column.name, now.column.kind, now.column.spread
    if kind == "text" or not new:
        return
    alike = [seen for seen in before if seen.values >= FEWEST_VALUES and seen.column.kind == kind]
    old = [seen.column.spread for seen in alike if seen.column.spread]
    if len(old) < FEWEST_RUNS:
        return
    least, most = _usual([s.least for s in old])[0], _usual([s.most for s in old])[1]
    low, high = _usual([s.median for s in old])
    bulk = median(s.p95 - s.p5 for s in old)

    def span(start: float, end: float) -> str:
        return _between(roughly(kind, start), roughly(kind, end))

    def ranges() -> str:
        return f"{span(new.least, new.most)}, where earlier files had {span(least, most)}"

    far = False
    enough = now.values >= FEWEST_VALUES
    if high - low >= bulk / 2:
        # Ids and dates move on from file to file, so only a leap says anything.
        leap = _leap(kind, least, most)
        # Where every file had sharp ends, as one of a single year has, a few stray values count too.
        sharp = low < high and all(max(s.p5 - s.least, s.most - s.p95) <= bulk / 2 for s in old)
        judged = (new.least, new.most) if sharp else (new.median,)
        far = enough and not all(least - leap <= value <= most + leap for value in judged)
    elif (
        enough
        and kind in ("whole", "number")
        and _is_rescaled(new, min(now.values, sample_size), old, low, high)
    ):
        middle = f"Its median is {roughly(kind, new.median)}, and was {span(low, high)}"
        yield "scale", f'"{name}" seems to be on another scale: {ranges()}. {middle}.'
    elif enough and not least <= new.median <= most:
        far = True
    elif (new.least < least or new.most > most) and sum(seen.values for seen in alike) >= 10 * FEWEST_VALUES:
        below, above = median(s.p5 for s in old) - least, most - median(s.p95 for s in old)
        far = _is_stray(least - new.least, below, bulk) or _is_stray(new.most - most, above, bulk)
    if far:
        yield "range", f'"{name}" is far outside the usual: {ranges()}.'


def _leap(kind: Kind, least: float, most: float) -> float:
    """A column that names a period stands still for many files, and then steps to the next one."""
    step = MOVING_DAYS if kind in ("date", "timestamp") else MOVING_SHARE * abs(most)
    return max(MOVING_MARGIN * max(most - least, 1), step)


def _is_rescaled(new: Measures, values: int, old: Sequence[Measures], low: float, high: float) -> bool:
    """The middle and the top have both moved by a factor, and by more than a small sample's luck.

    `low` and `high` are the usual medians.
    """
    if low <= new.median <= high:
        return False
    low_top, high_top = _usual([s.p95 for s in old])
    shrunk = new.median * SCALE_FACTOR < low and new.p95 * SCALE_FACTOR < low_top
    grown = new.median > high * SCALE_FACTOR and new.p95 > high_top * SCALE_FACTOR
    # The standard error of a median is about the interquartile range over the root of the count.
    error = max(new.p75 - new.p25, median(s.p75 - s.p25 for s in old)) / math.sqrt(values)
    moved = abs(new.median - median(s.median for s in old))
    return min(low, new.median) > 0 and (shrunk or grown) and moved > STANDARD_ERRORS * error


def _is_stray(beyond: float, tail: float, bulk: float) -> bool:
    """A column with a long tail, as amounts have, sets a new record now and then."""
    return tail <= bulk / 2 and beyond > bulk + 5 * tail
