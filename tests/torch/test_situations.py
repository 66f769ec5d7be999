"""The five demos, and correct training. Each runs with nothing but a preload."""

import json
from pathlib import Path

import pytest
from support import DEVICE, SHIM, Guarded, report_of, run, skip_unless_possible
from torch_support import DEMOS, PROGRAMS, PYTHON, own_lines, row, script


def demo(name):
    result = run(*DEVICE, PYTHON, "-B", DEMOS / f"{name}.py", LD_PRELOAD=SHIM)
    (log,) = Path().glob("cudaguard.*.bin")
    return Guarded(result.returncode, result.stdout, result.stderr, report_of(log))


def test_a_label_at_step_366():
    result = demo("late_label")
    assert (
        "  labels[5] = 2, but the logits, of shape [8, 2], have 2 classes: valid labels"
        in result.stderr
    )
    assert result.finding["operation"]["occurrence"] == 366
    assert row(result.stderr, "launched at").startswith("late_label.py:12  loss = torch.nn.func")
    assert row(result.stderr, "labels").startswith("labels (int64[8], 64 bytes on cuda:0)")
    report = result.stderr[result.stderr.index("cudaguard: ") : result.stderr.index("full report")]
    assert len(report.splitlines()) <= 24
    assert "site-packages" not in report


def test_a_fault_in_the_backward_pass():
    result = demo("fault_in_backward")
    launch = result.finding["operation"]
    assert (result.finding["error"]["code"], "embedding_backward" in launch["name"]) == (700, True)
    assert row(result.stderr, "forward line") == "fault_in_backward.py:11  traits = items(item_ids)"
    assert launch["arguments"][0]["pointers"][0]["contents"]["max"] == 2_088_123_457


def test_a_state_on_the_cpu():
    skip_unless_possible("", "host_pointer")
    finding = demo("state_on_cpu").finding
    buffer = finding["buffer"]
    assert (finding["kind"], buffer["space"], buffer["size"]) == ("host-pointer", "host", 128)
    assert buffer["tensor"] == {"name": "model.hidden", "shape": [4, 8], "dtype": "float32"}


def test_an_index_that_is_overwritten_before_the_backward_pass():
    finding = demo("overwritten_index").finding
    value = finding["value"]
    assert (value["value"], value["limit"], value["written_by_certainty"]) == (-1, 12, "observed")
    assert own_lines(value["written_by"]["stack"]) == ["edges.data.masked_fill_(padding, -1)"]
    assert own_lines(finding["operation"]["forward_stack"]) == ["messages = nodes.gather(0, edges)"]


def test_a_launch_on_another_device_than_its_tensors():
    skip_unless_possible("", "other_device")
    result = demo("other_device")
    launch = result.finding["operation"]
    buffers = [argument["pointers"][0]["buffer"] for argument in launch["arguments"]]
    assert (result.finding["kind"], launch["device"]) == ("wrong-device", 0)
    devices = {buffer["tensor"]["name"]: buffer["device"] for buffer in buffers}
    assert devices == {"loss": 0, "scores": 1, "signs": 1}
    assert "hinge(len(scores), loss, scores, signs)" in own_lines(launch["stack"])


def test_a_transformer_trains_to_the_loss_of_the_cpu():
    result = script(PROGRAMS / "transformer.py")
    losses = json.loads(result.stdout)
    assert (result.status, result.report["findings"], result.report["notes"]) == (0, [], [])
    assert losses["cuda"] == pytest.approx(losses["cpu"], rel=1e-3)
    assert losses["cuda"][-1] < losses["cuda"][0] / 3


def test_operators_give_the_results_of_the_cpu():
    result = script(PROGRAMS / "operators.py")
    assert (result.status, result.stdout) == (0, "compared 21\n")
    assert "cudaguard" not in result.stderr
