"""cudaguard names the launch and the buffer behind a CUDA error.

Importing this does nothing to the process. `enable()` attaches, as does `%load_ext cudaguard`.
"""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

from ._installation import library_path

__all__ = ["enable", "library_path"]

if TYPE_CHECKING:
    __version__: str
else:

    def __getattr__(name: str) -> str:
        """Reads `__version__` from the package's metadata on demand, since that import is slow."""
        if name != "__version__":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from importlib.metadata import version

        return version(__name__)


def enable(**options: str | float | bool) -> None:
    """Watches this process's CUDA calls from now on, for good. Best called before CUDA starts.

    The keywords are cudaguard's options, as in `enable(mode="async", redzones=False)`. Raises
    ValueError for a bad one, and RuntimeError if the process cannot be watched.
    """
    ipython = sys.modules.get("IPython")
    _enable(ipython.get_ipython() if ipython else None, options)


def load_ipython_extension(shell: Any) -> None:
    _enable(shell, {})


def _enable(shell: Any, options: dict[str, str | float | bool]) -> None:
    # Every run of pytest imports this package, so its parts wait until they are needed.
    from . import _attach, _notebook

    if shell is not None:
        _notebook.enable(shell, options)
    elif remark := _attach.attach(options):
        print(remark, file=sys.stderr)
