"""What a file's rows look like, column by column. Run records store these models."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Literal

from pydantic import BaseModel, ConfigDict

Kind = Literal["whole", "number", "date", "timestamp", "text", "boolean", "other"]


# These four are not models, because a wide file has thousands of them to make and to read back.
@dataclass(slots=True)
class Measures:
    """Of a column's finite numbers, its days since 1970, or the lengths of its text."""

    least: float
    p5: float
    p25: float
    median: float
    p75: float
    p95: float
    most: float


@dataclass(slots=True)
class Spread(Measures):
    bins: list[int]  # rows in equal steps from `least` to `most`


@dataclass(slots=True)
class Outline:
    """As much of a column as later runs are compared with."""

    name: str
    kind: Kind
    nulls: int
    spread: Measures | None = None


@dataclass(slots=True)
class ColumnProfile(Outline):
    spread: Spread | None = None
    distinct: int | None = None
    top: list[tuple[str, int]] = field(default_factory=list)  # only values that repeat


class Profile(BaseModel):
    model_config = ConfigDict(defer_build=True)

    name: str  # of the step whose rows these are
    rows: int
    estimated: bool  # distinct values, top values, quantiles, bins and text lengths are from a sample
    sample_size: int | None = None  # about how many values of a number column are sampled
    columns: list[ColumnProfile]


def shown(kind: Kind, measure: float) -> str:
    """One of a `Spread`'s measures, as the column would spell it."""
    if kind in ("date", "timestamp"):
        try:
            moment = datetime(1970, 1, 1) + timedelta(seconds=round(measure * 86400))
        except OverflowError:
            return "after 9999" if measure > 0 else "before year 1"
        return moment.date().isoformat() if kind == "date" else moment.isoformat(" ")
    if kind != "number" and abs(measure) < 2**53:
        return f"{measure:.0f}"
    return f"{measure:.15g}" if abs(measure) < 1e15 else f"{measure:.6g}"


def roughly(kind: Kind, measure: float) -> str:
    """As `shown`, with a fraction cut to six significant digits or to two places."""
    if kind == "number":
        measure = round(measure, 2) if abs(measure) >= 1000 else float(f"{measure:.6g}")
    return shown(kind, measure)
