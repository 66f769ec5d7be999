"""A text report fits the screen, however long its names and however many its ranks."""

import json
import re
import struct
from pathlib import Path

import pytest
from support import REPORT, guarded, run, scenarios_of

WIDTH = 100
COMMANDS = ("  full report: ", "  to check this launch alone: ")
RANKS = 256


def too_wide(text):
    """Commands and absolute paths stay whole, so that they can be copied."""
    return [
        line
        for line in text.splitlines()
        if len(line) > WIDTH
        and not line.startswith(COMMANDS)
        and not line.split()[-1].startswith("/")
    ]


@pytest.mark.parametrize(
    ("program", "scenario"),
    [
        *[(one, name) for one in ("bad_calls", "misleading") for name in scenarios_of(one)],
        *[
            ("bad_launches", name)
            for name in ("host_in_closure", "null_under_thrust", "in_a_graph", "many_scalars")
        ],
    ],
)
def test_no_line_is_wider_than_the_screen(program, scenario):
    test = "tests/test_" + "long_" * 30 + ".py::test_it (call)"
    result = guarded(program, scenario, options="audit=on", PYTEST_CURRENT_TEST=test, RANK=100)
    assert too_wide(result.stderr) == []
    text = run(REPORT, "log.bin").stdout
    assert "process " in text
    assert too_wide(text) == []


def logs_of_ranks(scenario, ranks):
    """Copies of one process's log, each with a rank and a process id of its own."""
    placeholder = 0x7A6B5C
    pid = guarded("bad_launches", scenario, RANK=placeholder, WORLD_SIZE=RANKS).finding["pid"]
    log = Path("log.bin").read_bytes()
    rank_record = struct.pack("<II", placeholder, RANKS)
    assert log.count(rank_record) == 1
    Path("job").mkdir(exist_ok=True)
    for rank in ranks:
        own = log.replace(rank_record, struct.pack("<II", rank, RANKS))
        own = own.replace(struct.pack("<I", pid), struct.pack("<I", 5_000_000 + rank), 1)
        Path(f"job/cudaguard.{rank}.bin").write_bytes(own)


def titles(text):
    return re.findall(r"^cudaguard: [a-z-]+ in .*", text, re.MULTILINE)


def test_all_ranks_with_one_fault_are_one_entry():
    logs_of_ranks("freed", range(RANKS))
    text = run(REPORT, "job").stdout
    (title,) = titles(text)
    assert title.endswith("and 255 more)")
    assert len(text.splitlines()) <= 40
    assert too_wide(text) == []
    assert run(REPORT, "--html", "job").stdout.count("<article") == 1
    assert len(json.loads(run(REPORT, "--json", "job").stdout)["findings"]) == RANKS


def test_ranks_with_another_fault_are_another_entry():
    logs_of_ranks("freed", [0, 1, 2, 3, 5])
    logs_of_ranks("null_with_offset", [4, 6])
    text = run(REPORT, "job").stdout
    assert [one.split()[1] for one in titles(text)] == ["use-after-free", "null-pointer"]
    assert "also in        ranks 1 to 3, 5;" in text
    assert len(titles(run(REPORT, "--verbose", "job").stdout)) == 7
    page = run(REPORT, "--html", "job").stdout
    assert set(re.findall(r'href="#(finding-\d+)"', page)) == {"finding-1", "finding-2"}
