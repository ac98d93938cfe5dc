"""Inputs from each kind of source, S3 as storage, and reruns that repeat a run exactly."""

import contextlib
import hashlib
import random
import shutil

import pytest

from tests.cloud.images import BUSYBOX
from tests.cloud.stores import S3, Https, Registry

MIB = 1 << 20


def sha256(content):
    return hashlib.sha256(content).hexdigest()


def node_folder(host):
    return next(path.parent for path in host.path("~/.local/state/spate-agent").glob("*/*/store"))


def empty_cache(host):
    for path in node_folder(host).glob("store/*/*"):
        path.unlink()


def refusal(fleet, source):
    done = fleet.spate("run", "-d", fleet.write("bad.yaml", {"run": "true", "inputs": {"x": source}}), status=None)
    assert done.returncode != 0
    return done.stderr


def failure(fleet, run):
    ended = fleet.wait_run(run, "failed")
    assert ended["reason"] == "input"
    return ended["detail"]


def rerun(fleet, run):
    return fleet.spate("rerun", "-d", run).stdout.strip()


@pytest.fixture(scope="module")
def s3_server(tmp_path_factory):
    with contextlib.closing(S3(tmp_path_factory.mktemp("store") / "s3")) as server:
        yield server


@pytest.fixture
def s3(s3_server, fleet):
    fleet.env |= s3_server.environment()
    return s3_server


def test_local_inputs_are_read_only_and_a_rerun_gets_the_same(fleet):
    fleet.add_host()
    fleet.apply()
    fleet.write("data/sub/a.csv", "first\n")
    fleet.write("data/.gitignore", "*\n")
    fleet.write("one[1].txt", "lone\n")
    run = fleet.submit("cat in/data/sub/a.csv one; if touch in/data/new || echo x >> one; then exit 1; fi",
                       inputs={"in/data": "data", "one": "./one[1].txt"})
    fleet.wait_run(run, "succeeded")
    assert fleet.logs(run).startswith("first\nlone\n")
    fleet.write("data/sub/a.csv", "second\n")
    again = fleet.wait_run(rerun(fleet, run), "succeeded")
    assert fleet.logs(again["id"]).startswith("first\n")
    inputs = fleet.show(run)["lineage"]["inputs"]
    assert again["lineage"]["inputs"] == inputs and inputs["one"][:12] in fleet.spate("show", run).stdout
    assert "No such file" in refusal(fleet, "missing")
    assert "not a source" in refusal(fleet, "gs://bucket/key")


@pytest.mark.parametrize("runtime", ["podman", "none"])
def test_an_input_is_never_an_output(fleet, runtime):
    fleet.add_host(runtime=runtime)
    fleet.apply()
    fleet.write("train.csv", "rows\n")
    fleet.write("set/rows", "rows\n")
    inputs = {"train.csv": "train.csv", "out/base": "set", "out/first.csv": "train.csv"}
    run = fleet.submit("cat train.csv >scores.csv; : >out/done", inputs=inputs, outputs=["*.csv", "out"])
    fleet.wait_run(run, "succeeded")
    fleet.spate("get", run, ".")
    assert [(fleet.work / name).read_text() for name in ("train.csv", "scores.csv")] == ["rows\n"] * 2
    assert [path.name for path in (fleet.work / "out").iterdir()] == ["done"]


def test_a_dry_run_needs_no_files_and_nothing_may_lie_inside_an_input(fleet):
    fleet.add_host(runtime="none")
    fleet.apply()
    fleet.write("set/rows", "rows\n")

    def dry_run(status, **fields):
        return fleet.spate("run", "--dry-run", fleet.write("run.yaml", {"run": "true"} | fields), status=status)

    assert "best" in dry_run(0, inputs={"d": "set", "d2": "run:earlier", "ck/base": "set"}, checkpoint="ck").stdout
    assert "no server" in dry_run(125, inputs={"d": "nobody:/set"}).stderr
    for fields in [{"inputs": {"a/d/e/f": "set", "a/d": "set"}}, {"inputs": {"a/d": "set"}, "checkpoint": "a/d"},
                   {"inputs": {"a/d": "set"}, "checkpoint": "a/d/ck"}]:
        assert "the input `a/d`, which is read-only" in dry_run(125, **fields).stderr
    assert "read-only" in fleet.spate("run", "-d", "run.yaml", status=125).stderr


def test_show_prints_what_each_step_read(fleet):
    fleet.add_host(runtime="none")
    fleet.apply()
    steps = {name: {"inputs": {"data": fleet.write(name, name)}} for name in ("prepare", "train")}
    run = fleet.wait_run(fleet.submit("true", steps=steps | {"report": {"needs": list(steps)}}), "succeeded")
    shown = fleet.spate("show", run["id"]).stdout
    read = {attempt["title"]: attempt["ranks"][0]["inputs"] for attempt in run["attempts"]}
    for name in steps:
        assert f"{name}: data={read[name]['data']}" in shown


def test_a_server_makes_room_for_the_copy_of_its_own_folder(fleet):
    server = fleet.add_host("keeper", runtime="none", user="ml", disk="96m", entry={"host_paths": ["/shared"]})
    fleet.apply()
    free = int(server.run("echo $(( $(stat -f -c '%a * %S' /) ))"))

    def submit(name, share):
        fleet.wait(lambda: not [*node_folder(server).glob("jobs/*"), *node_folder(server).glob("trash/*")], "no job")
        with open(fleet.shared / name, "wb") as file:
            file.write(name.encode())
            file.truncate(int(free * share))
        return fleet.submit("true", inputs={"x": f"keeper:/shared/{name}"})

    for name in ("old", "new"):
        fleet.wait_run(submit(name, 0.55), "succeeded")
    assert "no room for a copy" in fleet.wait_run(submit("huge", 1.2), "failed")["detail"]


def test_a_servers_folder_reaches_another_node_but_only_under_host_paths(fleet):
    server = fleet.add_host("keeper", runtime="none", entry={"host_paths": ["/mnt/data"], "labels": {"is": "keeper"}})
    fleet.add_host("worker", runtime="none", entry={"labels": {"is": "worker"}})
    server.write("/mnt/data/set/rows", "rows\n")
    server.write("/mnt/data-private/rows", "private\n")
    server.path("/mnt/data/way").symlink_to("../data-private")
    fleet.apply()
    for node in ("keeper", "worker"):
        assert not list((fleet.home / "blobs/objects").iterdir())
        run = fleet.submit("cat set/rows rows", require={"is": node},
                           inputs={"set": "keeper:/mnt/data/set", "rows": "keeper:/mnt/data/set/rows"})
        fleet.wait_run(run, "succeeded")
        assert fleet.logs(run) == "rows\nrows\n"
    assert "host_paths" in refusal(fleet, "keeper:/mnt/data-private")
    assert "host_paths" in refusal(fleet, "worker:/mnt/data")
    assert ".." in refusal(fleet, "keeper:/mnt/data/../data-private")
    assert "no server" in refusal(fleet, "nobody:/mnt/data")
    assert "through a link" in failure(fleet, fleet.submit("true", inputs={"x": "keeper:/mnt/data/way"}))


def test_https_inputs_are_verified_resumed_and_cached(fleet, tmp_path):
    host = fleet.add_host(runtime="none")
    fleet.apply()
    with contextlib.closing(Https(tmp_path)) as web:
        content = web.files["/set.bin"] = random.Random(3).randbytes(MIB)
        url = f"{web.url}/set.bin"

        def submit(source):
            return fleet.submit("sha256sum set.bin", inputs={"set.bin": source})

        (tmp_path / "other").mkdir()
        with contextlib.closing(Https(tmp_path / "other")) as other:
            host.write("/etc/ssl/certs/ca-certificates.crt", other.certificate)
        assert "does not trust" in failure(fleet, submit(url))
        host.write("/etc/ssl/certs/ca-certificates.crt", web.certificate)
        web.break_after = MIB // 3
        for source in (url, url, f"{web.url}/never-asked#sha256={sha256(content)}"):
            assert sha256(content) in fleet.logs(fleet.wait_run(submit(source), "succeeded")["id"])
        assert web.sent == len(content)

        first = fleet.wait_run(submit(url), "succeeded")["id"]
        tree = next(node_folder(host).glob("store/trees/*")).name
        assert sha256(content) in failure(fleet, submit(f"{url}#sha256={tree}"))
        web.files["/set.bin"] = b"changed"
        assert sha256(b"changed") in fleet.logs(fleet.wait_run(submit(url), "succeeded")["id"])
        assert sha256(content) in fleet.logs(fleet.wait_run(rerun(fleet, first), "succeeded")["id"])
        empty_cache(host)
        assert "has changed" in failure(fleet, rerun(fleet, first))
        assert sha256(b"changed") in failure(fleet, submit(f"{url}#sha256={sha256(content)}"))
        assert "404" in failure(fleet, submit(f"{web.url}/missing"))
        for misspelt in ("sha256:", "SHA256=", "md5="):
            assert "only #sha256=" in refusal(fleet, f"{url}#{misspelt}{sha256(content)}")


def test_s3_inputs_with_odd_keys_are_fetched_once(fleet, s3):
    host = fleet.add_host(runtime="none")
    host.install("curl", 'echo "$@" >> /tmp/curl; tee -a /tmp/curl | /usr/bin/curl "$@"')
    bucket = s3.bucket()
    files = {"a b.txt": b"1", "x=1/y+z": b"22", "größe/日本.csv": b"333", "50%&?#\"\\": b"4", "nothing": b""}
    for name, content in files.items():
        s3.put(bucket, f"sets/v=1 +é/{name}", content)
    s3.put(bucket, "sets/v=1 +é/hollow/", b"")
    s3.put(bucket, "sets/v=1 +é2/other", b"not this")
    s3.put(bucket, "climbs/../out", b"x")
    fleet.apply()
    inputs = {"set": f"s3://{bucket}/sets/v=1 +é", "one": f"s3://{bucket}/sets/v=1 +é/x=1/y+z"}

    def fetched():
        run = fleet.submit("mkdir out; cp -rL set one out", inputs=inputs, outputs=["out"])
        fleet.wait_run(run, "succeeded")
        fleet.spate("get", run)
        out = fleet.work / run / "out"
        assert (out / "set/hollow").is_dir() and (out / "one").read_bytes() == b"22"
        return {str(file.relative_to(out / "set")): file.read_bytes()
                for file in out.glob("set/**/*") if file.is_file()}

    assert fetched() == files
    told = host.path("/tmp/curl").read_text()
    assert "X-Amz-Signature" in told and S3.SECRET not in told and told.count("url = ") == 5
    files["a b.txt"] = b"new"
    s3.put(bucket, "sets/v=1 +é/a b.txt", b"new")
    assert fetched() == files
    assert host.path("/tmp/curl").read_text().count("url = ") == 6

    assert "there is nothing" in failure(fleet, fleet.submit("true", inputs={"x": f"s3://{bucket}/missing/"}))
    assert "name of a file" in failure(fleet, fleet.submit("true", inputs={"x": f"s3://{bucket}/climbs/"}))
    fleet.env["AWS_SECRET_ACCESS_KEY"] = "wrong"
    fleet.restart()
    assert "check the AWS keys" in failure(fleet, fleet.submit("true", inputs=inputs))


def test_s3_storage_takes_large_files_directly_and_outlives_the_controllers_folder(fleet, s3):
    host = fleet.add_host(runtime="none")
    host.install("curl", 'tee -a /tmp/curl | /usr/bin/curl "$@"')
    bucket = s3.bucket()
    fleet.apply(storage=f"s3://{bucket}/team a+b=é")
    model = random.Random(4).randbytes(9 * MIB)
    (fleet.shared / "model").write_bytes(model)
    run = fleet.submit("mkdir out; cp /shared/model out; echo small > out/notes", outputs=["out"])
    fleet.wait_run(run, "succeeded")
    assert (fleet.home / "blobs/objects" / sha256(model)).is_symlink() and "over the link" not in fleet.log
    told = host.path("/tmp/curl").read_text()
    assert told.count("partNumber=") == 2 and S3.SECRET not in told

    def read_back():
        empty_cache(host)
        reader = fleet.submit("sha256sum in/out/model", inputs={"in": f"run:{run}"})
        assert sha256(model) in fleet.logs(fleet.wait_run(reader, "succeeded")["id"])

    read_back()
    assert host.path("/tmp/curl").read_text().count("url = ") == 3
    assert "own storage" in refusal(fleet, f"s3://{bucket}/")

    host.install("curl", "exit 7")
    read_back()
    other = fleet.submit("head -c 9000000 /shared/model > cut", outputs=["cut"])
    fleet.wait_run(other, "succeeded")
    assert "over the link" in fleet.log
    fleet.wait(lambda: len(list(fleet.home.glob("blobs/saved/*"))) == 2, "both trees to be in the bucket")
    assert (fleet.home / "blobs/objects" / sha256(model[:9000000])).is_symlink()

    fleet.stop()
    shutil.rmtree(fleet.home / "blobs")
    fleet.start()
    fleet.wait(lambda: len(list(fleet.home.glob("blobs/saved/*"))) == 2, "the files to be recovered")
    fleet.spate("get", run, "got")
    assert (fleet.work / "got/out/model").read_bytes() == model
    assert (fleet.work / "got/out/notes").read_text() == "small\n"

    assert len(s3.keys(bucket)) == 4
    fleet.apply(storage=f"s3://{s3.bucket()}")
    assert "own storage" in failure(fleet, fleet.submit("true", inputs={"x": f"s3://{bucket}/"}))
    fleet.apply(retention="1s")
    fleet.wait(lambda: not s3.keys(bucket), "retention to empty the bucket")


def test_a_private_image_is_pinned_on_a_rerun_and_evicted_from_a_full_disk(fleet, tmp_path):
    host = fleet.add_host(disk="256m")
    with contextlib.closing(Registry(tmp_path / "registry")) as registry:
        host.write("/etc/containers/registries.conf", registry.podman_configuration())
        image = f"{registry.name}/team/train:latest"

        def publish(version):
            host.run(f"podman create -q --name draft {BUSYBOX} true && "
                     f"podman commit -q --change 'ENV VERSION={version}' draft {image} && podman rm draft && "
                     f"podman push -q --creds {Registry.LOGIN} {image} && podman rmi {image}")

        publish("one")
        fleet.apply()
        assert "registry_secret" in fleet.wait_run(fleet.submit("true", image=image), "failed")["detail"]
        fleet.spate("secret", "set", "LOGIN", stdin=Registry.LOGIN)
        run = fleet.submit("echo $VERSION", image=image, registry_secret="LOGIN")
        digest = fleet.wait_run(run, "succeeded")["lineage"]["image_digest"]
        publish("two")
        again = fleet.wait_run(rerun(fleet, run), "succeeded")
        assert fleet.logs(again["id"]).endswith("one\n") and again["lineage"]["image_digest"] == digest
        latest = fleet.wait_run(fleet.submit("echo $VERSION", image=image, registry_secret="LOGIN"), "succeeded")
        assert fleet.logs(latest["id"]).endswith("two\n")

    def tags():
        return host.run("podman images --format '{{.Repository}}:{{.Tag}}'").split()

    assert image in tags()
    host.run("fallocate -l $(( ($(stat -f -c '%a * %S' /)) - 20000000 )) /ballast")
    fleet.wait(lambda: not list(node_folder(host).glob("images/*")), "the pulled images to be evicted")
    assert image not in tags()
    fleet.wait_run(fleet.submit("true"), "succeeded")


@pytest.mark.soak
def test_a_prefix_of_many_pages_reaches_a_container_of_an_unprivileged_login(fleet, s3):
    host = fleet.add_host(runtime="docker", user="ml")
    bucket = s3.bucket()
    for number in range(520):
        s3.put(bucket, f"set/{number % 7}/{number}", f"{number}\n".encode())
    fleet.apply()
    run = fleet.submit("cat set/*/* | sort -n | sha256sum", inputs={"set": f"s3://{bucket}/set/"})
    fleet.wait_run(run, "succeeded")
    assert sha256("".join(f"{number}\n" for number in range(520)).encode()) in fleet.logs(run)
    fleet.wait(lambda: not [*node_folder(host).glob("jobs/*"), *node_folder(host).glob("trash/*")], "a clean node")


def test_an_upload_to_the_bucket_goes_on_after_a_crash(fleet, s3):
    host = fleet.add_host(runtime="none")
    host.install("curl", f"""options=$(tee -a /tmp/curl)
        case $options in *partNumber=2*) {fleet.gate()} ;; esac
        echo "$options" | /usr/bin/curl "$@" """)
    fleet.apply(storage=f"s3://{s3.bucket()}")
    run = fleet.submit(f"head -c {9 * MIB} /dev/zero > model", outputs=["model"])
    told = host.path("/tmp/curl")
    fleet.wait(lambda: told.exists() and "partNumber=2" in told.read_text(), "the second part to start")
    fleet.kill()
    fleet.start()
    fleet.open()
    fleet.wait_run(run, "succeeded")
    assert told.read_text().count("partNumber=1") == 1 and "over the link" not in fleet.log
    fleet.spate("get", run, "out")
    assert (fleet.work / "out/model").read_bytes() == bytes(9 * MIB)


def test_doctor_tries_the_bucket_and_a_backup_leaves_large_files_in_it(fleet, s3, make_fleet):
    fleet.add_host(runtime="none")
    fleet.apply(storage="s3://no-such-bucket/spate")
    assert "FAIL  storage" in fleet.spate("doctor", status=1).stdout
    bucket = s3.bucket()
    fleet.apply(storage=f"s3://{bucket}/spate")
    assert "wrote, read and deleted" in fleet.spate("doctor").stdout and not s3.keys(bucket)
    run = fleet.submit(f"head -c {9 * MIB} /dev/zero >large", outputs=["large"])
    fleet.wait_run(run, "succeeded")
    fleet.wait(lambda: any(path.is_symlink() for path in (fleet.home / "blobs/objects").iterdir()), "the upload")
    saved = fleet.json("backup", "saved")
    assert (saved["files_in_storage"], saved["bytes_in_storage"]) == (1, 9 * MIB) and saved["bytes"] < MIB
    drill = make_fleet()
    drill.env |= s3.environment()
    drill.spate("restore", fleet.work / "saved")
    drill.start()
    drill.spate("get", run, "got")
    assert (drill.work / "got/large").read_bytes() == bytes(9 * MIB)
