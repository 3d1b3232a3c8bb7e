"""Sinks: shaping a stream to the declared schema, writing it, and checking that it fits."""

from collections import Counter
from dataclasses import replace
from functools import partial
from pathlib import Path

from core.errors import BadFile, FlowError
from core.expressions.database import quoted, text_literal
from core.expressions.scope import Cache
from core.expressions.types import STRING, parse_type, with_text_for_null
from core.flow.output import MARK_COLUMN, Output, OutputColumn
from core.flow.steps.ends import CacheSink, Sink
from core.transform.build import Build
from core.transform.engine import DuckDB
from core.transform.plan import tree
from core.transform.schedule import Target
from core.transform.steps.checks import retyped
from core.transform.steps.columns import selected
from core.transform.steps.joins import renamed
from core.transform.stream import Stream


def cache(step: CacheSink, build: Build, stream: Stream) -> Stream:
    held = renamed(build, selected(build, stream, step.mapping))
    held.node.store = True
    keys = [held.column(name) for name in step.keys]
    build.caches[step.name] = Cache(held.node.name, held.columns, keys, held.state.order)
    return held


def sink(step: Sink, build: Build, stream: Stream) -> Stream:
    # Rows that no alter_row step marked take the one mark that the sink allows.
    plain = step.allow[0] if len(step.allow) == 1 else "insert"
    if build.checking and step.to == "sql" and stream.state.mark is None and plain not in step.allow:
        raise FlowError(
            f"`allow` lists {', '.join(step.allow)}, and no row is marked. Add an alter_row step."
        )
    step = build.worked_out(step)
    if step.skip_failed_rows and stream.state.errors:
        passed = " AND ".join(f"{id_} IS NULL" for id_ in stream.state.errors.values())
        stream = stream.on(build.plan.where(stream.node, tree(passed)))
    stream = _declared(step, build, selected(build, stream, step.mapping))
    names = column_ids(stream)
    keys = [stream.column(name) for name in step.keys]
    partition_by = [stream.column(name).name for name in step.partition_by]
    step = step.model_copy(update={"keys": [key.name for key in keys], "partition_by": partition_by})

    # A table that takes only inserts has no use for marks, unless to refuse the others.
    marked = step.to == "sql" and (stream.state.mark is not None or step.allow != ["insert"])
    if marked:
        names[MARK_COLUMN] = build.plan.new_id()
        stream = stream.on(
            build.plan.extend(stream.node, {names[MARK_COLUMN]: tree(stream.state.mark or f"'{plain}'")})
        )
    in_order = stream.sorted or marked or build.in_order
    path = build.out / step.parquet_name
    distinct = stream.unique is not None and stream.unique <= {key.id for key in keys}

    def write(select: str) -> int:
        order = stream.state.order if in_order else None
        rows = build.engine.write(select, names, path, order, ours=step.to == "sql" and build.keeps_catalogue)
        lengths = {name.casefold(): column.length for name, column in step.columns.items()}
        columns = [
            OutputColumn(
                name=column.name,
                type=str(column.type),
                length=lengths.get(column.name.casefold()) if column.type == STRING else None,
                drifted=column.drifted,
            )
            for column in stream.columns
        ]
        output = Output(sink=step, columns=columns, rows=rows)
        if step.to == "sql" or any(column.length or column.drifted for column in columns):
            output = build.engine.ask(partial(_checked, path, output, marked))
        build.outputs.append(output)
        if step.to == "sql" and keys and step.allow == ["insert"] and not distinct:
            build.engine.ask(partial(_check_distinct, path, step))
        return rows

    build.targets.append(Target(stream.node, [*names.values(), *[stream.state.order] * in_order], write))
    return stream


def column_ids(stream: Stream) -> dict[str, str]:
    """By name, for a stream that is about to be written."""
    counts = Counter(column.name.casefold() for column in stream.columns)
    if twice := sorted({column.name for column in stream.columns if counts[column.name.casefold()] > 1}):
        raise FlowError(f"more than one column is called {', '.join(twice)}. Select or rename them first.")
    for column in (column for column in stream.columns if column.name.casefold().startswith("_dropflow_")):
        raise (BadFile if column.drifted else FlowError)(
            f'The name "{column.name}" is reserved. Rename the column.'
        )
    if "" in counts or not (counts or stream.open):
        raise FlowError("a column has no name." if counts else "there is no column to write.")
    return {column.name: column.id for column in stream.columns}


def _declared(step: Sink, build: Build, stream: Stream) -> Stream:
    present = {column.name.casefold(): column for column in stream.columns}
    declared = {name.casefold(): column for name, column in step.columns.items()}
    types = {name: parse_type(column.type) for name, column in step.columns.items() if column.type}
    for name in step.columns.keys() - types.keys():
        stream.column(name)  # only a length is declared, so its absence is a slip
    if step.validate_schema and not (build.checking and stream.open):
        differences = [f'"{name}" is missing' for name in types if name.casefold() not in present]
        differences += [f'"{c.name}" is not declared' for key, c in present.items() if key not in declared]
        differences += [
            f'"{name}" is {present[name.casefold()].type}, not {type_}'
            for name, type_ in types.items()
            if name.casefold() in present and present[name.casefold()].type != type_
        ]
        if differences and declared:
            failure = FlowError if build.checking else BadFile
            raise failure(f'The rows differ from the schema of sink "{step.name}": {"; ".join(differences)}.')
    if not step.allow_schema_drift:
        kept = (c for c in stream.columns if c.name.casefold() in declared or not (types or c.drifted))
        stream = replace(stream, columns=tuple(kept))
        if not stream.columns and not (build.checking and stream.open):
            failure = FlowError if build.checking else BadFile
            raise failure(f'Sink "{step.name}" allows no schema drift, and none of its `columns` arrived.')
    wanted = {c.name: whole for c in stream.columns if (whole := with_text_for_null(c.type)) != c.type}
    wanted |= {name: type_ for name, type_ in types.items() if name.casefold() in present}
    return retyped(build, stream, {name: (type_, None) for name, type_ in wanted.items()}, "fail")


def _checked(path: Path, output: Output, marked: bool, engine: DuckDB) -> Output:
    """Refuses rows that the sink could not take, and notes which drifted columns hold nothing."""
    step = output.sink
    faults = {
        f"max(CASE WHEN length({name}) > {c.length} THEN left({name}, 40) END)": (
            f'"{c.name}" has a value longer than {c.length} characters, which starts'
        )
        for c in output.columns
        if c.length and (name := quoted(c.name))
    }
    for key in step.keys if step.to == "sql" else ():
        faults[f"max(CASE WHEN {quoted(key)} IS NULL THEN {text_literal(key)} END)"] = (
            "a row has no value for the key"
        )
    if marked:
        allowed = ", ".join(map(text_literal, step.allow))
        faults[f"max(CASE WHEN {MARK_COLUMN} NOT IN ({allowed}) THEN {MARK_COLUMN} END)"] = (
            f"`allow` lists {', '.join(step.allow)}, and a row is marked"
        )
    drifted = [column.name for column in output.columns if column.drifted]
    if not (faults or drifted):
        return output
    questions = [*faults, *(f"count({quoted(name)})" for name in drifted)]
    [answers] = engine.rows(f"SELECT {', '.join(questions)} FROM {engine.parquet([path])}")
    if found := [
        f'{fault} "{x}"' for fault, x in zip(faults.values(), answers, strict=False) if x is not None
    ]:
        advice = "Reject such rows with an assert step" + ", or mark them with alter_row" * marked
        raise BadFile(f'Sink "{step.name}": {"; ".join(found)}. {advice}.')
    empty = {name for name, values in zip(drifted, answers[len(faults) :], strict=True) if not values}
    columns = [column.model_copy(update={"all_null": column.name in empty}) for column in output.columns]
    return output.model_copy(update={"columns": columns})


def _check_distinct(path: Path, step: Sink, engine: DuckDB) -> None:
    keys = ", ".join(map(quoted, step.keys))
    for key in engine.rows(
        f"SELECT {keys} FROM {engine.parquet([path])} GROUP BY ALL HAVING count(*) > 1 LIMIT 1"
    ):
        shown = ", ".join(f"{name} = {value}" for name, value in zip(step.keys, key, strict=True))
        raise BadFile(
            f'Sink "{step.name}": several rows have {shown}. Add a `unique` rule, or choose other keys.'
        )
