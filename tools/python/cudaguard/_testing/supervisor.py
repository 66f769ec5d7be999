"""Runs pytest with the preload, once for each round."""

from __future__ import annotations

import ctypes
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NoReturn

from .. import _mailbox, _shim
from .._installation import installed
from .journal import Journal, ends_a_test

PASSED_ON = {
    signal.SIGHUP,
    signal.SIGINT,
    signal.SIGQUIT,
    signal.SIGTERM,
    signal.SIGUSR1,
    signal.SIGUSR2,
}
INTERRUPTED, INTERNAL_ERROR, USAGE_ERROR = 2, 3, 4  # As pytest has them.
SENT_BY_THE_KERNEL = 0x80
# A library's exit handlers may wait for a dead context for ever.
LONGEST_EXIT_SECONDS = 120


def become(variable: str) -> NoReturn:
    """As a fresh interpreter, so that no plugin's threads, memory or exit handlers stay."""
    words = os.fsdecode(Path("/proc/self/cmdline").read_bytes()).split("\0")[1:-1]
    packages = Path(os.path.abspath(__file__)).parents[2]
    code = f"import sys; sys.path[0] = {str(packages)!r}; import {__name__} as it; it.main()"
    sys.stdout.flush()
    sys.stderr.flush()
    os.execv(sys.executable, [sys.executable, "-c", code, variable, *words])


def die_with_parent() -> None:
    set_parent_death_signal = 1
    ctypes.CDLL(None).prctl(set_parent_death_signal, ctypes.c_ulong(signal.SIGKILL))


def guarded_environment() -> dict[str, str]:
    """That of `cudaguard run`, which cannot itself run pytest: an allowed finding is no failure."""
    show = "import json, os; print(json.dumps(dict(os.environ)))"
    launcher = [str(installed("bin/cudaguard")), "run", "--quiet"]
    command = [*launcher, sys.executable, "-I", "-S", "-c", show]
    shown = subprocess.run(command, stdout=subprocess.PIPE, check=False)
    if shown.returncode != 0:
        sys.exit(USAGE_ERROR)  # It has said why.
    environment: dict[str, str] = json.loads(shown.stdout)
    if _shim.is_preloaded():
        environment["LD_PRELOAD"] = os.environ.get("LD_PRELOAD", "")
    return environment


def describe(status: int) -> str:
    if status >= 0:
        return f"exited with status {status}"
    return f"was killed by signal {-status} ({signal.strsignal(-status)})"


class Round:
    """One run of pytest, to its end."""

    def __init__(self, journal: Journal) -> None:
        self.journal = journal
        self.was_stopped = False
        self.is_in_test = False
        self.wants_another = False
        self.own_status: int | None = None
        self.deadline = float("inf")

    def wait(self, child: int) -> int:
        """Returns the exit status, or minus the signal."""
        while True:
            ended, status = os.waitpid(child, os.WNOHANG)
            self.follow_journal()
            if ended:
                return os.waitstatus_to_exitcode(status)
            if time.monotonic() > self.deadline:
                os.kill(child, signal.SIGKILL)
            caught = signal.sigtimedwait({*PASSED_ON, signal.SIGCHLD}, 1)
            if caught and caught.si_signo in PASSED_ON:
                self.was_stopped |= caught.si_signo not in (signal.SIGUSR1, signal.SIGUSR2)
                # What the terminal sends has reached the child already.
                if caught.si_code != SENT_BY_THE_KERNEL and caught.si_pid != child:
                    os.kill(child, caught.si_signo)

    def follow_journal(self) -> None:
        for entry in self.journal.read_on():
            if "start" in entry:
                self.is_in_test = True
            elif "report" in entry and ends_a_test(entry["report"]):
                self.is_in_test = False
            elif "resume" in entry or "status" in entry:
                self.is_in_test = False
                self.wants_another = "resume" in entry
                self.own_status = entry.get("status")
                if self.wants_another or self.own_status is not None:
                    self.deadline = time.monotonic() + LONGEST_EXIT_SECONDS


def supervise(folder: Path, variable: str, command: list[str]) -> int:
    journal = Journal(folder)
    mailbox = folder / "mailbox"
    mailbox.mkdir()
    environment = guarded_environment()
    environment[variable] = str(folder)
    environment[_mailbox.VARIABLE] = str(mailbox)
    # The launcher's file is gone. One identity keeps a round from replacing another's log.
    environment["CUDAGUARD_RUN"] = str(folder / "run")
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, {*PASSED_ON, signal.SIGCHLD})

    late: list[_mailbox.Letter] = []
    while True:
        this = Round(journal)
        status = this.wait(os.posix_spawn(command[0], command, environment, setsigmask=mask))
        letters = [one for box in folder.glob("mailbox*") for one in _mailbox.letters_in(box)]
        if this.is_in_test and not this.was_stopped:
            reports = [one.text for one in letters if one.kind == "finding"]
            journal.add(crash=f"pytest {describe(status)} during this test", reports=reports)
            continue
        late += [one for one in letters if one.text]
        if this.was_stopped or not this.wants_another:
            break

    if this.own_status is not None:
        status = this.own_status
    elif this.wants_another:
        status = INTERRUPTED
    for letter in late:
        print(letter.text, file=sys.stderr)
    if status == 0 and any(one.kind != "note" for one in late):
        print("cudaguard: the run fails for what is above, outside any test.", file=sys.stderr)
        return 1
    return status if status >= 0 else 128 - status


def main() -> None:
    variable, *words = sys.argv[1:]
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    try:
        with tempfile.TemporaryDirectory(prefix="cudaguard-pytest-") as folder:
            status = supervise(Path(folder), variable, [sys.executable, *words])
    except (OSError, RuntimeError) as error:
        print(f"cudaguard: {error}", file=sys.stderr)
        status = INTERNAL_ERROR
    sys.exit(status)
