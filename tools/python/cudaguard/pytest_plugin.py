"""`pytest --cudaguard`. pytest loads this in every run, so the work is in modules of its own.

The process that the user started becomes a supervisor, which runs the same command again with the
preload. That pytest is an ordinary one, and a run without a sticky error or a crash needs no other.
Otherwise a further *round* takes over the reports from a journal and runs the remaining tests.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Generator
from pathlib import Path

import pluggy
import pytest

from ._testing import MARKER as MARKER

# Set by the supervisor for its child alone: the run's folder.
RUN_VARIABLE = "CUDAGUARD_PYTEST"


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("cudaguard").addoption(
        "--cudaguard",
        action="store_true",
        help="Fail each test that causes a CUDA finding, with its report, and go on in a fresh "
        "process after a sticky error",
    )
    parser.addini(
        "cudaguard_wait_seconds",
        "The longest wait for a test's unfinished launches (default: 10)",
        default="10",
    )


def is_the_main_program(config: pytest.Config) -> bool:
    """A program that calls pytest.main() would not expect to be run again."""
    program = Path(sys.argv[0])
    is_pytest = program.name in ("pytest", "py.test") or program.match("pytest/__main__.py")
    return is_pytest and list(config.invocation_params.args) == sys.argv[1:]


# A wrapper, to come before the capture of output starts.
@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> Generator[None, None, None]:
    flags = early_config.known_args_namespace
    if flags.cudaguard and not flags.help and not flags.version:
        from ._testing import journal, supervisor

        folder = os.environ.pop(RUN_VARIABLE, None)
        if folder:
            supervisor.die_with_parent()
            if journal.open_for(early_config, Path(folder)).earlier:
                flags.cov_append = True  # pytest-cov is to keep the earlier rounds' data.
        elif is_the_main_program(early_config):
            supervisor.become(RUN_VARIABLE)
    yield


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        f"{MARKER}(*kinds): under --cudaguard, a finding of these kinds, or of any if none is "
        "given, does not fail the test",
    )
    if not config.getoption("cudaguard") or config.getoption("help"):
        return
    if getattr(pytest, "version_tuple", (0,)) < (7,) or pluggy.__version__.startswith(
        ("0.", "1.0.")
    ):
        raise pytest.UsageError("--cudaguard needs pytest 7 and pluggy 1.1, or later ones")
    from ._testing import rounds, summary, watcher

    try:
        own = watcher.Watcher(config)
    except (ValueError, RuntimeError) as error:
        raise pytest.UsageError(str(error)) from None
    config.pluginmanager.register(own, "cudaguard-watcher")
    if hasattr(config, "workerinput"):
        return
    totals = summary.Summary(config)
    config.pluginmanager.register(totals, "cudaguard-summary")
    config.pluginmanager.register(rounds.Rounds(config, own, totals), "cudaguard-rounds")
