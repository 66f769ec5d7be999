#!/usr/bin/env python3
"""Times the same search from PTX and from machine code, on one core.

The time is the CPU time of all of cudaguard-report, with that of nvdisasm.
"""

from __future__ import annotations

import argparse
import os
import statistics
import tempfile
from pathlib import Path

from product import Product
from replay_speed import processor, spread, time_replay

SOURCE = Path(__file__).parent / "replay/loads_and_branches.cu"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=5, help="how often to time each (5)")
    parser.add_argument("--machine-code", type=int, default=90, help="the architecture (90)")
    Product.add_flags(parser)
    flags = parser.parse_args()
    if flags.repeats < 1:
        parser.error("--repeats must be positive")
    ptx, machine = (
        Product(flags.build, flags.gpu),
        Product(flags.build, flags.gpu, flags.machine_code),
    )
    seconds: dict[str, list[float]] = {}
    with tempfile.TemporaryDirectory() as folder:
        program, logs = Path(folder, "program"), [Path(folder, name) for name in ("ptx", "machine")]
        machine.compile("-O3", SOURCE, "-o", program)
        ptx.guard(logs[0], (), program)
        machine.guard(logs[1], (), program)
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
        for log in logs * flags.repeats:
            time, finding = time_replay(ptx, log)
            seconds.setdefault(finding["replay"]["code"], []).append(time)
    print(f"processor   {processor()}, one core, median CPU time of {flags.repeats}")
    for code, times in seconds.items():
        print(f"{code:<11} {spread(times)}")
    from_ptx, from_machine_code = map(statistics.median, seconds.values())
    print(
        f"ratio       machine code runs at {from_ptx / from_machine_code:.2f} of the speed of PTX"
    )


if __name__ == "__main__":
    main()
