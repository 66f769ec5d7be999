"""Reads what the shim posts in the place of stderr. See shim/base/mailbox.hpp."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

VARIABLE = "CUDAGUARD_MAILBOX"
NAME = re.compile(r"(\d+)-(\d+)-(\d+)\.(\w+)")


@dataclass(frozen=True)
class Letter:
    kind: str  # finding, note, unwatched or started
    pid: int
    text: str


def letters_in(folder: Path) -> Iterator[Letter]:
    """Oldest first. Each is removed once the caller has dealt with it, which the shim may await."""
    try:
        names = [match for match in map(NAME.fullmatch, os.listdir(folder)) if match]
    except FileNotFoundError:
        return
    for name in sorted(names, key=lambda one: (int(one[1]), int(one[3]))):
        path = folder / name[0]
        yield Letter(name[4], int(name[2]), path.read_text("utf-8", errors="replace").rstrip())
        path.unlink()
