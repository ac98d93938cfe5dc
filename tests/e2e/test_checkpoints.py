"""Checkpoints beside code, inputs, a crowded disk, other ranks and a download."""

import fcntl
import hashlib
import os

from tests.cloud.system import PATIENCE
from tests.e2e.test_files import OCTETS, checkpoints, stored, wait_saved
from tests.e2e.test_groups import add_neighbours


def sha256(text):
    return hashlib.sha256(text.encode()).hexdigest()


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
