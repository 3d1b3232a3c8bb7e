from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from core.runs.anomalies import FEWEST_RUNS, find_anomalies
from core.runs.earlier import RUNS_COMPARED, Past
from core.transform.profiler import Profiler, profile_file
from tests.runs.world import csv


def compare(run, earlier):
    return find_anomalies(run, [Past.model_validate(other, from_attributes=True) for other in earlier])


@pytest.fixture
def feed(tmp_path):
    """Makes the runs of an ordinary feed, of about `size` rows, with any column replaced."""
    random = np.random.default_rng(8)
    made = SimpleNamespace(rows=0, days=0)

    def run(size, rejected=0.01, **changes):
        rows = int(size * random.lognormal(0, 0.25))
        columns = {
            "id": np.arange(made.rows, made.rows + rows),
            "day": np.full(rows, np.datetime64("2026-01-01") + made.days),
            "rating": random.normal(6.5, 1.2, rows).clip(1, 10).round(1),
            "year": (2025 - random.exponential(20, rows)).clip(1915).astype(int),
            "amount": random.lognormal(3, 1.5, rows),
            "quantity": random.geometric(0.5, rows),
            "refund": np.where(random.random(rows) < 0.03, random.lognormal(3, 1, rows), 0),
            "note": np.where(random.random(rows) < 0.4, None, "n"),
        }
        made.rows, made.days = made.rows + rows, made.days + int(random.choice([1, 1, 3]))
        columns |= {name: change(columns[name]) for name, change in changes.items()}
        pq.write_table(pa.table(columns), tmp_path / "rows.parquet")
        report = SimpleNamespace(profiles=[profile_file("rows", tmp_path / "rows.parquet")])
        return SimpleNamespace(rows_read=rows, rows_rejected=random.binomial(rows, rejected), report=report)

    return run


@pytest.mark.parametrize("size", [15, 60, 2000])
def test_ordinary_variation_is_quiet(feed, size):
    for _ in range(3):
        runs = [feed(size) for _ in range(20)]
        for n in range(FEWEST_RUNS, len(runs)):
            assert compare(runs[n], runs[:n][-RUNS_COMPARED:]) == []


def test_quiet_weekends_become_usual(feed):
    weeks = [feed(size) for size in [2000, 2000, 2000, 2000, 2000, 100, 100] * 2]
    assert compare(feed(100), weeks) == compare(feed(2000), weeks) == []


@pytest.mark.parametrize("earlier", [FEWEST_RUNS, RUNS_COMPARED])
@pytest.mark.parametrize(
    ("change", "found"),
    [
        ({"rating": lambda ratings: ratings / 2}, ("scale", "rating")),
        ({"rating": lambda ratings: ratings * 10}, ("scale", "rating")),
        ({"amount": lambda amounts: amounts * 100}, ("scale", "amount")),
        ({"year": lambda years: years - 130}, ("range", "year")),
        ({"year": lambda years: np.append(years[1:], 2099)}, ("range", "year")),
        ({"day": lambda days: days - 20_000}, ("range", "day")),
        ({"note": lambda notes: pa.nulls(len(notes), pa.string())}, ("nulls", "note")),
        ({"size": 30}, ("volume", None)),
        ({"size": 6000}, ("volume", None)),
        ({"rejected": 0.09}, ("rejects", None)),
    ],
)
def test_a_real_change_is_flagged(feed, earlier, change, found):
    usual = [feed(500) for _ in range(earlier)]
    assert [(a.kind, a.column) for a in compare(feed(**{"size": 500, **change}), usual)] == [found]


@pytest.mark.parametrize(
    "periods",
    [
        [20261229, 20261230, 20261231, 20270101],
        [202612, 202612, 202612, 202701],
        np.array(["2026-01-01"] * 3 + ["2026-04-01"], "datetime64[D]"),
    ],
)
def test_the_next_period_is_no_leap(feed, periods):
    *usual, new = (
        feed(200, day=lambda days, period=period: np.full(len(days), period)) for period in periods
    )
    assert compare(new, usual) == []


@pytest.mark.parametrize(("last", "found"), [(2014, []), (2009, []), (0, ["year"]), (2099, ["year"])])
def test_a_stray_year_is_flagged_in_a_feed_of_one_year_a_file(feed, last, found):
    def of(year, last):
        return feed(200, year=lambda years: [year] * (len(years) - 1) + [last])

    usual = [of(year, year) for year in range(2010, 2014)]
    assert [anomaly.column for anomaly in compare(of(2014, last), usual)] == found


def test_runs_are_compared_once_there_are_three_whose_rows_stand(world):
    def drop(name, scale):
        return world.drop(f"{name}.csv", csv(**{f"{name}{n}": (50 + n) * scale for n in range(20)}))

    assert [drop(name, 1).anomalies for name in "abc"] == [[], [], []]
    odd = drop("d", 10)
    (anomaly,) = odd.anomalies
    assert anomaly.message == (
        '"score" seems to be on another scale: 500 to 690, where earlier files had 50 to 69. '
        "Its median is 600, and was 60."
    )
    world.withdraw(odd)
    assert drop("e", 10).anomalies == [anomaly]


def test_a_damaged_earlier_record_is_passed_over(world):
    def drop(name, scale):
        return world.drop(f"{name}.csv", csv(**{f"{name}{n}": (50 + n) * scale for n in range(20)}))

    *_, last = (drop(name, 1) for name in "abcd")
    world.pipeline.state.write(f"runs/{last.run_id}.json", b"damaged")
    odd = drop("e", 10)
    assert (odd.status, [anomaly.kind for anomaly in odd.anomalies]) == ("succeeded", ["scale"])


def test_a_warm_process_reads_only_the_earlier_records_that_have_changed(world):
    def drop(name):
        return world.drop(f"{name}.csv", csv(**{f"{name}{n}": 50 + n for n in range(20)}))

    a, b, _, d = (drop(name) for name in "abcd")
    world.rerun(b, bonus=1000)
    world.calls.clear()
    drop("e")
    assert [f"state.read runs/{run.run_id}.json" in world.calls for run in (a, b, d)] == [False, True, True]


def test_the_small_sample_of_a_wide_file_raises_no_false_alarm():
    random = np.random.default_rng(3)

    def run():
        profiler = Profiler("rows")
        profiler.add(pa.table({f"c{n}": random.lognormal(3, 3, 3000) for n in range(1500)}))
        return SimpleNamespace(
            rows_read=3000, rows_rejected=0, report=SimpleNamespace(profiles=[profiler.profile()])
        )

    usual = [run() for _ in range(FEWEST_RUNS)]
    assert [anomaly for _ in range(5) for anomaly in compare(run(), usual)] == []


def test_earlier_runs_are_found_across_pages_of_the_history(world, monkeypatch):
    monkeypatch.setattr("core.runs.ledger.RUNS_IN_A_PAGE", 2)
    runs = [world.drop(f"{n}.csv", csv(**{f"k{n}": 1})) for n in range(5)]
    for place, run in enumerate(runs):
        found = [other.run_id for other in world.pipeline.history.before(run)]
        assert found == [other.run_id for other in reversed(runs[:place])]
