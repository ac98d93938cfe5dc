"""Checkpoints beside code, inputs, a crowded disk, other ranks and a download."""

import fcntl
import hashlib
import itertools
import os

import pytest

from tests.cloud.system import PATIENCE
from tests.e2e.test_files import MIB, OCTETS, checkpoints, free_bytes, stored, wait_saved
from tests.e2e.test_groups import add_neighbours


def sha256(text):
    return hashlib.sha256(text.encode()).hexdigest()


def test_a_restored_checkpoint_replaces_what_the_code_has_in_its_folder(fleet):
    fleet.add_host(runtime="none")
    fleet.apply()
    for name in ("ckpt/seed", "ckpt/latest/part", "beside"):
        fleet.write(f"code/{name}", "from the code\n")
    run = fleet.submit("[ $SPATE_ATTEMPT = 1 ] || exec find . -type f -size +0 -fprint found\n"
                       "rm -r ckpt/*; echo saved > ckpt/latest; exit 1",
                       workdir="code", checkpoint="ckpt", outputs=["found"], retries=1)
    assert fleet.wait_run(run, "succeeded", "failed")["state"] == "succeeded"
    fleet.spate("get", run, "out")
    assert set((fleet.work / "out/found").read_text().split()) - {"./found"} == {"./beside", "./ckpt/latest"}


@pytest.mark.parametrize("options", [{"runtime": "none", "user": "ml"}, {"runtime": "podman"}],
                         ids=lambda options: options["runtime"])
def test_a_script_finds_its_newest_save_by_either_time(fleet, options):
    """The names sort against their age, and the last save is from a machine whose clock was ahead."""
    fleet.add_host(**options)
    fleet.apply()
    run = fleet.submit("""cd ckpt
        if [ $SPATE_ATTEMPT = 1 ]; then
            for save in 9:2001 20:2002 100:2100; do
                mkdir step-${save%:*}; echo $save > step-${save%:*}/w
                touch -t ${save#*:}01010000 step-${save%:*}/w step-${save%:*}
            done
            exit 1
        fi
        mkdir step-101; echo new > step-101/w
        stat -c '%n|%y|%z' step-* step-*/w > ../times""", checkpoint="ckpt", outputs=["times"], retries=1)
    fleet.wait_run(run, "succeeded")
    fleet.spate("get", run, "out")
    times = {name: both for name, *both in (line.split("|") for line in (fleet.work / "out/times").open())}
    for below, which in itertools.product(("", "/w"), (0, 1)):
        ages = [times[f"step-{step}{below}"][which] for step in (9, 20, 100, 101)]
        assert ages == sorted(set(ages))


def test_saving_the_same_again_is_no_new_checkpoint(fleet):
    fleet.add_host(runtime="none")
    fleet.apply()
    run = fleet.submit(f"echo same > ckpt/state; {fleet.gate()}; touch -t 200${{SPATE_ATTEMPT}}01010000 ckpt/state\n"
                       "[ $SPATE_ATTEMPT = 2 ]", checkpoint="ckpt", retries=1)
    wait_saved(fleet, run, b"same\n")
    first = checkpoints(fleet, run)
    fleet.open()
    fleet.wait_run(run, "succeeded")
    assert checkpoints(fleet, run) == first and "saved nothing" not in fleet.logs(run)


@pytest.mark.parametrize("runtime", ["podman", "none"])
def test_inputs_inside_the_checkpoint_folder_are_no_part_of_it(fleet, runtime):
    fleet.add_host(runtime=runtime)
    fleet.apply()
    fleet.write("base/weights", "pretrained\n")
    run = fleet.submit(f"cat ckpt/base/weights ckpt/lone > ckpt/based; {fleet.gate()}", checkpoint="ckpt",
                       inputs={"ckpt/base": "base", "ckpt/lone": "base/weights"})
    wait_saved(fleet, run, b"pretrained\n" * 2)
    fleet.open()
    fleet.wait_run(run, "succeeded")
    fleet.spate("get", "--checkpoint", run, "out")
    assert os.listdir(fleet.work / "out") == ["based"]


def test_the_cache_makes_way_for_a_checkpoint_and_its_copy_never_fills_the_disk(fleet):
    """The disk holds the checkpoint twice, but not beside an old input, the restored one or an earlier copy."""
    host = fleet.add_host(runtime="none", disk="96m")
    fleet.apply()
    (fleet.work / "data").write_bytes(bytes(30 * MIB))
    fleet.wait_run(fleet.submit("true", inputs={"data": "data"}), "succeeded")
    fleet.wait(lambda: free_bytes(host) > 50 * MIB, "the job's own copy of the input to go")
    run = fleet.submit(f"""save() {{ {{ echo $1; head -c {34 * MIB} /dev/zero; }} > ckpt/weights; }}
        save $SPATE_ATTEMPT
        until [ -e /shared/saved$SPATE_ATTEMPT ]; do seq 9999 > scratch; sleep 0.1; done
        [ $SPATE_ATTEMPT = 2 ]; save 3
        until [ -e /shared/told ]; do seq 9999 > scratch; sleep 0.1; done""", checkpoint="ckpt", retries=1)
    for attempt in (1, 2):
        wait_saved(fleet, run, f"{attempt}\n".encode() + bytes(34 * MIB))
        assert "could not be saved" not in fleet.logs(run)
        fleet.open(f"saved{attempt}")
    fleet.wait(lambda: "no room for a copy" in fleet.logs(run), "the job to be told")
    fleet.open("told")
    fleet.wait_run(run, "succeeded")
    wait_saved(fleet, run, b"3\n" + bytes(34 * MIB))


def test_a_download_outlasts_newer_checkpoints(fleet):
    fleet.add_host(runtime="none")
    fleet.apply()
    run = fleet.submit("".join(f"echo step{n} > ckpt/state; {fleet.gate(f'step{n}')}\n" for n in range(4)),
                       checkpoint="ckpt")

    def ask(tree):
        first_file = b"A" + tree.encode() + bytes(4) + (6).to_bytes(4) + bytes(8)
        status, answer = fleet.request("POST", f"/v1/runs/{run}/files", first_file, OCTETS)
        return answer[-6:] if status == 200 else status

    trees = []
    for n in range(4):
        wait_saved(fleet, run, f"step{n}\n".encode())
        trees += checkpoints(fleet, run)
        assert ask(trees[0]) == b"step0\n"
        fleet.open(f"step{n}")
    fleet.wait(lambda: sha256("step1\n") not in stored(fleet), "the checkpoint that nobody reads to go")
    assert (ask(trees[0]), ask(trees[1])) == (b"step0\n", 404)


def test_get_takes_each_trials_checkpoint_as_it_is_when_its_turn_comes(fleet):
    fleet.add_host(runtime="none")
    fleet.apply()
    run = fleet.submit(f"echo old$N > ckpt/state; {fleet.gate()}; [ $N = a ] || echo new > ckpt/state",
                       checkpoint="ckpt", matrix={"N": ["a", "b"]}, resources={"cpus": 0.1, "memory": "64MB"})
    fleet.wait(lambda: len(checkpoints(fleet, run)) == 2, "both checkpoints")
    store = fleet.work / "out/.spate-get"
    (store / "objects").mkdir(parents=True)
    hold = os.open(store / "objects", os.O_RDONLY)
    try:
        fcntl.flock(hold, fcntl.LOCK_EX)  # as a sweep would
        get = fleet.popen("get", "--checkpoint", run, "out")
        fleet.wait((store / "drafts").exists, "the download to begin")
        fleet.open()
        fleet.wait_run(run, "succeeded")
    finally:
        os.close(hold)
    _, errors = get.communicate(timeout=PATIENCE)
    assert get.returncode == 0, errors
    assert [(fleet.work / f"out/trial-{n}/state").read_text() for n in (0, 1)] == ["olda\n", "new\n"]


def test_only_the_first_ranks_checkpoint_leaves_its_node(fleet):
    add_neighbours(fleet, 2, runtime="none", entry={"runtime": "process"})
    fleet.apply()
    run = fleet.submit("echo rank$SPATE_NODE_RANK > ckpt/state", resources={"nodes": 2}, checkpoint="ckpt")
    fleet.wait_run(run, "succeeded")
    assert sha256("rank0\n") in stored(fleet) and sha256("rank1\n") not in stored(fleet)
    run = fleet.submit("[ $SPATE_NODE_RANK = 1 ] || touch ckpt/state", resources={"nodes": 2}, checkpoint="ckpt")
    fleet.wait_run(run, "succeeded")
    assert fleet.spate("logs", run, "--rank", "1").stdout == ""
