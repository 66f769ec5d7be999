"""A tensor map among a launch's arguments shows as its buffer and extents."""

import pytest
from support import (
    ON_GPU,
    REPORT,
    Guarded,
    capability,
    guarded,
    marked_lines,
    passes,
    run,
    shows,
    simulated_only,
)

MANY_ROWS = 1 << 30
ROW = 128
MATRIX = 100 * ROW


def launched(scenario: str, options: str = "", fails: bool = True) -> Guarded:
    """The simulated device runs no tensor copy, so it is told to fail the launch."""
    if ON_GPU and capability() != 90:
        pytest.skip("the program is for sm_90 alone")
    sim = "" if ON_GPU else "capability=90:kernels=skip" + (":fail=square" if fails else "")
    return guarded("tensor_maps", scenario, options=options, sim=sim)


@pytest.mark.parametrize("options", ["", "replay=off", "hooks=cupti", "hooks=wrap", "mode=async"])
def test_a_map_that_reaches_past_its_buffer_is_suspected(options: str) -> None:
    result = launched("too_many_rows", options)
    finding = result.finding
    assert (finding["kind"], finding["certainty"]) == ("out-of-bounds", "suspected")
    assert passes(finding["buffer"]["allocated_at"], "matrix")
    described = finding["tensor_map"]
    assert (described["sizes"], described["strides"]) == ([64, MANY_ROWS], [ROW])
    assert (described["span"], described["excess"]) == (MANY_ROWS * ROW, MANY_ROWS * ROW - MATRIX)
    (pointer,) = finding["operation"]["arguments"][0]["pointers"]
    assert (pointer["tensor_map"], pointer["buffer"]) == (described, finding["buffer"])
    assert "argument 1 is a tensor map of 1,073,741,824 x 64 elements" in finding["summary"]
    assert shows(result.stderr, "encoded at", "encode")


def test_a_map_inside_a_struct_that_another_thread_encoded() -> None:
    finding = launched("encoded_by_another_thread_for_a_struct").finding
    out, tensor = finding["operation"]["arguments"][1]["pointers"]
    assert (out["tensor_map"], tensor["buffer"]["size"]) == (None, MATRIX)
    assert finding["tensor_map"] == tensor["tensor_map"] is not None


@simulated_only
def test_a_map_of_images() -> None:
    assert launched("of_images").finding["tensor_map"]["span"] == MANY_ROWS * 10 * ROW


@simulated_only
def test_a_map_is_known_again_after_the_patch_that_triton_applies() -> None:
    assert launched("patched").finding["tensor_map"]["sizes"] == [64, MANY_ROWS]


def test_a_replaced_address_keeps_the_extents() -> None:
    finding = launched("given_a_smaller_buffer").finding
    assert (finding["buffer"]["size"], finding["tensor_map"]["sizes"]) == (MATRIX, [64, 1 << 20])
    assert passes(finding["tensor_map"]["encoded_at"], "replace")


def test_a_map_whose_buffer_was_freed() -> None:
    finding = launched("freed").finding
    assert finding["kind"] == "use-after-free"
    assert passes(finding["buffer"]["freed_at"], "free_matrix")
    assert passes(finding["tensor_map"]["encoded_at"], "encode")


def test_a_graph_keeps_its_maps_when_the_table_forgets_them() -> None:
    result = launched("in_a_graph")
    assert result.finding["operation"]["graph"]["node"] == 1
    assert result.finding["tensor_map"]["sizes"] == [64, MANY_ROWS]
    assert result.report["processes"][0]["gaps"]["forgotten_tensor_map"] == 8192


@simulated_only
def test_a_map_is_not_blamed_unless_it_can_fault() -> None:
    result = launched("correct")
    assert (result.finding["kind"], result.finding["tensor_map"]) == ("unexplained-fault", None)
    assert result.finding["replay"]["status"] == "unknown-data"
    assert "a tensor map of 100 x 64 elements of 2 bytes, with a stride of 128" in result.stderr
    finding = launched("one_row_too_many").finding
    assert (finding["kind"], finding["tensor_map"]) == ("unexplained-fault", None)
    assert "128 bytes past the end" in finding["summary"]


def test_the_replay_goes_past_a_tensor_copy_and_a_product_to_the_real_fault() -> None:
    finding = launched("far_epilogue").finding
    assert (finding["certainty"], finding["tensor_map"]) == ("replayed", None)
    assert (finding["buffer"]["size"], finding["access"]["offset"]) == (512, 4 << 34)
    assert finding["access"]["line"] in marked_lines("epilogue")[1]


def test_an_audit_does_not_call_a_tensor_copy_checked() -> None:
    report = launched("correct", "audit=on", fails=False).report
    assert (report["findings"], report["processes"][0]["audit"]["in_part"]) == ([], 1)


def test_the_dump_has_the_record() -> None:
    launched("too_many_rows")
    assert f"dimensions=2 sizes=64,{MANY_ROWS},0,0,0" in run(REPORT, "--dump", "log.bin").stdout
