"""Runs dropflow and its peers in turn, checks that they agree, and prints a Markdown table."""

import sys
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import click

from benchmarks import deliveries, profiles, transforms
from benchmarks.case import PRODUCT, Case, Round, Timings
from benchmarks.measure import ROOT, Failed

CASES = transforms.CASES | deliveries.CASES | profiles.CASES
HEADER = (
    "| Case | Rows | Program | Seconds | Peak memory, MB | Peak temporary disk, MB | dropflow | Target |\n"
    "|---|--:|---|--:|--:|--:|---|---|"
)
UNITS = {"seconds": (1, "s"), "memory": (1e6, "MB of memory"), "disk": (1e6, "MB of disk")}


@click.command(help=f"{__doc__}\n\nThe cases, all by default: {', '.join(CASES)}.")
@click.argument("names", metavar="[CASE]...", nargs=-1, type=click.Choice(list(CASES)))
@click.option("--rows", type=click.IntRange(min=1000), help="Instead of each case's own size.")
@click.option("--repeats", type=click.IntRange(min=1), default=3, show_default=True)
@click.option(
    "--data",
    type=click.Path(file_okay=False, resolve_path=True, path_type=Path),
    default=ROOT / "build" / "benchmarks",
    help="Where generated inputs are kept; by default build/benchmarks.",
)
def main(names: tuple[str, ...], rows: int | None, repeats: int, data: Path) -> None:
    click.echo(HEADER)
    failed = False
    for name in names or CASES:
        case, rounds = CASES[name], []
        size = rows or case.rows
        try:
            for number in range(repeats):
                with TemporaryDirectory(prefix="benchmark-") as work:
                    rounds.append(case.play(Round(size, data, Path(work), check=number == 0)))
        except Failed as failure:
            click.echo(f"{name}: {failure}", err=True)
            failed = True
            continue
        for program in rounds[0]:
            click.echo(f"| {name} | {size:,} | {program} | {' | '.join(_cells(case, program, rounds))} |")
    sys.exit(failed)


def _cells(case: Case, program: str, rounds: list[Timings]) -> list[str]:
    if not rounds[0][program]:
        return ["", "", "", "", "left out: not installed"]
    its, ours = _summary(program, rounds), _summary(PRODUCT, rounds)
    figures = [f"{its['seconds']:.2f}", f"{its['memory'] / 1e6:,.0f}", f"{its['disk'] / 1e6:,.0f}"]
    if program == PRODUCT:
        limits = (
            _verdict(f"{most / UNITS[what][0]:,g} {UNITS[what][1]}", ours[what] <= most)
            for what, most in case.limits.items()
        )
        return [*figures, "", "; ".join(limits)]
    speed, least = its["seconds"] / ours["seconds"], case.speed.get(program)
    if (least or speed) >= 1:
        ratio, target = f"{speed:.2f}× the speed", least and f"at least {least:.3g}"
    else:
        ratio, target = f"{1 / speed:.2f}× the time", least and f"at most {1 / least:.3g}"
    return [*figures, ratio, _verdict(target, speed >= least) if least else ""]


def _summary(program: str, rounds: list[Timings]) -> dict[str, float]:
    timings = [timing for round_ in rounds if (timing := round_[program])]
    return {
        "seconds": median(timing.seconds for timing in timings),
        "memory": max(timing.memory for timing in timings),
        "disk": max(timing.disk for timing in timings),
    }


def _verdict(target: object, met: bool) -> str:
    return f"{target}: {'met' if met else '**missed**'}"


if __name__ == "__main__":
    main()
