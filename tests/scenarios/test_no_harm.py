"""The shim changes nothing for a correct program, or for one that never uses CUDA."""

import os
import sys
from pathlib import Path

import pytest
from support import DEVICE, PROGRAMS, RUN, SHIM, guarded, run, scenarios_of

WAITING = ["waits_for_the_host", "queue_behind_a_waiting_kernel", "gated_in_a_loop"]
CORRECT = [name for name in scenarios_of("correct") if not name.startswith("driven_")]


@pytest.mark.parametrize("scenario", CORRECT)
def test_correct_program(scenario):
    # Waiting out each of these launches would run into the time limit.
    result = guarded("correct", scenario, options="wait_ms=1250" if scenario in WAITING else "")
    assert (result.status, result.stderr, result.report["findings"]) == (0, "", [])
    assert result.report["processes"][0]["complete"]
    assert len(result.report["processes"]) == 1


def test_a_collective_is_never_waited_for():
    assert guarded("correct", "collective", options="wait_ms=86400000").status == 0


def test_a_stream_that_waits_for_a_value_is_not_waited_out_each_time():
    assert guarded("driver_api", "gated_by_a_value", options="wait_ms=900").status == 0


@pytest.mark.parametrize("sim", ["", "loads=wait"])
@pytest.mark.parametrize(
    "gated", ["query_by_value", "query_by_host_function", "query_beside_events", "first_launch"]
)
def test_the_shim_makes_no_call_that_waits_for_a_stream_which_the_host_holds_up(gated, sim):
    result = guarded("driver_api", f"gated_{gated}", sim=sim, options="wait_ms=50")
    assert (result.status, result.stderr) == (0, "")


def test_a_copy_may_span_adjacent_mappings():
    assert guarded("driver_api", "copy_across_mappings").status == 0


def test_exports_only_its_ways_in():
    lines = run("nm", "-D", "--defined-only", SHIM).stdout.splitlines()
    names = {line.split()[-1] for line in lines}
    others = {name for name in names if not name.startswith("cu")}
    assert others == {"InitializeInjection", "dlsym", "__asan_default_options"}
    assert all(name.startswith("cudaguard_") for name in names if name.startswith("cuda"))


def test_needs_only_the_c_library():
    lines = run("readelf", "-d", SHIM).stdout.splitlines()
    needed = {line.split("[")[1].split(".so")[0] for line in lines if "NEEDED" in line}
    assert "libc" in needed
    assert {name for name in needed if not name.startswith("ld-linux")} <= {
        "libc",
        "libm",
        "libdl",
        "libpthread",
    }


def test_a_process_without_cuda_gets_no_output_file_or_library():
    result = run("cat", "/proc/self/maps", LD_PRELOAD=SHIM, CUDAGUARD_OPTIONS="bad:log=named.bin")
    assert (result.returncode, result.stderr, os.listdir()) == (0, "", [])
    assert "libcudaguard.so" in result.stdout
    assert not any(
        name in result.stdout for name in ("libcupti", "libunwind", "libcuda.so", "libstdc++")
    )


PYTHON_WITH_THREADS = """
import ctypes, os, sys, threading, time

if "cuda" in sys.argv:
    cuda, context, address = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p(), ctypes.c_uint64()
    assert cuda.cuInit(0) == cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0
    assert cuda.cuCtxSetCurrent(context) == cuda.cuMemAlloc_v2(ctypes.byref(address), 64) == 0
    assert "libunwind" in open("/proc/self/maps").read()

def spin():
    while True:
        time.sleep(0.001)

# The interpreter ends these with pthread_exit, which unwinds their stacks.
for _ in range(4):
    threading.Thread(target=spin, daemon=True).start()
libc, thread = ctypes.CDLL(None), ctypes.c_ulong()
assert libc.pthread_create(ctypes.byref(thread), None, libc.pthread_exit, None) == 0
assert libc.pthread_join(thread, None) == 0
print("done")
"""


@pytest.mark.parametrize("use", ["cuda", "nothing"])
def test_python_and_pthread_exit_are_unharmed(use):
    result = run(*DEVICE, sys.executable, "-c", PYTHON_WITH_THREADS, use, LD_PRELOAD=SHIM)
    assert (result.returncode, result.stdout, result.stderr) == (0, "done\n", "")
    assert os.listdir() == []


def test_another_tools_injection_is_kept_and_leaves_only_the_wrappers():
    variables = {"LD_PRELOAD": SHIM, "CUDA_INJECTION64_PATH": "/nowhere/tool.so"}
    assert run("printenv", "CUDA_INJECTION64_PATH", **variables).stdout == "/nowhere/tool.so\n"
    assert guarded("bad_launches", "freed", **variables).finding["kind"] == "use-after-free"
    result = run(*RUN, "--hooks", "cupti", PROGRAMS / "one_launch", **variables)
    assert (result.returncode, result.stdout) == (1, "error 0, value 42\n")
    assert result.stderr.count("NOT watched") == 1


def test_a_closed_stderr_does_no_harm():
    script = f"exec {PROGRAMS}/bad_launches freed 2>&-"
    result = guarded("/bin/sh", "-c", script)
    assert (result.stdout, result.finding["kind"]) == ("launch 700, sync 700\n", "use-after-free")


def test_without_the_report_tool_one_line_names_the_kernel_and_the_log():
    Path("lone.so").write_bytes(SHIM.read_bytes())
    result = run(
        *(*DEVICE, PROGRAMS / "bad_launches", "freed"),
        LD_PRELOAD="./lone.so",
        PATH="/nowhere",
        CUDAGUARD_OPTIONS="log=log.bin",
    )
    (line,) = result.stderr.splitlines()
    assert "error 700 in launch 2 of _Z3add" in line
    assert line.endswith(str(Path("log.bin").absolute()))
