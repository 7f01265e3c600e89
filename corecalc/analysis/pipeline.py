"""The results of an analysis that is fitted as one."""

from collections.abc import Callable, Hashable, Iterator, Mapping
from functools import cached_property
from typing import Self

from corecalc.analysis import result_warnings, validation
from corecalc.analysis.analyzer import Analyzer
from corecalc.analysis.autoconfig.plan import Choice, list_choices
from corecalc.analysis.checks.lanczos import IGNORED_CONSTANT_WARNING, Lanczos
from corecalc.analysis.checks.production.report import Report, run_checks
from corecalc.analysis.fit_setup import FitSetup
from corecalc.analysis.selection import ModelSelection, raise_if_set
from corecalc.config import Analysis
from corecalc.config.analysis import encode_json
from corecalc.data.readers.dataset import Dataset
from corecalc.inference.averaging.average import Average
from corecalc.inference.averaging.posterior import AveragedPosterior, iter_averaged_posterior
from corecalc.inference.averaging.resampled import ResampledAverage, ResamplingMethod, iter_resampled_average
from corecalc.inference.estimators.lanczos import run_lanczos
from corecalc.inference.fitting.bootstrap import Bootstrap, iter_bootstrap
from corecalc.inference.fitting.fit import Fit
from corecalc.inference.fitting.run import Run
from corecalc.inference.fitting.sampler import Chains, iter_chains
from corecalc.inference.fitting.search import find_best_fit
from corecalc.inference.fitting.solution import ErrorPropagation
from corecalc.inference.fitting.spare_states import find_spare_names
from corecalc.inference.models.derived import Quantities
from corecalc.runtime.cache import StageCache
from corecalc.runtime.progress import track_task


class Pipeline(Analyzer):
    """`setup` prepares the data and the models, `selection` weights them, and this class builds the results."""

    def __init__(self, settings: Analysis, dataset: Dataset, cache: StageCache | None = None) -> None:
        self.setup = FitSetup(settings, dataset, cache or StageCache())
        self.selection = ModelSelection(self.setup)
        self.settings, self.dataset, self._cache = self.setup.settings, self.setup.dataset, self.setup.cache

    def with_settings(self, settings: Analysis) -> Pipeline:
        """Return a pipeline of the same dataset with other `settings`, which reuses the cached stages."""
        return Pipeline(settings, self.dataset, self._cache)

    @property
    def pipelines(self) -> Mapping[str, Pipeline]:
        return {"": self}

    def validate(self) -> Self:
        self.setup.validate()
        return self

    def join_settings(self, settings: Mapping[str, Analysis]) -> Analysis:
        return settings[""]

    @cached_property
    def resolved_settings(self) -> Analysis:
        return self.selection.candidate.pin_settings(self.setup.plan.settings)

    @property
    def choices(self) -> list[Choice]:
        return list_choices(self.setup.keyed_settings, self.resolved_settings)

    @cached_property
    def average(self) -> Average:
        weighted = self.selection.weighted_scan
        raise_if_set(validation.check_scan_quality(weighted, self.setup.roughness))
        sdev_factor = weighted.fluctuations.sdev_factor[weighted.primary_index]
        spare = find_spare_names(weighted.scan.parameters, weighted.estimate, weighted.best_candidate.model)
        return Average(
            analysis=self.resolved_settings,
            warnings=(*self.setup.warnings, *result_warnings.collect_average_warnings(weighted)),
            spare=spare,
            treatment=result_warnings.describe_covariance(*weighted.scan.locations[weighted.best_index], sdev_factor),
            linearization=weighted.fluctuations,
            candidate=self.selection.candidate,
            listed=weighted.scan.parameters,
            mixture=weighted,
        )

    @cached_property
    def fit(self) -> Fit:
        setup, candidate = self.setup, self.selection.candidate
        with track_task("Searching for the best fit"):
            solution = self._cache(find_best_fit, candidate.model, candidate.points, self.settings.seed)
        quantities = Quantities(solution.problem.parameters, setup.formulas)
        propagation = ErrorPropagation(solution, quantities)
        spare = find_spare_names(quantities.entries, propagation.estimate, candidate.model)
        spare_count = 0 if self.settings.model.states else len(spare)
        fit_warnings = result_warnings.collect_fit_warnings(
            solution, self.settings.derived, quantities.names, spare_count
        )
        warnings = [*setup.warnings, *fit_warnings, *filter(None, [setup.validation_error])]
        sdev_factor = propagation.fluctuations.sdev_factor[quantities.entries.index(candidate.model.primary)]
        if self.settings.model.states and (larger := setup.space.add_spare_states(candidate.model)) != candidate.model:
            reference = self._cache(find_best_fit, larger, candidate.points, self.settings.seed)
            warnings.append(result_warnings.describe_spare_state_effect(solution, reference))
        average = self.average if self.selection.is_window_automatic else None
        return Fit(
            analysis=self.resolved_settings,
            warnings=(*warnings, *result_warnings.build_conditional_warnings(average)),
            treatment=result_warnings.describe_covariance(solution, 0, sdev_factor),
            linearization=propagation.fluctuations,
            candidate=candidate,
            listed=quantities.entries,
            spare=spare,
            propagation=propagation,
            average=average,
        )

    @cached_property
    @track_task("Lanczos")
    def lanczos(self) -> Lanczos:
        setup, space = self.setup, self.setup.space
        raise_if_set(setup.signal_error or validation.check_roughness(setup.measurements, setup.roughness))
        steps = self._cache(run_lanczos, setup.ensemble, space.signals, space.has_constant, self.settings.seed)
        is_constant_ignored = any(space.ranges.constant or ()) and not space.has_constant
        warnings = [space.validation_error, IGNORED_CONSTANT_WARNING if is_constant_ignored else None]
        return Lanczos(steps, setup.plan.settings, (*setup.warnings, *filter(None, warnings)))

    def _get_run[T](self, start: Callable[[], Iterator[T]], key: tuple[Hashable, ...]) -> Run[T]:
        """Return the run that is cached under `key`, so that it continues when an unrelated setting changes."""
        return self._cache(Run, start, key=key, share_key=encode_json(self.settings))

    @cached_property
    def bootstrap(self) -> Run[Bootstrap]:
        fit = self.fit
        key = iter_bootstrap, fit.solution, fit.warnings, self.setup.formulas, self.settings.bootstrap
        return self._get_run(lambda: iter_bootstrap(fit), key)

    @cached_property
    def chains(self) -> Run[Chains]:
        fit = self.fit
        key = iter_chains, fit.solution, fit.warnings, self.setup.formulas, self.settings.sample
        return self._get_run(lambda: iter_chains(fit), key)

    @cached_property
    def averaged_posterior(self) -> Run[AveragedPosterior]:
        average, settings = self.average, self.settings
        key = iter_averaged_posterior, average.mixture.scan, average.warnings, settings.average, settings.sample
        return self._get_run(lambda: iter_averaged_posterior(average), key)

    def resample_average(self, method: ResamplingMethod) -> Run[ResampledAverage]:
        average, settings = self.average, self.settings
        key = method, average.mixture.scan, average.warnings, settings.average, settings.bootstrap
        return self._get_run(lambda: iter_resampled_average(average, method), key)

    @cached_property
    def checks(self) -> Run[Report]:
        can_resample = self.setup.ensemble.can_resample
        return Run(
            lambda: run_checks(self.fit, self.chains, self.bootstrap if can_resample else None, lambda: self.lanczos)
        )
