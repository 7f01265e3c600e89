"""Tables of results, and their conversion to CSV and LaTeX."""

import csv
import io
import math
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from corecalc.analysis.checks.lanczos import Lanczos
from corecalc.analysis.checks.production.report import Report
from corecalc.analysis.inspection import MIN_TAU_INT_SAMPLES, Inspection
from corecalc.analysis.result_warnings import INFO_CODES
from corecalc.analysis.spectra.results import JointResult
from corecalc.analysis.table import ResultRow, ResultTable
from corecalc.errors import Diagnostic
from corecalc.inference.averaging.average import Average, WeightedScan
from corecalc.inference.averaging.posterior import AveragedPosterior
from corecalc.inference.estimators.effective_mass import compute_effective_mass
from corecalc.inference.fitting.candidate import Candidate
from corecalc.inference.fitting.fit import Fit
from corecalc.inference.fitting.result import Draws, Result
from corecalc.inference.fitting.sampler import Chains
from corecalc.reporting import summaries
from corecalc.runtime import gvars
from corecalc.runtime.arrays import Floats


class NumericCell(NamedTuple):
    """A cell that is displayed rounded, but sorted and exported at full precision."""

    text: str
    value: float
    sdev: float | None = None


TableCell = str | NumericCell
Renderer = Callable[[Diagnostic], str]


class Table(NamedTuple):
    columns: Sequence[str]
    rows: Sequence[Sequence[TableCell]]
    click_commands: Sequence[str | Mapping[str, Any]] = ()  # per row: the model label or command that a click sends
    rename_commands: Sequence[Mapping[str, Any]] = ()  # per row: the command that editing the first cell sends


def format_number(value: float, spec: str = ".3g") -> NumericCell:
    return NumericCell(format(value, spec) if math.isfinite(value) else "–", float(value))


def format_estimate(mean: float, sdev: float) -> TableCell:
    return NumericCell(gvars.format_gvar(mean, sdev), float(mean), float(sdev)) if math.isfinite(mean + sdev) else "–"


def format_interval(low: float, high: float) -> str:
    """Format [`low`, `high`] with enough digits to resolve its width."""
    if not (math.isfinite(low + high) and high > low):
        return "–"
    digits = int(np.clip(3 + math.log10(max(abs(low), abs(high)) / (high - low)), 3, 15))
    return "[{}, {}]".format(*(f"{bound:#.{digits}g}".removesuffix(".") for bound in (low, high)))


def get_cell_text(cell: TableCell) -> str:
    return cell if isinstance(cell, str) else cell.text


def to_csv(table: Table) -> str:
    """Return `table` as CSV with separate sdev columns. Text that a spreadsheet would evaluate is prefixed with '."""
    has_sdev = [any(isinstance(c, NumericCell) and c.sdev is not None for c in column) for column in zip(*table.rows)]
    buffer = io.StringIO()
    writer = csv.writer(buffer)
    for r, row in enumerate([table.columns, *table.rows]):
        cells: list[object] = []
        for cell, with_sdev in zip(row, has_sdev or [False] * len(row)):
            text = re.sub(r"^(?=\s*[=+\-@]|[\t\r])", "'", get_cell_text(cell))
            parts = (text, f"{text} sdev" if r == 0 else "") if isinstance(cell, str) else cell[1:]
            cells += parts[: 1 + with_sdev]
        writer.writerow(cells)
    return buffer.getvalue()


_LATEX_ESCAPES = {
    **{c: "\\" + c for c in "&%$#_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "–": "--", "−": "$-$"},
    **{"χ": r"$\chi$", "σ": r"$\sigma$", "τ": r"$\tau$", "Δ": r"$\Delta$", "ν": r"$\nu$"},
    **{"²": "$^2$", "×": r"$\times$", "±": r"$\pm$", "<": "$<$", ">": "$>$", "|": "$|$", "[": "{[}"},
}


def to_latex(table: Table) -> str:
    rows = [
        " & ".join(get_cell_text(c).translate(str.maketrans(_LATEX_ESCAPES)) for c in row) + r" \\"
        for row in (table.columns, *table.rows)
    ]
    body = [r"\hline", rows[0], r"\hline", *rows[1:], r"\hline"]
    return "\n".join([rf"\begin{{tabular}}{{{'l' * len(table.columns)}}}", *body, r"\end{tabular}", ""])


def format_quantiles(draws: Draws, name: str) -> list[TableCell]:
    """Return two cells for `name`: the median of `draws` with its 68% half-width, and the 95% interval."""
    lowest, *_, highest = draws.quantiles[draws.names.index(name)]
    return [format_estimate(*draws.median(name)), format_interval(lowest, highest)]


def tabulate_parameters(result: Result) -> Table:
    """Return a row for each quantity of `result`, with extra columns that depend on the result type."""
    names = list(result.ordered_names)
    if isinstance(result, JointResult) and result.has_many_spectra:
        names = [name for name in names if name in result.analysis.derived] or names
    columns: dict[str, list[TableCell]] = {"": list(names), "value": [format_estimate(*result.value(n)) for n in names]}
    indices = [result.names.index(name) for name in names]
    if isinstance(result, Fit):
        columns["Hessian sdev"] = [format_number(s, ".2g") for s in result.hessian_estimate.sdev[indices]]
    if isinstance(result, Average):
        for label, part in zip(("statistical", "model"), result.mixture.error_components):
            columns[label] = [format_number(s, ".2g") for s in part.sdev[indices]]
        columns["weight"] = [format_number(s, ".0%") for s in result.mixture.weight_fraction[indices]]
    if isinstance(result, AveragedPosterior):
        columns["weight"] = [format_number(s, ".0%") for s in result.average.mixture.weight_fraction[indices]]
    if isinstance(result, Draws) and result.variance_factor == 1:
        columns["median (68%)"], columns["95% interval"] = map(list, zip(*(format_quantiles(result, n) for n in names)))
    if isinstance(result, Chains) and result.convergence:
        columns["R-hat"] = [format_number(r, ".3f") for r in result.convergence.rhat[indices]]
        columns["effective draws"] = [format_number(n, ",.0f") for n in result.convergence.ess[indices]]
        columns["converged"] = ["yes" if ok else "NO" if result.done else "…" for ok in result.converged_mask[indices]]
    if isinstance(result, AveragedPosterior) and result.convergence:
        columns["converged"] = [
            text if ok else "–" for text, ok in zip(columns["converged"], result.is_testable[indices])
        ]
    if result.spare & set(names):
        columns["state"] = ["spare" if name in result.spare else "" for name in names]
    return Table(list(columns), list(zip(*columns.values())))


def _get_fit_range(candidate: Candidate) -> dict[str, float]:
    """Return the window and cuts of `candidate` by column name, or its point count if the model has no windows."""
    labels, (low, high) = candidate.model.labels, candidate.window
    if not labels.has_windows:
        return {"points": len(candidate.points)}
    return {f"{labels.variable}min": low, f"{labels.variable}max": high, **candidate.cuts}


def tabulate_models(weighted: WeightedScan, name: str, max_rows: int) -> Table:
    """Return the `max_rows` highest-weight models of `weighted`, each with its value of `name`."""
    scan, labels = weighted.scan, weighted.best_candidate.model.labels
    i, estimates = scan.names.index(name), weighted.estimates
    chi2, dof, q_values = (scan.get_field(field) for field in ("chi2", "dof", "Q"))
    order, rows = np.lexsort((-q_values, weighted.ic))[:max_rows], []
    headers = list(_get_fit_range(weighted.best_candidate))
    for m in order:
        model, fit_range = scan.candidates[m].model, _get_fit_range(scan.candidates[m])
        row: list[TableCell] = [NumericCell(model.description if labels.order_names else model.label, model.order)]
        row += [format_number(fit_range.get(header, math.nan), "g") for header in headers]
        row += [format_estimate(estimates.mean[m, i], estimates.sdev[m, i]), format_number(chi2[m] / dof[m])]
        row += [format_number(q_values[m], ".2f"), format_number(weighted.weights[m], ".1%")]
        rows.append([*row, str(weighted.exclusion_reasons[m])])
    columns = [labels.order, *headers, name, "χ²/dof", "Q", "weight", "left out"]
    return Table(columns, rows, [scan.candidates[m].label for m in order])


def tabulate_correlators(inspection: Inspection) -> Table:
    rows: list[list[TableCell]] = []
    for key, summary in inspection.correlators.items():
        times, has_tau = summary.curve.times, summary.sample_count >= MIN_TAU_INT_SAMPLES
        description = "three-point" if summary.is_three_point else summaries.describe_period(summary.channel.period)
        tau = format_number(summary.tau_int, ".2g") if has_tau else "–"
        sample_count, time_range = format_number(summary.sample_count, "d"), f"{times[0]:g}–{times[-1]:g}"
        rows.append([key, sample_count, time_range, description, tau, summary.correlator.series.summary])
    for key in inspection.unread:
        rows.append([key, format_number(inspection.dataset.shapes[key][0], "d"), "", "", "", "not read"])
    return Table(["key", "samples", "times", "kind", "τ_int", "read as"], rows)


def tabulate_checks(report: Report, render: Renderer = str) -> Table:
    return Table(["check", "status", "finding"], [[c.name, c.status, render(c.diagnostic)] for c in report.checks])


def tabulate_rows(rows: Sequence[ResultRow], render: Renderer = str) -> Table:
    """Return the two lowest energies and the derived quantities of each of `rows`, or its error message."""
    names = list(dict.fromkeys(name for row in rows for name in row.display_names))
    body: list[list[TableCell]] = []
    for row in rows:
        codes = dict.fromkeys(warning.code for warning in row.warnings if warning.code not in INFO_CODES)
        message = render(row.error) if row.error else ", ".join(codes)
        values = [format_estimate(*row.params[name]) if name in row.display_names else "–" for name in names]
        body.append([row.source, row.key or "", *values, row.model, format_number(row.Q, ".2f"), message])
    return Table(["source", "key", *names, "top model", "Q", "remarks"], body)


def tabulate_budget_parts(title: str, names: Sequence[str], parts: Mapping[str, Floats], spec: str = ".2g") -> Table:
    """Return a row for each error source in `parts`, whose arrays have one value for each of `names`."""
    return Table([title, *names], [[source, *(format_number(p, spec) for p in part)] for source, part in parts.items()])


def tabulate_error_budget(result: Fit | JointResult, names: Sequence[str]) -> Table:
    """Return the error sources that exceed 1% of the sdev of at least one of `names`."""
    indices = [result.names.index(name) for name in names]
    threshold = result.estimate.sdev[indices] / 100
    parts = {source: part[indices] for source, part in result.budget.items() if np.any(part[indices] > threshold)}
    return tabulate_budget_parts("error budget", names, parts)


def tabulate_result(result: Result | Inspection | ResultTable | Lanczos, render: Renderer = str) -> list[Table]:
    """Return the tables that the command line prints for `result`."""
    if isinstance(result, Lanczos):
        rows = [[format_number(step, "d"), format_estimate(*value)] for step, *value in result.steps]
        return [Table(["step", "E0"], rows)]
    if isinstance(result, Inspection):
        if (curve := result.curve) is None:
            return [tabulate_correlators(result)]
        m_eff = compute_effective_mass(curve).with_time_step(result.step)
        masses = [*map(format_estimate, m_eff.mass, m_eff.sdev), "–"]
        cells = zip(curve.times, map(format_estimate, curve.mean, curve.sdev), curve.significance, masses)
        body = [[format_number(t, "g"), value, format_number(ratio, ".1f"), mass] for t, value, ratio, mass in cells]
        name = "C(t), folded" if curve.period else "C(t)"
        return [tabulate_correlators(result), Table(["t", name, "signal/noise", "effective mass"], body)]
    if isinstance(result, ResultTable):
        return [tabulate_rows(result.records, render)]
    parts = result.parts if isinstance(result, JointResult) else {}
    if checks := {name: tabulate_checks(part, render) for name, part in parts.items() if isinstance(part, Report)}:
        return [Table([name, *table.columns[1:]], table.rows) for name, table in checks.items()]
    if isinstance(result, Fit | JointResult) and not isinstance(result, Draws) and result.analysis.inputs:
        derived_names = [name for name in result.ordered_names if name in result.analysis.derived]
        return [tabulate_parameters(result), tabulate_error_budget(result, derived_names)]
    if isinstance(result, Report):
        return [tabulate_checks(result, render)]
    if isinstance(result, Average):
        top_models = tabulate_models(result.mixture, result.headline, 5)
        return [tabulate_parameters(result), Table(top_models.columns[:-1], [row[:-1] for row in top_models.rows])]
    return [tabulate_parameters(result)]
