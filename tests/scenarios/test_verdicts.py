"""A verdict says no more than is known, and no less."""

import pytest
from support import guarded, marked_lines, passes, shows

PAGE = 2 << 20
# The options and variables of each way to run a launch.
WAYS = {
    "sync": ("mode=sync", {}),
    "async": ("mode=async", {}),
    "graph": ("mode=sync", {"MISLEADING_GRAPH": 1}),
}
in_each_way = pytest.mark.parametrize("way", WAYS)


def outcome(scenario, options="", way="sync"):
    mode, variables = WAYS[way]
    return guarded("misleading", scenario, options=f"{mode}:{options}", **variables)


def finding_of(scenario, options="", way="sync"):
    return outcome(scenario, options, way).finding


def is_at(finding, mark):
    return finding["access"]["line"] in marked_lines(mark)[1]


@in_each_way
def test_a_zero_without_a_type_is_not_the_verdict(way):
    finding = finding_of("far_beside_an_untyped_zero", "replay=off", way)
    assert finding["kind"] == "unexplained-fault"
    assert finding_of("far_beside_an_untyped_zero", way=way)["kind"] == "out-of-bounds"


def test_a_zero_without_a_type_is_mentioned_and_a_replay_can_prove_it_null():
    assert "argument 1 is zero" in finding_of("untyped_null", "replay=off")["summary"]
    finding = finding_of("untyped_null")
    assert (finding["kind"], finding["certainty"]) == ("null-pointer", "replayed")
    assert finding["summary"].endswith("a null pointer, which may be argument 1")


@in_each_way
def test_a_wild_pointer_does_not_pass_for_sound(way):
    summary = finding_of("untyped_wild_pointer", "replay=off", way)["summary"]
    assert "argument 1 is 0x6bad00000000" in summary
    assert "No argument looks wrong" not in summary


@pytest.mark.parametrize("scenario", ["far_in_an_untyped_arena", "far_in_a_piece_of_an_arena"])
def test_the_size_of_an_arena_is_no_hint(scenario):
    finding = finding_of(scenario, "replay=off")
    assert finding["buffer"]["size"] == 3 << 30
    assert "2^31" not in finding["summary"]


@pytest.mark.parametrize("options", ["replay=on", "replay=off"])
def test_a_nodes_freed_buffer_is_the_one_that_was_captured(options):
    finding = finding_of("workspace_freed_again_after_the_capture", options)
    assert finding["kind"] == "use-after-free"
    assert passes(finding["buffer"]["allocated_at"], "captured_workspace")


@pytest.mark.parametrize(
    ("scenario", "kind"),
    [
        ("host_pointer_in_a_descriptor", "host-pointer"),
        ("freed_pointer_in_a_descriptor", "use-after-free"),
        ("null_pointer_in_a_descriptor", "null-pointer"),
    ],
)
def test_a_loaded_pointer_is_judged_as_an_argument_is(scenario, kind):
    finding = finding_of(scenario)
    assert (finding["kind"], finding["certainty"]) == (kind, "replayed")
    assert is_at(finding, "clear")
    assert passes(finding["value"]["buffer"]["allocated_at"], "uploaded")
    assert "from byte 8 of a buffer of 16 bytes" in finding["summary"]


@pytest.mark.parametrize(
    ("scenario", "words"),
    [
        ("host_pointer_in_a_descriptor", "points to host memory"),
        ("freed_pointer_in_a_descriptor", "points into a freed buffer"),
    ],
)
def test_without_a_replay_a_stored_pointer_is_only_mentioned(scenario, words):
    finding = finding_of(scenario, "replay=off")
    assert finding["kind"] == "unexplained-fault"
    assert f"byte 8 of the buffer of argument 1 {words}" in finding["summary"]


@in_each_way
@pytest.mark.parametrize(
    ("scenario", "offset"),
    [
        ("behind_a_mapping", PAGE),
        ("behind_the_last_of_three_mappings", PAGE + 8),
        ("before_a_mapping", -1),
        ("at_the_end_of_a_mapping", PAGE),
    ],
)
def test_an_access_beside_mapped_memory_is_out_of_its_bounds(scenario, offset, way):
    finding = finding_of(scenario, way=way)
    assert (finding["kind"], finding["certainty"]) == ("out-of-bounds", "replayed")
    assert (finding["buffer"]["size"], finding["access"]["offset"]) == (PAGE, offset)


def test_a_pointer_to_the_end_of_a_mapping_is_mentioned():
    summary = finding_of("at_the_end_of_a_mapping", "replay=off")["summary"]
    assert "argument 1 points just past the end of a mapping" in summary


def test_an_access_may_go_from_one_mapping_to_the_next():
    assert outcome("across_two_mappings", "audit=on").report["findings"] == []


@pytest.mark.parametrize("scenario", ["a_row_too_many", "a_row_too_many_from_the_middle"])
def test_a_long_overrun_has_its_extent_and_its_victim(scenario):
    result = outcome(scenario)
    finding = result.finding
    assert finding["summary"].startswith("it writes 4,096 bytes just past the end")
    extent = {"start": 4096, "end": 8192, "bytes": 4096, "complete": True}
    assert (finding["access"]["size"], finding["access"]["extent"]) == (4, extent)
    (victim,) = finding["victims"]
    gap = int(victim["buffer"]["address"], 16) - int(finding["buffer"]["address"], 16) - 4096
    assert (victim["buffer"]["size"], victim["bytes"]) == (8192, 4096 - gap)
    assert passes(victim["buffer"]["allocated_at"], "neighbour")
    assert shows(result.stderr, "written at", "fill")


def test_a_scattered_overrun_counts_only_the_bytes_that_it_writes():
    finding = finding_of("a_column_too_long")
    extent = {"start": 4096, "end": 7172, "bytes": 16, "complete": True}
    assert finding["access"]["extent"] == extent
    assert "16 bytes out of bounds, as far as 3,076 bytes past the end" in finding["summary"]
    assert [one["bytes"] for one in finding["victims"]] == [12]


def test_a_redzone_alone_gives_a_lower_bound_and_what_lies_in_the_way():
    finding = finding_of("a_row_too_many", "replay=off")
    assert "spans at least 512 bytes" in finding["summary"]
    assert not finding["access"]["extent"]["complete"]
    assert [(one["buffer"]["size"], one["bytes"]) for one in finding["victims"]] == [(8192, None)]


@pytest.mark.parametrize("options", ["replay=on", "replay=off"])
def test_an_overrun_that_ends_in_the_redzone_has_no_victim(options):
    finding = finding_of("a_few_too_many", options)
    extent = finding["access"]["extent"]
    assert (extent["start"], extent["end"], extent["complete"]) == (4096, 4112, True)
    assert finding["victims"] == []


def test_a_redzone_is_explained_by_the_write_that_hit_it():
    finding = finding_of("beyond_both_ends")
    assert finding["access"]["offset"] == 40
    assert is_at(finding, "behind")


def test_of_two_writes_into_a_redzone_its_owners_explains_it():
    finding = finding_of("two_overruns_into_one_redzone")
    assert (finding["buffer"]["size"], finding["access"]["offset"]) == (80, 80)
    assert is_at(finding, "own")


@pytest.mark.parametrize(
    ("scenario", "mark"),
    [("behind_a_local_array", "best"), ("behind_a_callers_local_array", "count_up")],
)
def test_a_local_array_has_its_own_size(scenario, mark):
    finding = finding_of(scenario, "audit=on")
    assert (finding["access"]["offset"], finding["access"]["extent"]["bytes"]) == (32, 16)
    assert "have 32 bytes" in finding["summary"]
    assert is_at(finding, mark)


def test_a_function_may_use_its_callers_local_array():
    assert outcome("within_a_local_array", "audit=on").report["findings"] == []


def test_a_shared_array_has_its_own_size():
    summary = finding_of("behind_a_small_shared_array", "audit=on")["summary"]
    assert summary == "it writes 4 bytes just past the end of its 12 bytes of shared memory"
