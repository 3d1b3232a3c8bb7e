"""DuckDB's share of the work, done for real once and then remembered by the bytes that went in."""

import re
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import replace
from unittest.mock import patch

from core.errors import BadFile
from core.expressions.database import connect
from core.sinks.lake import folder, parts, publish
from core.sinks.sql import database, rows
from core.transform import stages

_remembered = {}
_FILE_IN_QUERY = re.compile(r"(?<=read_parquet\(\[')([^']+)")


def forget():
    _remembered.clear()


def once(key, compute):
    if key not in _remembered:
        _remembered[key] = compute()
    return _remembered[key]


def _stage(key, out, run):
    """A stage writes files to `out`, and gives a report or refuses the file."""

    def record():
        try:
            outcome = run()
        except BadFile as error:
            outcome = error
        return outcome, {file.name: file.read_bytes() for file in out.iterdir() if file.is_file()}

    outcome, files = once(key, record)
    for name, content in files.items():
        (out / name).write_bytes(content)
    if isinstance(outcome, BadFile):
        raise outcome.with_traceback(None)
    return outcome.model_copy()


def _transform_file(job, file, out, real=stages.transform_file):
    with file.open() as stream:
        key = job.flow.digest, repr(job.parameters), job.run_id, job.file_name, stream.read()
    return _stage(key, out, lambda: real(job, file, out))


def _build_catalogue(job, given, out, newcomer=None, real=stages.build_catalogue):
    inputs = tuple((part.path.read_bytes(), part.order, part is newcomer) for part in given)
    # The simulated flows use nothing else of the job after `accumulate`.
    key = job.flow.digest, job.parameters["split"], inputs
    return _stage(key, out, lambda: real(job, given, out, newcomer))


def _of_file(real):
    return lambda file, *rest: once((real, file.read_bytes(), *rest), lambda: real(file, *rest))


def _written(scratch, content):
    file = parts._new_file(scratch)
    file.write_bytes(content)
    return file


def _make_parts(source, output, columns, scratch, *, alone):
    def make():
        made = parts.make_parts(source, output, columns, scratch, alone=alone)
        return [(part, part.file.read_bytes()) for part in made]

    key = source.read_bytes(), output.model_dump_json(), *(c.model_dump_json() for c in columns), alone
    return [replace(part, file=_written(scratch, content)) for part, content in once(key, make)]


def _make_empty(columns, style, scratch):
    key = style.model_dump_json(), *(column.model_dump_json() for column in columns)
    return _written(scratch, once(key, lambda: parts.make_empty(columns, style, scratch).read_bytes()))


def _query(real):
    def cached(self, values, *rest, **options):
        pieces = _FILE_IN_QUERY.split(self.source)
        assert len(pieces) // 2 == self.source.count("read_parquet"), "a file would be remembered by its name"
        for place in range(1, len(pieces), 2):
            with open(pieces[place], "rb") as file:  # noqa: PTH123
                pieces[place] = file.read()
        key = real, *pieces, *values, *rest, *options.items()
        return once(key, lambda: list(real(self, values, *rest, **options)))

    return cached


@contextmanager
def caching():
    with ExitStack() as stack:
        engine = stack.enter_context(connect(threads=1))
        for owner, name, stand_in in [
            (stages, "transform_file", _transform_file),
            (stages, "build_catalogue", _build_catalogue),
            (stages, "rows_standing", _of_file(stages.rows_standing)),
            (publish, "make_parts", _make_parts),
            (folder, "make_empty", _make_empty),
            (parts, "_footer", _of_file(parts._footer)),
            (rows, "_schema", _of_file(rows._schema)),
            (rows.Rows, "_one", _query(rows.Rows._one)),
            (rows.Rows, "parameters", _query(rows.Rows.parameters)),
            (rows.Rows, "computed", lambda self: self),
            (database, "_engine", lambda: nullcontext(engine)),
        ]:
            stack.enter_context(patch.object(owner, name, stand_in))
        yield
