"""The Python package of a build folder: its version, and what an import of it costs."""

import sys

from support import BUILD, run
from version_support import assert_shows_the_version


def modules_after(statement):
    result = run(sys.executable, "-c", f"{statement}; import sys; print(*sys.modules)")
    assert result.returncode == 0, result.stderr
    return set(result.stdout.split())


def test_every_part_shows_the_same_version():
    assert_shows_the_version(BUILD / "bin", sys.executable)


def test_the_version_is_read_only_on_demand():
    statement = "import cudaguard; assert not hasattr(cudaguard, 'version')"
    assert "importlib.metadata" not in modules_after(statement)


def test_the_plugin_imports_none_of_its_parts_until_it_is_used():
    modules = modules_after("from cudaguard.pytest_plugin import MARKER")
    assert [name for name in modules if name.startswith("cudaguard._testing.")] == []


def test_the_plugins_parts_do_not_import_the_plugin():
    statement = "from cudaguard._testing import rounds, summary, supervisor, watcher"
    assert "cudaguard.pytest_plugin" not in modules_after(statement)
