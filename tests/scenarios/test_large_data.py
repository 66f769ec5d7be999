"""Windows: what is kept of buffers that are too large for a snapshot, and what was lacking."""

import os
import re
import shutil
from pathlib import Path

import pytest
from support import (
    DEVICE,
    PATIENT,
    PROGRAMS,
    REPORT,
    SHIM,
    guarded,
    marked_lines,
    passes,
    report_of,
    run,
)

BAD = 1879048192
BAD_PLACE = 2500 * 256
MIB = 1 << 20


def window_sizes() -> list[int]:
    lines = run(REPORT, "--dump", "log.bin").stdout
    return [int(size) for size in re.findall(r" window .*\((\d+) bytes\)", lines)]


def with_counted_looks(scenario: str, tool: str, options: str = "") -> tuple[int, dict]:
    """Runs a copy of the shim, whose cudaguard-report is a script. `tool` answers the looks."""
    shutil.copy(SHIM, ".")
    script = Path("cudaguard-report")
    script.write_text(
        f'#!/bin/sh\n[ "$1" = --look ] || exec {REPORT} "$@"\necho >> looks.txt\n{tool} "$@"\n'
    )
    script.chmod(0o755)
    Path("looks.txt").touch()
    run(
        *(*DEVICE, PROGRAMS / "large_data", scenario),
        LD_PRELOAD=os.path.abspath(SHIM.name),
        CUDAGUARD_OPTIONS=f"log=log.bin:{PATIENT}:{options}",
    )
    return len(Path("looks.txt").read_text()), report_of("log.bin")


@pytest.mark.parametrize("options", ["", "own_kernel=off", "redzones=off", "values_address_kb=0"])
def test_ids_inside_an_arena_explain_a_fault(options: str) -> None:
    finding = guarded("large_data", "ids_in_an_arena", options=options).finding
    assert (finding["kind"], finding["certainty"]) == ("out-of-bounds", "replayed")
    assert (finding["value"]["value"], finding["value"]["element"]) == (BAD, 1792 // 4 + 2)
    assert f"element 2 of argument 3 is {BAD}" in finding["summary"]
    assert finding["access"]["line"] in marked_lines("pick")[1]
    assert passes(finding["value"]["written_by"]["stack"], "upload_ids")


@pytest.mark.parametrize("scenario", ["two_windows_in_an_arena", "ids_that_a_kernel_wrote"])
def test_each_pointer_has_a_fresh_window_of_its_own(scenario: str) -> None:
    assert f"element 1 of argument 3 is {BAD}" in guarded("large_data", scenario).finding["summary"]


@pytest.mark.parametrize(
    "scenario",
    [
        *("many_ids_at_once", "many_long_ids", "many_ids_without_types", "many_columns"),
        *("many_ids_in_another_thread", "many_ids_after_an_idle_launch", "many_labels"),
    ],
)
def test_megabytes_of_indices_are_kept_by_default(scenario: str) -> None:
    finding = guarded("large_data", scenario).finding
    assert finding["certainty"] == "replayed"
    assert (finding["value"]["value"], finding["value"]["element"]) == (BAD, BAD_PLACE)


@pytest.mark.parametrize(
    "scenario",
    ["two_windows_in_an_arena", "many_long_ids", "many_ids_without_types", "many_columns"],
)
def test_machine_code_gets_the_same_data(scenario: str) -> None:
    finding = guarded("large_data", scenario, options="replay=machine", sim="capability=75").finding
    assert (finding["replay"]["code"], finding["value"]["value"]) == ("sm_75", BAD)


def test_machine_code_tells_what_it_lacked() -> None:
    result = guarded("large_data", "float_ids", options="replay=machine", sim="capability=75")
    assert [one["buffer"]["size"] for one in result.finding["replay"]["lacking"]] == [4 * MIB]


def test_in_an_arena_as_far_as_the_kernel_reads() -> None:
    summary = guarded("large_data", "many_ids_in_an_arena").finding["summary"]
    assert f"element {BAD_PLACE} of argument 3 is {BAD}" in summary


def test_integers_that_no_address_depends_on_get_only_a_small_window() -> None:
    guarded("large_data", "many_ids_after_an_idle_launch")
    assert sorted(window_sizes()) == [1024, 4 * MIB]


@pytest.mark.parametrize(
    ("scenario", "options", "size", "offset", "advised"),
    [
        ("ids_beyond_the_limit", "", 12 * MIB, 0, "values_index_kb=12288"),
        ("many_ids_at_once", "values_address_kb=0", 4 * MIB, 0, "values_index_kb=4096"),
        ("many_ids_at_once", "values=off", 4 * MIB, 0, "values=on"),
        ("float_ids", "", 4 * MIB, 0, "values_kb=4096"),
        ("float_ids_in_an_arena", "", 256 * MIB, 4096, "values_window_kb=4096"),
    ],
)
def test_lacking_data_is_named_with_options_that_keep_it(
    scenario: str, options: str, size: int, offset: int, advised: str
) -> None:
    first = guarded("large_data", scenario, options=options)
    replay = first.finding["replay"]
    assert (replay["status"], first.finding["access"]) == ("unknown-data", None)
    assert [(one["buffer"]["size"], one["offset"]) for one in replay["lacking"]] == [(size, offset)]
    assert "data that was not kept: argument 3 (" in " ".join(first.stderr.split())
    assert replay["options"].split(":")[0] == advised
    assert f"CUDAGUARD_OPTIONS={replay['options']}" in first.finding["next_step"]
    second = guarded("large_data", scenario, options=f"{options}:{replay['options']}")
    assert second.finding["value"]["value"] == BAD


@pytest.mark.parametrize(
    ("scenario", "advice"),
    [("managed_ids", "never copies managed memory"), ("ids_in_a_graph", "without the graph")],
)
def test_no_option_is_advised_where_none_helps(scenario: str, advice: str) -> None:
    finding = guarded("large_data", scenario).finding
    assert [one["buffer"]["size"] for one in finding["replay"]["lacking"]] == [4 * MIB]
    assert finding["replay"]["options"] is None
    assert advice in finding["next_step"]


def test_a_missing_snapshot_is_not_blamed_for_an_atomics_result() -> None:
    replay = guarded("large_data", "index_from_an_atomic").finding["replay"]
    assert (replay["status"], replay["lacking"]) == ("unknown-data", [])


def test_an_audit_uses_the_windows() -> None:
    finding = guarded("large_data", "quiet_over_read", options="audit=on").finding
    assert (finding["access"]["offset"], finding["value"]["element"]) == (32, BAD_PLACE)


def test_an_audit_tells_what_it_lacked() -> None:
    first = guarded("large_data", "correct_float_ids", options="audit=on")
    (lack,) = first.report["processes"][0]["audit"]["lacking"]
    assert "argument 3 (a buffer of 4,194,304 bytes" in lack
    assert lack in " ".join(first.stderr.split())
    options = "audit=on:" + lack.split("CUDAGUARD_OPTIONS=")[1]
    second = guarded("large_data", "correct_float_ids", options=options)
    assert second.report["processes"][0]["audit"]["covered"] == 1


@pytest.mark.parametrize("scenario", ["correct_rewritten_id", "correct_table_in_an_arena"])
def test_windows_raise_no_false_alarm(scenario: str) -> None:
    result = guarded("large_data", scenario, options="audit=on:redzones=off")
    assert (result.status, result.report["findings"]) == (0, [])
    assert result.report["processes"][0]["audit"]["covered"] == 1


@pytest.mark.parametrize(
    ("options", "expected"), [("", 1), ("replay=off", 0), ("values_address_kb=0", 0)]
)
def test_only_a_kernel_with_indices_is_looked_at_and_only_once(options: str, expected: int) -> None:
    looks, report = with_counted_looks("correct_many_launches", str(REPORT), options)
    assert (looks, report["findings"]) == (expected, [])
    assert window_sizes() == []


@pytest.mark.parametrize("tool", ["false", "echo needed 16", "kill -9 $$; :"])
def test_a_look_that_fails_is_counted_and_not_repeated(tool: str) -> None:
    looks, report = with_counted_looks("ids_that_a_kernel_wrote", tool)
    assert looks == report["processes"][0]["gaps"]["not_looked_at"] == 2
    assert report["findings"][0]["value"]["value"] == BAD


def test_a_kernel_without_code_that_can_be_read_keeps_no_large_windows() -> None:
    looks, _ = with_counted_looks("many_ids_in_another_thread", "echo no-code; :")
    assert (looks, window_sizes()) == (1, [1024])
