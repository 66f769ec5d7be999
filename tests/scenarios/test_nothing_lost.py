"""A finding survives other threads, full tables, and a line that it shares with another."""

from pathlib import Path

import pytest
from support import guarded, passes

ROUNDS = 200


@pytest.mark.parametrize("options", ["", "own_kernel=off", "replay=off"])
@pytest.mark.parametrize(
    ("scenario", "kind"),
    [
        ("overruns_beside_a_thread", "out-of-bounds"),
        ("uses_after_free_beside_a_thread", "use-after-free"),
        ("overruns_beside_freed_neighbours", "out-of-bounds"),
    ],
)
def test_each_of_many_defects_beside_another_thread_is_found(scenario, kind, options):
    finding = guarded("under_stress", scenario, options=options).finding
    assert (finding["kind"], finding["count"], finding["candidates"]) == (kind, ROUNDS, [])


@pytest.mark.parametrize("attempt", range(5))
def test_a_bad_index_beside_another_thread_has_its_value(attempt):
    value = guarded("under_stress", "bad_index_beside_a_thread").finding["value"]
    assert (value["element"], value["value"]) == (2, 11)


@pytest.mark.parametrize("mode", ["sync", "async"])
def test_a_fault_behind_countless_kernels_has_its_kernel_and_stack(mode):
    result = guarded("under_stress", "fault_behind_many_kernels", options=f"mode={mode}")
    launch = result.finding["operation"]
    assert (result.status, result.finding["kind"]) == (1, "null-pointer")
    assert (launch["name"], launch["occurrence"]) == ("crash(int*)", 2)
    assert passes(launch["stack"], "behind_many_kernels")
    assert Path("log.bin").stat().st_size < 12 << 20


def test_overruns_behind_countless_stacks_have_their_own():
    result = guarded("under_stress", "overruns_behind_many_stacks")
    first, second = result.report["findings"]
    assert "ran out of room" in result.notes
    assert passes(first["operation"]["stack"], "first_behind_stacks")
    assert passes(second["operation"]["stack"], "second_behind_stacks")
    assert passes(second["buffer"]["allocated_at"], "stress_allocation")


def test_so_has_a_fault_that_a_later_call_meets():
    finding = guarded("under_stress", "fault_behind_many_stacks", options="mode=async").finding
    assert passes(finding["operation"]["stack"], "fault_behind_stacks")


def test_so_has_a_node_that_was_captured_long_before():
    node = guarded("under_stress", "graph_among_many_stacks").finding["operation"]
    assert passes(node["stack"], "captured_among_stacks")
    assert passes(node["graph"]["stack"], "replayed_among_stacks")


def names_of(result):
    return [one["operation"]["name"].split("(")[0] for one in result.report["findings"]]


def test_two_kernels_from_one_line_are_two_findings():
    result = guarded("under_stress", "two_kernels_from_one_line")
    assert names_of(result) == ["first_overrun", "second_overrun"]


def test_suppressing_one_of_them_leaves_the_other():
    Path("known.supp").write_text("out-of-bounds:first_overrun\n")
    result = guarded("under_stress", "two_kernels_from_one_line", options="suppressions=known.supp")
    assert (result.status, names_of(result)) == (1, ["second_overrun"])


def test_two_kinds_of_bad_free_from_one_line_are_two_findings():
    findings = guarded("under_stress", "two_bad_frees_from_one_line").report["findings"]
    assert [(one["kind"], one["count"]) for one in findings] == [
        ("double-free", 2),
        ("invalid-free", 1),
    ]


@pytest.mark.parametrize(("options", "second"), [("", "observed"), ("replay=off", "suspected")])
def test_two_overruns_in_one_launch_are_two_findings(options, second):
    findings = guarded("under_stress", "two_overruns_in_one_launch", options=options).report[
        "findings"
    ]
    assert [one["certainty"] for one in findings] == ["observed", second]
    assert len({one["buffer"]["address"] for one in findings}) == 2


def test_one_overrun_through_two_redzones_is_one_finding():
    finding = guarded("under_stress", "one_overrun_through_two_redzones").finding
    assert finding["operation"]["arguments"][0]["value"] == hex(
        int(finding["buffer"]["address"], 16) + 512
    )
