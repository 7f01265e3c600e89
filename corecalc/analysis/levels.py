"""A large matrix as an analysis of several spectra, one for each of its levels."""

from collections.abc import Mapping
from functools import cached_property
from operator import attrgetter
from typing import Any, Self

from msgspec.structs import replace

from corecalc.analysis.analyzer import Analyzer
from corecalc.analysis.autoconfig.signals import find_signal
from corecalc.analysis.fit_setup import FitSetup
from corecalc.analysis.pipeline import Pipeline
from corecalc.analysis.spectra.analyzer import SpectraAnalyzer
from corecalc.config import Analysis, CorrelatorSettings
from corecalc.config.spectra import split_spectra
from corecalc.data.key_selection import MAX_OPERATORS, find_matrices
from corecalc.data.levels import count_operators, format_level_key, validate_matrix_size
from corecalc.data.loading import load_all_levels
from corecalc.data.readers.dataset import Dataset
from corecalc.errors import Diagnostic, InputError, Reset
from corecalc.inference.averaging.resampled import ResamplingMethod
from corecalc.inference.fitting.run import Run
from corecalc.runtime import progress
from corecalc.runtime.text import format_list

MAX_WHOLE_FIT_OPERATORS = 6  # fitting all elements is more precise, but beyond this each gets only a few times

type Elements = tuple[CorrelatorSettings, ...]


def _find_named_matrix(settings: Analysis, dataset: Dataset) -> tuple[str, Elements] | None:
    """Return the name and elements of the matrix that `settings` select, unless they configure single elements."""
    correlators = settings.correlator or (CorrelatorSettings(),)
    if settings.model_table != "correlator" or settings.three_point or settings.formula:
        return None
    keys, first = {c.key for c in correlators}, correlators[0]
    has_element_settings = first.spectrum or first.source or first.sink or first.also
    if has_element_settings or len({replace(c, key=None) for c in correlators}) != 1:
        return None
    if (len(keys) == 1 and keys <= dataset.shapes.keys()) or (keys == {None} and not settings.data.levels):
        return None
    available = find_matrices(dataset.shapes)
    keys = set(available) if keys == {None} and len(available) == 1 else keys
    for name, elements in available.items():
        if keys in ({name}, {key for element in elements for key in (element.key, *element.also)}):
            return name, elements
    return None


def is_large_matrix(elements: Elements) -> bool:
    return count_operators(elements) > MAX_WHOLE_FIT_OPERATORS


def _needs_oscillating_states(setup: FitSetup) -> bool:
    requested = setup.settings.model.oscillating or setup.settings.average.oscillating
    if not (requested or find_signal(setup.ensemble.get_curve(0), None).oscillation):
        return False
    # With errors that are far too small, noise looks like an oscillation.
    error = setup.validation_error
    return any(setup.space.ranges.oscillating or ()) and not (error and error.code == "too-rough")


def _should_fit_levels(settings: Analysis, dataset: Dataset, elements: Elements) -> bool:
    """Return whether to fit `elements` by level. A common `states` or prior selects the full fit, if feasible."""
    if settings.data.levels is False or (settings.data.levels is None and not is_large_matrix(elements)):
        return False
    is_optional, key = settings.data.levels is None and count_operators(elements) <= MAX_OPERATORS, str(elements[0].key)
    if is_optional and (settings.model.states or settings.average.states or any("." not in p for p in settings.prior)):
        return False
    first_element = Pipeline(settings.with_key(key).edit(prior={}, derived={}, spectrum={}), dataset).setup
    if is_optional:
        return first_element.ensemble.samples is not None and not _needs_oscillating_states(first_element)
    if _needs_oscillating_states(first_element):
        message = f"{key} oscillates, and a GEVP cannot separate such states. Fit up to {MAX_OPERATORS} operators"
        raise InputError("inapplicable", f"{message} as a whole.", setting="data.levels")
    return True


class LevelAnalyzer(Analyzer):
    """Fits each level of the GEVP of `matrix` as one spectrum. Results hold the levels that have an average."""

    def __init__(self, settings: Analysis, dataset: Dataset, matrix: str) -> None:
        self.dataset, self._matrix, self._requested = dataset, matrix, settings
        common = self._common = settings.edit("data", levels=None).edit("model", oscillating=0)
        template = common.edit(correlator=settings.correlator[:1]).edit("correlator", sign=1)
        # The ground state has the longest signal, so it determines t0 and the period best.
        ground = self._open_level(template, 0).setup
        channel, data = ground.ensemble.channels[0], settings.data
        template = template.edit("correlator", t0=int(channel.times[0]), period=channel.period)
        level = ground.dataset.levels[format_level_key(matrix, 0)]
        energies = load_all_levels(ground.dataset, level, data.exclude, data.resampled)[1] / ground.ensemble.step
        self._gevp_energies = {f"level{n}": energy for n, energy in enumerate(energies.tolist())}
        self._pipelines = {name: self._open_level(template, n) for n, name in enumerate(self._gevp_energies)}
        self.settings = self._build_settings(self._pipelines, self._gevp_energies)

    def _open_level(self, settings: Analysis, index: int) -> Pipeline:
        name = f"level{index}"
        settings = settings.edit("correlator", key=format_level_key(self._matrix, index), spectrum=name)
        return Pipeline(split_spectra(settings)[name], self.dataset)

    def _build_settings(self, pipelines: Mapping[str, Pipeline], energies: Mapping[str, float]) -> Analysis:
        """Return settings with one spectrum for each of `pipelines`, and E0, E1, … in the order of `energies`."""
        ranked = enumerate(sorted(energies, key=energies.__getitem__))
        derived = {f"E{rank}": f"{name}.E0" for rank, name in ranked if name in pipelines}
        correlators = tuple(replace(p.settings.correlator[0], spectrum=name) for name, p in pipelines.items())
        return self._common.edit(correlator=correlators, derived=derived | self._requested.derived)

    @cached_property
    def quotable_levels(self) -> SpectraAnalyzer:
        """The levels that have an average, named in the order of their averaged energies."""
        energies, pipelines, refused = dict(self._gevp_energies), self._pipelines, set()
        for name, pipeline in progress.track_items("Fitting the levels", pipelines.items()):
            try:
                energies[name] = pipeline.average.value(pipeline.average.headline)[0]
            except InputError:
                refused.add(name)
        # A configured level stays, so that its error is reported. If level0 is refused, a fixed fit may still work.
        if "level0" not in refused:
            refused -= {*self._requested.spectrum, *(key.partition(".")[0] for key in self._requested.prior)}
            pipelines = {name: pipeline for name, pipeline in pipelines.items() if name not in refused}
        count = len(pipelines)
        message = f"{self._matrix} is rotated to the basis of its GEVP, and each of {count} levels is fitted alone."
        ranked = enumerate(sorted(energies, key=energies.__getitem__))
        if missing := [f"E{rank}" for rank, name in ranked if name not in pipelines]:
            message += f" No value can be quoted for {format_list(missing)}."
        warning = Diagnostic("levels", message, setting="data.levels")
        return SpectraAnalyzer(self._build_settings(pipelines, energies), self.dataset, pipelines, (warning,))

    def validate(self) -> Self:
        self.quotable_levels.validate()
        return self

    def resample_average(self, method: ResamplingMethod) -> Run[Any]:
        return self.quotable_levels.resample_average(method)

    resolved_settings = property(attrgetter("quotable_levels.resolved_settings"))
    choices = property(attrgetter("quotable_levels.choices"))
    fit = property(attrgetter("quotable_levels.fit"))
    average = property(attrgetter("quotable_levels.average"))
    bootstrap = property(attrgetter("quotable_levels.bootstrap"))
    chains = property(attrgetter("quotable_levels.chains"))
    checks = property(attrgetter("quotable_levels.checks"))


def create_level_analyzer(settings: Analysis, dataset: Dataset) -> LevelAnalyzer | None:
    """Return None unless `settings` select a whole matrix of `dataset` that is to be fitted level by level."""
    dataset = dataset.base or dataset
    if matrix := _find_named_matrix(settings, dataset):
        validate_matrix_size(*matrix)
        return LevelAnalyzer(settings, dataset, matrix[0]) if _should_fit_levels(settings, dataset, matrix[1]) else None
    if settings.data.levels:
        names = format_list(find_matrices(dataset.shapes)) or "none"
        hint = t"Give a matrix's name as the only key, or {Reset('data.levels', text='remove levels')}."
        raise InputError("inapplicable", t"levels is for a whole matrix, and {dataset.name} has {names}. {hint}")
    return None
