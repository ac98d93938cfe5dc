"""Which states of a checkpoint folder the agent saves, and which it does not trust."""

import pytest

from tests.e2e.agent_link import WAIT_FOR_GO

WHOLE = {"state": b"one\n"}


def saved(node, link, job):
    trees = dict.fromkeys(report["checkpoint"] for report in link.all("report", job=job) if "checkpoint" in report)
    return [node.files(tree) for tree in trees]


def start_and_save(node, link, then, **keys):
    """Starts a job that makes one checkpoint, waits until it is saved, and lets the job go on to `then`."""
    job = link.start(f"echo one > ckpt/state; {WAIT_FOR_GO}; {then}", checkpoint="./ckpt/", **keys)
    link.expect("report", lambda report: "checkpoint" in report, job=job)
    node.go(job)
    return job


def test_a_job_goes_on_from_a_checkpoint_and_its_last_one_is_saved(node):
    link = node.connect()
    job = start_and_save(node, link, "echo two >> ckpt/state; exit 1")
    end = link.ended(job)
    assert saved(node, link, job) == [WHOLE, {"state": b"one\ntwo\n"}]
    assert link.run("cat deep/ckpt/state", checkpoint="deep/ckpt", restore=end["checkpoint"])["log"] == "one\ntwo\n"


def test_the_newest_of_many_saves_are_restored_with_the_newest_change_times(node):
    """The saves come faster and faster, so the last are the closest together."""
    link = node.connect()
    end = link.run("mkdir new; for n in $(seq 100 199); do touch -d @$((n * (1000 - n))) new/$n; done; mv new/* ckpt",
                   checkpoint="ckpt")
    ages = link.run("stat -c %.9Z ckpt/19?", checkpoint="ckpt", restore=end["checkpoint"])["log"].split()
    assert len(ages) == 10 and ages == sorted(set(ages))


@pytest.mark.parametrize("prelude, grace", [("", 60000), ("trap '' TERM;", 50)], ids=["by SIGTERM", "by SIGKILL"])
def test_a_checkpoint_that_was_cut_short_is_not_saved(node, prelude, grace):
    link = node.connect()
    job = start_and_save(node, link, f"{prelude} exec 3> ckpt/state; printf tw >&3; echo writing; sleep 999",
                         stop_grace_ms=grace)
    link.said(job, "writing")
    link.send("stop", job=job, reason="preempted")
    link.ended(job)
    assert saved(node, link, job) == [WHOLE]


def test_a_checkpoint_that_a_crash_cut_short_is_not_saved(node):
    link = node.connect()
    job = start_and_save(node, link, "exec 3> ckpt/state; printf tw >&3; kill -KILL $$")
    link.ended(job)
    assert saved(node, link, job) == [WHOLE]


def test_a_checkpoint_that_an_exception_cut_short_is_not_saved(node):
    link = node.connect()
    job = link.start(f"seq 9999 > state; mv state ckpt; {WAIT_FOR_GO}; exec 3> ckpt/state; seq 5000 >&3; exit 1",
                     checkpoint="ckpt")
    whole = link.expect("report", lambda report: "checkpoint" in report, job=job)["checkpoint"]
    node.go(job)
    assert link.ended(job)["checkpoint"] == whole


def test_a_checkpoint_that_answers_sigterm_is_saved_though_the_shell_around_it_died(node):
    link = node.connect()
    trainer = 'sleep 999 & trap "echo last > ckpt/state; exit" TERM; echo up; wait'
    job = start_and_save(node, link, f"sh -c '{trainer}'; true")
    link.said(job, "up")
    link.send("stop", job=job, reason="preempted")
    assert link.ended(job)["exit_code"] == 143
    assert saved(node, link, job) == [WHOLE, {"state": b"last\n"}]


def test_a_resume_check_kills_the_job_after_its_first_checkpoint(node):
    link = node.connect()
    script = """trap 'echo handled' TERM; echo '{"loss": 1}' > $SPATE_METRICS; echo one > ckpt/state; sleep 999"""
    end = link.run(script, checkpoint="ckpt", stop_after_checkpoint=True)
    assert (end["reason"], end["log"], node.files(end["checkpoint"])) == ("resume_check", "", WHOLE)


def test_outputs_follow_no_link_out_of_the_folder(node, tmp_path):
    (tmp_path / "private").write_text("not the job's")
    end = node.connect().run(f"ln -s {tmp_path} away; ln -s {tmp_path}/private file; echo kept > model; exit 2",
                             outputs=["away/private", "file", "model", "missing"])
    assert (end["exit_code"], node.files(end["outputs"])) == (2, {"model": b"kept\n"})
    assert f"file is a link to {tmp_path}/private" in end["log"]


@pytest.mark.parametrize("target, stray", [
    ("../runs/7", True), ("../../out/kept", True), ("missing", True),
    ("kept", False), ("./../out//kept", False), ("..", False), ("same/kept", False)])
def test_an_output_that_links_to_what_stays_behind_is_named(node, target, stray):
    end = node.connect().run(f"mkdir -p runs/7 out; touch out/kept; ln -s . out/same; ln -s {target} out/best",
                             outputs=["out"])
    assert (f"out/best is a link to {target}" in end["log"]) == stray and ("link" in end["log"]) == stray
