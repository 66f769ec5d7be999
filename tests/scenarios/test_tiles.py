"""Kernels with tensor cores and asynchronous copies run, and the replay checks their addresses."""

from typing import Any

import pytest
from support import guarded, marked_lines, scenarios_of, skip_below

FAR = 1 << 34


def defect(scenario: str, options: str = "") -> dict[str, Any]:
    """From the oldest architecture that has the scenario."""
    if scenario in scenarios_of("bad_tiles"):
        return guarded("bad_tiles", scenario, options=options).finding
    skip_below(90)
    return guarded("bad_tiles_sm90", scenario, options=options).finding


def access_of(finding: dict[str, Any], mark: str) -> tuple[str, str, int, int]:
    access = finding["access"]
    assert access["line"] in marked_lines(mark)[1]
    return access["type"], access["space"], access["size"], access["offset"]


@pytest.mark.parametrize(
    ("program", "scenario"),
    [(one, name) for one in ("tiles", "tiles_sm90") for name in scenarios_of(one)],
)
def test_a_correct_kernel_agrees_with_the_host_and_is_audited_in_full(
    program: str, scenario: str
) -> None:
    skip_below(90 if program.endswith("90") else 75)
    result = guarded(program, scenario, options="audit=on")
    assert (result.status, result.report["findings"]) == (0, []), result.stderr
    process = result.report["processes"][0]
    assert process["audit"]["covered"] == process["launches"] > 0


@pytest.mark.parametrize(
    ("scenario", "mark", "buffer", "access"),
    [
        ("far_by_a_stride", "load_tile", 512, ("read", "global", 32, 1 << 27)),
        ("far_in_shared_rows", "load_rows", None, ("read", "shared", 16, 1 << 16)),
        ("far_copy", "stage", 512, ("read", "global", 16, FAR)),
        ("far_bulk_load", "bulk_load", 800, ("read", "global", 400, 4 * FAR)),
        ("far_bulk_sum", "bulk_add", 400, ("write", "global", 400, 4 * FAR)),
    ],
)
def test_a_fault_is_explained(
    scenario: str, mark: str, buffer: int | None, access: tuple[str, str, int, int]
) -> None:
    finding = defect(scenario)
    assert (finding["kind"], finding["certainty"]) == ("out-of-bounds", "replayed")
    assert (finding["buffer"] or {}).get("size") == buffer
    assert access_of(finding, mark) == access


@pytest.mark.parametrize(
    ("scenario", "mark", "access"),
    [
        ("partial_copy_behind_the_end", "stage", ("read", "global", 12, 506)),
        ("padded_rows_without_room", "store_rows", ("write", "shared", 16, 1000)),
        ("bulk_load_behind_the_end", "bulk_load", ("read", "global", 400, 800)),
        ("bulk_load_without_room", "bulk_load", ("write", "shared", 400, 400)),
    ],
)
def test_an_audit_finds_what_raises_no_error(
    scenario: str, mark: str, access: tuple[str, str, int, int]
) -> None:
    finding = defect(scenario, "audit=on")
    assert (finding["kind"], finding["error"]) == ("out-of-bounds", None)
    assert access_of(finding, mark) == access


def test_a_tile_that_runs_past_the_last_row() -> None:
    finding = defect("rows_that_fill_no_tile")
    assert access_of(finding, "store_tile") == ("write", "global", 64, 24 * 64)
    assert (finding["access"]["block"], finding["access"]["extent"]["bytes"]) == ([1, 0, 0], 8 * 64)


@pytest.mark.parametrize(
    ("scenario", "mark", "offset"),
    [("misaligned_shared_rows", "load_rows", 24), ("misaligned_bulk_load", "bulk_load", 8)],
)
def test_a_range_is_held_to_its_alignment_and_not_to_its_size(
    scenario: str, mark: str, offset: int
) -> None:
    finding = defect(scenario)
    assert (finding["kind"], access_of(finding, mark)[3]) == ("misaligned-address", offset)
    assert "not a multiple of 16" in finding["summary"]


def test_the_loaded_start_of_a_bulk_copy_is_named() -> None:
    finding = defect("far_bulk_load")
    assert finding["access"]["block"] == [2, 0, 0]
    assert (finding["value"]["element"], finding["value"]["value"]) == (2, FAR)


@pytest.mark.parametrize("program", ["bad_tiles", "bad_tiles_sm90"])
def test_an_index_is_followed_through_a_matrix(program: str) -> None:
    skip_below(90 if program.endswith("90") else 75)
    finding = guarded(program, "far_by_an_index_in_a_matrix").finding
    assert access_of(finding, "gather_by_matrix") == ("read", "global", 4, 4 << 30)
    assert (finding["access"]["thread"], finding["value"]["element"]) == ([5, 0, 0], 69)
