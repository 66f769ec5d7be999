"""Runs the built programs as a user would.

They run on the simulated device, or with CUDAGUARD_TEST_DEVICE=gpu on the real one.
"""

import json
import os
import re
import subprocess
import time
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import pytest

TESTS = Path(__file__).resolve().parents[1]
BUILD = Path(os.environ.get("CUDAGUARD_BUILD", TESTS.parent / "build")).resolve()
CUDAGUARD = BUILD / "bin/cudaguard"
REPORT = BUILD / "bin/cudaguard-report"
SHIM = BUILD / "lib/libcudaguard.so"
PROGRAMS = BUILD / "tests/programs"
DEMOS = BUILD / "demos"

ON_GPU = os.environ.get("CUDAGUARD_TEST_DEVICE") == "gpu"
# What comes before a program, to run it without and with the launcher's guard.
DEVICE = () if ON_GPU else (CUDAGUARD, "sim", "--")
RUN_WITH_SUMMARY = (CUDAGUARD, "run") if ON_GPU else (CUDAGUARD, "run", "--sim")
RUN = (*RUN_WITH_SUMMARY, "--quiet")

simulated_only = pytest.mark.skipif(ON_GPU, reason="it is about the simulated device")

# Only against a hang. No test depends on speed.
TIME_LIMIT_S = 60 if ON_GPU else 240
# Long enough for any kernel that can finish, however busy the machine is.
PATIENT = "wait_ms=100000"


def environment(**variables):
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("CUDA_", "CUDAGUARD_", "LD_PRELOAD", "NO_COLOR", "RANK", "SLURM_"))
        or name == "CUDA_HOME"
        or (ON_GPU and name == "CUDA_VISIBLE_DEVICES")
    }
    return inherited | {name: str(value) for name, value in variables.items()}


def run(*command, **variables):
    return subprocess.run(
        [str(word) for word in command],
        env=environment(**variables),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
        timeout=TIME_LIMIT_S,
        check=False,
    )


@cache
def description_of_gpu():
    return run(BUILD / "lib/cudaguard/probe", "device", "").stdout


def capability() -> int:
    """Of the GPU: 90 for 9.0."""
    major, minor = re.findall(r"compute capability (\d+)\.(\d)", description_of_gpu())[0]
    return int(major + minor)


def skip_below(needed: int) -> None:
    if ON_GPU and capability() < needed:
        pytest.skip(f"it needs sm_{needed}")


def skip_unless_possible(sim, *words):
    """Goes by the names of the scenarios, which say what they need."""
    if not ON_GPU:
        return
    name = " ".join(Path(word).name for word in words)
    if sim:
        pytest.skip("it needs a switch of the simulated device")
    if "(1 of 1)" in description_of_gpu() and re.search(
        "(other|wrong)_device|peer|two_contexts", name
    ):
        pytest.skip("it needs two devices")
    if "pageable" in description_of_gpu() and re.search(
        r"\bhost_(stack|twin|in|pointer)|unregistered", name
    ):
        pytest.skip("host pointers do not fault on this device")


def unguarded(program, *arguments, sim="", **variables):
    skip_unless_possible(sim, program, *arguments)
    return run(*DEVICE, PROGRAMS / program, *arguments, CUDAGUARD_SIM=sim, **variables)


def report_of(*logs):
    result = run(REPORT, "--json", *logs)
    report = json.loads(result.stdout)
    assert result.returncode == (1 if report["findings"] else 0), result.stderr
    return report


@dataclass
class Guarded:
    status: int
    stdout: str
    stderr: str
    report: dict
    summary: str = ""

    def __post_init__(self):
        self.stderr, start, rest = self.stderr.partition("cudaguard summary: ")
        self.summary = start + rest

    @property
    def finding(self):
        assert len(self.report["findings"]) == 1, self.stderr
        return self.report["findings"][0]

    @property
    def notes(self):
        return " ".join(note["summary"] for note in self.report["notes"])


def guarded(program, *arguments, options="", sim="", **variables):
    """Runs a program under the guard, with its log in log.bin."""
    skip_unless_possible(sim, program, *arguments)
    result = run(
        *(*RUN_WITH_SUMMARY, "--log", "log.bin", "--", PROGRAMS / program, *arguments),
        CUDAGUARD_OPTIONS=f"{PATIENT}:{options}",
        CUDAGUARD_SIM=sim,
        **variables,
    )
    assert Path("log.bin").exists(), result.stderr
    return Guarded(result.returncode, result.stdout, result.stderr, report_of("log.bin"))


@contextmanager
def started(program, *arguments, options=""):
    """Under a bare preload, with its stderr in stderr.txt. It is killed in the end."""
    variables = environment(LD_PRELOAD=SHIM, CUDAGUARD_OPTIONS=f"log=log.bin:{options}")
    command = [str(word) for word in (*DEVICE, PROGRAMS / program, *arguments)]
    pipe = subprocess.PIPE
    with (
        open("stderr.txt", "w") as stderr,
        subprocess.Popen(command, env=variables, stdin=pipe, stdout=pipe, stderr=stderr) as process,
    ):
        try:
            yield process
        finally:
            process.kill()


def eventually(look):
    """The first true value that it returns."""
    deadline = time.monotonic() + TIME_LIMIT_S
    while not (found := look()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return found


def scenarios_of(program):
    names = unguarded(program).stdout.split()
    assert names
    return names


@cache
def marked_lines(mark):
    """The file and lines of the statement that ends in the comment `// @mark`."""
    for source in (TESTS / "programs").rglob("*.cu*"):
        lines = source.read_text().splitlines()
        for last, line in enumerate(lines):
            if line.endswith(f"// @{mark}"):
                first = last
                while not re.search(r"(;|[)] [{]|^ *[}])( +//.*)?$", lines[first - 1]):
                    first -= 1
                return source.name, range(first + 1, last + 2)
    raise LookupError(mark)


def is_at(finding, mark):
    name, lines = marked_lines(mark)
    return finding["access"]["file"].endswith(name) and finding["access"]["line"] in lines


def position(stack, mark):
    """Which frame is on the marked statement, or None."""
    name, lines = marked_lines(mark)
    for index, frame in enumerate(stack or []):
        if Path(frame["file"] or "").name == name and frame["line"] in lines:
            return index
    return None


def passes(stack, mark):
    return position(stack, mark) is not None


def shows(text, label, mark):
    """Whether the text report's row with this label leads with the marked statement."""
    name, lines = marked_lines(mark)
    return any(re.search(rf"^  {label} +{name}:{line} ", text, re.MULTILINE) for line in lines)
