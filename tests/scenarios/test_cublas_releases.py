"""Each caller reaches the cuBLAS that it is bound to, however many a process holds."""

import os
import shutil
import sys
from pathlib import Path

import pytest
from support import BUILD, SHIM, report_of, run, simulated_only

pytestmark = simulated_only

# The simulated driver, without the simulated cuBLAS in front of the others.
GUARDED = {
    "LD_LIBRARY_PATH": BUILD / "lib/cudaguard/sim",
    "LD_PRELOAD": SHIM,
    "CUDAGUARD_OPTIONS": "log=log.bin",
}
USERS = [BUILD / f"tests/nvidia/cublas_{major}/libcublas_user_{major}.so" for major in (12, 13)]

PRELUDE = """
import ctypes, sys
from ctypes import byref, c_float, c_size_t, c_void_p

def allocate():
    driver, context, matrix = ctypes.CDLL("libcuda.so.1"), c_void_p(), c_void_p()
    driver.cuInit(0)
    driver.cuDevicePrimaryCtxRetain(byref(context), 0)
    driver.cuCtxSetCurrent(context)
    assert driver.cuMemAlloc_v2(byref(matrix), c_size_t(64)) == 0
    return matrix

def load(path, mode):
    libc = ctypes.CDLL(None)
    libc.dlopen.restype = c_void_p
    return ctypes.CDLL(path, handle=libc.dlopen(path.encode(), mode))

def square(library, handle, n, matrix):
    one = byref(c_float(1))
    return library.cublasSgemm_v2(handle, 0, 0, n, n, n, one, matrix, n, matrix, n, one, matrix, n)
"""

# A handle is refused by the other release. Only the call with a 5 overruns and is accepted.
TWO_RELEASES = """
mode, is_late, paths = int(sys.argv[1]), sys.argv[2] == "late", sys.argv[3:]
matrix = is_late and allocate()
twelve, thirteen = [load(path, mode) for path in paths]
matrix = matrix or allocate()
for call in (lambda user, *rest: user.square(*rest)), square:
    print(call(twelve, c_void_p(12), 4, matrix), call(twelve, c_void_p(13), 6, matrix), end=" ")
    print(call(thirteen, c_void_p(13), 4, matrix), call(thirteen, c_void_p(12), 6, matrix), end=" ")
    print(call(twelve, c_void_p(12), 5, matrix), call(thirteen, c_void_p(13), 5, matrix))
"""


@pytest.mark.parametrize("moment", ["early", "late"])
@pytest.mark.parametrize(
    "mode",
    [os.RTLD_NOW, os.RTLD_LAZY, os.RTLD_LAZY | os.RTLD_GLOBAL],
    ids=["now", "lazy", "global"],
)
def test_two_releases_are_both_checked(mode, moment):
    result = run(sys.executable, "-c", PRELUDE + TWO_RELEASES, mode, moment, *USERS, **GUARDED)
    assert result.stdout == "0 1 0 1 0 0\n" * 2, result.stderr
    findings = report_of("log.bin")["findings"]
    assert {one["access"]["size"] for one in findings} == {100}
    assert sum(one["count"] for one in findings) == 4


WITHOUT_A_PRELOAD = """
user, shim = ctypes.CDLL(sys.argv[1]), ctypes.CDLL(sys.argv[2])
allocate()
shim.cudaguard_attach(ctypes.create_string_buffer(200), c_size_t(200))
print(user.square(c_void_p(13), 5, allocate()))
"""


def test_a_shim_that_attaches_late_checks_it_too():
    variables = GUARDED | {"LD_PRELOAD": ""}
    result = run(sys.executable, "-c", PRELUDE + WITHOUT_A_PRELOAD, USERS[1], SHIM, **variables)
    assert result.stdout == "0\n", result.stderr
    assert [one["operand"]["name"] for one in report_of("log.bin")["findings"]] == ["A"]


def test_constructors_keep_their_order_when_one_of_them_starts_cuda():
    library = BUILD / "tests/nvidia/libconstructed_third.so"
    result = run(sys.executable, "-c", f"import ctypes; ctypes.CDLL('{library}')", **GUARDED)
    assert (result.stdout, result.stderr) == ("first 0\nsecond 0\nthird 0\n", "")


def test_a_process_without_cublas_does_not_seem_to_have_it():
    script = PRELUDE + "allocate(); print(hasattr(ctypes.CDLL(None), 'cublasSgemm_v2'))"
    assert run(sys.executable, "-c", script, **GUARDED).stdout == "False\n"


def nvidias_libraries():
    toolkit = Path(shutil.which("nvcc") or "nvcc").resolve().parents[1]
    folders = [toolkit / "lib64", toolkit / "lib", BUILD / "torch-env/lib"]
    found = {one.name: one for folder in folders for one in folder.glob("libcublas.so.1[23]")}
    return list(found.values())


# Without a device they make no handle, and refuse each product.
REAL_RELEASES = """
matrix = allocate()
shim = [line.split()[0].split("-") for line in open("/proc/self/maps") if "libcudaguard" in line]
for path, user in zip(sys.argv[1::2], sys.argv[2::2]):
    library = ctypes.CDLL(path)
    print(load(user, 1).square(None, 5, matrix))
    product, layout, one = c_void_p(), c_void_p(), byref(c_float(1))
    size = ctypes.c_int64(5)
    library.cublasLtMatmulDescCreate(byref(product), 68, 0)
    library.cublasLtMatrixLayoutCreate(byref(layout), 0, size, size, size)
    operand = (matrix, layout)
    rest = (*operand, *operand, one, *operand, *operand, None, None, c_size_t(0), None)
    print(square(library, None, 5, matrix), library.cublasLtMatmul(None, product, one, *rest))
    for function in library.cublasSgemm_v2, library.cublasLtMatmul:
        address = ctypes.cast(function, c_void_p).value
        if any(int(start, 16) <= address < int(end, 16) for start, end in shim):
            print(address, file=sys.stderr)
"""


def test_nvidias_own_releases_are_wrapped_and_answer_as_before():
    libraries = nvidias_libraries()
    if not libraries:
        pytest.skip("this toolkit has no cuBLAS")
    paths = [path for one in libraries for path in (one, USERS[one.suffix == ".13"])]
    command = (sys.executable, "-c", PRELUDE + REAL_RELEASES, *paths)
    alone = run(*command, LD_LIBRARY_PATH=GUARDED["LD_LIBRARY_PATH"])
    watched = run(*command, **GUARDED)
    assert (watched.returncode, watched.stdout) == (0, alone.stdout), watched.stderr
    assert len({line for line in watched.stderr.split() if line.isdigit()}) == 2 * len(libraries)
    report = report_of("log.bin")
    assert (report["findings"], report["notes"]) == ([], [])
