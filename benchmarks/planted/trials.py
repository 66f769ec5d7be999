"""Runs both forms of each case under the guard, one process a run."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from product import Json, Product

from planted import source
from planted.cases import Case
from planted.verdicts import Verdict, is_exact, judge

# replay=off stands for a kernel whose code cannot be read, such as one of NVIDIA's libraries.
CONFIGURATIONS = {
    "audit=on": ("--audit", "on"),
    "default": (),
    "replay=off": ("--replay", "off"),
}
# Every run loads its program's whole PTX.
CASES_IN_A_PROGRAM = 50
ILLEGAL_ADDRESS = 700


@dataclass(frozen=True)
class Trial:
    case: Case
    configuration: str
    device: str
    false_alarms: list[str]
    verdict: Verdict
    is_exact: bool
    faulted: bool
    summaries: list[str]


@dataclass(frozen=True)
class _Run:
    addresses: list[int]
    status: int
    report: Json

    @property
    def summaries(self) -> list[str]:
        return [f"{one['certainty']}: {one['summary']}" for one in self.report["findings"]]


def _run(product: Product, program: Path, case: Case, form: str, configuration: str) -> _Run:
    """A run that went wrong must not pass for a clean one, nor for a miss."""
    log = program.with_name("log.bin")
    output = product.guard(log, CONFIGURATIONS[configuration], program, case.number, form)
    report = product.report(log)
    ending = re.search(r"^status (\d+)$", output, re.MULTILINE)
    possible = (0,) if form == "correct" else (0, ILLEGAL_ADDRESS)
    was_watched = [process["launches"] for process in report["processes"]] == [1]
    if not ending or not was_watched or (int(ending[1]) not in possible and not report["findings"]):
        raise RuntimeError(f"case {case.number}, {form}, {configuration} did not run:\n{output}")
    addresses = [int(word, 16) for word in re.findall(r"^buffer (\S+)$", output, re.MULTILINE)]
    return _Run(addresses, int(ending[1]), report)


def _trial(product: Product, program: Path, case: Case, configuration: str) -> Trial:
    correct = _run(product, program, case, "correct", configuration)
    defective = _run(product, program, case, "defective", configuration)
    findings, victim = defective.report["findings"], defective.addresses[case.victim_number]
    return Trial(
        case=case,
        configuration=configuration,
        device=correct.report["processes"][0]["device_name"],
        false_alarms=correct.summaries,
        verdict=judge(findings, victim),
        is_exact=is_exact(case, findings, victim),
        faulted=defective.status != 0,
        summaries=defective.summaries,
    )


def run_trials(product: Product, cases: Sequence[Case], folder: Path) -> Iterator[Trial]:
    for first in range(0, len(cases), CASES_IN_A_PROGRAM):
        batch = cases[first : first + CASES_IN_A_PROGRAM]
        program = folder / f"cases_from_{batch[0].number}"
        program.with_suffix(".cu").write_text(source.program(batch))
        product.compile("-I", source.HARNESS.parent, program.with_suffix(".cu"), "-o", program)
        for case in batch:
            for configuration in CONFIGURATIONS:
                yield _trial(product, program, case, configuration)
