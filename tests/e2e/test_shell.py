"""`spate shell` in a real terminal and in pipes, and `spate forward`."""

import concurrent.futures
import hashlib
import json
import os
import socket
import subprocess
import time
import urllib.request

import pytest

from tests.cloud.system import PATIENCE
from tests.e2e.fleet import BIN
from tests.e2e.remote import Remote

MIB = 1 << 20
WAIT = "echo working; sleep 3600"


class Terminal:
    def __init__(self, fleet, folder):
        self._fleet = fleet
        self._tmux = ["tmux", "-f", "/dev/null", "-S", folder / "tmux"]
        self.tmux("new-session", "-d", "-x", "100", "-y", "30", "env PS1=here: sh")
        self.expect("here:")

    def tmux(self, *arguments):
        return subprocess.run([*self._tmux, *arguments], env=self._fleet.env, check=True, capture_output=True,
                              text=True, timeout=PATIENCE).stdout

    def type(self, line):
        self.tmux("send-keys", "-l", line, ";", "send-keys", "Enter")

    @property
    def screen(self):
        return self.tmux("capture-pane", "-p", "-J", "-S", "-")

    def expect(self, text):
        try:
            self._fleet.wait(lambda: text in self.screen, f"{text!r} on the screen")
        except TimeoutError as failure:
            raise AssertionError(self.screen) from failure

    def enter(self, run):
        self.tmux("send-keys", "-R", ";", "clear-history")
        self.type(f'was=$(stty -g); spate shell {run}; echo "status $?"; [ "$was" = "$(stty -g)" ] && echo as $((1))')
        self.expect("Leave with")

    def expect_end(self, status):
        """The terminal's settings are as they were."""
        self.expect("as 1")
        assert f"status {status}" in self.screen


@pytest.fixture
def terminal(fleet, tmp_path):
    made = Terminal(fleet, tmp_path)
    yield made
    made.tmux("kill-server")


def start(fleet, script=WAIT, **fields):
    run = fleet.submit(script, **fields)
    fleet.wait_log(run, "working")
    return run


def forward(fleet, run, port):
    process = fleet.popen("forward", run, f"0:{port}")
    address = process.stdout.readline().strip()
    assert address.startswith("http://127.0.0.1:"), process.stderr.read()
    return process, address


def test_terminal_resizes_interrupts_and_is_restored(fleet, terminal):
    host = fleet.add_host()
    fleet.apply()
    run = start(fleet, "touch made-by-job; " + WAIT, name="train", env={"LR": "1e-4"})
    terminal.enter("train")
    terminal.type('echo "$LR $(ls) $(stty size) $SPATE_RUN_ID"')
    terminal.expect(f"1e-4 made-by-job 30 100 {run}")

    terminal.type("""sh -c 'while :; do stty size; sleep 0.2; done'""")
    terminal.tmux("resize-window", "-x", "132", "-y", "43")
    terminal.expect("43 132")
    terminal.tmux("send-keys", "C-c")
    fleet.wait(lambda: not any("stty size" in line for line in host.processes().values()), "Ctrl-C to work")
    terminal.type("exit 7")
    terminal.expect_end(7)

    terminal.enter(run)
    terminal.type("sleep 4242")
    fleet.wait(lambda: "sleep 4242" in host.processes().values(), "the command")
    terminal.type("~.")
    terminal.expect_end(125)
    fleet.wait(lambda: "sleep 4242" not in host.processes().values(), "the hang-up")
    assert fleet.show(run)["state"] == "running" and fleet.logs(run) == "working\n"

    terminal.enter(run)
    host.drop_connections()
    terminal.expect_end(125)
    assert "was lost" in terminal.screen

    fleet.wait(lambda: fleet.spate("shell", run, "--", "true", status=None).returncode == 0, "the link")
    terminal.enter(run)
    fleet.spate("cancel", run)
    terminal.expect("as 1")
    fleet.wait_run(run, "cancelled")


@pytest.mark.parametrize("options", [{"runtime": "none", "user": "ml"}, {"runtime": "podman"},
                                     {"runtime": "docker", "user": "ml"}], ids=lambda options: options["runtime"])
def test_command_works_in_a_pipe_inside_the_job(fleet, options):
    fleet.add_host(**options)
    fleet.apply()
    where = "echo $(id -u) $PWD $(hostname) $(readlink /proc/self/ns/mnt)"
    run = start(fleet, f"{where}; {WAIT}")
    done = fleet.spate("shell", run, "--", "sh", "-c", f"{where}; echo complaint >&2; exit 3", status=3)
    assert (done.stdout, done.stderr) == (fleet.logs(run).splitlines(keepends=True)[0], "complaint\n")
    assert fleet.spate("shell", run, stdin="echo $((6 * 7))\n").stdout == "42\n"
    assert "cannot run nonesuch" in fleet.spate("shell", run, "--", "nonesuch", status=127).stderr
    data = os.urandom(6 * MIB)
    echoed = subprocess.run([BIN / "spate", "shell", run, "--", "cat"], env=fleet.env, input=data, capture_output=True,
                            check=True, timeout=PATIENCE).stdout
    assert hashlib.sha256(echoed).digest() == hashlib.sha256(data).digest()


def test_slow_reader_holds_back_only_its_own_stream(fleet):
    host = fleet.add_host(runtime="none")
    fleet.apply()
    run = start(fleet)
    stalled = fleet.popen("shell", run, "--", "cat", "/dev/zero")
    stalled.stdout.read(1)
    [writer] = [pid for pid, line in host.processes().items() if line == "cat /dev/zero"]
    assert fleet.spate("shell", run, "--", "head", "-c", 8 * MIB, "/dev/zero").stdout == "\0" * 8 * MIB
    written = host.path(f"/proc/{writer}/io").read_text().split("wchar:")[1].split()[0]
    assert int(written) < 4 * MIB
    stalled.kill()
    fleet.wait(lambda: writer not in host.processes(), "the hang-up")


def test_forward_reaches_a_server_that_only_the_job_can(fleet):
    fleet.add_host(bridge=fleet.hosts.bridge())
    fleet.apply()
    data = os.urandom(3 * MIB)
    (fleet.shared / "data").write_bytes(data)
    run = start(fleet, "httpd -p 127.0.0.1:8888 -h /shared; nc -ll -p 7777 -e sha256sum & "
                       f"until netstat -ltn | grep -q ':7777 '; do sleep 0.1; done; echo working; {fleet.gate()}")
    web, address = forward(fleet, run, 8888)
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        assert all(pool.map(lambda _: opener.open(f"{address}/data", timeout=PATIENCE).read() == data, range(4)))
    assert fleet.spate("events").stdout.count("port 8888") == 1

    _, summing = forward(fleet, run, 7777)
    with socket.create_connection(("127.0.0.1", int(summing.rpartition(":")[2])), PATIENCE) as connection:
        connection.sendall(data)
        connection.shutdown(socket.SHUT_WR)
        assert connection.makefile().read().split()[0] == hashlib.sha256(data).hexdigest()

    closed, nowhere = forward(fleet, run, 9999)
    with pytest.raises(OSError):
        opener.open(nowhere, timeout=PATIENCE)
    assert any("nothing in the job listens" in line for line in closed.stderr)
    assert "`0:8888`" in fleet.spate("forward", run, f"{address.rpartition(':')[2]}:8888", status=1).stderr
    fleet.open()
    assert web.wait(PATIENCE) == 0 and "has ended" in web.stderr.read()


def test_only_the_team_may_enter_and_each_entry_is_noted(fleet):
    remote = Remote(fleet)
    fleet.add_host(runtime="none")
    fleet.apply(teams={"research": {"members": ["ana", "ben", "vic"]}, "sales": {"members": ["cy"]}})
    roles = {"ana": "member", "ben": "member", "cy": "member", "vic": "viewer"}
    users = {user: remote.env(remote.token(user, role)) for user, role in roles.items()}
    run = fleet.spate("run", "-d", "--", "sh", "-c", WAIT, env=users["ana"]).stdout.strip()
    fleet.wait_log(run, "working")
    assert fleet.spate("shell", run, "--", "grep", "hunter2", stdin="hunter2\n", env=users["ben"]).stdout == "hunter2\n"
    assert "only its owner" in fleet.spate("shell", run, "--", "true", env=users["cy"], status=125).stderr
    fleet.spate("forward", run, "0:80", env=users["cy"], status=1)
    fleet.spate("shell", run, "--", "true", env=users["vic"], status=125)
    trail = json.dumps(fleet.json("events"))
    assert [(event["user"], event["run"]) for event in json.loads(trail) if event["kind"] == "shell"] == [("ben", run)]
    assert "hunter2" not in trail


def test_bad_requests_are_refused_with_the_cause(fleet):
    fleet.add_host(runtime="none", entry={"cpus": 1})
    fleet.apply()
    run = start(fleet)
    queued = fleet.submit("true")
    assert "spate why" in fleet.spate("shell", queued, status=125).stderr
    assert "no rank 1" in fleet.spate("shell", run, "--rank", "1", status=2).stderr
    assert "no task 5" in fleet.spate("shell", run, "--task", "5", status=2).stderr
    assert "LOCAL:PORT" in fleet.spate("forward", run, "70000", status=2).stderr
    for body in (None, [], {"port": 0}, {"port": "80"}, {"port": 80, "command": ["x"]}, {"command": []},
                 {"command": [1]}, {"terminal": 1}, {"task": -1}, {"job": "other"}):
        assert fleet.request("POST", f"/v1/runs/{run}/streams", body)[0] == 400, body
    assert fleet.request("POST", "/v1/streams/unknown", b"x")[0] == 404
    fleet.spate("cancel", queued)
    assert "has ended" in fleet.spate("shell", queued, status=125).stderr

    open_at_stop = fleet.popen("shell", run, "--", "sh", "-c", WAIT)
    open_at_stop.stdout.readline()
    fleet.stop()
    assert open_at_stop.wait(PATIENCE) == 125


def test_input_that_cannot_be_sent_ends_the_stream_as_a_failure(fleet):
    fleet.add_host()
    fleet.apply()
    run = start(fleet, "nc -ll -p 7777 -e sh -c 'echo hello; cat' & "
                       f"until netstat -ltn | grep -q ':7777 '; do sleep 0.1; done; {WAIT}")
    shell = fleet.popen("shell", run, "--", "sh", "-c", "echo hello; cat", stdin=subprocess.PIPE)
    _, address = forward(fleet, run, 7777)
    with socket.create_connection(("127.0.0.1", int(address.rpartition(":")[2])), PATIENCE) as connection:
        assert shell.stdout.readline() == "hello\n" and connection.makefile().readline() == "hello\n"
        # Output keeps its connection, and input has yet to make one.
        hidden = (fleet.home / "spated.sock").rename(fleet.home / "hidden")
        try:
            print("lost", file=shell.stdin, flush=True)
            assert shell.wait(PATIENCE) == 125 and shell.stderr.read().count("spate: ") == 1
            connection.sendall(b"lost")
            with pytest.raises(ConnectionResetError):
                connection.recv(1)
        finally:
            hidden.rename(fleet.home / "spated.sock")


@pytest.mark.soak
def test_typing_keeps_a_quiet_job_alive_and_open_connections_do_not(fleet):
    fleet.add_cloud(pool={"ghost_timeout": "10s"})
    fleet.apply()
    run = start(fleet, "nc -ll -p 7777 -e cat & sleep 1; " + WAIT, gpus=1, stop_grace="1s")
    shell = fleet.popen("shell", run, "--", "sh", "-c", "cat >/dev/null", stdin=subprocess.PIPE)
    _, address = forward(fleet, run, 7777)
    with socket.create_connection(("127.0.0.1", int(address.rpartition(":")[2])), PATIENCE) as connection:
        for _ in range(25):
            print(file=shell.stdin, flush=True)
            time.sleep(1)
        assert fleet.show(run)["state"] == "running"
        connection.sendall(b"still open")
        assert connection.recv(100) == b"still open"
        assert fleet.wait_run(run, "failed")["reason"] == "ghost"
