import json
import shutil
from datetime import date
from decimal import Decimal

import pandas as pd
import pytest
from click.testing import CliRunner

import dropflow
from core.cli import main
from tests.steps import write_flow

SOURCE = "- {source: a, columns: {title: string, rating: double}}\n"


def command(*arguments):
    return CliRunner().invoke(main, [str(argument) for argument in arguments])


def test_check_lists_every_problem_with_its_step_and_the_near_name(tmp_path):
    steps = """
- {derive: d, columns: {x: ratng * 2, y: uper(title)}}
- {filter: f, where: title}
- {sink: out, keys: titel}
"""
    result = command("check", write_flow(tmp_path, SOURCE + steps))
    assert result.exit_code == 2
    first, second, third, fourth = result.stderr.splitlines()
    assert 'flow.yaml, step "d", column "x": no column "ratng". Did you mean "rating"?' in first
    assert "position 1" in first
    assert 'column "y": no function "uper". Did you mean "upper"?' in second
    assert 'step "f", where: `title` is string, and a condition must be boolean' in third
    assert 'step "out": no column "titel". Did you mean "title"?' in fourth


@pytest.mark.parametrize(
    ("step", "message"),
    [
        ("- {derve: d}", 'step 2: "derve" is not a kind of step. Did you mean "derive"?'),
        ("- {filter: f, wher: x}", 'step "f": unknown key "wher". Did you mean "where"?'),
        ("- {filter: f}", 'step "f": "where" is missing'),
        ("- {sink: s, from: b}", 'step "s": no stream "b"'),
        ("- {sink: a}", "2 steps have this name"),
        ("- {join: j, on: true}", "takes 2 input(s)"),
        ("- {select: p, from: q}\n- {select: q, from: p}", "read each other in a circle"),
        ("- {cast: c, columns: {title: intger}}", 'step "c", columns, title, type:'),
        ("- {derive: d, columns: {x: 1, x: 2}}", 'line 4, column 31: "x" is repeated'),
        ("- {sink: s, to: sql, allow: [upsert]}", "needs `keys`"),
        ("- {sink: s, to: sql, keys: title, allow: [upsert, delete]}", "no row is marked. Add an alter_row"),
    ],
)
def test_a_slip_in_the_yaml_is_named(tmp_path, step, message):
    result = command("check", write_flow(tmp_path, SOURCE + step))
    assert result.exit_code == 2
    assert message in result.stderr


def test_check_says_what_it_could_not_check(tmp_path):
    steps = """
- {derive: d, columns: {x: byName($column)}}
- {pivot: p, key: title, columns: {n: count()}}
- {filter: f, where: n_Heat > 1}
"""
    result = command("check", write_flow(tmp_path, SOURCE + steps, "parameters: {column: string}"))
    assert result.exit_code == 0
    assert 'Not checked: step "p": its columns depend on the data' in result.stdout
    assert 'Not checked: step "f", where: no column "n_Heat"' in result.stdout


@pytest.mark.parametrize(
    ("parameter", "message"),
    [
        ("split_yeer=1", 'No parameter "split_yeer". Did you mean "split_year"?'),
        ("split_year=19.5", "is not of type integer"),
        ("max_rejected=2", "above the most allowed, 1"),
        ("max_rating=nan", "is not of type double"),
        ("table_prefix=a;b", "not a valid identifier"),
        ("encoding=rot13", "not an encoding"),
    ],
)
def test_a_bad_parameter_is_refused(parameter, message):
    result = command("check", "movies", "--param", parameter)
    assert (result.exit_code, message in result.stderr) == (2, True)


def test_preview_shows_a_branch():
    arguments = (
        "movies",
        "stats_by_year@older",
        "--source",
        "movies=samples/movies.csv",
        "--rows",
        1,
        "--json",
    )
    row = json.loads(command("preview", *arguments).stdout)
    assert (row["primary_genre"], row["release_year"], row["movie_count"]) == ("Drama", 1947, 2)


def test_init_drafts_a_flow_that_runs(tmp_path):
    sample, flow = tmp_path / "Stock list.csv", tmp_path / "stock.yaml"
    sample.write_text("Item #;on;Zip;Count;Price\nbolt;2026-01-31;007;3;1.5\n")
    assert command("init", sample, "--out", flow).exit_code == 0
    [row] = dropflow.transform(flow, {"file": sample})["table"].itertuples(index=False)
    assert row == ("bolt", date(2026, 1, 31), "007", 3, 1.5, "transform", "Stock list.csv")
    assert command("init", sample, "--out", flow).exit_code == 2


def test_the_schema_accepts_the_flows_that_ship():
    import jsonschema

    from core.flow.load import SHIPPED, read_yaml

    schema = json.loads(command("schema").stdout)
    for path in (SHIPPED / "movies.yaml", *SHIPPED.parents[2].glob("samples/*/*.yaml")):
        jsonschema.validate(read_yaml(path), schema)
    assert not jsonschema.Draft202012Validator(schema).is_valid({"steps": [{"filter": "f", "wher": "x"}]})


def test_a_failed_transform_leaves_the_folder_as_it_was(tmp_path):
    out = tmp_path / "out"
    assert (
        command("transform", "movies", "--source", "movies=samples/movies.csv", "--out", out).exit_code == 0
    )
    before = {path.name: path.read_bytes() for path in out.iterdir()}
    arguments = "--source", "movies=samples/movies.csv", "--out", out, "--param", "max_rating=5"
    assert command("transform", "movies", *arguments).exit_code == 1
    assert {path.name: path.read_bytes() for path in out.iterdir()} == before


def test_frames_in_and_frames_out():
    flow = {"steps": [{"source": "a"}, {"derive": "d", "columns": {"twice": "n * 2"}}, {"sink": "out"}]}
    frame = pd.DataFrame({"n": pd.array([2**60 + 1, None], "Int64"), "kind": pd.Categorical(["x", "y"])})
    out = dropflow.transform(flow, {"a": frame})["out"]
    assert out.to_dict("list") == {"n": [2**60 + 1, None], "kind": ["x", "y"], "twice": [2**61 + 2, None]}


def test_parquet_and_json_sources(tmp_path):
    pd.DataFrame({"K": [1, 2], "at": pd.to_datetime(["2026-01-01", None])}).to_parquet(
        tmp_path / "a[1].parquet"
    )
    (tmp_path / "b.json").write_text('[{"k": 2, "day": "2026-01-01T10:00", "tags": ["x"], "o": {"p": 1}}]')
    steps = """
    - {source: a, format: parquet, path: "a*.parquet", columns: {k: integer}}
    - {source: b, format: json, path: b.json, columns: {k: long, o: (p as string)}}
    - {join: j, from: [a, b], on: a@k == b@k}
    - {sink: out, mapping: [a@k, day, tags, o.p]}
    """
    out = dropflow.transform(write_flow(tmp_path, steps), {})["out"]
    assert out.to_dict("records") == [{"k": 2, "day": "2026-01-01T10:00", "tags": ["x"], "p": "1"}]


def test_the_orders_example():
    result = dropflow.transform("samples/orders/orders.yaml", {"orders": "samples/orders/orders.csv"})
    lines = result["order_lines"].set_index("order_id")
    assert list(lines.index) == [1001, 1002, 1003, 1004, 1006, 1008, 1009, 1010]
    assert list(lines.loc[1003, ["product", "net", "total"]]) == [
        "Loose tea",
        Decimal("49.90"),
        Decimal("59.88"),
    ]
    assert list(result["held_orders"].order_id) == [1005]
    assert list(result["rejected_rows"].reason) == ["no product has the sku POT-2"]


def test_the_employees_example_gains_columns(tmp_path, monkeypatch):
    import sqlite3

    shutil.copytree("samples/employees", tmp_path / "flows")
    monkeypatch.chdir(tmp_path)
    assert command("run", "flows/january.csv", "flows/february.csv", "--flow", "employees").exit_code == 0
    query = (
        "SELECT salary, dept, managerid, site_code, phone, has_manager FROM staff WHERE employee_id IN (1, 3)"
    )
    assert sqlite3.connect(".dropflow/warehouse.db").execute(query).fetchall() == [
        (52000, "Purchasing", None, None, None, 0),
        (None, "Purchasing", 1, "LDS", "0113496000", 1),
    ]


def test_check_finds_unmarked_rows_even_when_their_columns_are_unknown(tmp_path):
    steps = "- source: a\n- {sink: s, to: sql, keys: id, allow: [upsert, delete]}"
    assert "no row is marked" in command("check", write_flow(tmp_path, steps)).stderr
