"""Short plain-text summaries of results."""

from corecalc.analysis.checks.lanczos import Lanczos
from corecalc.analysis.checks.production.report import Report
from corecalc.analysis.inspection import Inspection
from corecalc.analysis.spectra.results import JointResult
from corecalc.analysis.table import ResultTable
from corecalc.inference.averaging.average import Average
from corecalc.inference.averaging.posterior import AveragedPosterior
from corecalc.inference.averaging.resampled import ResampledAverage
from corecalc.inference.fitting.bootstrap import Bootstrap
from corecalc.inference.fitting.fit import Fit
from corecalc.inference.fitting.result import Result
from corecalc.inference.fitting.sampler import Chains
from corecalc.runtime import gvars
from corecalc.runtime.text import format_count, format_list


def describe_period(period: int | None) -> str:
    return "not periodic" if not period else f"period {period}" if period > 0 else f"antiperiodic over {-period}"


def format_fit_quality(fit: Fit) -> str:
    return f"χ²/dof = {fit.chi2 / fit.dof:.2f} [{fit.dof}], Q = {fit.Q:.2g}, logGBF = {fit.logGBF:.1f}"


def format_error_components(average: Average, name: str) -> str:
    statistical, model_error = (part.sdev[average.names.index(name)] for part in average.mixture.error_components)
    return f"statistical {statistical:.2g}, model {model_error:.2g}"


def describe_average(average: Average) -> str:
    """Return the criterion and model counts of `average`, as in "AIC average of 10 of 44 models"."""
    weighted_count, model_count = average.mixture.included_count, len(average.mixture.weights)
    prefix = f"{weighted_count} of " if weighted_count < model_count else ""
    return f"{average.analysis.average.criterion} average of {prefix}{format_count(model_count, 'model')}"


def describe_plain_aic(average: Average, name: str) -> str:
    """Return the unscreened AIC average of `name` as text, or "" if it is `average` itself."""
    if average.mixture.unscreened is average.mixture:
        return ""
    return f"plain AIC over all: {gvars.format_gvar(*average.plain_aic(name))}"


def describe_replicas(result: Bootstrap) -> str:
    return format_count(result.replicas, "replica") + (f", {result.dropped} left out" if result.dropped else "")


def describe_convergence(chains: Chains) -> str:
    status = "converged" if chains.converged else "not converged" if chains.done else "running"
    if not chains.ess_min > 0:
        return status
    return f"{status}: R-hat {chains.rhat_max:.3f}, {chains.ess_min:,.0f} effective draws"


def format_resampled_value(result: ResampledAverage, name: str) -> str:
    """Format the value of `name`. A bootstrap uses the median and 68% width, since its long tail inflates the sdev."""
    if result.method == "jackknife":
        return result.text(name)
    return f"{gvars.format_gvar(*result.median(name))} (median, 68%)"


def truncate_formula(formula: list[str], max_lines: int = 6) -> list[str]:
    if len(formula) <= max_lines:
        return formula
    return [*formula[: max_lines - 1], f"and {len(formula) - max_lines + 1} more like these"]


def summarize_result(result: Result | Inspection | ResultTable | Lanczos) -> list[str]:
    if isinstance(result, Lanczos):
        return [f"E0 = {result.text()}" + ("" if result.converged else ", not converged"), result.treatment]
    if isinstance(result, ResultTable):
        success_count = sum(not row.error for row in result.records)
        return [f"{success_count} of {format_count(len(result.records), 'row')} have a result"]
    if isinstance(result, JointResult):
        lines = [f"{result.headline} = {result.text(result.headline)}"]
        for name, part in result.parts.items():
            part_lines = summarize_result(part)
            if result.has_many_spectra:
                value, _keys, method, *_ = part_lines
                part_lines = [f"{value}; {method.partition(';')[0]}"]
            lines += [f"{name}: {line}" for line in part_lines]
        return lines
    if isinstance(result, Inspection):
        correlator_count = format_count(len(result.dataset.shapes), "correlator")
        return [f"{result.dataset.name}: {correlator_count}", *result.summary_lines]
    analysis, name = result.analysis, result.headline
    keys = format_list(f"{c.key} ({describe_period(c.period)})" for c in analysis.correlator) or analysis.model_table
    match result:
        case Average():
            description = f"{describe_average(result)}: {format_error_components(result, name)}"
            description += f"; {plain_aic}" if (plain_aic := describe_plain_aic(result, name)) else ""
        case ResampledAverage():
            replicas = format_count(result.total, "replica")
            description = f"{result.method} of the average: {replicas} of {result.models} models"
            description += f", {result.dropped} left out" if result.dropped else ""
        case Fit():
            description = f"{result.candidate.description}: {format_fit_quality(result)}"
        case Bootstrap():
            description = f"bootstrap of {result.candidate.description}: {describe_replicas(result)}"
        case AveragedPosterior():
            convergence = describe_convergence(result)
            description = f"Metropolis on the {describe_average(result.average)}, {convergence}, {result.steps:,} steps"
        case Chains():
            convergence = describe_convergence(result)
            description = f"Metropolis on {result.candidate.description}, {convergence}, {result.steps:,} steps"
        case _:
            description = result.candidate.description
    forecast = [result.forecast.message] if isinstance(result, Report) and result.forecast else []
    value = format_resampled_value(result, name) if isinstance(result, ResampledAverage) else result.text(name)
    return [f"{name} = {value}", keys, description, *truncate_formula(result.formula), result.treatment, *forecast]
