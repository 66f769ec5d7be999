"""A log that is read elsewhere finds its program by the build-id, and its PTX by the device."""

import os
import shutil
from pathlib import Path

import pytest
from support import PROGRAMS, REPORT, guarded, marked_lines, passes, report_of, run


@pytest.fixture(autouse=True)
def moved_log():
    os.makedirs("there")
    os.makedirs("here/build/deep")
    shutil.copy(PROGRAMS / "troubled", "there/app")
    guarded(Path("there/app").absolute(), "fault")
    os.rename("log.bin", "here/log.bin")


def has_lines(*words):
    (finding,) = report_of(*words)["findings"]
    is_replayed = finding["replay"]["status"] == "found"
    assert passes(finding["operation"]["stack"], "troubled_fault") == is_replayed
    return is_replayed


def test_without_the_program_the_report_says_what_to_do():
    os.remove("there/app")
    assert not has_lines("here/log.bin")
    assert "--binaries" in run(REPORT, "here/log.bin").stdout


def test_the_program_is_found_beside_the_log_under_any_name():
    os.rename("there/app", "here/renamed")
    assert has_lines("here/log.bin")
    assert has_lines("here")


@pytest.mark.parametrize("place", ["here/build", "here/build/deep/app"])
def test_or_through_a_flag(place):
    os.rename("there/app", "here/build/deep/app")
    assert not has_lines("here/log.bin")
    assert has_lines("--binaries", place, "here/log.bin")


def test_another_build_of_the_same_name_is_never_taken():
    for folder in ("there", "here"):
        shutil.copy(PROGRAMS / "one_launch", f"{folder}/app")
    assert not has_lines("here/log.bin")


def test_a_missing_folder_is_named():
    result = run(REPORT, "--binaries", "absent", "here/log.bin")
    assert (result.returncode, "absent" in result.stderr) == (2, True)


def test_logs_of_two_devices_are_each_replayed_from_their_own_ptx():
    for capability in (80, 90):
        guarded("by_capability", sim=f"capability={capability}")
        os.rename("log.bin", f"{capability}.bin")
    lines = [one["access"]["line"] for one in report_of("80.bin", "90.bin")["findings"]]
    assert lines == [marked_lines(f"written_on_{one}")[1][-1] for one in (80, 90)]
