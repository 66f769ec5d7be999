"""What a report says of tensors is true, and its advice holds when it is followed."""

import re

import pytest
from torch_support import WHEEL_PYTHON, needs_wheel, row, run_scenarios, scenarios_of, skipping

NAMES = scenarios_of("advice.py")


@pytest.fixture(scope="module")
def outcome(tmp_path_factory):
    return run_scenarios(tmp_path_factory.mktemp("run"), "advice.py", NAMES)


@pytest.mark.parametrize(
    ("name", "extremes", "advice"),
    [
        ("rising_labels", (2, 9), ["at least 10 outputs"]),
        ("labels_on_both_sides", (-1, 6), ["at least 7 outputs", "correct the negative labels"]),
        ("one_marker", (-1, -1), ["pass ignore_index=-1"]),
        ("a_second_marker", (-1, -1), ["replace it by -100"]),
        ("garbage_label", (3, 1 << 50), ["no size would be enough"]),
        ("too_many_positions", (16, 39), ["at least 40 rows"]),
        ("classes_come_last", (20, 20), ["movedim(-1, 1)", "at least 21 outputs"]),
        ("logits_and_a_nan", (-2, 3), ["NaN", "sigmoid"]),
    ],
)
def test_the_advice_covers_every_bad_value(outcome, name, extremes, advice):
    finding = outcome(name).finding
    assert (finding["value"]["least"], finding["value"]["greatest"]) == extremes
    assert [words for words in advice if words not in finding["next_step"]] == []


def test_the_shape_of_the_logits_is_shown(outcome):
    summary = outcome("classes_come_last").finding["summary"]
    assert "the logits, of shape [2, 6, 50], have 6 classes in dimension 1" in summary


@pytest.mark.parametrize(
    ("name", "element"),
    [("probability", "keep[1] = 1.5"), ("probability_in_a_column", "keep[1, 1] = -0.5")],
)
def test_a_bad_probability_is_named_and_no_stale_pointer_is(outcome, name, element):
    finding = outcome(name).finding
    assert finding["summary"] == f"{element}, but bernoulli takes 0 to 1"
    assert finding["certainty"] == "observed"
    arguments = finding["operation"]["arguments"]
    assert {one["target"] for argument in arguments for one in argument["pointers"]} == {"live"}


@needs_wheel
def test_a_bad_probability_is_named_in_the_wheel(tmp_path):
    sim = skipping(["bernoulli"], 710)
    in_wheel = run_scenarios(tmp_path, "advice.py", ["probability"], WHEEL_PYTHON, sim)
    finding = in_wheel("probability").finding
    assert finding["summary"] == "keep[1] = 1.5, but bernoulli takes 0 to 1"
    assert finding["certainty"] == "observed"


def test_a_view_has_its_own_size_and_offset(outcome):
    result = outcome("view")
    buffer = result.finding["value"]["buffer"]
    assert result.finding["summary"].startswith("batch[1] = 7")
    assert (buffer["size"], buffer["view"]) == (8000, {"offset": 800, "size": 32})
    assert row(result.stderr, "labels").startswith("batch (int64[4], 32 bytes at offset 800 in a")
    assert f"at {int(buffer['address'], 16) + 800:#x}" in " ".join(result.stderr.split())


def test_names_survive_a_frozen_collector(outcome):
    result = outcome("frozen_collector")
    assert result.finding["summary"].startswith("ids[1] = 9, but table.weight has 4 rows")
    assert "still frozen: True" in result.stderr


@pytest.mark.parametrize("name", [name for name in NAMES if name.startswith("freed_")])
def test_a_graphs_freed_workspace_is_the_verdict(outcome, name):
    finding = outcome(name).finding
    assert (finding["kind"], finding["buffer"]["size"]) == ("use-after-free", 128 << 20)


@pytest.mark.parametrize("name", NAMES)
def test_the_report_fits_the_screen(outcome, name):
    reports = re.findall(r"^cudaguard: .*?(?=^  full report)", outcome(name).stderr, re.M | re.S)
    assert max(len(line) for line in "".join(reports).splitlines()) <= 100
    assert "{lambda(" not in "".join(reports)
