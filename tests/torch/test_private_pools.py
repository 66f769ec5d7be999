"""A block of a graph's private pool is still in use after its tensor has been freed."""

import pytest
from support import simulated_only
from torch_support import PROGRAMS, PYTHON, WHEEL_PYTHON, needs_wheel, script, skipping


def warnings_of(result):
    return [note for note in result.report["notes"] if note["buffer"]]


@pytest.mark.parametrize("options", ["audit=on", "mode=async"])
def test_its_use_raises_no_alarm(options):
    result = script(PROGRAMS / "private_pool.py", options=options)
    assert (result.status, result.stdout) == (0, "[-2, -2, -2, -2]\n"), result.stderr
    assert (result.report["findings"], warnings_of(result)) == ([], [])


@simulated_only
@pytest.mark.parametrize("python", [PYTHON, pytest.param(WHEEL_PYTHON, marks=needs_wheel)])
def test_a_fault_in_a_kernel_that_uses_it_is_no_use_after_free(python):
    sim = skipping(["bitwise_not"], 700)
    if python == PYTHON:
        sim = sim.replace("capability=90:", "")
    result = script(PROGRAMS / "private_pool.py", python=python, CUDAGUARD_SIM=sim)
    assert (result.finding["kind"], warnings_of(result)) == ("unexplained-fault", [])
