"""What the profile and the search for anomalies add to a run."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from benchmarks.case import FLOWS, PEERS, PRODUCT, Case, Round, Timings
from benchmarks.data import generated
from benchmarks.deliveries import succeeded
from benchmarks.measure import DROPFLOW, Failed, Timing, measure
from core.runs.earlier import RUNS_COMPARED

PLAIN = "with no profile"
WARM_RUNS = 20


def profiled(round_: Round, data: str, warm: bool) -> Timings:
    """A whole command with a full history behind it or, if `warm`, each further file of one command."""
    content, folder = generated(round_.data, data, round_.rows).read_bytes(), round_.folder("drops")
    files = [folder / f"{number}.csv" for number in range(RUNS_COMPARED + 2 + WARM_RUNS * warm)]
    for number, file in enumerate(files):
        file.write_bytes(content + b"\n" * number)  # the same rows, and no duplicate

    def run(name: str, files: list[Path]) -> Timing:
        program = DROPFLOW if name == PRODUCT else [PEERS / "no_profile.py"]
        timing = measure(
            *program, "run", *files, "--flow", FLOWS / "copy.yaml", "--home", round_.work / name, "--json"
        )
        if any(
            bool(record["report"]["profiles"]) != (name == PRODUCT) for record in succeeded(timing.printed)
        ):
            raise Failed(f"Only {PRODUCT}'s records should have a profile, and all of them.")
        return timing

    def both(files: list[Path]) -> dict[str, Timing]:
        return {name: run(name, files) for name in (PRODUCT, PLAIN)}

    both(files[:RUNS_COMPARED])
    one = both([files[RUNS_COMPARED]])
    if not warm:
        return {**one}
    many = both(files[RUNS_COMPARED + 1 :])
    return {
        name: replace(all_, seconds=(all_.seconds - one[name].seconds) / WARM_RUNS)
        for name, all_ in many.items()
    }


CASES = {
    f"profile-{shape}{'-warm' * warm}": Case(rows, partial(profiled, data=data, warm=warm), {PLAIN: 1 / 1.1})
    for shape, data, rows in (("narrow", "sales.csv", 20_000), ("wide", "wide.csv", 2_000))
    for warm in (False, True)
}
