"""HTML cards, progress bars and notices for results."""

from collections.abc import Iterable
from html import escape

import numpy as np

from corecalc.analysis.result_warnings import FULL_WEIGHT_THRESHOLD, INFO_CODES
from corecalc.data.readers.contents import UNNAMED_KEY
from corecalc.data.readers.dataset import Dataset
from corecalc.errors import Diagnostic, InputError
from corecalc.inference.averaging.average import Average
from corecalc.inference.averaging.posterior import AveragedPosterior
from corecalc.inference.fitting.fit import Fit
from corecalc.inference.fitting.result import Result
from corecalc.reporting import summaries
from corecalc.reporting.figures.distributions import MethodResults
from corecalc.reporting.figures.style import AVERAGE, BOOTSTRAP, GAUSSIAN, GREY, METROPOLIS, format_symbol
from corecalc.reporting.views.page_view import render_notice
from corecalc.runtime.text import format_count, format_list, format_percent

MAX_KEYS = 2  # more keys would wrap a card's label onto a second line


def _render_card(label: str, colour: str, body: str, badge: str = "", is_secondary: bool = False) -> str:
    heading = (f'<b class="cc-status">{badge}</b> ' if badge else "") + escape(label)
    classes = "cc-card cc-secondary" if is_secondary else "cc-card"
    return f'<div class="{classes}" style="--accent:{colour}"><div class="cc-label">{heading}</div>{body}</div>'


def describe_resolved_states(result: Result) -> str:
    """Return HTML that names the energies which `result` resolves, or "" if it has no spare state."""
    energies = [p for p in result.listed if p.is_energy]
    resolved = [format_symbol(p.name) for p in energies if p.name not in result.spare]
    if len(resolved) in (0, len(energies)):
        return ""
    names = format_list(resolved, limit=len(resolved))
    return f"The data resolve {'only ' * (len(resolved) == 1)}{names}. Higher states are spare."


def describe_key(dataset: Dataset, key: str) -> str:
    """Return `key`, followed by its description in `dataset` if it has one."""
    return f"{key} ({dataset.descriptions[key]})" if dataset.descriptions.get(key) else key


def _describe_fitted_data(result: Result) -> str:
    """Return the keys that `result` was fitted to, or the data's name if they have no key."""
    measurements = result.candidate.points.ensemble.measurements
    keys = [part.key for part in result.analysis.three_point] or [c.key for c in measurements.correlators]
    if keys == [UNNAMED_KEY]:
        return measurements.name
    return format_list(keys) if len(keys) <= MAX_KEYS else f"{keys[0]} and {len(keys) - 1} more"


def _render_value(result: Result, name: str, detail: str, *caveats: str) -> str:
    excluded = len(set(result.analysis.data.exclude))
    caveats += (f"{format_count(excluded, 'sample')} left out",) if excluded else ()
    line = " · ".join([escape(detail), *(f"<b>{escape(caveat)}</b>" for caveat in caveats if caveat)])
    value = f" = {result.text(name)}" if name in result.names else '<span class="cc-none"> is not in this fit</span>'
    return f'<div class="cc-value">{format_symbol(name)}{value}</div><div class="cc-detail">{line}</div>'


def _render_detail(content: str) -> str:
    return f'<div class="cc-detail">{content}</div>' if content else ""


def render_average(
    result: Average | InputError, name: str | None = None, truth: float | None = None, is_headline: bool = False
) -> str:
    """Render the card of `name`. With `is_headline`, mark it as the number to quote, and name the resolved states."""
    if isinstance(result, InputError):
        return _render_card("Model average", AVERAGE, '<div class="cc-value cc-none">not quoted</div>')
    name = name or result.headline
    label = f"{summaries.describe_average(result)} of {_describe_fitted_data(result)}"
    detail = summaries.format_error_components(result, name) + (f" · truth {truth or 0:g}" if truth is not None else "")
    fraction = result.mixture.weight_fraction[result.names.index(name)]
    caveat = f"only in models with {format_percent(fraction)} of the weight" if fraction < FULL_WEIGHT_THRESHOLD else ""
    body = _render_value(result, name, detail, caveat)
    if is_headline:
        return _render_card(label, AVERAGE, body + _render_detail(describe_resolved_states(result)), "Quote this")
    return _render_card(label, AVERAGE, body + _render_detail(summaries.describe_plain_aic(result, name)))


def render_derived(result: Result, name: str) -> str:
    value = f'<div class="cc-value">{result.text(name)}</div>'
    return _render_card(name, AVERAGE, f'{value}<div class="cc-detail">{escape(result.analysis.derived[name])}</div>')


def render_derived_placeholder(hint: str) -> str:
    body = f'<div class="cc-value cc-none">none yet</div><div class="cc-detail">{escape(hint)}</div>'
    return _render_card("Quantities derived across rows", AVERAGE, body)


def render_fit(result: Fit | InputError, name: str | None = None, is_secondary: bool = False) -> str:
    """Render the card of `name`. With `is_secondary` it is smaller, and defers to the average beside it."""
    if isinstance(result, InputError):
        return _render_card("This fit", GAUSSIAN, '<div class="cc-value cc-none">none</div>')
    label = f"This fit of {_describe_fitted_data(result)}: {result.candidate.description}"
    body = _render_value(result, name or result.headline, summaries.format_fit_quality(result))
    body += _render_detail("The fit that you are exploring. Quote the average." if is_secondary else "")
    return _render_card(label, GAUSSIAN, body, is_secondary=is_secondary)


def render_pinned_fit(result: Fit, current: Fit, name: str) -> str:
    same_data = np.array_equal(result.problem.points.mean, current.problem.points.mean)
    caveat = "" if same_data else "other data, so the logGBF cannot be compared"
    label = f"Pinned fit of {_describe_fitted_data(result)}: {result.candidate.description}"
    return _render_card(label, GREY, _render_value(result, name, summaries.format_fit_quality(result), caveat))


def render_truth(name: str, value: float | None) -> str:
    if value is None:
        return ""
    body = f'<div class="cc-value">{format_symbol(name)} = {value:g}</div>'
    return _render_card("The truth of these synthetic data", GREY, body)


def _render_progress_bar(label: str, colour: str, progress: float, text: str, is_alert: bool = False) -> str:
    return (
        f'<div class="cc-meter" style="--accent:{colour}"><b>{label}</b> '
        f'<span class="{"cc-alarm" if is_alert else ""}" title="{escape(text)}">{escape(text)}</span>'
        f'<i style="--done:{progress:.0%}"></i></div>'
    )


def render_engine_progress(results: MethodResults, can_bootstrap: bool) -> str:
    chains, replicas = results.chains, results.replicas
    metropolis_bar = _render_progress_bar("Metropolis", METROPOLIS, 0, "starting (the first start compiles it)")
    if chains:
        text, is_alert = summaries.describe_convergence(chains), chains.done and not chains.converged
        metropolis_bar = _render_progress_bar("Metropolis", METROPOLIS, chains.progress, text, is_alert)
    idle_text = "starting" if can_bootstrap else "not possible: the file holds no samples"
    progress, text = (replicas.progress, summaries.describe_replicas(replicas)) if replicas else (0, idle_text)
    bootstrap_bar = _render_progress_bar("Bootstrap", BOOTSTRAP, progress, text)
    return f'<div class="cc-meters">{metropolis_bar}{bootstrap_bar}</div>'


def render_posterior_progress(posterior: AveragedPosterior | None) -> str:
    label = "Metropolis on the average"
    if not posterior:
        return _render_progress_bar(label, AVERAGE, 0, "starting (the first start compiles it)")
    model_count = len(np.unique(posterior.column_models))
    text = f"{summaries.describe_convergence(posterior)}, {format_count(model_count, 'model')}"
    return _render_progress_bar(label, AVERAGE, posterior.progress, text, posterior.done and not posterior.converged)


def render_progress(label: str, fraction: float, text: str) -> str:
    return _render_progress_bar(label, GAUSSIAN, fraction, text)


def render_diagnostics(
    warnings: Iterable[Diagnostic],
    estimator_text: str = "",
    errors: Iterable[object] = (),
    late_warnings: Iterable[Diagnostic] = (),
    provenance: str = "",
) -> str:
    """Render `errors` and `warnings`. Informational and `late_warnings` collapse under `estimator_text`, if given."""
    warnings = list(dict.fromkeys(warnings))
    error_messages = {str(error): error for error in errors if isinstance(error, InputError)}
    parts = [render_notice(error, "error") for error in error_messages.values()]
    serious = [warning for warning in warnings if warning.code not in INFO_CODES]
    parts += [render_notice(warning, "warning") for warning in serious if warning.message not in error_messages]
    routine = [render_notice(warning) for warning in warnings if warning.code in INFO_CODES]
    routine += [render_notice(warning) for warning in dict.fromkeys(late_warnings) if warning not in warnings]
    if not estimator_text:
        return "".join(parts + routine)
    if "×" in estimator_text:
        estimator_text += ". lsqfit leaves this out, so its errors are smaller"
    count_label = f" <u>{format_count(len(routine), 'note')}</u>" if routine else ""
    summary = f"<summary>{escape(estimator_text[0].upper() + estimator_text[1:])}.{count_label}</summary>"
    details = f'<details class="cc-treatment">{summary}{"".join(routine)}</details>{provenance}'
    return "".join(parts) + f'<div class="cc-folds">{details}</div>'
