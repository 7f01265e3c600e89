"""The settings that are resolved before the model average, and the origin of each."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from msgspec.structs import asdict, replace

from corecalc.analysis.autoconfig.ensemble import assemble_ensemble
from corecalc.analysis.autoconfig.trial_fits import has_independent_means
from corecalc.config import Analysis, DataSettings, ScanSettings
from corecalc.data.covariance_estimators import COVARIANCE_ESTIMATORS
from corecalc.data.ensemble import Ensemble
from corecalc.data.measurements import Measurements
from corecalc.errors import InputError, Setting
from corecalc.inference.models.model_space import ModelSpace, ModelSpec
from corecalc.inference.models.priors import Priors

USER_ORIGIN = "the user"
# The source of each automatic value, by space-separated setting names. docs/methods/choices.md gives the rules.
ORIGIN_RULES = {
    "key": "the longest correlator",
    "also source sink spectrum": "the keys' names",
    "t0 period": "the correlator's symmetry",
    "separation initial final symmetric": "the three-point function's key and shape",
    "average.margin average.separation": "the separations",
    "sign": "the early signal",
    "bin autocorrelation gamma_method": "the samples' autocorrelation",
    "covariance": "the scatter of the means",
    "tmin tmax tmin_step tmax_step spare xmax x scale": "the usable times",
    "average.states average.oscillating average.degree screen": "the usual range of models",
    "average.constant": "a trial fit with a constant",
    "window times degree constant margin formula": "the model of most weight",
    "states oscillating": "the model of most weight, with spare states",
    "prior": "the effective mass",
}
_RULE_BY_SETTING = {name: rule for names, rule in ORIGIN_RULES.items() for name in names.split()}


class Choice(NamedTuple):
    name: str  # the path in the analysis file, such as "correlator.1.period"
    value: Any
    origin: str  # USER_ORIGIN, or a value of ORIGIN_RULES


def list_choices(requested: Analysis, resolved: Analysis) -> list[Choice]:
    """Return every setting of `resolved` with its origin. `requested` must have a table for each channel."""
    explicit, choices = requested.clear_automatic_settings().flatten_settings(), []
    for name, value in resolved.flatten_settings().items():
        parts = name.split(".")
        rules = map(_RULE_BY_SETTING.get, (parts[0] if parts[0] == "prior" else "", ".".join(parts[-2:]), parts[-1]))
        origin = USER_ORIGIN if explicit.get(name) == value else next(filter(None, rules), USER_ORIGIN)
        choices.append(Choice(name, value, origin))
    return choices


@dataclass(frozen=True, eq=False)
class Plan:
    space: ModelSpace
    settings: Analysis  # resolved, except for the single fit's window and size, which may depend on the average

    @classmethod
    def from_space(cls, space: ModelSpace, requested: Analysis) -> Plan:
        data = space.ensemble.resolve_settings(requested.data)
        resolved = space.resolve_settings(requested).edit(data=data, prior=space.largest_model.priors.table)
        return cls(space, resolved.edit("average", **asdict(space.ranges)))


def choose_ensemble(spec: ModelSpec, measurements: Measurements, data: DataSettings) -> Ensemble:
    """Build the ensemble of `measurements`. Means without correlations get a bound, unless they are independent."""
    lacks_correlations = measurements.correlators[0].lacks_correlations
    estimator = COVARIANCE_ESTIMATORS[data.covariance]
    if estimator.is_worst_case and not lacks_correlations:
        message = t"{Setting('data.covariance', 'bound')} is for files of means and errors. Remove it for these data."
        raise InputError("inapplicable", message)
    needs_test = lacks_correlations and estimator.is_correlated
    data = replace(data, covariance="diagonal") if needs_test else data
    channels = spec.build_channels(measurements, data)
    ensemble = assemble_ensemble(measurements, channels, data)
    if needs_test and not has_independent_means(spec.extract_features(ensemble).build_space(Priors(), ScanSettings())):
        return assemble_ensemble(measurements, channels, replace(data, covariance="bound"))
    return ensemble
