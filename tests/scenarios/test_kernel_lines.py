"""A kernel's line and its text are found wherever its code comes from."""

import os
import shutil
import sys
from pathlib import Path

import pytest
from support import TESTS, guarded, marked_lines, run, simulated_only

NVCC = shutil.which("nvcc") or shutil.which("nvcc", path="/usr/local/cuda/bin")
pytestmark = pytest.mark.skipif(not NVCC, reason="nvcc is not installed")

LAUNCH_FROM_A_CUBIN = """
import sys
from ctypes import CDLL, addressof, byref, c_size_t, c_void_p
cuda = CDLL("libcuda.so.1")
context, module, kernel, items = c_void_p(), c_void_p(), c_void_p(), c_void_p()
cuda.cuInit(0)
cuda.cuDevicePrimaryCtxRetain(byref(context), 0)
cuda.cuCtxSetCurrent(context)
assert cuda.cuModuleLoadData(byref(module), open(sys.argv[1], "rb").read()) == 0
cuda.cuModuleGetFunction(byref(kernel), module, sys.argv[2].encode())
cuda.cuMemAlloc_v2(byref(items), c_size_t(32))
items.value += 1 << 34
cuda.cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, None, (c_void_p * 1)(addressof(items)), None)
"""


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    path = tmp_path_factory.mktemp("build") / "josé/prüfung.cu"
    path.parent.mkdir()
    return Path(shutil.copyfile(TESTS / "programs/library/kernels.cu", path))


def compiled(source, name, *flags):
    output = source.with_name(name)
    result = run(NVCC, "-lineinfo", "-Wno-deprecated-gpu-targets", source, "-o", output, *flags)
    assert result.returncode == 0, result.stderr
    return output


@pytest.fixture(scope="module")
def library(source):
    return compiled(source, "kernels.so", "-cudart", "shared", "-shared", "-Xcompiler", "-fPIC")


@pytest.fixture(scope="module")
def cubin(source):
    return compiled(source, "kernels.cubin", "-cubin", "-arch=sm_75")


def call(library, function, options=""):
    script = f"import ctypes, sys; ctypes.CDLL(sys.argv[1]).{function}()"
    return guarded(sys.executable, "-c", script, library, options=options)


def line_of(mark):
    return marked_lines(mark)[1][-1]


def test_in_a_shared_library_under_a_path_that_is_not_ascii(source, library):
    result = call(library, "run_overrun")
    line = line_of("overrun_in_a_library")
    assert result.finding["access"]["file"] == str(source)
    assert f"written at     prüfung.cu:{line}  items[8] = 2;" in result.stderr


def test_a_source_that_is_newer_than_its_library_is_not_quoted(source, library):
    stale = Path(shutil.copyfile(library, "stale.so")).resolve()
    os.utime(stale, (source.stat().st_mtime - 60,) * 2)
    line = line_of("overrun_in_a_library")
    assert f"prüfung.cu:{line}  in the kernel" in call(stale, "run_overrun").stderr


def test_a_stale_word_in_a_librarys_struct_is_not_the_verdict(library):
    finding = call(library, "run_with_a_stale_word", "replay=off").finding
    assert (finding["kind"], finding["buffer"]["size"]) == ("unexplained-fault", 32)


@simulated_only
@pytest.mark.parametrize(
    ("kernel", "mark"),
    [
        ("first", "first_in_a_library"),
        ("overrun", "overrun_in_a_library"),
        ("overrun_in_a_header", "atomic_in_a_library"),
    ],
)
def test_in_a_cubin_of_several_kernels(source, cubin, kernel, mark):
    access = guarded(sys.executable, "-c", LAUNCH_FROM_A_CUBIN, cubin, kernel).finding["access"]
    assert (access["file"], access["line"]) == (str(source), line_of(mark))
