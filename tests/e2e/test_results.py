"""What a user is told when files are not what they will expect."""

import os

import pytest


def test_names_that_the_job_never_wrote_to_are_noted(fleet):
    fleet.add_host(runtime="none")
    fleet.apply()
    run = fleet.submit("mkdir -p a/b saves; touch top.pt a/b/deep.pt a/b/other saves/state",
                       outputs=["**/*.pt", "./saves/", "modle"], checkpoint="ckpt")
    fleet.wait_run(run, "succeeded")
    first, second = fleet.logs(run).splitlines()
    assert "saved nothing in `ckpt`" in first and "matches `modle`" in second
    fleet.spate("get", run, "out")
    assert sorted(path.name for path in (fleet.work / "out").rglob("*.pt")) == ["deep.pt", "top.pt"]


def test_an_unreadable_output_fails_the_run_and_the_rest_is_kept(fleet):
    fleet.add_host(runtime="none", user="ml")
    fleet.apply()
    run = fleet.submit("mkdir -p m/closed m/dark; touch m/a.pt m/b.pt m/closed/c.pt m/dark/d.pt m/z.pt\n"
                       "chmod 0 m/b.pt m/closed; chmod 400 m/dark", outputs=["m"])
    end = fleet.wait_run(run, "failed")
    assert end["reason"] == "outputs_lost" and "m/b.pt" in end["detail"]
    fleet.spate("get", run, "out")
    assert sorted(os.listdir(fleet.work / "out/m")) == ["a.pt", "closed", "dark", "z.pt"]


@pytest.mark.parametrize("spoil, note", [
    ("touch out; chmod 0 out", "may not read the output out"),
    ("mkdir -p out/$(seq -s / 300)", "could not be collected")], ids=["unreadable", "too deep"])
def test_a_lost_output_does_not_hide_the_jobs_own_failure(fleet, spoil, note):
    fleet.add_host(runtime="none", user="ml")
    fleet.apply()
    run = fleet.submit(f"{spoil}; exit 3", outputs=["out"], retries=1)
    end = fleet.wait_run(run, "failed")
    assert (end["reason"], end["exit_code"], len(end["attempts"])) == ("exit", 3, 2)
    assert note in fleet.logs(run)


def test_outputs_of_a_failed_attempt_come_with_a_warning(fleet):
    fleet.add_host(runtime="none")
    fleet.apply()
    run = fleet.submit(f"touch half.pt; [ $SPATE_ATTEMPT = 1 ] || {{ echo again; {fleet.gate()}; }}; exit 1",
                       outputs=["half.pt"], retries=1)
    fleet.wait_log(run, "again")
    assert "has not ended" in fleet.spate("get", run, "early").stderr
    fleet.open()
    fleet.wait_run(run, "failed")
    assert "has not ended" not in fleet.spate("get", run, "late").stderr
    fleet.write("next.yaml", f"run: test -e base/half.pt\ninputs: {{base: 'run:{run}'}}\n")
    assert f"Run {run} did not succeed" in fleet.spate("run", "next.yaml").stderr


def test_a_link_that_leads_out_of_an_input_is_warned_of(fleet):
    fleet.add_host(runtime="none")
    fleet.apply()
    fleet.write("hub/blobs/1", "weights\n")
    (fleet.work / "hub/snapshot").mkdir()
    (fleet.work / "hub/snapshot/model").symlink_to("../blobs/1")
    for source, broken in (("hub/snapshot", True), ("hub", False)):
        fleet.write("run.yaml", f"run: exit 0\ninputs: {{base: {source}}}\n")
        assert ("model is a link to ../blobs/1" in fleet.spate("run", "run.yaml").stderr) == broken
