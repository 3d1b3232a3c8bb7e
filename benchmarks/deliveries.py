"""The cases that take files through the movie flow, from staging to the archive."""

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks.agree import check_agreement
from benchmarks.case import PEERS, PRODUCT, Case, Round, Timings
from benchmarks.catalogue import check_tables, save_outputs
from benchmarks.data import generated
from benchmarks.measure import DROPFLOW, Failed, Timing, measure, started
from core.storage.open import open_container
from tests.servers.azurite import Azurite, azurite_program
from tests.servers.postgres import Postgres

INSTANCE = {"DROPFLOW_MEMORY": "1GB"}  # as infra/ deploys a 2 GB instance, which has one core
SMALL_DROP_ROWS = 10
FILES_A_COMMAND = 100  # Windows limits the length of a command


@contextmanager
def _database(postgres: bool) -> Iterator[str | None]:
    """Each program gets a server of its own, so that none pays for another's checkpoint."""
    if postgres:
        with Postgres(durable=True) as server:
            yield server.new_database()
    else:
        yield None


@contextmanager
def _blob_account() -> Iterator[str]:
    if not azurite_program():
        raise Failed("Azurite is not installed. `make test` installs it.")
    with Azurite() as server:
        yield server.new_account()


def succeeded(printed: str) -> list[dict[str, Any]]:
    records = [json.loads(line) for line in printed.splitlines()]
    if not records or any(record["status"] != "succeeded" for record in records):
        raise Failed(f"A run did not succeed.\n{printed}")
    return records


def _run(home: Path, odbc: str | None, *files: Path, cores: int | None = None, **settings: str) -> Timing:
    settings |= {"DROPFLOW_SQL": odbc} if odbc else {}
    # With a storage account, nothing in the home is meant to last.
    scratch = home if "DROPFLOW_STORAGE" in settings else home / ".scratch"
    command = (*DROPFLOW, "run", *files, "--home", home, "--json", "--param=max_rejected=1")
    timing = measure(*command, settings=settings, cores=cores, folders=[scratch])
    succeeded(timing.printed)
    return timing


def _drops(round_: Round, count: int, rows: int) -> list[Path]:
    """Files that share no movie."""
    header, *lines = generated(round_.data, "movies.csv", count * rows).read_bytes().splitlines(keepends=True)
    folder = round_.folder("drops")
    files = [folder / f"{number}.csv" for number in range(count)]
    for number, file in enumerate(files):
        file.write_bytes(b"".join([header, *lines[number * rows : (number + 1) * rows]]))
    return files


def first_load(round_: Round, postgres: bool) -> Timings:
    movies = generated(round_.data, "movies.csv", round_.rows)
    home, peer_home = round_.folder("home"), round_.folder("peer")
    with _database(postgres) as odbc:
        ours = _run(home, odbc, movies)
        if round_.check:
            save_outputs(home, odbc, round_.folder(PRODUCT))
    run_id = succeeded(ours.printed)[0]["run_id"]
    with _database(postgres) as odbc:
        theirs = measure(PEERS / "movies_pandas.py", movies, peer_home, run_id, *filter(None, [odbc]))
        if round_.check:
            check_agreement(round_.work / PRODUCT, save_outputs(peer_home, odbc, round_.folder("pandas")))
    return {PRODUCT: ours, "pandas": theirs}


def corrections(round_: Round, postgres: bool) -> Timings:
    files = [generated(round_.data, file, round_.rows) for file in ("movies.csv", "corrections.csv")]
    home = round_.folder("home")
    with _database(postgres) as odbc:
        first, second = (_run(home, odbc, file) for file in files)
        check_tables(round_, home, odbc, files, ["movie_rankings", "genre_year_stats"])
    return {PRODUCT: second, "the first load": first}


def instance(round_: Round) -> Timings:
    movies, home = generated(round_.data, "movies.csv", round_.rows), round_.folder("home")
    with _database(postgres=True) as odbc, _blob_account() as account:
        timing = _run(home, odbc, movies, cores=1, DROPFLOW_STORAGE=account, **INSTANCE)
        check_tables(round_, home, odbc, [movies])
    return {PRODUCT: timing}


def serve(round_: Round) -> Timings:
    """A run record's seconds go from the claim, made when the file is seen, to the archive."""
    files, home, seconds = _drops(round_, 2, round_.rows), round_.folder("home"), []
    command = (*DROPFLOW, "serve", "--home", home, "--port=0", "--json")
    with _blob_account() as account:
        staging = open_container(account, home, "staging")
        with started(*command, settings={"DROPFLOW_STORAGE": account}, folders=[home / ".scratch"]) as (
            process,
            timing,
        ):
            assert process.stdout
            for file in files:
                time.sleep(2)  # for the server to start, or to come to rest
                staging.write(f"movies/{file.name}", file)
                seconds.append(succeeded(process.stdout.readline())[0]["seconds"])
    check_tables(round_, home, None, files)
    first, second = (replace(timing, seconds=taken) for taken in seconds)
    return {PRODUCT: second, "the first drop after starting": first}


def run_scaling(round_: Round) -> Timings:
    whole, tenth = (generated(round_.data, "movies.csv", round_.rows // part) for part in (1, 10))
    home = round_.folder("home")
    timings: Timings = {
        PRODUCT: _run(home, None, whole),
        "a tenth of the rows": _run(round_.folder("tenth"), None, tenth),
    }
    check_tables(round_, home, None, [whole])
    return timings


def many_drops(round_: Round) -> Timings:
    """The first and the last ten drops run back to back, and each side is the middle of its last five."""
    files, home = _drops(round_, round_.rows // SMALL_DROP_ROWS, SMALL_DROP_ROWS), round_.folder("home")
    for start in range(0, len(files) - 10, FILES_A_COMMAND):
        _run(home, None, *files[:-10][start : start + FILES_A_COMMAND])
    commands = {
        PRODUCT: _run(home, None, *files[-10:]),
        "the 10th drop": _run(round_.folder("new"), None, *files[:10]),
    }
    check_tables(round_, home, None, files)
    return {
        name: replace(
            command, seconds=median(record["seconds"] for record in succeeded(command.printed)[-5:])
        )
        for name, command in commands.items()
    }


CASES = {
    "run-postgres": Case(1_000_000, partial(first_load, postgres=True), {"pandas": 2}),
    "run-sqlite": Case(1_000_000, partial(first_load, postgres=False), {"pandas": 1.3}),
    "corrections-postgres": Case(1_000_000, partial(corrections, postgres=True), {"the first load": 3}),
    "corrections-sqlite": Case(1_000_000, partial(corrections, postgres=False), {"the first load": 3}),
    "instance": Case(10_000_000, instance, limits={"memory": 1.5e9, "disk": 0.8e9}),
    "serve": Case(10_000, serve, limits={"seconds": 1}),
    "run-scaling": Case(10_000_000, run_scaling, {"a tenth of the rows": 1 / 12}),
    "many-drops": Case(10_000, many_drops, {"the 10th drop": 1 / 2}),
}
