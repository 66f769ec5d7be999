"""A replay of machine code gives the host's results, and the answers that PTX gives."""

import re
import shutil
from functools import cache
from pathlib import Path

import pytest
from support import (
    ON_GPU,
    PROGRAMS,
    TESTS,
    capability,
    guarded,
    is_at,
    marked_lines,
    scenarios_of,
    simulated_only,
)

FAR = 4 << 32
ARCHITECTURES = [None] if ON_GPU else [75, 80, 86, 90, 100, 120]
# One for each layout of the constant bank.
GENERATIONS = [None] if ON_GPU else [75, 90, 120]


@cache
def has_code_for(architecture):
    return f"-arch sm_{architecture}".encode() in (PROGRAMS / "machine_code").read_bytes()


def from_machine_code(program, *arguments, architecture=None, options="", sim="", **variables):
    """No kernel of the simulated device has a say in the replay's answer."""
    if not ON_GPU:
        architecture = architecture or 90
        if not has_code_for(architecture):
            pytest.skip(f"this toolkit cannot compile for sm_{architecture}")
        sim = f"capability={architecture}:{sim}"
    result = guarded(program, *arguments, options=f"replay=machine:{options}", sim=sim, **variables)
    for finding in result.report["findings"]:
        if (finding["replay"] or {}).get("code"):
            built = int(finding["replay"]["code"].removeprefix("sm_"))
            assert built == architecture or (ON_GPU and built // 10 == capability() // 10)
    return result


def failing(kernel):
    """The switches with which no kernel runs, and this one fails."""
    return "" if ON_GPU else f"kernels=skip:fail={kernel}"


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_random_kernels_compute_what_the_host_does(architecture):
    result = from_machine_code(
        "random_kernels",
        architecture=architecture,
        options="audit=on",
        sim="" if ON_GPU else "kernels=skip",
    )
    threads = [finding["access"]["thread"][0] for finding in result.report["findings"]]
    assert threads == [95] * result.report["processes"][0]["launches"]
    assert len(threads) >= 12


def check_shown(result):
    finding = result.finding
    assert finding["certainty"] == "replayed", finding["replay"]
    assert finding["access"]["offset"] == int(result.stdout)
    assert (finding["buffer"]["size"], finding["access"]["thread"]) == (256, [63, 0, 0])
    assert is_at(finding, "show")


SHOWING = re.findall(r"^SHOWING\((\w+)", (TESTS / "programs/machine_code.cu").read_text(), re.M)


@pytest.mark.parametrize("architecture", GENERATIONS)
@pytest.mark.parametrize("name", SHOWING)
def test_threads_that_work_together(name, architecture):
    check_shown(
        from_machine_code("machine_code", name, architecture=architecture, sim=failing(name))
    )


@simulated_only
@pytest.mark.parametrize(("build", "architecture"), [("debug", 90), ("linked", 80)])
@pytest.mark.parametrize("name", ["shows_generic_addresses", "shows_lanes_that_meet_again"])
def test_follows_calls_into_other_sections(name, build, architecture):
    program = f"machine_code_{build}"
    check_shown(from_machine_code(program, name, architecture=architecture, sim=failing(name)))


@pytest.mark.parametrize("architecture", GENERATIONS)
@pytest.mark.parametrize("bits", [8, 16, 32, 64])
def test_names_the_loaded_element_whatever_its_size(bits, architecture):
    name = f"value_of_{bits}_bits"
    value = from_machine_code("machine_code", name, architecture=architecture).finding["value"]
    assert (value["element"], value["value"], value["buffer"]["size"]) == (9, -100, 8 * bits)


def test_two_elements_of_one_load_are_not_taken_for_one():
    finding = from_machine_code("machine_code", "two_elements_of_one_load").finding
    assert (finding["access"]["offset"], finding["value"]) == (FAR, None)


def test_in_a_second_thread():
    assert from_machine_code("machine_code", "value_in_a_thread").finding["value"]["element"] == 9


def test_in_a_graph():
    finding = from_machine_code("machine_code", "fault_in_a_graph").finding
    assert (finding["certainty"], finding["access"]["offset"]) == ("replayed", FAR + 4 * 63)


@simulated_only
@pytest.mark.parametrize("architecture", GENERATIONS)
def test_reads_the_text_of_an_assertion_that_the_driver_did_not_print(architecture):
    sim = "kernels=skip:fail=check_labels:fail_with=710"
    result = from_machine_code("machine_code", "assertion", architecture=architecture, sim=sim)
    (assertion,) = result.finding["assertions"]
    assert assertion["expression"] == "label >= 0 && label < classes"
    assert assertion["line"] in marked_lines("label_check")[1]
    assert assertion["file"].endswith("machine_code.cu")
    assert (assertion["thread"], result.finding["value"]["value"]) == ([41, 0, 0], 10)


@pytest.mark.parametrize("architecture", GENERATIONS)
def test_what_a_compiler_makes_of_correct_code_is_no_finding(architecture):
    result = from_machine_code(
        "machine_code", "clean", architecture=architecture, options="audit=on"
    )
    assert result.report["findings"] == []
    assert "2 of 2 launches covered" in result.stderr


@pytest.mark.parametrize("architecture", GENERATIONS)
def test_an_atomic_on_a_buffers_last_two_bytes_is_no_finding(architecture):
    name = "clean_small_atomics"
    result = from_machine_code("machine_code", name, architecture=architecture, options="audit=on")
    assert result.report["findings"] == []
    audit = result.report["processes"][0]["audit"]
    assert audit["covered"] + audit["in_part"] == 1
    assert len(audit["lacking"]) == audit["in_part"]


@pytest.mark.parametrize("architecture", GENERATIONS)
def test_a_parameter_that_is_aligned_more_than_the_bank(architecture):
    name = "parameter_aligned_to_64_bytes"
    finding = from_machine_code("machine_code", name, architecture=architecture).finding
    assert (finding["certainty"], finding["access"]["offset"]) == ("replayed", FAR)


@pytest.mark.parametrize("code", ["ptx", "machine"])
def test_a_read_in_front_of_the_stack_has_all_its_bytes(code):
    name, options = "just_before_a_local_array", f"audit=on:replay={code}"
    result = guarded("machine_code", name, options=options, sim="" if ON_GPU else "capability=90")
    assert "it reads 4 bytes, starting 4 bytes before" in result.finding["summary"]


def gist(finding):
    access, value = finding["access"] or {}, finding["value"] or {}
    return (
        [finding[key] for key in ("kind", "certainty")],
        (finding["buffer"] or {}).get("size"),
        [access.get(key) for key in ("type", "space", "offset", "block", "thread", "line")],
        [value.get(key) for key in ("element", "value")],
    )


@pytest.mark.parametrize("name", scenarios_of("overruns"))
def test_gives_the_answers_of_the_ptx(name):
    architecture = GENERATIONS[len(name) % len(GENERATIONS)]
    machine = from_machine_code("overruns_machine", name, architecture=architecture)
    Path("log.bin").unlink()
    ptx = guarded("overruns_machine", name, options="replay=ptx")
    assert list(map(gist, machine.report["findings"])) == list(map(gist, ptx.report["findings"]))


def skip_unless_hopper():
    if ON_GPU and capability() != 90:
        pytest.skip("the program has machine code for sm_90 only")


# Machine code does not compute what ldmatrix loads.
@pytest.mark.parametrize(
    "name", sorted(set(scenarios_of("bad_tiles_sm90")) - {"far_by_an_index_in_a_matrix"})
)
def test_finds_the_defects_of_modern_kernels(name):
    skip_unless_hopper()
    machine = from_machine_code("bad_tiles_sm90", name, options="audit=on").finding
    Path("log.bin").unlink()
    ptx = guarded("bad_tiles_sm90", name, options="audit=on").finding
    assert gist(machine)[:2] == gist(ptx)[:2]
    # Only machine code tells which thread moves which part of a wmma tile.
    for key in ("type", "space", "line"):
        assert machine["access"][key] == ptx["access"][key]


@pytest.mark.parametrize("name", scenarios_of("tiles_sm90"))
def test_finds_nothing_in_correct_modern_kernels(name):
    skip_unless_hopper()
    report = from_machine_code("tiles_sm90", name, options="audit=on").report
    audit = report["processes"][0]["audit"]
    assert report["findings"] == []
    assert audit["covered"] + audit["in_part"] == report["processes"][0]["launches"] > 0


@simulated_only
def test_takes_ptx_where_there_is_some_and_else_machine_code():
    with_ptx = guarded("machine_code", "value_of_32_bits", sim="capability=90")
    assert with_ptx.finding["replay"]["code"] == "ptx"
    name = "shows_generic_addresses"
    sim = f"capability=86:{failing(name)}"
    assert guarded("machine_code_linked", name, sim=sim).finding["replay"]["code"] == "sm_80"
    replay = guarded("machine_code_linked", name, options="replay=ptx", sim=sim).finding["replay"]
    assert (replay["status"], replay["code"]) == ("no-code", None)


@simulated_only
def test_code_of_an_older_major_version_is_not_what_the_device_ran():
    replay = from_machine_code("overruns", "far_by_a_loaded_index").finding["replay"]
    assert replay["status"] == "no-code"
    assert "machine code for this device was not found" in replay["reason"]


@simulated_only
def test_keeps_a_cubin_that_was_loaded_from_memory():
    shutil.copy(PROGRAMS / "machine_code.cubin", "jit.cubin")
    sim = f"capability=90:{failing('far_write')}"
    finding = guarded("machine_code", "cubin_in_memory", sim=sim, CUBIN="jit.cubin").finding
    assert (finding["replay"]["code"], finding["access"]["offset"]) == ("sm_90", FAR)
    assert finding["access"]["line"] is None


def test_never_reads_a_kernel_of_nvidias_libraries():
    finding = from_machine_code("machine_code", "kernel_of_a_closed_library").finding
    assert (finding["replay"]["status"], finding["access"]) == ("no-code", None)
    assert "NVIDIA's libraries" in finding["replay"]["reason"]
