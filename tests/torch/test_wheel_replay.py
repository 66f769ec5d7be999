"""PyPI's PyTorch holds no PTX, so these answers can only come from its machine code."""

import re
import shutil

import pytest
from support import BUILD, ON_GPU, run
from torch_support import PROGRAMS, PYTHON, WHEEL_PYTHON, needs_wheel, script

ARCHITECTURES = [None] if ON_GPU else [75, 86, 90, 100, 120]


def finding_of(name, architecture, kernel, error):
    sim = f"capability={architecture}:kernels=skip:fail={kernel}:fail_with={error}"
    return script(
        *(PROGRAMS / "wild_indices.py", name),
        python=PYTHON if ON_GPU else WHEEL_PYTHON,
        options="replay=machine",
        CUDAGUARD_SIM="" if ON_GPU else sim,
    ).finding


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_names_the_tensor_and_the_value_behind_a_fault(architecture):
    finding = finding_of("alignment_target", architecture, "ctc_loss_log_alpha", 700)
    assert (finding["certainty"], finding["buffer"]["tensor"]["name"]) == ("replayed", "log_probs")
    assert (finding["value"]["value"], finding["value"]["subscripts"]) == (90_000_000, [1, 1])
    assert finding["access"]["offset"] == 360_000_060


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_names_the_value_behind_an_assertion(architecture):
    finding = finding_of("take", architecture, "take_kernel", 710)
    value = finding["value"]
    assert (value["buffer"]["tensor"]["name"], value["element"], value["value"]) == ("index", 1, 25)
    assert "idx < numel" in finding["assertions"][0]["expression"]


@needs_wheel
@pytest.mark.parametrize("architecture", [80, 90, 120])
def test_both_front_ends_agree_on_the_kernels_of_condas_pytorch(architecture, tmp_path_factory):
    log = tmp_path_factory.getbasetemp() / "many_kernels.bin"
    if not log.exists():
        script(
            PROGRAMS.parents[2] / "benchmarks/pytorch/many_kernels.py",
            options="audit=on:values_kb=64",
        )
        shutil.copy("log.bin", log)
    result = run(BUILD / "bench/compare_front_ends", log, architecture)
    assert result.returncode == 0, result.stderr
    counts = {what: int(count) for count, what in re.findall(r"(\d+)  (.*)", result.stdout)}
    assert (
        counts["launches followed wholly from machine code"]
        >= 0.95 * counts["launches compared"]
        > 250
    )
