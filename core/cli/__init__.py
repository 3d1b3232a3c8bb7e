"""The `dropflow` command. Exit status: 0 done, 1 the data or a sink failed, 2 a wrong command or flow."""

import atexit
import gc
import logging
import os
from importlib import import_module
from typing import Any

import click

from core.errors import DropflowError, UsageError

# Command -> its module in this package. Only the one that runs is imported.
COMMANDS = {
    "run": "deliver",
    "serve": "serve",
    "runs": "history",
    "show": "history",
    "rerun": "deliver",
    "withdraw": "deliver",
    "rebuild": "deliver",
    "sweep": "deliver",
    "doctor": "doctor",
    "transform": "author",
    "check": "author",
    "preview": "author",
    "init": "author",
    "schema": "author",
    "eval": "evaluate",
    "import-adf": "adf",
    "export-adf": "adf",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, name: str) -> click.Command | None:
        if name not in COMMANDS:
            return None
        members = vars(import_module(f"core.cli.{COMMANDS[name]}")).values()
        return next(member for member in members if isinstance(member, click.Command) and member.name == name)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except DropflowError as error:
            click.echo(f"Error: {error}", err=True)
            ctx.exit(2 if isinstance(error, UsageError) else 1)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="dropflow")
def main() -> None:
    """Run data flows when a file is dropped."""


def collect_often() -> None:
    """For a command that takes file after file: each leaves a few megabytes that only the collector frees."""
    gc.set_threshold(20_000)


def start() -> None:
    """The process's entry point. On a small file most of its time is starting and stopping."""
    gc.set_threshold(400_000)  # imports make many objects and no garbage
    atexit.register(gc.freeze)  # nor is there any point in collecting on the way out
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # numpy's idle threads spin
    trouble = logging.StreamHandler()
    trouble.addFilter(lambda entry: "run_finished" not in entry.msg)  # the commands print outcomes in full
    logging.getLogger("dropflow").addHandler(trouble)
    main(prog_name="dropflow")
