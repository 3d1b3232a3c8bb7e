"""Where rows come from and where they go."""

from typing import Annotated, Literal

from pydantic import Field

from core.flow.base import Computed, Expression, Model, Names, Step, StepName, TypeName, one_or_more, type_or
from core.flow.steps.columns import Mapping

Mark = Literal["insert", "update", "upsert", "delete"]


class Dialect(Model):
    """How a CSV is written. What is left out is worked out from the file."""

    delimiter: str | None = Field(default=None, description="Empty makes each line one column.")
    quote: str = Field(default='"', max_length=1, description="Empty means that nothing is quoted.")
    escape: str | None = Field(default=None, max_length=1, description="By default a quote is doubled.")
    header: bool = Field(default=True, description="Without one, columns bind by position.")
    skip_lines: int | None = Field(default=None, ge=0, description="Lines above the header.")
    null_value: str = ""
    decimal: Literal[".", ","] | None = None
    trim: bool = Field(default=True, description="Drop spaces around values.")
    ragged_rows: Literal["reject", "pad"] = Field(
        default="reject", description="`pad` is ADF's way: nulls for missing fields, surplus ones dropped."
    )


class SourceColumn(Model):
    type: TypeName = "string"
    format: str | None = Field(default=None, description="A Java date or number pattern.")
    headers: Names = Field(default=[], description="Headers that may feed it; the first present wins.")
    header: str | Computed | None = Field(default=None, description="When set, the only header that will do.")
    required: bool = Field(default=False, description="A file without it is refused.")
    numeric: bool = Field(
        default=False, description="Text that holds numbers: a decimal comma becomes a point."
    )


class Preferred(Model):
    """What `infer_drifted_types` tries before its own rules."""

    timestamp_formats: Names = Field(default=[], description="Java patterns; the first that fits wins.")
    date_formats: Names = []
    integral: Literal["integer", "long"] = "integer"
    fractional: Literal["double", "float", "decimal"] = "double"


class Source(Step):
    """Reads the dropped file or, given `path`, `table` or `query`, something beside it."""

    kind = "source"
    arity = (0, 0)

    name: StepName = Field(alias="source")
    format: Literal["csv", "parquet", "json"] = "csv"
    path: str | Computed | None = Field(
        default=None, description="A file or wildcard beside the flow file, or `lake:<path>`."
    )
    table: str | Computed | None = None
    query: str | Computed | None = None
    external: str | None = Field(
        default=None, description="Names a system that dropflow cannot reach; `--source` stands in for it."
    )
    columns: dict[str, Annotated[SourceColumn, type_or(SourceColumn)]] = {}
    encoding: str | Computed | None = Field(default=None, description="By default the `encoding` parameter.")
    dialect: Dialect = Dialect()
    allow_schema_drift: bool = True
    infer_drifted_types: bool = False
    prefer: Preferred = Preferred()
    validate_schema: bool = False
    on_bad_value: Literal["reject", "null"] = Field(
        default="reject", description="For a value that is not of its column's type. ADF makes it null."
    )
    file_name_column: str | None = None
    limit: int | None = Field(default=None, ge=0)

    @property
    def is_dropped(self) -> bool:
        return not (self.path or self.table or self.query or self.external)


class SinkColumn(Model):
    type: TypeName | None = None
    length: int | None = Field(default=None, gt=0, description="The most characters that a string may have.")


class Sink(Step):
    """Writes a stream to a SQL table or to files in the lake."""

    kind = "sink"

    name: StepName = Field(alias="sink")
    to: Literal["sql", "lake"] = "lake"
    output: StepName | None = Field(
        default=None, description="The table or folder; by default the sink's name."
    )
    external: str | None = Field(
        default=None, description="Names a system that dropflow cannot reach; `--out` stands in for it."
    )
    mapping: Mapping | None = Field(default=None, description="As in `select`. By default every column.")
    columns: dict[str, Annotated[SinkColumn, type_or(SinkColumn)]] = Field(
        default={}, description="The declared schema, which the drift switches compare against."
    )
    allow_schema_drift: bool = True
    validate_schema: bool = False
    skip_failed_rows: bool = Field(default=False, description="Leave out rows that an assertion tagged.")
    order: int | None = Field(default=None, description="Sinks of one kind are written lowest first.")

    keys: Names = []
    allow: Annotated[list[Mark], one_or_more(Mark)] = Field(
        default=["insert"], description="The row marks that a table takes. All but `insert` need `keys`."
    )
    before: Literal["truncate", "recreate"] | None = Field(
        default=None, description="Empty or rebuild the table or folder for each delivery."
    )

    format: Literal["parquet", "csv", "json"] = "parquet"
    partition_by: Names = []
    file_name: str | Computed | None = Field(default=None, description="One file, replaced by each delivery.")
    dialect: Dialect = Dialect()
    quote_all: bool = False

    @property
    def parquet_name(self) -> str:
        """Of the file that a stage writes its rows to."""
        return f"{self.name}.parquet"

    @property
    def output_name(self) -> str:
        return self.output or self.name

    @property
    def streams(self) -> list[str]:
        return []


class CacheSink(Step):
    """Holds a stream for `name#lookup(...)`, `mlookup`, `output` and `outputs` in later expressions."""

    kind = "cache"

    name: StepName = Field(alias="cache")
    mapping: Mapping | None = None
    keys: Names = []

    @property
    def streams(self) -> list[str]:
        return []


class IdReuse(Model):
    """Refuses a file whose keys seem to be another feed's numbering."""

    columns: Names = Field(description="A known key is suspect when all of these change.")
    min_known: int = Field(default=20, gt=0)
    unless: Expression = "false"


class Accumulate(Step):
    """Merges each file into the catalogue. Later steps see every file so far, one row a key."""

    kind = "accumulate"

    name: StepName = Field(alias="accumulate")
    key: Names = Field(min_length=1)
    match_on: Names = Field(
        default=[], description="Columns that identify a row whose key is null; case is ignored."
    )
    id_reuse: IdReuse | None = None
