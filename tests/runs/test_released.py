"""Each archive in `released` is the home that a release left after `dropflow run samples/movies.csv`."""

import json
import tarfile
from pathlib import Path

import pytest

from tests.monitor.test_pages import text
from tests.runs.world import World


@pytest.fixture(params=sorted(Path(__file__).with_name("released").iterdir()), ids=lambda file: file.name)
def world(request, tmp_path):
    with tarfile.open(request.param) as home:
        for file in filter(tarfile.TarInfo.isfile, home):
            (place := tmp_path / "home" / file.name).parent.mkdir(parents=True, exist_ok=True)
            place.write_bytes(home.extractfile(file).read())
    return World(tmp_path, "movies")


def holds(now, stored):
    """Whether all that was stored is still there, beside any newer fields."""
    if isinstance(stored, dict):
        return all(key in now and holds(now[key], value) for key, value in stored.items())
    if isinstance(stored, list):
        return len(now) == len(stored) and all(map(holds, now, stored))
    return now == stored


def test_its_run_record_opens_whole(world):
    (run,) = world.pipeline.history.summaries()
    stored = json.loads(world.pipeline.state.read(f"runs/{run.run_id}.json")[0])
    assert holds(json.loads(world.record(run).as_json()), stored)
    assert "11 rows and 6 columns" in text(world, f"/api/monitor/{run.run_id}")


def test_its_catalogue_takes_a_new_file_and_gives_up_the_old_one(world):
    def movies():
        return len(world.execute("SELECT * FROM movie_rankings")), len(world.lake("movie_rankings"))

    (old,) = world.pipeline.history.summaries()
    new = world.drop(
        "new.csv", b"movie_id,title,genres,year,rating\nn1,Early,Drama,1931,7\nn2,Late,War,2001,6\n"
    )
    assert (new.status, movies()) == ("succeeded", (8, 5))
    assert [past.rows_read for past in world.pipeline.earlier.runs_before(new)] == [13]
    assert (world.withdraw(old).status, movies()) == ("withdrawn", (1, 1))
