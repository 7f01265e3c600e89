"""Generate a methods paragraph for a paper, with references."""

import re
from collections.abc import Iterator

from corecalc import __version__
from corecalc.analysis.pipeline import Pipeline
from corecalc.errors import InputError
from corecalc.reporting.figures.provenance import is_user_set
from corecalc.runtime import gvars
from corecalc.runtime.text import format_count, format_list

REFERENCES = {  # the sentences cite these as [@key]
    "priors": "G. P. Lepage et al., Nucl. Phys. Proc. Suppl. 106 (2002) 12, arXiv:hep-lat/0110175",
    "average": "W. I. Jay and E. T. Neil, Phys. Rev. D 103 (2021) 114502, arXiv:2008.01069",
    "criteria": "E. T. Neil and J. W. Sitison, arXiv:2208.14983",
    "inverse": "J. Hartlap, P. Simon and P. Schneider, Astron. Astrophys. 464 (2007) 399, arXiv:astro-ph/0608064",
    "scatter": "S. Dodelson and M. D. Schneider, Phys. Rev. D 88 (2013) 063537, arXiv:1304.2593",
    "gamma": "U. Wolff, Comput. Phys. Commun. 156 (2004) 143, arXiv:hep-lat/0306017",
    "lanczos": "M. L. Wagman, arXiv:2406.20009",
}


def _format_range(values: set[float]) -> str:
    return f"{min(values):g}" + (f" to {max(values):g}" if len(values) > 1 else "")


def _describe_data(pipeline: Pipeline) -> Iterator[str]:
    ensemble, samples = pipeline.setup.ensemble, pipeline.setup.measurements.correlators[0].samples
    subject = format_count(len(ensemble.channels), "correlator") if pipeline.setup.space.signals else "the data"
    source = "given as means" if samples is None else f"on {len(samples):,} samples"
    binned = f" in bins of {ensemble.binning.size}" if ensemble.binning.size > 1 else ""
    periods = [str(period) for period in sorted({abs(period) for period in ensemble.periods} - {0})]
    folded = f", folded with period {format_list(periods)}" if periods else ""
    yield f"We analysed {subject}, {source}{binned}{folded}, with corecalc {__version__}."
    if excluded := len(set(pipeline.settings.data.exclude)):
        yield f"We left out {format_count(excluded, 'further sample')}."


def _describe_fits(pipeline: Pipeline) -> Iterator[str]:
    weighted, criterion = pipeline.selection.weighted_scan, pipeline.settings.average.criterion
    scan, labels, ranges = weighted.scan, weighted.best_candidate.model.labels, pipeline.setup.space.ranges
    fit_type = "correlated" if pipeline.setup.ensemble.estimator.is_correlated else "uncorrelated"
    origin = "" if is_user_set(pipeline, "prior") else " that were set wide about rough estimates from the same data"
    yield f"We made {fit_type} least-squares fits with Bayesian priors [@priors]{origin}."
    oscillating, constant = ranges.oscillating or (), set(ranges.constant or ())
    starts, ends = (_format_range(set(edge.tolist())) for edge in scan.window_bounds)
    details = f"; oscillating states: {_format_range(set(oscillating))}" if any(oscillating) else ""
    details += "; with and without a constant" if len(constant) > 1 else ""
    details += "; with a constant" if constant == {True} else ""
    for name, default in weighted.best_candidate.cuts.items():
        details += f"; {name}: {_format_range({c.cuts.get(name, default) for c in scan.candidates})}"
    details += f"; first {labels.variable}: {starts}; last {labels.variable}: {ends}" * labels.has_windows
    orders = ", ".join(f"“{name}”" for name in labels.order_names) or _format_range(set(scan.orders.tolist()))
    citations = "[@average]" if criterion in ("AIC", "logGBF") else "[@average] [@criteria]"
    models = f"{format_count(len(weighted.weights), 'model')} ({labels.order}: {orders}{details})"
    yield f"We fitted {models}, and averaged them with weights from the {criterion} {citations}."
    if weighted.included_count < len(weighted.weights):
        reasons = format_list(list(dict.fromkeys(filter(None, weighted.exclusion_reasons))), len(weighted.weights))
        yield f"Of these, {weighted.included_count} carry weight."
        yield f"We set aside those {reasons}, by the program's own rules."


def _describe_errors(pipeline: Pipeline) -> Iterator[str]:
    ensemble, weighted = pipeline.setup.ensemble, pipeline.selection.weighted_scan
    (solution, w), points = weighted.scan.locations[weighted.best_index], weighted.best_candidate.points
    if (total := points.count_spanned_columns(len(points))) > len(points):
        yield f"The times were thinned, in the model of most weight from {total} points to {len(points)}."
    if cut_count := points.covariance.cut_count:
        yield f"An SVD cut changed {cut_count} of the {len(points)} modes in the model of most weight."
    if (factor := solution.factor[w]) > 1:
        yield (
            "As the covariance is estimated from the same samples [@inverse] [@scatter], it was enlarged, "
            f"by a factor of {factor:.2f} in the model of most weight."
        )
    if description := ensemble.estimator.format_description(ensemble.samples is not None):
        yield f"For the covariance, {description}." if ensemble.estimator.is_worst_case else f"We used {description}."
    if ensemble.gamma_method and ensemble.samples is not None:
        tau = weighted.fluctuations.tau_int[weighted.primary_index]
        yield f"Autocorrelation was treated with a variant of the Γ-method [@gamma], which gave τ_int = {tau:.2g}."
    elif ensemble.binning.factor != 1:
        yield f"For autocorrelation, the covariance was multiplied by {ensemble.binning.factor:.3g}."


def _describe_results(pipeline: Pipeline) -> Iterator[str]:
    average, name = pipeline.average, pipeline.average.headline
    model_error = average.mixture.error_components[1].sdev[average.mixture.primary_index]
    yield f"The result is {name} = {average.text(name)}, which includes a spread of {model_error:.2g} between models."
    if average.mixture.unscreened is not average.mixture:
        yield f"The plain AIC average over all models is {gvars.format_gvar(*average.plain_aic(name))}."
    try:
        lanczos = pipeline.lanczos
    except InputError:
        return
    status = "" if lanczos.converged else ", but has not converged"
    energy_name = lanczos.compare_with(average).name
    yield f"A Lanczos estimate [@lanczos], which has no priors, gives {energy_name} = {lanczos.text()}{status}."


def build_methods_paragraph(pipeline: Pipeline) -> tuple[str, list[str]]:
    """Return the paragraph for `pipeline` and its references, numbered in order of citation."""
    sections = _describe_data, _describe_fits, _describe_errors, _describe_results
    text = " ".join(sentence for describe in sections for sentence in describe(pipeline))
    cited = [key for key in dict.fromkeys(re.findall(r"\[@(\w+)\]", text)) if key in REFERENCES]
    for n, key in enumerate(cited, 1):
        text = text.replace(f"[@{key}]", f"[{n}]")
    return text.replace("] [", ", "), [f"[{n}] {REFERENCES[key]}." for n, key in enumerate(cited, 1)]
