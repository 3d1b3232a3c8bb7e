"""Between rows and columns."""

from collections import Counter
from dataclasses import replace

from sqlglot import exp

from core.errors import BadFile, FlowError
from core.expressions.compiler import constant, convert, literal
from core.expressions.scope import RowState, Value
from core.expressions.types import DOUBLE, FLOAT, INTEGRAL, STRING, parse_type
from core.flow.steps.columns import Selection
from core.flow.steps.groups import Pivot, Unpivot
from core.transform.build import Build
from core.transform.plan import tree
from core.transform.steps.aggregate import grouped
from core.transform.steps.checks import retyped
from core.transform.steps.columns import selected
from core.transform.steps.flatten import unrolled
from core.transform.stream import Stream

MAX_VALUES = 1000


def pivot(step: Pivot, build: Build, stream: Stream) -> Stream:
    """Aggregates by group and key first, so that the width of the result costs nothing for each input row."""
    plan, key = build.plan, stream.column(step.key)
    if key.type in (FLOAT, DOUBLE):  # -0.0 is grouped with 0.0, so it must have the same label
        zeroed = replace(key, id=plan.new_id())
        unsigned = tree(f"CASE WHEN {key.id} = 0 THEN abs({key.id}) ELSE {key.id} END")
        swapped = tuple(zeroed if column == key else column for column in stream.columns)
        stream = replace(stream, node=plan.extend(stream.node, {zeroed.id: unsigned}), columns=swapped)
        key = zeroed
    keyed = selected(build, stream, Selection.model_construct(columns=step.group_by))
    groups = [column for column in keyed.columns if column.id != key.id]
    cells = grouped(build, stream.on(keyed.node), [*groups, key], step.columns)
    aggregates = cells.columns[len(groups) + 1 :]

    labelled: list[tuple[str | None, Value]]
    if step.values:
        labelled = [
            (constant(convert(literal(v), STRING)), convert(literal(v), key.type)) for v in step.values
        ]
        compared = key.value
        for written, (label, value) in zip(step.values, labelled, strict=True):
            kept = "!isNull($2)" + " && toDouble($1) == toDouble($2)" * (key.type in INTEGRAL)
            if label is not None and not constant(build.formula(kept, literal(label), value)):
                raise FlowError(f'"{key.name}" is {key.type}, so it cannot have the value {written!r}.')
    else:
        compared = convert(key.value, STRING)
        cells.node.store = True
        labels = f"SELECT $label AS {plan.new_id()} FROM {cells.node} GROUP BY {key.id} ORDER BY {key.id}"
        found = build.fetch(plan.query(f"{labels} LIMIT {MAX_VALUES + 1}", label=compared.sql), cells)
        if len(found) > MAX_VALUES:
            raise BadFile(
                f'Step "{step.name}": "{key.name}" has more than {MAX_VALUES:,} values. List the `values`.'
            )
        labelled = [(label, literal(label, STRING)) for (label,) in found]
        spellings = Counter(("null" if label is None else label).casefold() for (label,) in found)
        for label in (label for label, count in spellings.items() if count > 1):
            raise BadFile(
                f'Step "{step.name}": "{key.name}" has "{label}" in several spellings. '
                "They cannot each name a column, so derive one spelling first."
            )

    pairs = [(value, aggregate) for value in labelled for aggregate in aggregates]
    if not step.lateral:
        pairs.sort(key=lambda pair: aggregates.index(pair[1]))
    order = plan.new_id()
    computed = {order: tree(f"coalesce(min({cells.state.order}), 1)")}
    columns = list(groups)
    for (label, value), aggregate in pairs:
        parts = (part.replace("$N", aggregate.name) for part in step.naming.split("$V"))
        name = ("null" if label is None else label).join(parts)
        columns.append(build.column(name, aggregate.type, drifted=not step.values))
        cell = f"any_value(CASE WHEN $key IS NOT DISTINCT FROM $value THEN {aggregate.id} END)"
        computed[columns[-1].id] = tree(cell, key=compared.sql, value=value.sql)
    node = plan.group(cells.node, [group.id for group in groups], computed)
    unique = frozenset(group.id for group in groups)
    return Stream(node, tuple(columns), RowState(order), unique=unique, open=not step.values)


def unpivot(step: Unpivot, build: Build, stream: Stream) -> Stream:
    if len(step.columns) > 1:
        raise FlowError("unpivot makes one value column. Unpivot once for each, and join the results.")
    [(name, type_name)] = step.columns.items()
    type_ = parse_type(type_name)
    kept = [stream.column(name) for name in step.keep]
    turned = [stream.column(name) for name in step.only] or [c for c in stream.columns if c not in kept]
    if not turned and not stream.open:
        raise FlowError("every column is kept, so there is none to unpivot.")

    places = [stream.columns.index(column) for column in turned]
    stream = retyped(build, stream, {c.name: (type_, None) for c in turned}, step.on_failure)
    values = exp.Array(expressions=[stream.columns[place].value.sql for place in places])
    names = literal([column.name for column in turned], parse_type("string[]"))
    stream, element, position = unrolled(build, stream, values, keep_empty=False)
    if step.drop_nulls:
        stream = stream.on(build.plan.where(stream.node, tree(f"{element} IS NOT NULL")))
    label = Value(tree(f"list_extract($names, {position})", names=names.sql), STRING)
    made = {step.key: convert(label, parse_type(step.key_type)), name: Value(exp.column(element), type_)}
    return build.add_columns(replace(stream, columns=tuple(kept), open=False), made)
