"""Code, checkpoints and outputs: what travels, what survives, and what is cleaned up."""

import hashlib
import json
import os
import random

import pytest

from tests.cloud.system import mount_tmpfs, unmount
from tests.e2e.remote import Remote

MIB = 1 << 20
OCTETS = {"Content-Type": "application/octet-stream"}


def contents(folder):
    return {str(path.relative_to(folder)): (os.readlink(path) if path.is_symlink() else
                                            (path.stat().st_mode, path.is_file() and path.read_bytes()))
            for path in folder.rglob("*")}


def stored(fleet, kind="objects"):
    return {path.name for path in (fleet.home / "blobs" / kind).iterdir()}


def checkpoints(fleet, run):
    return [entry.get("tree") for entry in fleet.get(f"/v1/runs/{run}/files")["checkpoints"]]


def wait_saved(fleet, run, content):
    """Until the newest checkpoint on the controller has a file with that content."""
    name = hashlib.sha256(content).hexdigest().encode()

    def saved():
        manifests = [fleet.home / "blobs/objects" / tree for tree in checkpoints(fleet, run) if tree]
        return any(name in path.read_bytes() for path in manifests)

    fleet.wait(saved, f"a checkpoint with {content[:40]}")


def test_a_folder_goes_there_and_back_and_only_changes_travel(fleet):
    fleet.add_host(runtime="none")
    fleet.apply()
    tree = fleet.work / "code/tree"
    for name in ("a b/ü", "new\nline", os.fsdecode(b"\xff"), "-rf", "run.sh", "deep/er/x"):
        fleet.write(f"code/tree/{name}", ascii(name))
    (tree / "empty").mkdir()
    (tree / "run.sh").chmod(0o750)
    (tree / "link").symlink_to("deep/er")
    (tree / "large").write_bytes(random.Random(1).randbytes(5 * MIB))
    expected = contents(tree)
    fleet.write("code/.gitignore", "*.log\n")
    fleet.write("code/tree/deep/ignored.log", "")
    run = fleet.submit("true", workdir="code", outputs=["tree"])
    fleet.wait_run(run, "succeeded")
    assert fleet.json("get", run, "out")["moved"] > 5 * MIB
    assert contents(fleet.work / "out/tree") == expected and os.listdir(fleet.work / "out") == ["tree"]

    (fleet.work / "out/tree/-rf").write_text("edited")
    assert fleet.json("get", run, "out")["moved"] == len("'-rf'")
    assert contents(fleet.work / "out/tree") == expected
    (fleet.work / "out/tree/deep").rename(fleet.work / "elsewhere")
    (fleet.work / "out/tree/deep").symlink_to(fleet.work / "elsewhere")
    fleet.spate("get", run, "out")
    assert contents(fleet.work / "out/tree") == expected and (fleet.work / "elsewhere/er/x").exists()
    assert run in fleet.spate("get", run).stdout and (fleet.work / run / "tree/large").exists()

    before = stored(fleet)
    fleet.write("code/new", "new")
    bare = fleet.submit("test -f new", workdir="code")
    fleet.wait_run(bare, "succeeded")
    assert len(stored(fleet) - before) == 2  # the file and the manifest
    assert "`outputs`" in fleet.spate("get", bare, status=1).stderr
    assert "no run" in fleet.spate("get", "nothing", status=1).stderr


def test_outputs_feed_another_run_and_are_not_for_strangers(fleet):
    remote = Remote(fleet)
    fleet.add_host(runtime="none")
    fleet.apply()
    first = fleet.submit("mkdir m; echo a > m/a.pt; echo b > m/b.pt; touch m/other", outputs=["*/*.pt"], name="first")
    fleet.wait_run(first, "succeeded")
    run = fleet.submit("ls all/m; cat one", inputs={"all": "run:first", "one": f"run:{first}/m/b.pt"})
    fleet.wait_run(run, "succeeded")
    assert fleet.logs(run) == "a.pt\nb.pt\nb\n"
    fleet.write("bad.yaml", {"run": "true", "inputs": {"x": "run:first/missing"}})
    assert "there is no missing" in fleet.spate("run", "bad.yaml", status=None).stderr

    stranger = remote.env(remote.token("eve"))
    assert "their team" in fleet.spate("get", first, env=stranger, status=1).stderr
    tree = fleet.get(f"/v1/runs/{first}/files")["outputs"][0]["tree"]
    for owner, status in ((first, 200), (run, 404)):
        assert fleet.request("POST", f"/v1/runs/{owner}/files", b"A" + tree.encode(), OCTETS)[0] == status


def test_steps_and_trials_get_a_folder_each(fleet):
    fleet.add_host(runtime="none")
    fleet.apply()
    steps = {"prep": {"run": "echo prep > first", "outputs": ["first"]},
             "train": {"run": "echo train > out", "needs": ["prep"]}}
    sweep = fleet.submit("echo $X > out", outputs=["out"], matrix={"X": ["a", "b"]})
    pipeline = fleet.spate("run", "-d", fleet.write("steps.yaml", {"outputs": ["out"], "steps": steps})).stdout.strip()
    for run, expected in ((sweep, {"trial-0": "a", "trial-1": "b"}), (pipeline, {"prep": "prep", "train": "train"})):
        fleet.wait_run(run, "succeeded")
        fleet.spate("get", run)
        assert {path.parent.name: path.read_text().strip() for path in fleet.work.glob(f"{run}/*/*")} == expected
    reader = fleet.submit("cat all/trial-0/out one", inputs={"all": f"run:{sweep}", "one": f"run:{pipeline}/train/out"})
    assert fleet.logs(fleet.wait_run(reader, "succeeded")["id"]) == "a\ntrain\n"


def test_an_upload_is_verified_and_resumes_after_a_crash(fleet):
    fleet.start()
    content = random.Random(2).randbytes(5 * MIB)
    manifest = f"spate-tree 1\nf 644 {len(content)} {hashlib.sha256(content).hexdigest()}\0big\0".encode()
    route = f"/v1/trees/{hashlib.sha256(manifest).hexdigest()}"

    def exchange(ask, data):
        """Answers an ask that has one range."""
        length, offset = int.from_bytes(ask[69:73]), int.from_bytes(ask[73:81])
        body = b"B" + len(manifest).to_bytes(8) + data[offset:offset + length]
        return fleet.request("POST", f"{route}?ask={hashlib.sha256(ask).hexdigest()}", body, OCTETS)

    _, ask = fleet.request("POST", route, b"", OCTETS)
    assert exchange(ask, manifest.replace(b"big", b"bug"))[0] == 409
    _, ask = exchange(fleet.request("POST", route, b"", OCTETS)[1], manifest)
    _, interrupted = exchange(ask, content)
    assert exchange(ask, content) == (200, interrupted)  # an answer that comes twice
    fleet.kill()
    fleet.start()
    status, ask = fleet.request("POST", route, b"", OCTETS)
    assert ask == interrupted and int.from_bytes(ask[73:81]) > 0
    while status == 200:
        status, ask = exchange(ask, content)
    assert status == 204 and route[-64:] in stored(fleet, "trees")


TRAINER = """
step=$(cat ckpt/step 2>/dev/null || echo 0); weights=$(cat ckpt/weights 2>/dev/null || echo seed)
echo "attempt $SPATE_ATTEMPT resumes at $step"
while [ $step -lt 8 ]; do
    step=$((step + 1)); weights=$(echo "$weights $step" | sha256sum | cut -c1-16)
    exec 3> ckpt/weights; printf %.8s $weights >&3
    if [ $step = $((SPATE_ATTEMPT * 2 + 1)) ] && [ $SPATE_ATTEMPT -le 3 ]; then
        echo $step > ckpt/step; sleep 1; echo "attempt $SPATE_ATTEMPT is half way through a save"; sleep 600
    fi
    echo ${weights#????????} >&3; echo $step > ckpt/step; exec 3>&-
    if [ $step = $((SPATE_ATTEMPT * 2)) ] && [ $SPATE_ATTEMPT -le 3 ]; then
        until [ -e /shared/saved$step ]; do sleep 0.1; done
    fi
done
echo $weights > model
"""


def test_training_survives_three_machines_that_die_in_the_middle_of_a_save(fleet):
    cloud = fleet.add_cloud(pool={"idle_timeout": "1s"})
    fleet.apply()
    run = fleet.submit(TRAINER, gpus="H100", checkpoint="ckpt", outputs=["model"])
    for attempt in (1, 2, 3):
        wait_saved(fleet, run, f"{attempt * 2}\n".encode())
        fleet.open(f"saved{attempt * 2}")
        fleet.wait_log(run, f"attempt {attempt} is half way")
        cloud.console_delete(cloud.live()[0])
    ended = fleet.wait_run(run, "succeeded")
    log = fleet.request("GET", f"/v1/runs/{run}/logs")[1].decode()
    assert all(f"attempt {attempt + 1} resumes at {attempt * 2}" in log for attempt in range(4)), log
    weights = "seed"
    for step in range(1, 9):
        weights = hashlib.sha256(f"{weights} {step}\n".encode()).hexdigest()[:16]
    fleet.spate("get", run, "out")
    assert (fleet.work / "out/model").read_text() == f"{weights}\n"
    fleet.wait_released()
    costs = [attempt["cost_usd"] for attempt in ended["attempts"]]
    assert len(costs) == 4 and min(costs) > 0 and fleet.show(run)["cost_usd"] >= sum(costs) - 1e-5


def test_the_last_two_checkpoints_stay_until_retention_ends(fleet):
    fleet.add_host(runtime="none")
    fleet.apply()
    script = "".join(f"echo step{n} > ckpt/state; {fleet.gate(f'step{n}')}\n" for n in range(3))
    run = fleet.submit(f"echo hello; echo kept > ckpt/same; {script} echo result > out", checkpoint="ckpt",
                       outputs=["out"])
    for n in range(3):
        wait_saved(fleet, run, f"step{n}\n".encode())
        if n == 1:
            fleet.spate("get", "--checkpoint", run, "now")
            assert (fleet.work / "now/state").read_text() == "step1\n"
        fleet.open(f"step{n}")
    fleet.wait_run(run, "succeeded")
    first, *rest = (hashlib.sha256(f"{text}\n".encode()).hexdigest()
                    for text in ("step0", "step1", "step2", "kept", "result"))
    fleet.wait(lambda: first not in stored(fleet), "the oldest checkpoint to go")
    assert set(rest) <= stored(fleet)

    fleet.apply(retention="1s")
    fleet.wait(lambda: not stored(fleet) and not (fleet.home / "logs" / run).exists(), "the run's files to go")
    assert "no longer stored" in fleet.spate("get", run, status=1).stderr
    assert "`retention`" in fleet.spate("logs", run, status=1).stderr
    fleet.spate("wait", run)
    assert fleet.show(run)["state"] == "succeeded"


def free_bytes(host):
    disk = os.statvfs(host.path("/"))
    return disk.f_bavail * disk.f_frsize


@pytest.mark.parametrize("jobs", [20, pytest.param(200, marks=pytest.mark.soak)])
def test_a_small_disk_is_reclaimed_and_a_job_that_fills_it_is_told(fleet, jobs):
    host = fleet.add_host(runtime="none", disk="96m")
    fleet.apply()
    for number in range(jobs):
        spec = {"run": f"{{ echo {number}; head -c {5 * MIB} /dev/zero; }} > out", "outputs": ["out"]}
        fleet.wait_run(json.loads(fleet.request("POST", "/v1/runs", {"spec": spec})[1])["id"], "succeeded")
        fleet.wait(lambda: free_bytes(host) > 9 * MIB, "the cache to make way")

    (fleet.work / "data").write_bytes(bytes(30 * MIB))
    fleet.wait_run(fleet.submit("test -s data", inputs={"data": "data"}), "succeeded")
    filling = fleet.submit(
        f"echo before; cat /dev/zero > fill || touch /shared/full; {fleet.gate()}; cat /dev/zero >> fill")
    agent = host.path("~/.local/state/spate-agent")
    fleet.wait(lambda: (fleet.shared / "full").exists() and free_bytes(host) > 9 * MIB, "the cache to make way")
    fleet.open()
    filler = fleet.wait_run(filling, "failed")
    assert filler["reason"] == "disk_full" and "before" in fleet.logs(filler["id"])
    fleet.wait(lambda: not list(agent.glob("*/*/jobs/*")), "the jobs' folders to go")
    fleet.wait(lambda: free_bytes(host) > 9 * MIB, "room on the disk")
    fleet.wait_run(fleet.submit("head -c 5000000 /dev/zero > fits"), "succeeded")

    (fleet.work / "data").write_bytes(bytes(100 * MIB))
    too_large = fleet.wait_run(fleet.submit("true", inputs={"data": "data"}), "failed")
    assert too_large["reason"] == "disk_full" and "100" in too_large["detail"]


def test_outputs_wait_on_the_node_while_the_controllers_disk_is_full(fleet):
    blobs = fleet.home / "blobs"
    blobs.mkdir(parents=True)
    mount_tmpfs(blobs, "16m")
    try:
        (blobs / "ballast").write_bytes(bytes(14 * MIB))
        fleet.add_host(runtime="none")
        fleet.apply()
        fleet.write("code/large", "x" * 3 * MIB)
        refusal = fleet.spate("run", "-d", "--workdir", "code", "--", "true", status=None)
        assert refusal.returncode and "is full" in refusal.stderr and not fleet.get("/v1/runs")
        run = fleet.submit(f"head -c {3 * MIB} /dev/zero > model", outputs=["model"])
        fleet.wait(lambda: "is full" in fleet.spate("why", run).stdout, "the reason to show")
        assert fleet.show(run)["state"] == "running"
        (blobs / "ballast").unlink()
        fleet.wait_run(run, "succeeded")
        fleet.spate("get", run, "out")
        assert (fleet.work / "out/model").read_bytes() == bytes(3 * MIB)
    finally:
        unmount(blobs)


def test_slow_outputs_leave_logs_alone_and_survive_a_broken_link(fleet):
    host = fleet.add_host(runtime="none", entry={"bandwidth": {"transfer": "256KB"}})
    fleet.apply()
    run = fleet.submit(f"head -c {64 * MIB} /dev/zero > model", outputs=["model"])
    draft = fleet.home / "blobs/drafts" / hashlib.sha256(bytes(64 * MIB)).hexdigest()
    fleet.wait(lambda: draft.exists() and draft.stat().st_size, "the outputs to start coming")
    fleet.wait_run(fleet.submit("seq 20000"), "succeeded")
    assert draft.exists()
    inode = draft.stat().st_ino
    fleet.kill()
    host.drop_connections()
    del fleet.file["baseline"][0]["bandwidth"]
    fleet.apply()
    fleet.wait_run(run, "succeeded")
    assert (fleet.home / "blobs/objects" / draft.name).stat().st_ino == inode


def test_get_resumes(fleet):
    fleet.add_host(runtime="none")
    fleet.apply()
    content = bytes(6 * MIB)
    run = fleet.submit(f"head -c {len(content)} /dev/zero > model", outputs=["model"])
    fleet.wait_run(run, "succeeded")
    drafts = fleet.work / "out/.spate-get/drafts"
    drafts.mkdir(parents=True)
    (drafts / hashlib.sha256(content).hexdigest()).write_bytes(content[:4 * MIB])
    assert fleet.json("get", run, "out")["moved"] == 2 * MIB
    assert (fleet.work / "out/model").read_bytes() == content


def test_get_leaves_no_half_file_on_a_full_disk(fleet):
    fleet.add_host(runtime="none")
    fleet.apply()
    run = fleet.submit(f"head -c {3 * MIB} /dev/zero | tee best > last", outputs=["best", "last"])
    fleet.wait_run(run, "succeeded")
    small = fleet.work / "small"
    small.mkdir()
    mount_tmpfs(small, "4m")
    try:
        assert "No space" in fleet.spate("get", run, "small", status=1).stderr
        assert os.listdir(small) == [".spate-get"]
    finally:
        unmount(small)
