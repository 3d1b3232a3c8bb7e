import pytest

from core.errors import BadFile, FlowError

SALES = "shop,day:integer,n:integer;b,1,5;a,1,10;a,2,10;a,4,1;,1,7"


def test_aggregate_treats_null_as_a_key_and_follows_stream_order(run):
    steps = "- {aggregate: g, group_by: shop, columns: {total: sum(n), last: last(day), rows: count()}}"
    assert run(steps, a=SALES).rows() == [("b", 5, 1, 1), ("a", 21, 4, 3), (None, 7, 1, 1)]


def test_aggregate_without_keys_gives_one_row_for_no_input(run):
    steps = "- {filter: f, where: false}\n- {aggregate: g, columns: {rows: count(), top: max(n)}}"
    assert run(steps, a=SALES).rows() == [(0, None)]


def test_aggregate_takes_computed_keys_and_patterns(run):
    steps = """
    - aggregate: g
      group_by: {odd: day % 2 == 1}
      columns: {each: {match: type == 'integer', name: "'max_' + $$", value: max($$)}}
    """
    result = run(steps, a=SALES)
    assert (result.columns(), result.rows()) == (["odd", "max_day", "max_n"], [(True, 1, 10), (False, 4, 10)])


def test_a_column_outside_an_aggregate_is_refused(run):
    with pytest.raises(FlowError, match=r'step "g", column "x"'):
        run("- {aggregate: g, group_by: shop, columns: {x: n}}", a=SALES)


@pytest.mark.parametrize(
    ("options", "formula", "expected"),
    [
        ("order_by: n desc", "rank()", [1, 1, 1, 3, 1]),
        ("order_by: n desc", "denseRank()", [1, 1, 1, 2, 1]),
        ("order_by: n desc", "rowNumber()", [1, 1, 2, 3, 1]),
        ("order_by: day", "sum(n)", [5, 10, 20, 21, 7]),
        ("order_by: []", "sum(n)", [5, 21, 21, 21, 7]),
        ("order_by: day", "lag(n, 1, 0)", [0, 0, 10, 10, 0]),
        ("order_by: day, rows: {start: -1, end: 0}", "sum(n)", [5, 10, 20, 11, 7]),
        ("order_by: day, range: {start: -1, end: 0}", "sum(n)", [5, 10, 20, 1, 7]),
        ("order_by: day desc, rows: {}", "first(n)", [5, 1, 1, 1, 7]),
    ],
)
def test_window(run, options, formula, expected):
    result = run(f"- {{window: w, over: shop, {options}, columns: {{x: '{formula}'}}}}", a=SALES)
    assert [row[-1] for row in result.rows()] == expected


def test_sort_keeps_ties_in_order_and_a_surrogate_key_follows_it(run):
    steps = """
    - {sort: s, by: [{by: shop, nulls_first: true}, n desc]}
    - {surrogate_key: k, column: id, start: 10, step: 5}
    - {select: out_columns, columns: [shop, day, id]}
    """
    assert run(steps, a=SALES).rows() == [
        (None, 1, 10),
        ("a", 1, 15),
        ("a", 2, 20),
        ("a", 4, 25),
        ("b", 1, 30),
    ]


@pytest.mark.parametrize(
    ("options", "ranks"), [("dense: false", [1, 2, 3]), ("case_insensitive: true", [1, 1, 3])]
)
def test_rank_spans_the_stream(run, options, ranks):
    assert [rank for _, rank in run(f"- {{rank: r, by: k, {options}}}", a="k;A;a;b").rows()] == ranks


def test_pivot_finds_its_values_in_order(run):
    result = run("- {pivot: p, group_by: shop, key: day, columns: {n: sum(n)}}", a=f"{SALES};b,10,1")
    assert result.columns() == ["shop", "n_1", "n_2", "n_4", "n_10"]
    assert result.rows() == [("b", 5, None, None, 1), ("a", 10, 10, 1, None), (None, 7, None, None, None)]


def test_pivot_keeps_a_group_that_has_no_listed_value(run):
    result = run(
        "- {pivot: p, group_by: shop, key: day, values: [2], naming: $V$N, columns: {c: count()}}", a=SALES
    )
    assert (result.columns(), result.rows()) == (["shop", "2c"], [("b", None), ("a", 1), (None, None)])


def test_pivot_refuses_too_many_values(run):
    with pytest.raises(BadFile, match="more than 1,000 values"):
        run("- {pivot: p, key: k, columns: {c: count()}}", a=";".join(["k", *map(str, range(1001))]))


@pytest.mark.parametrize(("drop", "nulls"), [("true", []), ("false", [("a", "q2", None)])])
def test_unpivot(run, drop, nulls):
    steps = f"- {{unpivot: u, keep: k, key: quarter, columns: {{n: integer}}, drop_nulls: {drop}}}"
    assert run(steps, a="k,q1,q2;a,1,;b,3,4").rows() == [
        ("a", "q1", 1),
        *nulls,
        ("b", "q1", 3),
        ("b", "q2", 4),
    ]


def test_pivot_takes_both_zeros_for_one_value(run):
    result = run("- {pivot: p, group_by: g, key: x, columns: {n: count()}}", a="g,x:double;a,-0.0;b,0.0")
    assert result.rows() == [("a", 1), ("b", 1)]


def test_a_pivot_on_a_double_keeps_a_joined_column_of_the_same_name(run):
    steps = """
        - {join: j, from: [a, b], on: a@g == b@h}
        - {pivot: p, group_by: g, key: a@x, columns: {n: sum(b@x)}}
    """
    assert run(steps, a="g,x:double;a,1.5", b="h,x:double;a,7").rows() == [("a", 7)]


def test_a_window_sums_distinct_decimals(run):
    steps = """
        - {derive: d, columns: {x: "toDecimal(x, 5, 2)", nothing: "[]"}}
        - {window: w, over: g, columns: {x: sumDistinct(x)}}
    """
    assert run(steps, a="g,x;a,1.5;a,1.5;a,2").rows() == [("a", 3.5, [])] * 3
