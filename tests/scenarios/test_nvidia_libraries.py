"""NVIDIA's real driver, runtime and CUPTI, with no device. They get as far as cuInit."""

import re
import sys
from pathlib import Path

import pytest
from support import BUILD, PROGRAMS, SHIM, TESTS, report_of, run

DRIVER = BUILD / "nvidia-driver/cuda-compat"
REAL = {"LD_LIBRARY_PATH": DRIVER, "CUDA_VISIBLE_DEVICES": ""}
RUNTIMES = {
    "shared 13": PROGRAMS / "one_launch",
    "static 13": PROGRAMS / "one_launch_static",
    "shared 12": PROGRAMS / "runtime_12",
    "static 12": BUILD / "tests/nvidia/runtime_12_static",
}

pytestmark = pytest.mark.skipif(not DRIVER.exists(), reason="cuda-compat is not installed")


@pytest.mark.parametrize("program", RUNTIMES.values(), ids=list(RUNTIMES))
def test_attaches_in_cuinit_and_changes_nothing(program):
    alone = run(program, **REAL)
    watched = run(program, LD_PRELOAD=SHIM, CUDAGUARD_OPTIONS="log=log.bin", **REAL)
    assert (watched.returncode, watched.stdout) == (alone.returncode, alone.stdout)
    (process,) = report_of("log.bin")["processes"]
    assert process["driver_version"] >= 13000
    if not process["hooks"]:  # Without a GPU, CUPTI refuses.
        (line,) = watched.stderr.splitlines()
        assert "libcupti.so" in line
        assert "NOT watched" in line


def test_a_cupti_that_cannot_be_loaded_is_named():
    result = run(
        PROGRAMS / "one_launch",
        LD_PRELOAD=SHIM,
        CUDAGUARD_OPTIONS="hooks=cupti:cupti=/nowhere.so",
        **REAL,
    )
    assert result.stdout == run(PROGRAMS / "one_launch", **REAL).stdout
    assert "/nowhere.so" in result.stderr
    assert "NOT watched" in result.stderr


LOOK_UP = """
import ctypes
driver = ctypes.CDLL("libcuda.so.1")
own = [line.split()[0].split("-") for line in open("/proc/self/maps") if "libcudaguard" in line]
for name in b"cuInit cuMemAlloc cuMemFree cuLaunchKernel cuGetProcAddress cuDeviceGet".split():
    for per_thread in (0, 2):
        found = ctypes.c_void_p()
        driver.cuGetProcAddress_v2(name, ctypes.byref(found), 12000, per_thread, None)
        print(int(any(int(start, 16) <= found.value < int(end, 16) for start, end in own)), end="")
"""


def test_the_drivers_entry_points_are_exchanged_for_wrappers():
    assert run(sys.executable, "-c", LOOK_UP, LD_PRELOAD=SHIM, **REAL).stdout == "1" * 10 + "00"


@pytest.mark.parametrize("program", RUNTIMES.values(), ids=list(RUNTIMES))
def test_each_call_that_the_runtime_resolves_is_wrapped_or_left_out_for_a_reason(program):
    lines = (TESTS / "nvidia/calls_left_out.txt").read_text().splitlines()
    matters, *reasons = [re.compile(line) for line in lines if line and line[0] != "#"]
    spy = BUILD / "tests/nvidia/liblookup_spy.so"
    run(program, LD_PRELOAD=f"{SHIM}:{spy}", LOOKUPS="lookups.txt", **REAL)
    found = [line.split(" ", 1) for line in Path("lookups.txt").read_text().splitlines()]
    wrapped = {name for name, library in found if library == str(SHIM)}
    others = {name for name, library in found if library != str(SHIM) and matters.fullmatch(name)}
    assert {name for name in others if not any(one.fullmatch(name) for one in reasons)} == set()
    assert {"cuLaunchKernel", "cuMemAlloc", "cuGraphExecUpdate"} <= wrapped
    assert "cuGraphCreate" in others


MISSING = """
import ctypes, sys
driver = ctypes.CDLL("libcuda.so.1")
print(*(name for name in sys.argv[1:] if not hasattr(driver, name)))
"""


def test_the_driver_exports_all_that_the_shim_calls():
    names = re.findall(r'"(cu[A-Z]\w+)"', (TESTS.parent / "shim/cuda/driver.cpp").read_text())
    assert "cuStreamWriteValue32_v2" in names
    assert run(sys.executable, "-c", MISSING, *names, "cuNothing", **REAL).stdout == "cuNothing\n"


TWO_PROFILERS = """
import ctypes, sys

answer = ctypes.c_int()
for profiler in [ctypes.CDLL(path) for path in sys.argv[1:]]:
    profiler.subscribe(ctypes.byref(answer))
    print(answer.value)
"""


def test_each_profiler_subscribes_to_the_cupti_that_it_is_linked_to():
    paths = [
        BUILD / f"tests/nvidia/cupti_{major}/libfake_profiler_{major}.so" for major in (12, 13)
    ]
    assert run(sys.executable, "-c", TWO_PROFILERS, *paths, LD_PRELOAD=SHIM).stdout == "12\n13\n"
