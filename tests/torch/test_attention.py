"""FlashAttention and CUTLASS's attention run, and their replay raises no false alarm."""

import pytest
from support import skip_below
from torch_support import PROGRAMS, script


@pytest.mark.parametrize("kernel", ["flash", "efficient"])
def test_agrees_with_the_host_and_passes_an_audit(kernel: str) -> None:
    skip_below(80)
    result = script(PROGRAMS / "attention.py", kernel, options="audit=on")
    assert (result.status, result.report["findings"]) == (0, []), result.stderr
    assert result.report["processes"][0]["audit"]["distinct"] > 1
