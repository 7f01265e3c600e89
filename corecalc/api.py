"""The Python API. Each function takes a source of data and keyword options, and returns a result."""

from collections.abc import Callable
from inspect import cleandoc
from typing import Any, get_args

from corecalc.analysis import inspection
from corecalc.analysis.checks.lanczos import Lanczos
from corecalc.analysis.checks.production.report import Report
from corecalc.analysis.opening import open_analyzer, open_pipeline
from corecalc.analysis.sources import locate_table_sources
from corecalc.analysis.spectra.results import JointDraws, JointReplicas, JointResult
from corecalc.analysis.table import ResultTable, iter_table_snapshots
from corecalc.config import Analysis
from corecalc.config.registry import OPTIONS
from corecalc.errors import InputError
from corecalc.inference.averaging.average import Average
from corecalc.inference.averaging.posterior import AveragedPosterior
from corecalc.inference.averaging.resampled import ResampledAverage, ResamplingMethod
from corecalc.inference.fitting.bootstrap import Bootstrap
from corecalc.inference.fitting.fit import Fit
from corecalc.inference.fitting.sampler import Chains
from corecalc.reporting.notebook.api_call import ApiCall
from corecalc.reporting.notebook.display import to_displayable
from corecalc.runtime.progress import run_to_completion
from corecalc.runtime.threads import limit_blas_threads

__all__ = ["Analysis", "average", "bootstrap", "check", "fit", "inspect", "lanczos", "sample", "table"]


_ARGUMENTS = """
Args:
    source: The path of a data file, a directory or zip of them, or an analysis file. Or an Analysis, an array of
        samples × times, or a dict of such arrays. Instead of an array there may be gvars, a pyerrors Corr
        or a list of Obs, with one for each time.{ensemble}
    options: Each overrides the analysis file's setting of the same name, and what none sets is chosen from the data.
        An option with named entries takes a dict, as in derived={{"gap": "E1 - E0"}} or
        prior={{"dE": {{"lognormal": ["0.3(2)", "0.5(3)"]}}}}. Priors and inputs may be gvars.
{options}

Raises:
    InputError: If the input is bad or nothing can be quoted. Its message names the cause.
"""
_ENSEMBLE = """
    ensemble: The name of the ensemble. Calls with the same name, like unnamed calls on the same source, are taken
        to have the same configurations, so the `params` of their results are correlated."""


def _export_function[F: Callable[..., Any]](function: F) -> F:
    """Append the shared arguments to the docstring of `function`, and run it with serial BLAS."""
    options = "\n".join(f"        {name}: {option.declaration.help}" for name, option in OPTIONS.items())
    ensemble = _ENSEMBLE if "ensemble" in function.__annotations__ else ""
    function.__doc__ = cleandoc(function.__doc__ or "") + "\n" + _ARGUMENTS.format(options=options, ensemble=ensemble)
    return limit_blas_threads()(function)


@_export_function
def inspect(source: Any, /, **options: Any) -> inspection.Inspection:
    """Report how `source` was read, and any problems with its samples."""
    return to_displayable(inspection.inspect_data(open_analyzer(source, options)))


@_export_function
def fit(source: Any, /, *, ensemble: str | None = None, **options: Any) -> Fit | JointResult:
    """Fit `source` once, with Gaussian errors. The window and states default to those of the top-weighted model."""
    call = ApiCall(open_analyzer(source, options), options, ensemble)
    return call.attach_fit_origin(call.analyzer.fit)


@_export_function
def average(
    source: Any, /, *, resample: ResamplingMethod | None = None, ensemble: str | None = None, **options: Any
) -> Average | ResampledAverage | JointResult:
    """Average the fits of `source` over windows and numbers of states. This is the result to quote.

    Here `window` bounds the scan of tmin and fixes tmax, and `states` fixes the number of states.
    With `resample` as "bootstrap" or "jackknife", the whole average is repeated on each replica.
    """
    if resample not in (None, *get_args(ResamplingMethod)):
        raise InputError("bad-option", f'resample is {resample!r}, but must be "bootstrap" or "jackknife".')
    call = ApiCall(open_analyzer(source, options, "average"), options, ensemble)
    result = call.analyzer.resample_average(resample).get_result() if resample else call.analyzer.average
    return call.attach_average_origin(result)


@_export_function
def bootstrap(source: Any, /, *, ensemble: str | None = None, **options: Any) -> Bootstrap | JointReplicas:
    """Repeat the fit of `source` on resampled configurations and priors."""
    call = ApiCall(open_analyzer(source, options), options, ensemble)
    return call.attach_fit_origin(call.analyzer.bootstrap.get_result())


@_export_function
def sample(
    source: Any, /, *, average: bool = False, ensemble: str | None = None, **options: Any
) -> Chains | AveragedPosterior | JointDraws:
    """Draw from the posterior of the fit of `source` by Metropolis. Check `converged` before quoting the draws.

    With `average`, draw from the posterior of the model average, whose scan `window` and `states` then bound.
    """
    if average not in (True, False, None):
        raise InputError("bad-option", f"average is {average!r}, but must be True or False.")
    call = ApiCall(open_analyzer(source, options, "average" if average else "fit"), options, ensemble)
    if average:
        return call.attach_average_origin(call.analyzer.averaged_posterior.get_result())
    return call.attach_fit_origin(call.analyzer.chains.get_result())


@_export_function
def check(source: Any, /, *, ensemble: str | None = None, **options: Any) -> Report | JointResult:
    """Run the pre-production checks on the fit of `source`."""
    call = ApiCall(open_analyzer(source, options), options, ensemble)
    return call.attach_fit_origin(call.analyzer.checks.get_result())


@_export_function
def lanczos(source: Any, /, **options: Any) -> Lanczos:
    """Estimate E0 of `source` without priors or a window, as a cross-check. Check `converged` before quoting it."""
    return to_displayable(open_pipeline(source, options).lanczos)


@_export_function
def table(sources: Any, /, **options: Any) -> ResultTable:
    """Average each correlator of `sources` (one source or a list) whose key matches the shell-style pattern `key`.

    A source or a correlator that gives no result gets a row with the reason, and does not stop the others.
    """
    snapshots = iter_table_snapshots(locate_table_sources(sources, options), options)
    return to_displayable(run_to_completion("Correlators", snapshots))
