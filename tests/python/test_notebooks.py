"""`%load_ext cudaguard` in a real Jupyter kernel."""

from pathlib import Path

import pytest
from notebook_support import notebook
from support import REPORT, RUN, report_of, run
from torch_support import row

LOAD = "%load_ext cudaguard"
MODEL = """
    import torch
    model = torch.nn.Linear(6, 2).cuda()
    features = torch.randn(4, 6).cuda()
    labels = torch.tensor([0, 1, 2, 1]).cuda()
"""
LOSS = """
    scores = model(features)
    loss = torch.nn.functional.cross_entropy(scores, labels)
    loss.item()
"""


def assert_explains_the_label(cell, number):
    assert cell["stderr"].count("cudaguard: device-assert") == 1, cell
    assert "labels[2] = 2, but the logits, of shape [4, 2], have 2 classes" in cell["stderr"]
    assert row(cell["stderr"], "launched at") == (
        f"In[{number}]:2  loss = torch.nn.functional.cross_entropy(scores, labels)"
    )
    assert "kernel must be restarted" in cell["stderr"]
    assert "CUDA error: device-side assert triggered" in cell["error"]
    assert "labels[2] = 2" in cell["error"]


@pytest.mark.parametrize("first", ["pass", "import torch"])
def test_before_cuda_starts_the_failing_cell_shows_the_whole_report(first):
    cells = notebook(
        first, LOAD, MODEL, "secret = 'hunter2'\n" + "features.sum()", LOSS, "labels + 1"
    )
    assert [cell["stderr"] + cell["error"] for cell in cells[:4]] == [""] * 4
    assert_explains_the_label(cells[4], 5)
    assert "In[3]:4  labels = torch.tensor([0, 1, 2, 1]).cuda()" in cells[4]["stderr"]
    assert "cudaguard" not in cells[5]["stderr"]
    assert "labels[2] = 2" in cells[5]["error"]
    assert "In[5]:2  loss = torch.nn" in run(REPORT, "log.bin").stdout
    assert b"hunter2" not in Path("log.bin").read_bytes()


@pytest.mark.parametrize("allocator", ["", "expandable_segments:True"])
def test_after_cuda_has_started_older_tensors_have_names_and_values(allocator):
    cells = notebook(MODEL, LOAD, LOSS, PYTORCH_ALLOC_CONF=allocator)
    assert "it cannot see where older" in " ".join(cells[1]["stdout"].split())
    assert_explains_the_label(cells[2], 3)
    (finding,) = report_of("log.bin")["findings"]
    buffer = finding["value"]["buffer"]
    assert (finding["certainty"], buffer["size"]) == ("observed", 32)
    assert buffer["tensor"] == {"name": "labels", "shape": [4], "dtype": "int64"}
    assert "nothing that was seen" not in cells[2]["stderr"]


def test_after_cuda_has_started_training_is_clean_and_forward_lines_work():
    start = """
        import cudaguard, torch
        nodes = torch.randn(12, device="cuda", requires_grad=True)
        edges = torch.tensor([3, 1, 4, 1, 5, 9]).cuda()
        spare = torch.ones(3 << 20, dtype=torch.uint8).cuda()
        def step():
            return nodes.gather(0, edges).sum()
        step().backward()
    """
    clean = "del spare\ntorch.cuda.empty_cache()\nstep().backward()\nnodes.grad.sum().item()"
    bad = "loss = step()\nedges.data[5] = -1\nloss.backward()"
    cells = notebook(start, "cudaguard.enable(audit=True, leaks=True)", clean, bad)
    assert cells[2]["stderr"] + cells[2]["error"] == ""
    assert "edges[5] = -1" in cells[3]["stderr"]
    assert row(cells[3]["stderr"], "forward line") == "In[1]:6  return nodes.gather(0, edges).sum()"
    assert row(cells[3]["stderr"], "at") == "In[4]:2  edges.data[5] = -1"
    assert len(report_of("log.bin")["findings"]) == 1


def test_under_async_the_report_is_still_in_the_cell_that_launched():
    cells = notebook(LOAD, "import kernels\nkernels.use_after_free()", "1", options="mode=async")
    assert cells[1]["stderr"].count("cudaguard: use-after-free") == 1
    assert cells[2]["stderr"] == ""


def test_the_report_is_shown_even_if_the_kernel_then_dies():
    cells = notebook(LOAD, "import kernels, os\nkernels.use_after_free()\nos.abort()")
    assert cells[1]["stderr"].count("cudaguard: use-after-free") == 1


def test_under_a_preload_each_run_of_a_cell_shows_its_finding_once_and_needs_no_restart():
    overrun = "import kernels\nkernels.overrun()"
    cells = notebook(LOAD, "%reload_ext cudaguard", overrun, overrun, start=(*RUN, "--"))
    for number in (3, 4):
        shown = cells[number - 1]["stderr"]
        assert shown.count("cudaguard: out-of-bounds") == 1
        assert row(shown, "launched at") == f"In[{number}]:2  kernels.overrun()"
        assert "restart" not in shown.lower()
