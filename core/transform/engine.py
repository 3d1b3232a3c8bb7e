"""DuckDB: the default engine, and every engine's reader of files."""

import os
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, TypeVar

import duckdb
from sqlglot import exp

from core.errors import BadFile, FlowError, Outage, Refused, UsageError
from core.expressions.database import connect, file_list, prepare, quoted, to_sql
from core.expressions.storage_types import from_duckdb
from core.expressions.types import Type
from core.parquet import Watcher, row_groups, write_parquet
from core.transform.files import Files
from core.transform.reading.file import InputFile

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa

T = TypeVar("T")


class _Batches:
    """Arrow batches that DuckDB pulls. It would report a failure among them as its own, so that is kept."""

    def __init__(self, schema: "pa.Schema", batches: Callable[[], Iterator["pa.RecordBatch"]]) -> None:
        self._schema, self._batches = schema, batches
        self.failure: BaseException | None = None

    def __arrow_c_schema__(self) -> object:
        return self._schema.__arrow_c_schema__()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        import pyarrow as pa

        return pa.RecordBatchReader.from_batches(self._schema, self._pull()).__arrow_c_stream__()

    def _pull(self) -> Iterator["pa.RecordBatch"]:
        try:
            yield from self._batches()
        except Exception as failure:
            self.failure = failure
            raise


def blamed(steps: Sequence[str], message: str) -> str:
    names = ", ".join(f'"{step}"' for step in steps if step)
    return f"{'steps' if ',' in names else 'step'} {names}: " * bool(names) + message


class DuckDB:
    name = "duckdb"
    is_local = True

    def __init__(self, files: Files | None = None, within: Path | None = None) -> None:
        self.files = files or Files()
        self.watchers: dict[Path, Watcher] = {}  # of files that it has yet to write
        self._fetched: dict[Path | InputFile, Path] = {}
        self._folder = TemporaryDirectory(prefix="dropflow-", dir=within, ignore_cleanup_errors=True)
        self.scratch = Path(self._folder.name)
        limit = {"memory_limit": limit} if (limit := os.environ.get("DROPFLOW_MEMORY")) else {}
        try:
            self._db = connect(temp_directory=str(self.scratch / "spill"), **limit)
        except duckdb.ParserException:
            raise UsageError("DROPFLOW_MEMORY is not a size. Write one such as 1GB.") from None
        self._streams: list[_Batches] = []
        self._names = count(1)
        [(self._disabled,)] = self._db.execute("SELECT current_setting('disabled_optimizers')").fetchall()
        self._as_written = ""
        self._db.execute("SET streaming_buffer_size = '32MB'")

    def __enter__(self) -> "DuckDB":
        return self

    def __exit__(self, *_: object) -> None:
        self._db.close()
        self._folder.cleanup()

    def text(self, query: exp.Expr) -> str:
        return to_sql(query)

    def with_views(self, views: Mapping[str, str], select: str) -> str:
        clauses = ",\n".join(f"{name} AS NOT MATERIALIZED ({text})" for name, text in views.items())
        return f"WITH {clauses}\n{select}" if views else select

    def bind(self, select: str) -> None:
        self.describe(f"({select})")

    def rows(self, sql: str) -> list[tuple[Any, ...]]:
        return self._execute(sql).fetchall()

    def frame(self, select: str) -> "pd.DataFrame":
        import pandas as pd
        import pyarrow as pa

        def exact(type_: pa.DataType) -> Any:
            """numpy's own types would turn these into floats, or their nulls into zeros."""
            if pa.types.is_nested(type_) or pa.types.is_decimal(type_):
                return pd.ArrowDtype(type_)
            if pa.types.is_integer(type_):
                return pd.api.types.pandas_dtype(f"Int{type_.bit_width}")
            return pd.BooleanDtype() if pa.types.is_boolean(type_) else None

        return self.arrow(select).to_pandas(date_as_object=False, types_mapper=exact)

    def arrow(self, select: str) -> "pa.Table":
        self._ready(select)
        return self._db.sql(select).to_arrow_table()

    def batches(self, select: str, rows: int | None = None) -> "pa.RecordBatchReader":
        self._ready(select)
        return row_groups(self._db.sql(select), rows)

    def store(self, name: str, select: str) -> int:
        return int(self.rows(f"CREATE TEMP TABLE {name} AS {select}")[0][0])

    def drop(self, name: str) -> None:
        self._db.execute(f"DROP TABLE {name}")

    def read(self, select: Callable[["DuckDB"], str], types: Mapping[str, Type], size: int = 0) -> str:
        return select(self)

    def ask(self, question: Callable[["DuckDB"], T]) -> T:
        return question(self)

    def spool(self) -> Path:
        return self.scratch / f"spool_{next(self._names)}"

    def shared(self, file: InputFile) -> InputFile:
        return file

    def write(
        self,
        select: str,
        names: Mapping[str, str],
        path: Path,
        order: str | None = None,
        *,
        ours: bool = False,
    ) -> int:
        """Writes Parquet. `names` gives the id for each column of the file.

        Every reader knows Snappy. A file that is only `ours` to read takes half the disk with Zstandard.
        """
        columns = ", ".join(f"{id_} AS {quoted(name)}" for name, id_ in names.items())
        query = f"SELECT {columns} FROM ({select}) AS rows {f'ORDER BY rows.{order}' if order else ''}"
        return self.save(self.batches(query), path, ours)

    def save(self, batches: "pa.RecordBatchReader", path: Path, ours: bool) -> int:
        with self.files.writing(path) as draft:
            return write_parquet(batches, draft, "zstd" if ours else "snappy", self.watchers.pop(path, iter))

    def describe(self, relation: str) -> dict[str, Type]:
        described = self._execute(f"SELECT * FROM {relation} LIMIT 0").description
        return {name: from_duckdb(type_) for name, type_, *_ in described}

    def local(self, files: Sequence[Path | InputFile]) -> list[Path]:
        """The files on this machine's disk."""
        for file in files:
            if file not in self._fetched:
                fetched = (
                    self.files.local(file, self.scratch) if isinstance(file, Path) else self._saved(file)
                )
                self._fetched[file] = fetched
        return [self._fetched[file] for file in files]

    def _saved(self, file: InputFile) -> Path:
        with file.open() as stream:
            if isinstance(name := getattr(stream, "name", None), str) and Path(name).is_file():
                return Path(name).absolute()
            copy = self.spool().with_suffix(Path(file.name).suffix)
            with copy.open("wb") as target:
                shutil.copyfileobj(stream, target)
        return copy

    def parquet(self, files: Sequence[Path | InputFile]) -> str:
        """These files as a relation."""
        return (
            f"read_parquet({file_list(self.local(files))}, union_by_name = true, hive_partitioning = false)"
        )

    def stream(self, schema: "pa.Schema", batches: Callable[[], Iterator["pa.RecordBatch"]]) -> str:
        """These batches as a relation that can be read once."""
        self._streams.append(_Batches(schema, batches))
        return self.register(self._streams[-1])

    def register(self, data: object) -> str:
        name = f"{'stream' if isinstance(data, _Batches) else 'data'}_{next(self._names)}"
        self._db.register(name, data)
        return name

    def _execute(self, sql: str) -> duckdb.DuckDBPyConnection:
        self._ready(sql)
        return self._db.execute(sql)

    def _ready(self, sql: str) -> None:
        prepare(self._db, sql)
        # DuckDB takes a stream for a single row, and would hold it all in a join's hash table.
        as_written = ",join_order,build_side_probe_side" * ("FROM stream_" in sql)
        if as_written != self._as_written:
            self._db.execute(f"SET disabled_optimizers = '{self._disabled}{as_written}'")
            self._as_written = as_written

    @contextmanager
    def blaming(self, steps: Sequence[str]) -> Iterator[None]:
        """Turns DuckDB's errors into ours."""
        try:
            yield
        except (duckdb.Error, OSError) as error:
            if failure := next((stream.failure for stream in self._streams if stream.failure), None):
                raise failure from None
            # Through Arrow, every error of DuckDB's is an OSError, so only its text tells them apart.
            message = str(error).split("\n")[0]
            kind, is_duckdbs, _ = message.partition(" Error: ")
            cause = blamed(steps, message)
            if kind == "Out of Memory":
                raise Refused(f"{cause}. Use a larger instance or smaller files.") from None
            if kind == "IO" or not is_duckdbs:
                raise Outage(cause) from None
            raise (FlowError if kind in ("Binder", "Parser", "Catalog") else BadFile)(cause) from None
