"""Files over the link, beside `ssh cat` and `rsync -a`."""

import os
import shlex
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from tests.bench.controller import Spate
from tests.bench.figures import Figure, against, medians
from tests.bench.probes import MIB, Timing, interleave, timed
from tests.bench.stage import Stage

GCM = "ssh cat with AES-GCM"  # the cipher that Spate prefers; OpenSSH's own first choice is slower here


class _LargeFile:
    """Each method moves the file once, and gives MiB a second. Its content is new each time, so no cache holds it."""

    def __init__(self, stage: Stage) -> None:
        # The login is not root, whose process jobs get a copy of each input.
        self.spate, self.mib = Spate(stage, stage.host(runtime="none", user="ml")), stage.size(512)
        self._file = stage.shared / "large"
        self._copy = stage.shared / "copy"
        with open(self._file, "wb") as file:
            for _ in range(self.mib):
                file.write(os.urandom(MIB))

    def _renew(self) -> None:
        self._copy.unlink(missing_ok=True)
        with open(self._file, "r+b") as file:
            file.write(os.urandom(16))
        os.sync()

    def cat(self, outwards: bool, *options: str) -> float:
        self._renew()
        ssh, *login = self.spate.host.ssh("cat >/shared/copy" if outwards else "cat /shared/large")
        redirect = f"<{shlex.quote(str(self._file))}" if outwards else f">{shlex.quote(str(self._copy))}"
        return self.mib / timed(["sh", "-c", f"{shlex.join([ssh, *options, *login])} {redirect}"])

    def as_input(self) -> float:
        spate = self.spate
        self._renew()
        spate.set_gate(False)
        run = spate.output("run", "-d", spate.write("run.yaml", {"run": spate.job, "inputs": {"in": str(self._file)}}))
        os.sync()
        took = spate.stamps.delay(lambda: spate.set_gate(True))
        spate.wait_run(run)
        return self.mib / took

    def as_output(self) -> float:
        spate = self.spate
        self._renew()
        [run] = spate.submit({"run": f"cp /shared/large out; sync; {spate.job}", "outputs": ["out"]})
        ended = spate.wait_run(run)
        return self.mib / (ended - spate.stamps.take()[0])


def large_file(stage: Stage) -> Iterator[Figure]:
    file = _LargeFile(stage)
    for outwards, own, words in ((True, file.as_input, "to a node, until its job starts"),
                                 (False, file.as_output, "from a node, until its run ends")):
        contestants: dict[str, Timing] = {"Spate": own, "ssh cat": partial(file.cat, outwards),
                                          GCM: partial(file.cat, outwards, "-c", "aes128-gcm@openssh.com")}
        yield against(f"{file.mib} MiB {words}", medians(interleave(stage.size(7), contestants)), "MiB/s", "ssh cat",
                      least=0.8)


def _fill(folder: Path, files: int) -> None:
    for number in range(files):
        path = folder / f"package{number // 2000}/module{number // 50}/file{number}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"value = {number}\n" * 50)


def workdir(stage: Stage) -> Iterator[Figure]:
    spate, folder, files = Spate(stage), stage.folder("workdir"), stage.size(50000)
    _fill(folder, files)
    time.sleep(3)  # neither program trusts the time of a file that has only just been written
    *ssh, login = spate.host.ssh()
    contestants: dict[str, Timing] = {
        "Spate": partial(spate.timed, "run", "-d", "--workdir", folder, "--", "true"),
        "rsync -a": partial(timed, ["rsync", "-a", f"{folder}/", stage.folder("copy")]),
        "over SSH": partial(timed, ["rsync", "-a", "-e", shlex.join(ssh), f"{folder}/", f"{login}:/shared/copy"]),
    }
    spate.set_gate(False)
    first = medians(interleave(1, contestants))
    os.sync()
    again = medians(interleave(stage.size(7), contestants))
    yield against(f"Resend an unchanged workdir of {files:,} files", again, "s", "rsync -a", most=1)
    yield Figure("  its first sending", first.pop("Spate"), "s", first)
