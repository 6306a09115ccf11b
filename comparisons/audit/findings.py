"""Gathers what each check has shown into a record."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from traceback import walk_tb

from truepost.cases.errors import InputError
from truepost.comparisons.records import AUDIT, Check, Record, Resolution, Verdict, worst
from truepost.comparisons.running.failures import describe_failure
from truepost.models.audited.functions import NotApplicable
from truepost.models.samplers.interrupts import Interrupted

_ADVICE = "Each finding gives its arguments, so it can be repeated in PyMC alone. See the manual's page on the audit."


@dataclass
class Findings:
    """Of one check."""

    tested: int = 0
    """How many values, or sets of draws."""
    problems: list[tuple[Verdict, str]] = field(default_factory=list)
    remarks: dict[str, tuple[float, str]] = field(default_factory=dict)
    """What could not move a posterior: of each kind, the largest, with its size."""
    absent: str = ""
    """Why the check does not apply."""
    resolutions: list[Resolution] = field(default_factory=list)

    @property
    def ran(self) -> bool:
        return bool(self.tested or self.problems)

    def fail(self, sentence: str) -> None:
        self.problems.append((Verdict.FAIL, sentence))

    def remark(self, kind: str, sentence: str, size: float = 0.0) -> None:
        self.remarks[kind] = max(self.remarks.get(kind, (size, sentence)), (size, sentence), key=lambda own: own[0])

    @contextmanager
    def attempt(self, title: str, *, loud: bool = False) -> Iterator[None]:
        """With `loud`, an exception is only a remark: PyMC may refuse this, and no posterior comes of it."""
        try:
            yield
        except (KeyboardInterrupt, Interrupted, InputError, MemoryError):
            raise
        except NotImplementedError as problem:
            own = isinstance(problem, NotApplicable)
            self.absent = self.absent or (str(problem) if own else "PyMC does not offer it")
        # A panic in Rust is no Exception.
        except BaseException as problem:
            sentence = f"{title} raised {describe_failure(problem)}."
            # A twin that breaks has left the setting unchecked, and says nothing of PyMC.
            if loud and not any(
                ".twins." in frame.f_globals.get("__name__", "") for frame, _ in walk_tb(problem.__traceback__)
            ):
                self.remark("raised", sentence)
                self.absent = self.absent or f"PyMC refuses it, with {type(problem).__name__}"
            else:
                self.problems.append((Verdict.ERROR, sentence))

    def summary(self, counted: str) -> Check:
        if self.problems:
            verdict = worst(own for own, _ in self.problems)
            first, *others = (sentence for own, sentence in self.problems if own is verdict)
            return Check(verdict, first + (f" That is 1 of {len(others) + 1} such findings." if others else ""))
        if self.tested:
            return Check(Verdict.PASS, f"{self.tested:,} {counted}")
        return Check(None, self.absent) if self.absent else Check(Verdict.INCONCLUSIVE, "Nothing could be tested.")


def record_of(name: str, checks: dict[str, Findings]) -> Record:
    results = {
        check: own.summary("sets of draws" if check in ("draws", "mcmc") else "values") for check, own in checks.items()
    }
    ran = [check for check, own in results.items() if own.verdict]
    verdict = worst(results[check].verdict or Verdict.PASS for check in ran) if ran else Verdict.INCONCLUSIVE
    reasons = [
        f"{check}: {results[check].detail}"
        for check in sorted(ran, key=lambda check: results[check].verdict is not verdict)
        if results[check].verdict is not Verdict.PASS
    ]
    resolutions = [own for findings in checks.values() for own in findings.resolutions]
    passed = verdict is Verdict.PASS
    return Record(
        case=name,
        sampler=AUDIT,
        verdict=verdict,
        reasons=reasons or [f"Passed: {', '.join(ran)}." if ran else "Not covered: no check applies to it."],
        advice=_ADVICE if verdict is Verdict.FAIL else "",
        notes=[f"{check}: {sentence}" for check, own in checks.items() for _, sentence in own.remarks.values()],
        resolution=max(resolutions, key=lambda own: own.coarsest, default=None) if passed else None,
        checks=results,
    )


def not_covered(name: str, why: str) -> Record:
    return Record(
        case=name,
        sampler=AUDIT,
        verdict=Verdict.INCONCLUSIVE,
        reasons=[f"Not covered: {why}{'.' * (not why.endswith('?'))}"],
    )
