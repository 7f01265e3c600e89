"""The result of one check."""

from dataclasses import dataclass, field
from typing import Any, Literal

from corecalc.errors import Diagnostic, Message
from corecalc.inference.fitting.fit import Fit

Status = Literal["pass", "warn", "fail"]


@dataclass(frozen=True, eq=False)
class Check:
    name: str
    status: Status
    value: float  # the statistic that determines the status
    summary: Message
    hint: Message
    plot_data: dict[str, Any] = field(default_factory=dict)

    @property
    def diagnostic(self) -> Diagnostic:
        message = self.summary if self.status == "pass" else t"{self.summary} {self.hint}"
        return Diagnostic(self.name.lower().replace(" ", "-"), message)

    @property
    def message(self) -> str:
        return self.diagnostic.message


def select_status(*, warn: bool | Any, fail: bool | Any) -> Status:
    return "fail" if fail else "warn" if warn else "pass"


def make_untested_check(name: str, fit: Fit) -> Check:
    """Return a warning that the check `name` could not run, because `fit` has no raw samples."""
    reason, hint = "the file holds no chain of configurations", "Give the raw samples."
    if fit.analysis.points:
        reason, hint = "a table of points has no samples", "Test this in the analyses that gave the points."
    return Check(name, "warn", float("nan"), f"Not tested: {reason}.", hint)
