"""The check of the include order, which `make lint` runs."""

import subprocess
import sys

import pytest
from support import TESTS

SCRIPT = TESTS.parent / "scripts/check_layers.py"
pytestmark = pytest.mark.skipif(not SCRIPT.exists(), reason="a bundle has no sources")


def check(root):
    result = subprocess.run([sys.executable, SCRIPT, root], capture_output=True, text=True)
    return result.returncode, result.stderr


def test_the_project_keeps_to_its_layers():
    assert check(TESTS.parent) == (0, "")


@pytest.mark.parametrize(
    ("file", "header", "words"),
    [
        ("shim/state/memory/a.cpp", "shim/device/b.hpp", "is not below"),
        ("shim/checks/audit/a.hpp", "shim/checks/values/b.hpp", "is not below"),
        ("shim/checks/a.hpp", "shim/checks/values/b.hpp", "is not below"),
        ("shim/incidents/a.cpp", "shim/frameworks/torch/b.hpp", "is not below"),
        ("shim/guard/a.cpp", "tools/sim/b.hpp", "is not below"),
        ("shim/base/a.cpp", "../guard/b.hpp", "is not below"),
        ("common/format/a.hpp", "shim/base/b.hpp", "is not below"),
        ("tools/report/a.cpp", "shim/log/b.hpp", "may include only"),
        ("shim/new/a.cpp", "common/b.hpp", "has no place"),
    ],
)
def test_an_include_against_the_order_is_named(tmp_path, file, header, words):
    (tmp_path / file).parent.mkdir(parents=True)
    (tmp_path / file).write_text(f'#include "{header}"\n')
    status, text = check(tmp_path)
    assert status == 1
    assert text.startswith(file)
    assert words in text
