"""Asks every part of an installation for its version."""

import re

from support import TESTS, run

# The one place that has the number.
VERSION = re.search(
    r"^project\(cudaguard VERSION (\S+)", (TESTS.parent / "CMakeLists.txt").read_text(), re.M
)[1]


def assert_shows_the_version(commands, python):
    module = (python, "-m", "cudaguard")
    for command in ((commands / "cudaguard",), module):
        assert run(*command, "--version").stdout == f"cudaguard {VERSION}\n"
    for command in ((commands / "cudaguard-report",), (*module, "report")):
        assert run(*command, "--version").stdout == f"cudaguard-report {VERSION}\n"
    program = "import cudaguard; print(cudaguard.__version__)"
    assert run(python, "-c", program).stdout == f"{VERSION}\n"
