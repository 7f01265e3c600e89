"""The weighted scan of all models, and the model and window of the single fit."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from corecalc.analysis import validation
from corecalc.analysis.fit_setup import FitSetup
from corecalc.data.ensemble import Points, Window
from corecalc.errors import Diagnostic, InputError, Setting
from corecalc.inference.averaging.average import WeightedScan
from corecalc.inference.averaging.scan import Scan, run_scan
from corecalc.inference.fitting.candidate import Candidate
from corecalc.inference.models.derived import DerivedFormulas
from corecalc.inference.models.model import Model
from corecalc.inference.models.model_space import ModelSpace, WindowGrid
from corecalc.runtime.text import format_suggestion


def raise_if_set(error: Diagnostic | None) -> None:
    if error:
        raise InputError(error.code, error)


def _scan_all_models(space: ModelSpace, formulas: DerivedFormulas, seed: int) -> Scan:
    return run_scan(space, space.models, space.windows, space.ranges.spare or 0, formulas, seed)


def _scan_models(space: ModelSpace, models: tuple[Model, ...], points: Points | None, seed: int) -> Scan:
    """Fit `models` to `points`, or to every window if that is None. The smallest model is always fitted."""
    windows = WindowGrid(np.sort(points.columns), np.array([-np.inf]), np.array([np.inf])) if points else space.windows
    min_dof = min(space.ranges.spare or 0, len(windows.columns) - len(models[0].parameters))
    return run_scan(space, models, windows, min_dof, DerivedFormulas(), seed)


class ModelSelection:
    def __init__(self, setup: FitSetup) -> None:
        self._setup = setup

    @cached_property
    def weighted_scan(self) -> WeightedScan:
        """The scan with its weights, whether or not an average can be quoted."""
        setup, settings = self._setup, self._setup.settings
        raise_if_set(setup.scan_error)
        scan = setup.cache(_scan_all_models, setup.space, setup.formulas, settings.seed)
        known = [candidate.label for candidate in scan.candidates] if settings.average.exclude else []
        for label in (label for label in settings.average.exclude if label not in known):
            message = t"{Setting('average.exclude')} names {label}, which is not in the scan."
            raise InputError("unknown-name", t"{message} {format_suggestion(label, known)}")
        return WeightedScan.from_scan(scan, settings.average)

    @property
    def is_window_automatic(self) -> bool:
        """Whether the weights choose the window, or did so before the analysis was exported."""
        parts = self._setup.keyed_settings.clear_automatic_settings().data_tables
        return self._setup.space.default_window is None and any(p.window is None and p.times is None for p in parts)

    def _select_points(self, windows: list[Window]) -> Points:
        """Return the points in `windows`: at the listed `times`, or else thinned to what the sample count supports."""
        space, times = self._setup.space, [part.times for part in self._setup.keyed_settings.data_tables]
        columns = space.ensemble.select_columns(windows, times)
        return space.select_points(columns if any(t is not None for t in times) else space.thin_columns(columns))

    def _build_candidate(self, model: Model, points: Points, windows: list[Window]) -> Candidate:
        if not len(columns := model.filter_columns(points.columns)):
            message = f"No point in this window satisfies the where condition of {model.description}. Widen the window."
            raise InputError("empty-window", message, setting="correlator.window")
        return Candidate(model, self._setup.space.select_points(np.sort(columns)), windows)

    def _choose_model(self, weighted: WeightedScan) -> Model:
        """Return the top model of `weighted` with spare states, unless the user fixed its size or it has one state."""
        model, settings = weighted.best_candidate.model, self._setup.keyed_settings
        is_fixed = any(table.states or table.oscillating for table in (settings.model, *settings.spectrum.values()))
        return model if is_fixed or model.order == 1 else self._setup.space.add_spare_states(model)

    @cached_property
    def candidate(self) -> Candidate:
        """The single fit: what the user fixed, and otherwise the top model with spare states."""
        setup, space, settings = self._setup, self._setup.space, self._setup.keyed_settings
        models = space.select_models(settings)
        spans = (part.window or (part.times and (min(part.times), max(part.times))) for part in settings.data_tables)
        requested = [(span[0], span[1]) if span else space.default_window for span in spans]
        if len(windows := list(filter(None, requested))) == len(requested):
            points = self._select_points(windows)
            if len(models) > 1:
                scan = setup.cache(_scan_models, space, models, points, settings.seed)
                unrestricted = setup.settings.edit("average", exclude=()).average
                models = (self._choose_model(WeightedScan.from_scan(scan, unrestricted)),)
            return self._build_candidate(models[0], points, windows)

        raise_if_set(setup.scan_error)
        if models == space.models:
            weighted = self.weighted_scan
        else:
            scan = setup.cache(_scan_models, space, models, None, settings.seed)
            weighted = WeightedScan.from_scan(scan, setup.settings.average)
        raise_if_set(validation.check_scan_quality(weighted, setup.roughness))
        best, model = weighted.best_candidate, self._choose_model(weighted)
        if not windows:
            return replace(best, model=model)
        windows = [fixed or chosen for fixed, chosen in zip(requested, best.windows)]
        return self._build_candidate(model, self._select_points(windows), windows)
