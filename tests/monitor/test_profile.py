import math
import random
from collections import Counter
from datetime import date, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from core.transform.profile import Profile, roughly, shown
from core.transform.profiler import TEXT_BYTES, Profiler, profile_file
from core.web.monitor.charts import histogram
from tests.runs.world import csv


@pytest.fixture
def profile(tmp_path):
    def of(values, **options):
        pq.write_table(pa.table({"a.b": values}), tmp_path / "rows.parquet", **options)
        made = profile_file("rows", tmp_path / "rows.parquet")
        return Profile.model_validate_json(made.model_dump_json())

    return of


def test_a_small_file_is_profiled_exactly(profile):
    found = profile([3, None, 1, 3, 5, 3, 1, None])
    (column,) = found.columns
    assert (found.rows, found.estimated, column.nulls, column.distinct) == (8, False, 2, 3)
    assert column.top == [("3", 3), ("1", 2)]
    assert (column.spread.least, column.spread.median, column.spread.most) == (1, 3, 5)
    assert column.spread.bins == [2, 0, 3, 0, 1]


@pytest.mark.parametrize(
    ("values", "kind", "ends"),
    [
        ([Decimal("1.50"), Decimal("-2.25")], "number", ["-2.25", "1.5"]),
        ([date(1969, 7, 20), date(9999, 12, 31)], "date", ["1969-07-20", "9999-12-31"]),
        ([datetime(2020, 1, 2, 3, 4, 5)], "timestamp", ["2020-01-02 03:04:05"] * 2),
        (["é", "four", ""], "text", ["0", "4"]),
        ([math.nan, math.inf, 2.0, -1.0], "number", ["-1", "2"]),
        ([-1.7e308, 1.7e308], "number", ["-1.7e+308", "1.7e+308"]),
        ([-(2**63), 2**63 - 1], "whole", ["-9.22337e+18", "9.22337e+18"]),
        ([4_000_000_000_000_001, 7], "whole", ["7", "4000000000000001"]),
        ([Decimal("1234567890.12"), Decimal("0.10")], "number", ["0.1", "1234567890.12"]),
        (pa.array([200, None, 3], pa.uint8()), "whole", ["3", "200"]),
        ([None, date(2001, 2, 3), date(1901, 2, 3)], "date", ["1901-02-03", "2001-02-03"]),
        ([None, Decimal("7.5")], "number", ["7.5", "7.5"]),
        (pa.array([0.1, 2.1], pa.float32()), "number", ["0.1", "2.1"]),
    ],
)
def test_each_type_has_its_range_and_a_histogram(profile, values, kind, ends):
    (column,) = profile(values).columns
    assert [column.kind, shown(kind, column.spread.least), shown(kind, column.spread.most)] == [kind, *ends]
    assert max(bar.height for _, bar in histogram(kind, column.spread)) == 100


@pytest.mark.parametrize(
    ("values", "nulls"),
    [
        ([[1, None], None, []], 1),
        ([{"x": None}, None], 1),
        ([True, None], 1),
        ([math.nan], 0),
        (pa.array([None, None], pa.string()), 2),
        (pa.array([], pa.int32()), 0),
        (pa.array([None], pa.int32()), 1),
        (pa.array([None], pa.decimal128(9, 2)), 1),
    ],
)
def test_a_column_with_no_range_still_has_its_nulls(profile, values, nulls):
    (column,) = profile(values).columns
    assert (column.nulls, column.spread) == (nulls, None)


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (Decimal("0E-10"), "0.0000000000"),
        (datetime(2020, 1, 2, 3, 4, 10), "2020-01-02 03:04:10"),
        (datetime(2020, 1, 2, 3, 4, 10, 500), "2020-01-02 03:04:10.000500"),
    ],
)
def test_top_values_are_spelt_as_people_write_them(profile, value, text):
    assert profile([value] * 2).columns[0].top == [(text, 2)]


def test_a_computed_fraction_is_cut_short_but_an_amount_keeps_its_cents():
    assert [roughly("number", value) for value in (20 / 3, 1234567.891)] == ["6.66667", "1234567.89"]


def test_a_large_sorted_file_has_an_exact_range_and_close_estimates(profile):
    found = profile([None] * 7 + list(range(200_000)), row_group_size=30_000)
    (column,) = found.columns
    assert (found.estimated, column.nulls, column.top) == (True, 7, [])
    assert (column.spread.least, column.spread.most) == (0, 199_999)
    assert column.distinct == pytest.approx(200_000, rel=0.05)
    assert column.spread.bins == pytest.approx([200_000 / 24] * 24, rel=0.15)


def test_a_sparse_column_of_a_large_file_keeps_all_its_values(profile):
    values = [None] * 70_000 + ["a", "b", "a"] + [None] * 130_000
    (column,) = profile(values, row_group_size=30_000).columns
    assert (column.nulls, column.distinct, column.top) == (200_000, 2, [("a", 2)])


def test_every_row_group_has_its_share_of_the_sample(profile):
    values = [letter for letter in "abcde" for _ in range(40_000)]
    (column,) = profile(values, row_group_size=25_000).columns
    assert dict(column.top) == pytest.approx(dict.fromkeys("abcde", 40_000), rel=0.08)


def test_the_range_of_a_large_file_is_exact_beside_values_that_are_not_finite(profile):
    spread = profile([math.inf, math.nan, -7.5, 99.0, -math.inf] + [1.0] * 200_000).columns[0].spread
    assert (spread.least, spread.median, spread.most) == (-7.5, 1, 99)


@pytest.mark.parametrize("blanks", [0, 50_000])
def test_long_text_is_not_all_held_in_memory(blanks):
    profiler, before = Profiler("rows"), pa.total_allocated_bytes()
    for group in range(10):
        profiler.add(pa.table({"text": [f"{group}" * 20_000] * 1000 + [None] * blanks}))
    assert pa.total_allocated_bytes() - before < 5 * TEXT_BYTES
    found = profiler.profile()
    assert (found.estimated, found.columns[0].distinct, found.columns[0].spread.most) == (True, 10, 20_000)


@pytest.mark.parametrize("large", ["x" * 200_000, b"x" * 200_000], ids=["text", "binary"])
def test_a_large_column_leaves_the_others_exact(large):
    profiler = Profiler("rows")
    profiler.add(
        pa.table(
            {"large": [large] * 300, "code": [f"c{n % 100}" for n in range(300)], "on": [True, False] * 150}
        )
    )
    _, code, on = profiler.profile().columns
    assert (code.distinct, on.top) == (100, [("true", 150), ("false", 150)])


@pytest.mark.parametrize(
    ("values", "top"),
    [
        ([-0.0, 0.0, 1.5], "0"),
        ([-0.0, 0.0, math.nan], "0"),
        ([math.inf, math.inf, -math.inf], "inf"),
        ([2**53, 2**53 + 1, 2**53 + 1], "9007199254740993"),
        ([2**52 + 1, 2**52 + 1, -5], "4503599627370497"),
        (pa.array([0.1, 0.1, 3e38], pa.float32()), "0.1"),
        (pa.array([0.1, 0.1, 2], pa.float32()), "0.1"),
    ],
)
def test_numbers_are_told_apart_exactly(profile, values, top):
    (column,) = profile(values).columns
    assert (column.distinct, column.top) == (2, [(top, 2)])


@pytest.mark.parametrize("part", ["ends_of", "summarise"])
def test_a_run_outlives_its_profile(world, monkeypatch, caplog, part):
    def fail(*_):
        raise MemoryError

    monkeypatch.setattr(f"core.transform.profiler.{part}", fail)
    run = world.drop("a.csv", csv(a=1))
    assert (run.status, run.report.profiles, world.holds()) == ("succeeded", [], {"a": 1})
    assert 'Step "all" has no profile: MemoryError' in caplog.text


@pytest.mark.parametrize("seed", range(5))
def test_columns_that_share_a_type_are_each_counted_on_their_own(seed):
    draw = random.Random(seed)

    def values(make):
        blank, most = draw.choice([0, 0.5, 0.98, 1]), draw.choice([1, 3, 30, 10**6])
        return [None if draw.random() < blank else make(draw.randrange(most)) for _ in range(150)]

    kinds = [(int, pa.int64()), (str, pa.string()), (lambda n: n + 0.25, pa.float64())] * 15
    table = pa.table({f"c{n}": pa.array(values(make), type_) for n, (make, type_) in enumerate(kinds)})
    profiler = Profiler("rows")
    for start in (0, 50, 100):
        profiler.add(table.slice(start, 50))
    for column, listed in zip(profiler.profile().columns, table.to_pydict().values(), strict=True):
        counts = Counter(value for value in listed if value is not None)
        assert (column.nulls, column.distinct or 0) == (listed.count(None), len(counts))
        assert [rows for _, rows in column.top] == [rows for _, rows in counts.most_common(5) if rows > 1]
        assert set(column.top) <= {(str(value), rows) for value, rows in counts.items()}
        if counts:
            measures = sorted(len(v) if column.kind == "text" else v for v in counts.elements())
            spread, middle = column.spread, measures[round((len(measures) - 1) / 2)]
            assert (spread.least, spread.median, spread.most) == (measures[0], middle, measures[-1])
            assert sum(spread.bins) == len(measures)


def test_top_values_of_a_large_file_are_scaled_up(profile):
    (column,) = profile(["a", "a", "a", "b"] * 50_000, row_group_size=30_000).columns
    assert column.distinct == 2
    assert dict(column.top) == pytest.approx({"a": 150_000, "b": 50_000}, rel=0.05)


@pytest.mark.parametrize(("flow", "steps"), [("scores", ["all"]), ("events", ["table", "folder"])])
def test_a_run_profiles_its_own_file(world, flow, steps):
    world.flow = flow
    world.drop("first.csv", csv(z=900))
    profiles = world.drop("second.csv", csv(a=1, b=20)).report.profiles
    assert [profile.name for profile in profiles] == steps
    for profile in profiles:
        assert [column.name for column in profile.columns] == ["id", "score"]
        assert (profile.rows, profile.columns[1].spread.most) == (2, 20)


def test_rows_seen_on_their_way_give_the_profile_of_the_file_written(world):
    world.deploy("""
steps:
  - source: file
    columns: {id: string, score: integer}
  - derive: more
    columns:
      amount: toDecimal(score, 10, 2)
      share: toFloat(score / 10)
      day: addDays(toDate('2026-01-01'), score)
      moment: toTimestamp(toLong(score) * 1000)
      high: score > 5
      parts: array(id)
      nothing: toString(null())
  - {sink: all, from: more}
  - {filter: none, from: more, where: score < 0}
  - {sink: empty, from: none}
""")
    seen, empty = world.drop("a.csv", csv(a=1, b=20, c=20, d="")).report.profiles
    (file,) = (world.home / "lake" / "all").rglob("*.parquet")
    assert seen == profile_file("all", file)
    assert (empty.rows, [c.name for c in empty.columns]) == (0, [c.name for c in seen.columns])
