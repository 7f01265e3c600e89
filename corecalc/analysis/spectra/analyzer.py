"""An analysis of several spectra: one Pipeline for each, and their joined results."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from itertools import zip_longest
from operator import attrgetter
from typing import Any, Self

import numpy as np

from corecalc.analysis.analyzer import Analyzer
from corecalc.analysis.autoconfig.plan import Choice, list_choices
from corecalc.analysis.pipeline import Pipeline
from corecalc.analysis.result_warnings import FULL_WEIGHT_THRESHOLD, INFO_CODES
from corecalc.analysis.spectra.joint import JointFluctuations
from corecalc.analysis.spectra.joint_draws import has_same_resampling, join_by_rank, join_by_replica
from corecalc.analysis.spectra.results import MAX_DETAILED_SPECTRA, JointDraws, JointReplicas, JointResult
from corecalc.config import Analysis
from corecalc.config.spectra import split_spectra, validate_spectrum_names
from corecalc.data.readers.dataset import Dataset
from corecalc.errors import Diagnostic, InputError
from corecalc.inference.averaging.resampled import ResamplingMethod
from corecalc.inference.fitting.result import Draws, Replicas, Result
from corecalc.inference.fitting.run import Run
from corecalc.inference.models.derived import DerivedFormulas
from corecalc.inference.models.parameters import Role
from corecalc.inference.models.priors import Priors, validate_independent_priors
from corecalc.runtime.random_streams import Stream, create_rng
from corecalc.runtime.text import format_list, format_percent


class SpectraAnalyzer(Analyzer):
    """Fits each spectrum of `settings` separately, and joins the results with their correlations.

    The cached stages of the `previous` pipelines, by spectrum, are reused. `warnings` are added to every result.
    """

    def __init__(
        self,
        settings: Analysis,
        dataset: Dataset,
        previous: Mapping[str, Pipeline] = {},
        warnings: tuple[Diagnostic, ...] = (),
    ) -> None:
        self.settings, self.dataset, self._warnings = settings.validate_settings(), dataset, warnings
        self.formulas = DerivedFormulas.from_settings(self.settings)
        validate_spectrum_names(self.settings)
        self._pipelines = {
            name: previous[name].with_settings(part) if name in previous else Pipeline(part, dataset)
            for name, part in split_spectra(self.settings).items()
        }
        validate_independent_priors({name: Priors.from_table(p.settings.prior) for name, p in self.pipelines.items()})

    def with_settings(self, settings: Analysis) -> SpectraAnalyzer:
        return SpectraAnalyzer(settings, self.dataset, self.pipelines, self._warnings)

    def _map_pipelines[T](self, function: Callable[[Pipeline], T]) -> dict[str, T]:
        """Apply `function` to each spectrum. An InputError is prefixed with the spectrum's name."""
        results = {}
        for name, pipeline in self.pipelines.items():
            try:
                results[name] = function(pipeline)
            except InputError as error:
                raise InputError(error.code, t"In the spectrum {name}: {error}") from None
        return results

    def validate(self) -> Self:
        names = self._map_pipelines(lambda pipeline: pipeline.validate().setup.space.parameter_names)
        self.formulas.validate_names([f"{spectrum}.{name}" for spectrum in names for name in names[spectrum]])
        return self

    @cached_property
    def resolved_settings(self) -> Analysis:
        return self.join_settings(self._map_pipelines(attrgetter("resolved_settings")))

    @property
    def choices(self) -> list[Choice]:
        requested = self.with_settings(self.settings.clear_automatic_settings())
        keyed_settings = requested.join_settings(requested._map_pipelines(attrgetter("setup.keyed_settings")))
        return list_choices(keyed_settings, self.resolved_settings)

    def _build_result_fields(self, parts: Mapping[str, Result], linear_parts: Mapping[str, Result]) -> dict[str, Any]:
        """Return the fields of the result that joins `parts`, with the correlations of `linear_parts`."""
        self.validate()
        joint = JointFluctuations(linear_parts, self.formulas)
        warnings = [Diagnostic(w.code, t"{name}: {w}") for name, part in parts.items() for w in part.warnings]
        if len(parts) > MAX_DETAILED_SPECTRA:  # each part still has its routine warnings
            warnings = [warning for warning in warnings if warning.code not in INFO_CODES]
        if missing := sorted(set(self.settings.derived) - {parameter.name for parameter in joint.quantities}):
            message = f"The fits have too few states for {format_list(missing)}."
            warnings.append(Diagnostic("derived-missing", message, setting="derived"))
        return {
            "analysis": self.resolved_settings,
            "warnings": (*self._warnings, *warnings),
            "treatment": "; ".join(f"{name}: {part.treatment}" for name, part in parts.items()),
            "candidate": next(iter(parts.values())).candidate,
            "listed": joint.quantities,
            "linearization": joint,
            "spare": frozenset(f"{name}.{key}" for name, part in parts.items() for key in part.spare),
            "parts": parts,
            "joint": joint,
        }

    @cached_property
    def fit(self) -> JointResult:
        fits = self._map_pipelines(attrgetter("fit"))
        return JointResult(**self._build_result_fields(fits, fits))

    @cached_property
    def average(self) -> JointResult:
        averages = self._map_pipelines(attrgetter("average"))
        result = JointResult(**self._build_result_fields(averages, averages))
        weights = result.joint.propagate_minimum(np.concatenate([a.mixture.weight_fraction for a in averages.values()]))
        derived = [(p.name, weight) for p, weight in zip(result.listed, weights) if p.role is Role.DERIVED]
        if partial := [f"{name} ({format_percent(w)})" for name, w in derived if w < FULL_WEIGHT_THRESHOLD]:
            warning = Diagnostic("partial-weight", f"Only some models have the parameters of {format_list(partial)}.")
            return replace(result, warnings=(*result.warnings, warning))
        return result

    def _join_draws(self, parts: Mapping[str, Draws], linear: JointResult, variance_scale: float = 1.0) -> JointDraws:
        """Pair the draws of `parts`, by replica where possible, or else by rank to match the covariance of `linear`."""
        draws, rng = list(parts.values()), create_rng(self.settings.seed, Stream.INPUTS, 1)
        joint, fields = linear.joint, self._build_result_fields(parts, linear.parts)
        size, sizes = len(joint.parameter_names), [len(part.names) for part in draws]
        target = joint.estimate._replace(covariance=joint.estimate.covariance[:size, :size])
        if replicas := [part for part in draws if isinstance(part, Replicas)]:
            values, index = join_by_replica(replicas)
            if not has_same_resampling(replicas):
                if variance_scale != 1:
                    message = "The spectra differ in their configurations or bins. Use the bootstrap."
                    raise InputError("unequal-samples", message)
                values = join_by_rank(values, sizes, target, rng)
            fields |= {"index": index, "replicas": replicas[0].replicas}
        else:
            length = min(part.values.shape[1] for part in draws)
            thinned = [part.values[:, np.linspace(0, part.values.shape[1] - 1, length).astype(int)] for part in draws]
            values = join_by_rank(np.concatenate(thinned, axis=-1).reshape(-1, size), sizes, target, rng)
            values = values.reshape(-1, length, size)
        pulls = rng.standard_normal((*values.shape[:-1], len(self.formulas.inputs))) / np.sqrt(variance_scale)
        values = self.formulas.append_derived(joint.parameter_names, values, pulls)
        result_type = JointReplicas if replicas else JointDraws
        return result_type(**fields, values=values, progress=1, variance_scale=variance_scale)

    def _interleave_runs(self, get_run: Callable[[Pipeline], Run[Any]], join: Callable[[Any], Result]) -> Run[Any]:
        """Advance each spectrum's run in turn. The last snapshot is `join(results)`, and the others show progress."""

        def iter_snapshots() -> Iterator[Any]:
            runs = self._map_pipelines(get_run)
            for snapshots in zip_longest(*runs.values()):
                yield min(filter(None, snapshots), key=attrgetter("progress"))
            yield join({name: run.get_result() for name, run in runs.items()})

        return Run(iter_snapshots)

    @cached_property
    def bootstrap(self) -> Run[Any]:
        return self._interleave_runs(attrgetter("bootstrap"), lambda parts: self._join_draws(parts, self.fit))

    @cached_property
    def chains(self) -> Run[Any]:
        return self._interleave_runs(attrgetter("chains"), lambda parts: self._join_draws(parts, self.fit))

    def resample_average(self, method: ResamplingMethod) -> Run[Any]:
        def join_replicas(parts: dict[str, Draws]) -> JointDraws:
            return self._join_draws(parts, self.average, next(iter(parts.values())).variance_factor)

        return self._interleave_runs(lambda pipeline: pipeline.resample_average(method), join_replicas)

    @cached_property
    def checks(self) -> Run[Any]:
        def join_reports(parts: dict[str, Result]) -> JointResult:
            return JointResult(**self._build_result_fields(parts, self.fit.parts))

        return self._interleave_runs(attrgetter("checks"), join_reports)
