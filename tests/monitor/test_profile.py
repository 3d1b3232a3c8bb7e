import math
from datetime import date, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from core.transform.profile import Profile, roughly, shown
from core.transform.profiler import profile_file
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


@pytest.mark.parametrize("statistics", [True, False])
def test_text_is_found_in_whichever_row_group_has_it(profile, statistics):
    values = [None] * 2 + ["a"] * 2 + [None] * 6
    (column,) = profile(values, row_group_size=2, write_statistics=statistics).columns
    assert (column.nulls, column.top) == (8, [("a", 2)])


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
