"""One call of the Python API, and the state that its result keeps."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from corecalc.analysis.analyzer import Analyzer
from corecalc.analysis.spectra.results import JointResult
from corecalc.errors import InputError
from corecalc.inference.fitting.fit import Fit
from corecalc.inference.fitting.result import Result
from corecalc.inference.models.gvar_priors import collect_prior_gvars
from corecalc.inference.models.model_space import ModelSpace
from corecalc.reporting.notebook import display, jacobians, plots, shared_gvars
from corecalc.reporting.notebook.gvar_results import to_gvars
from corecalc.reporting.notebook.jacobians import LinearizedResult, PriorVariables
from corecalc.reporting.notebook.pyerrors_results import to_obs
from corecalc.reporting.notebook.shared_gvars import EnsembleIdentity
from corecalc.runtime import gvars
from corecalc.runtime.threads import limit_blas_threads


@dataclass(frozen=True, eq=False)
class ResultOrigin:
    """Implements Origin. It holds no pipeline, which would keep the source's other keys in memory."""

    identity: EnsembleIdentity
    priors: PriorVariables
    inputs: Mapping[str, Any]
    base_result: LinearizedResult
    space: ModelSpace | None  # None for several spectra

    def build_params(self, result: Result) -> dict[str, Any]:
        terms = [
            *jacobians.iter_mean_jacobians(self.base_result),
            *jacobians.iter_prior_jacobians(self.base_result, self.priors),
            *jacobians.iter_input_jacobians(self.base_result, self.inputs),
        ]
        with limit_blas_threads():
            return to_gvars(result, self.base_result, self.identity, terms)

    def build_obs(self, result: Result) -> dict[str, Any]:
        return to_obs(result, self.base_result)

    def list_figures(self, result: Result) -> list[str]:
        return list(plots.build_plotters(result, self.base_result, self.space))

    def plot_figure(self, result: Result, name: str | None, of: str | Sequence[str] | None) -> Any:
        return plots.plot_result(result, self.base_result, self.space, name, of)

    def render_html(self, result: Result) -> str:
        return display.render_html(result)


class ApiCall:
    """An analyzer, with the gvars of the priors and inputs that its settings store only as numbers."""

    def __init__(self, analyzer: Analyzer, options: Mapping[str, Any], ensemble: str | None) -> None:
        if ensemble is not None and not (isinstance(ensemble, str) and ensemble):
            raise InputError("bad-option", f'ensemble is {ensemble!r}, but must be a name such as "A653".')
        self.analyzer = analyzer
        self._priors = collect_prior_gvars(options.get("prior") or {})
        self._inputs = {name: v for name, v in (options.get("inputs") or {}).items() if gvars.is_gvar(v)}
        is_bootstrap = analyzer.settings.data.resampled == "bootstrap"
        self._identity = EnsembleIdentity(ensemble or analyzer.dataset.get_identity(), bool(ensemble), is_bootstrap)
        if self._priors or self._inputs:
            self._validate_independence()

    def _validate_independence(self) -> None:
        """Raise InputError unless the data, the priors and each input are independent, as the errors assume."""
        measurements = [pipeline.setup.measurements for pipeline in self.analyzer.pipelines.values()]
        others = [variable for m in measurements for variable in shared_gvars.get_data_gvars(self._identity, m)]
        for key in (key for (key, _), prior in self._priors.items() if not gvars.are_independent(prior, others)):
            cause = f"The prior {key} is correlated with these data, so the fit would count them twice."
            hint = "Fit the correlators jointly, or make an independent prior with gvar.gvar(mean, sdev)."
            raise InputError("correlated", f"{cause} {hint}", setting="prior")
        others += self._priors.values()
        for name, variable in self._inputs.items():
            if not gvars.are_independent(variable, others):
                cause = f"The input {name} is correlated with the data, a prior or another input"
                hint = "Compute with it and the result's params, which keeps all correlations."
                raise InputError("correlated", f"{cause}, but inputs must be independent. {hint}", setting="inputs")
            others.append(variable)

    def _attach_origin[R: Result](self, result: R, base: Any, analyzer: Analyzer, priors: PriorVariables) -> R:
        """Return `result`, and the results nested in it, with an origin. `base` is the underlying fit or average."""
        nested: dict[str, Any] = {}
        if isinstance(result, JointResult):
            parts = nested["parts"] = {}
            for name, part in result.parts.items():
                part_priors = _select_spectrum_priors(priors, name)
                parts[name] = self._attach_origin(part, base.parts[name], analyzer.pipelines[name], part_priors)
        if isinstance(result, Fit) and result.average:
            nested["average"] = self._attach_origin(result.average, result.average, analyzer, priors)
        space = analyzer.single_pipeline.setup.space if analyzer.single_pipeline else None
        return replace(result, origin=ResultOrigin(self._identity, priors, self._inputs, base, space), **nested)

    def attach_fit_origin[R: Result](self, result: R) -> R:
        """Return `result`, which is the fit or is computed from it, with its origin."""
        return self._attach_origin(result, self.analyzer.fit, self.analyzer, self._priors)

    def attach_average_origin[R: Result](self, result: R) -> R:
        """Return `result`, which is the average or is computed from it, with its origin."""
        return self._attach_origin(result, self.analyzer.average, self.analyzer, self._priors)


def _select_spectrum_priors(priors: PriorVariables, name: str) -> PriorVariables:
    prefix = f"{name}."
    return {(key.removeprefix(prefix), n): prior for (key, n), prior in priors.items() if key.startswith(prefix)}
