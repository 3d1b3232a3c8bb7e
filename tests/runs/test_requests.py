"""Quarantine, rerun, withdraw, rebuild and `same_name: replaces`."""

import json
import logging

import pyarrow.parquet as pq
import pytest

from core.errors import Outage, UsageError
from core.runs.intake import claim_upload
from core.runs.requests import request_rerun
from core.runs.wiring import open_pipeline
from tests.runs.world import EVENTS, SCORES, csv


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", b"id,points\na,1\n", "score"),
        ("a.csv", "id,score\ncafé,1\n".encode("cp1252"), "encoding"),
        ("a.xlsx", csv(a=1), "not named like a csv file"),
    ],
)
def test_a_file_that_can_never_load_is_quarantined_once_with_its_reason(world, name, content, cause):
    run = world.drop(name, content)
    assert run.status == "quarantined" and cause in run.error
    assert (world.home / run.location).read_bytes() == content
    assert cause in (world.home / f"quarantine/scores/{run.run_id}.reason.txt").read_text(encoding="utf-8")
    assert (world.files("staging"), world.sweep()) == ([], [])
    assert not {"sql.publish", "lake.publish"} & set(world.calls)


def test_rejected_rows_lie_beside_the_quarantined_file_until_a_rerun_loads_it(world):
    run = world.drop("a.csv", csv(a=1, b="x"))
    assert (run.status, run.rows_read, run.rows_rejected) == ("quarantined", 2, 1)
    rejected = pq.read_table(world.home / f"quarantine/scores/{run.run_id}.rejected_rows.parquet")
    assert rejected["raw_row"].to_pylist() == ["b,x"]
    done = world.rerun(run, max_rejected="0.5")
    assert (done.run_id, done.status, done.parameters["max_rejected"]) == (run.run_id, "succeeded", 0.5)
    assert (world.holds(), world.files("quarantine"), world.archived()) == ({"a": 1}, [], [csv(a=1, b="x")])
    assert len(world.lake("scores_rejected_rows")) == 1


@pytest.mark.parametrize(
    ("path", "hint"), [("score/a.csv", 'Did you mean "scores"'), ("my files/a.csv", "Flows: ")]
)
def test_a_file_in_no_flows_folder_is_quarantined(world, path, hint):
    world.pipeline.staging.write(path, csv(a=1))
    (run,) = world.sweep()
    assert run.status == "quarantined" and hint in run.error


@pytest.mark.parametrize("name", ["a.csv.part", ".a.csv.Xy12", "~$a.csv"])
def test_a_copying_tools_temporary_file_is_left_alone(world, name):
    assert world.claim(name, csv(a=1)) is None


def test_a_broken_flow_fails_the_run_and_leaves_the_file(world):
    world.deploy(SCORES.replace("score + $bonus", "scor + 1"))
    run = world.drop("a.csv", csv(a=1))
    assert (run.status, run.flow_at_fault, world.files("staging")) == ("failed", True, ["scores/a.csv"])


def test_a_file_past_the_limit_is_refused_unread(world):
    world.pipeline.max_file_bytes = 10
    assert "DROPFLOW_MAX_FILE_MB" in world.drop("a.csv", csv(a=1, b=2)).error
    assert not [call for call in world.calls if call.startswith(("state.open", "state.local_path"))]


def test_in_azure_a_missing_setting_is_an_error(tmp_path):
    with pytest.raises(UsageError, match="DROPFLOW_LAKE or DROPFLOW_SQL"):
        open_pipeline(tmp_path, {"DROPFLOW_STORAGE": "UseDevelopmentStorage=true"}, in_azure=True)


def test_a_rerun_that_fails_leaves_the_earlier_rows(events):
    run = events.drop("a.csv", "id,score\né,1\n".encode())
    failed = events.rerun(run, encoding="ascii")
    assert failed.status == "failed" and "changed nothing" in failed.error
    assert (events.sql(), events.files("quarantine"), events.sweep()) == ([("é", 1)], [], [])
    assert events.rerun(run).status == "succeeded"
    assert events.sql() == events.lake() == [("é", 1)]


def test_a_later_request_wins_over_a_stalled_one(world):
    run = world.drop("a.csv", csv(a=1))
    stalled = request_rerun(world.pipeline, run.run_id, {"bonus": 1})
    world.once("before", "archive.read", lambda: world.withdraw(run))
    assert world.finish(stalled).status == "withdrawn"
    manifest = json.loads((world.home / f"archive/scores/{run.run_id}.json").read_bytes())
    assert (manifest["state"], world.holds()) == ("withdrawn", {})


def test_withdrawing_a_correction_brings_back_what_it_replaced_and_a_rerun_restores_it(world):
    world.drop("a.csv", csv(a=1))
    correction = world.drop("b.csv", csv(a=11, b=12))
    assert world.withdraw(correction).status == "withdrawn"
    assert (world.holds(), len(world.archived())) == ({"a": 1}, 2)
    assert world.rerun(correction).status == "succeeded"
    assert world.holds() == {"a": 11, "b": 12}


def test_withdrawing_takes_out_only_that_files_rows(events):
    first = events.drop("a.csv", csv(a=1))
    events.drop("b.csv", csv(b=2))
    assert [events.withdraw(first).status for _ in range(2)] == ["withdrawn"] * 2
    assert events.sql() == events.lake() == [("b", 2)]


def test_a_half_written_run_can_be_withdrawn(events):
    events.down["lake"] = Outage("down")
    failed = events.drop("a.csv", csv(a=1))
    events.down.clear()
    assert events.withdraw(failed).status == "withdrawn"
    assert (events.sql(), events.lake(), events.files("staging")) == ([], [], [])


def test_rebuild_moves_rows_between_the_sinks_after_a_dry_run_that_changes_nothing(world):
    world.drop("a.csv", csv(a=1, b=11, c=30))
    changes = world.rebuild(dry_run=True, split=20).changes
    moved = {
        c.to: (c.rows_before, c.rows_after, c.rows_in, c.rows_out) for c in changes if c.output == "scores"
    }
    assert moved == {"sql": (2, 1, 0, 1), "lake": (1, 2, 1, 0)}
    assert world.lake() == [("a", 1)]
    world.rebuild(split=20)
    world.drop("b.csv", csv(d=15))
    assert (world.sql(), world.lake()) == ([("c", 30)], [("a", 1), ("b", 11), ("d", 15)])
    assert [run.source_file_name for run in world.pipeline.history.summaries()] == ["b.csv", "a.csv"]


@pytest.mark.parametrize("flow", ["scores", "events"])
def test_rebuild_refills_an_emptied_database(world, flow):
    world.flow = flow
    world.drop("a.csv", csv(a=11))
    world.drop("b.csv", csv(b=12))
    world.execute(f"DELETE FROM {flow}")
    world.rebuild()
    assert world.sql() == [("a", 11), ("b", 12)]


def test_a_rebuild_that_one_file_fails_changes_nothing(events):
    events.drop("a.csv", csv(a=1))
    culprit = events.drop("b.csv", "id,score\né,2\n".encode())
    failed = events.rebuild(encoding="ascii")
    assert failed.status == "failed" and culprit.run_id in failed.error
    assert (events.sql(), events.sweep()) == ([("a", 1), ("é", 2)], [])


@pytest.mark.parametrize(("flow", "text"), [("scores", SCORES), ("events", EVENTS)])
def test_a_flow_may_say_that_the_same_name_replaces(world, flow, text):
    world.flow = flow
    world.deploy("same_name: replaces" + text)
    first = world.drop("daily.csv", csv(a=11, b=12))
    world.drop("other.csv", csv(z=13))
    late = world.claim("daily.csv", csv(late=14))
    world.step(late, "pin")
    newest = world.drop("daily.csv", csv(a=15))
    replaced = [world.finish(late), world.record(first)]
    assert [(run.status, run.replaced_by) for run in replaced] == [("withdrawn", newest.run_id)] * 2
    assert (world.sql(), len(world.archived())) == ([("a", 15), ("z", 13)], 4)


def test_one_file_cannot_spoil_the_catalogue(world):
    world.drop("a.csv", csv(a=11))
    assert world.drop("b.csv", csv(**{"k" * 21: 11})).status == "quarantined"
    assert world.drop("c.csv", csv(c=11)).status == "succeeded"
    assert world.holds() == {"a": 11, "c": 11}


def test_rows_rejected_after_accumulate_have_a_folder_of_their_own(world):
    rule = "  - {assert: small, rules: {small: {expect: score < 100}}}\n  - split:"
    world.deploy(SCORES.replace("  - split:", rule))
    assert world.drop("a.csv", csv(a=1, b=500)).status == "succeeded"
    assert [row["rule"] for row in world.lake("scores_rejected_rows_catalogue")] == ["small"]


@pytest.mark.parametrize("beside", ["table: events", "format: parquet, path: 'lake:events/*.parquet'"])
def test_a_flow_can_read_a_table_or_the_lake_beside_its_file(world, beside):
    world.flow = "events"
    world.drop("known.csv", csv(old=5))
    world.deploy(
        f"""
        steps:
          - {{source: file, columns: {{id: string, score: integer}}}}
          - {{source: known, {beside}, columns: {{id: string, score: integer}}}}
          - {{union: both, from: [file, known]}}
          - {{sink: merged}}
        """,
        "merged",
    )
    world.flow = "merged"
    assert world.drop("a.csv", csv(new=1)).error is None
    assert world.lake() == [("new", 1), ("old", 5)]


def test_each_outcome_is_logged_once_for_the_alert(world, caplog):
    caplog.set_level(logging.INFO, "dropflow")
    order = claim_upload(world.pipeline, world.upload("a.txt", b"nothing"))
    world.finish(order)
    world.finish(order)
    (line,) = (line for line in caplog.messages if line.startswith("dropflow run_finished "))
    logged = json.loads(line.removeprefix("dropflow run_finished "))
    assert (logged["run_id"], logged["flow"], logged["status"]) == (order.run_id, "scores", "quarantined")


def test_the_alert_fires_even_when_the_storage_is_down(world, caplog):
    order = world.claim("a.csv", csv(a=1))
    world.down["state"] = Outage("storage is down")
    with pytest.raises(Outage, match="storage is down"):
        world.finish(order)
    assert '"status": "failed"' in caplog.messages[-1]


def test_a_run_makes_as_many_calls_whatever_came_before(world):
    counts = []
    for number in range(5):
        world.calls.clear()
        world.drop(f"{number}.csv", csv(**{f"k{number}": 1}))
        counts.append(len(world.calls))
    assert len(set(counts[1:])) == 1
