"""The parts of the pytest plugin. cudaguard/pytest_plugin.py has the overview."""

MARKER = "cudaguard_allow"
