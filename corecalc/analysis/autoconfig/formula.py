"""Build the model space of user-defined formulas, for a correlator or a table of points."""

from dataclasses import dataclass, replace
from typing import Self

import msgspec
import numpy as np

from corecalc.analysis.autoconfig.formula_priors import estimate_formula_priors
from corecalc.analysis.autoconfig.symmetry import resolve_channels
from corecalc.config import Analysis, ChannelSettings, DataSettings, FormulaSettings, ScanSettings, expressions
from corecalc.data.ensemble import Channel, Ensemble, Window
from corecalc.data.key_selection import select_correlators
from corecalc.data.measurements import Measurements
from corecalc.data.readers.dataset import Column, Dataset
from corecalc.errors import InputError, Setting
from corecalc.inference.models.derived import DerivedFormulas
from corecalc.inference.models.formula import FormulaModel, FormulaVariables
from corecalc.inference.models.model import Model
from corecalc.inference.models.model_space import DEFAULT_SPARE_POINTS, DataFeatures, ModelSpace, ModelSpec, WindowGrid
from corecalc.inference.models.priors import Prior, Priors
from corecalc.runtime.arrays import Ints
from corecalc.runtime.text import format_list, format_suggestion

MAX_PARAMETERS = 100  # per formula, including the values of variables that have errors
MAX_TMIN_COUNT, MAX_TMAX_COUNT = 36, 18
EARLY_TIME_FRACTION = 1 / 4  # of a correlator's times, excluded from prior estimation since few formulas hold there


def _collect_names(*texts: str) -> set[str]:
    return {name for text in texts for name in expressions.list_names(expressions.parse_expression(text))}


@dataclass(frozen=True, eq=False, kw_only=True)
class FormulaSpace(ModelSpace):
    models: tuple[FormulaModel, ...]
    largest_model: FormulaModel

    @property
    def windows(self) -> WindowGrid:
        tmin, tmax = self.ranges.tmin, self.ranges.tmax
        if not (tmin and tmax):
            return WindowGrid(np.arange(len(self.ensemble.time)), np.array([-np.inf]), np.array([np.inf]))
        tmins = np.arange(tmin[0], tmin[1] + 1, self.ranges.tmin_step, dtype=float)
        tmaxs = np.arange(tmax[1], tmax[0] - 1, -(self.ranges.tmax_step or 1), dtype=float)
        return WindowGrid(self.thin_columns(self.ensemble.find_window_columns([(tmin[0], tmax[1])])), tmins, tmaxs)

    @property
    def default_window(self) -> Window | None:
        return (1, len(self.ensemble.time)) if self.largest_model.variables.is_table else None

    def thin_columns(self, columns: Ints) -> Ints:
        """Thin `columns`, unless they are a table's rows, which have no order."""
        return columns if self.largest_model.variables.is_table else super().thin_columns(columns)

    @property
    def parameter_names(self) -> list[str]:
        names = (name for model in self.models for name in model.parameters.names)
        return [*dict.fromkeys(names), *self.largest_model.variables.predictions]

    def select_models(self, settings: Analysis) -> tuple[Model, ...]:
        titles, requested = self.largest_model.labels.order_names, settings.model.formula
        if requested is not None and requested not in titles:
            message = f"There is no formula {requested} to fit. {format_suggestion(requested, titles)}"
            raise InputError("unknown-name", message, setting="model.formula")
        return self.models if requested is None else (self.models[titles.index(requested)],)

    def resolve_settings(self, settings: Analysis) -> Analysis:
        channel = self.ensemble.channels[0]
        if self.largest_model.variables.is_table:
            return settings
        return settings.edit("correlator", t0=int(channel.times[0]), period=channel.period, sign=channel.sign)


@dataclass(frozen=True, eq=False)
class FormulaFeatures(DataFeatures):
    ensemble: Ensemble
    models: tuple[FormulaModel, ...]
    input_priors: Priors  # for the inputs, and for the values of variables that have errors

    def _resolve_ranges(self, ranges: ScanSettings) -> ScanSettings:
        is_table = self.models[0].variables.is_table
        supported = {"spare", "screen", *(() if is_table else ("tmin", "tmax", "tmin_step", "tmax_step"))}
        for name in (name for name in ranges.__struct_fields__ if name not in supported and getattr(ranges, name)):
            message = t"{Setting(f'average.{name}')} does not apply to these formulas. Remove it."
            raise InputError("inapplicable", message)
        if is_table:  # the user has chosen each formula's points
            return msgspec.structs.replace(ranges, spare=-MAX_PARAMETERS if ranges.spare is None else ranges.spare)
        times = self.ensemble.time[self.ensemble.select_columns([(-np.inf, np.inf)], [None])]
        first, last = int(times[0]), int(times[-1])
        tmin = ranges.tmin or (first, ranges.tmax[1] if ranges.tmax else last)
        is_plateau = all("t" not in _collect_names(model.settings.y) for model in self.models)
        tmax = ranges.tmax or (max(tmin[0], first) if is_plateau else last, last)
        return msgspec.structs.replace(
            ranges,
            tmin=tmin,
            tmax=tmax,
            tmin_step=ranges.tmin_step or (1 if ranges.tmin else 1 + (tmin[1] - tmin[0]) // MAX_TMIN_COUNT),
            tmax_step=ranges.tmax_step or (1 if ranges.tmax else 1 + (tmax[1] - tmax[0]) // MAX_TMAX_COUNT),
            spare=DEFAULT_SPARE_POINTS if ranges.spare is None else ranges.spare,
        )

    def build_space(self, priors: Priors, ranges: ScanSettings) -> FormulaSpace:
        ranges, ensemble = self._resolve_ranges(ranges), self.ensemble
        priors.validate_keys(list(dict.fromkeys(p.name for model in self.models for p in model.list_parameters())))
        columns: Ints = np.arange(len(ensemble.time))
        if ranges.tmin and ranges.tmax:
            columns = ensemble.select_columns([(ranges.tmin[0], ranges.tmax[1])], [None])
            spare = len(columns) - DEFAULT_SPARE_POINTS - max(len(model.list_parameters()) for model in self.models)
            columns = ensemble.thin_columns(columns[int(np.clip(spare, 0, EARLY_TIME_FRACTION * len(columns))) :], 1)
        for model in (model for model in self.models if not len(model.filter_columns(columns))):
            message = f'No point has "{model.settings.where}". Correct that condition.'
            raise InputError("bad-formula", message, setting="formula.where")
        points = ensemble.build_points(columns, 1)
        automatic, diagnostics = estimate_formula_priors(list(self.models), points, priors | self.input_priors)
        models = tuple(replace(model, priors=automatic | priors | self.input_priors) for model in self.models)
        largest = max(models, key=lambda model: len(model.list_parameters()))
        return FormulaSpace(
            ensemble=ensemble,
            models=models,
            largest_model=largest,
            ranges=ranges,
            automatic_priors=automatic,
            diagnostics=tuple(diagnostics),
        )


@dataclass(frozen=True)
class FormulaSpec(ModelSpec):
    formulas: tuple[FormulaSettings, ...]
    channel: ChannelSettings
    columns: tuple[tuple[str, Column], ...] | None  # None unless the data are a table of points
    predictions: tuple[tuple[str, tuple[tuple[str, float], ...]], ...]
    inputs: DerivedFormulas

    @classmethod
    def from_settings(cls, settings: Analysis, dataset: Dataset) -> Self | None:
        if not settings.formula:
            if settings.points or settings.predict or settings.model.formula:
                message = "Points and predictions need a formula, and the analysis has none. Add one."
                raise InputError("bad-formula", message, setting="formula")
            return None
        sizes = settings.model.states, settings.model.oscillating, settings.model.constant
        if settings.three_point or settings.polynomial or any(sizes):
            message = "A formula replaces states, a polynomial or three-point functions. Remove them."
            raise InputError("bad-formula", message, setting="formula")
        first, *others = select_correlators(dataset, settings.correlator)
        if others:
            message = "A formula describes one correlator. Choose one key, or combine several into one."
            raise InputError("bad-formula", message, setting="correlator.key")
        predictions = tuple((name, tuple(point.items())) for name, point in settings.predict.items())
        columns = tuple(dataset.variables.items()) if settings.points else None
        inputs = DerivedFormulas(inputs=tuple(settings.inputs.items()))
        return cls(settings.formula, first.to_base(ChannelSettings), columns, predictions, inputs)

    @property
    def keys(self) -> tuple[tuple[str, ...], ...]:
        return ((str(self.channel.key), *self.channel.also),)

    def resolve_keys(self, settings: Analysis, dataset: Dataset) -> Analysis:
        if settings.points:
            return settings
        return settings.edit(correlator=select_correlators(dataset, settings.correlator))

    def build_channels(self, measurements: Measurements, data: DataSettings) -> tuple[Channel, ...]:
        if self.columns is not None:
            return (Channel(str(self.channel.key), measurements.correlators[0].times),)
        # The formula determines the sign, so it is not detected.
        return resolve_channels([msgspec.structs.replace(self.channel, sign=self.channel.sign or 1)], measurements)

    def _build_variables(self, ensemble: Ensemble) -> tuple[FormulaVariables, Priors]:
        referenced = _collect_names(*(text for f in self.formulas for text in (f.y, f.where) if text))
        available = {"t": Column(tuple(ensemble.time * ensemble.step))} if self.columns is None else dict(self.columns)
        columns = {name: values for name, values in available.items() if name in referenced}
        columns = columns or dict(list(available.items())[:1])
        inputs = dict(zip(dict(self.inputs.inputs), self.inputs.input_moments.T.tolist()))
        moments = {name: pair for name, pair in inputs.items() if name in referenced and pair[1]}
        uncertain: dict[str, dict[str, np.ndarray]] = {}
        for variable, column in columns.items():
            if not np.isfinite(column.mean).all():
                message = f"Row {np.argmin(np.isfinite(column.mean)) + 1} has no number for {variable}. Add it."
                raise InputError("missing-value", message)
            pairs = list(zip(column.mean, column.sdev))
            for n, pair in enumerate(dict.fromkeys(pairs), 1):
                key = f"{variable}_{n}"
                moments[key] = [pair[0], pair[1] or 1e-9 * max(column.sdev)]
                uncertain.setdefault(variable, {})[key] = np.array([other == pair for other in pairs], float)
        required = _collect_names(*(formula.y for formula in self.formulas)) & set(columns)
        for name, point in self.predictions:
            for unknown in (variable for variable in dict(point) if variable not in available):
                message = f"The prediction {name} sets {unknown}, no variable. {format_suggestion(unknown, available)}"
                raise InputError("bad-prediction", message, setting="predict")
            if missing := sorted(required - set(dict(point))):
                message = f"The prediction {name} needs a value for {format_list(missing)}. Add it."
                raise InputError("bad-prediction", message, setting="predict")
            if name in referenced:
                message = f"The prediction {name} has the name of a parameter or variable. Rename it."
                raise InputError("bad-prediction", message, setting="predict")
        variables = FormulaVariables(
            {name: np.array(values.mean) for name, values in columns.items()},
            uncertain,
            {name: mean for name, (mean, sdev) in inputs.items() if not sdev and name not in columns},
            {name: dict(point) for name, point in self.predictions},
            self.columns is not None,
            tuple(available),
        )
        priors = {name: [Prior(False, f"{mean!r} +- {sdev!r}")] for name, (mean, sdev) in moments.items()}
        return variables, Priors.from_states(priors)

    def extract_features(self, ensemble: Ensemble) -> FormulaFeatures:
        for formula in self.formulas:
            expressions.validate_expression(f'The formula "{formula.y[: expressions.MAX_LENGTH]}"', formula.y)
            if formula.where:
                names = [*(dict(self.columns) if self.columns is not None else "t"), *dict(self.inputs.inputs)]
                subject = f'The condition "{formula.where[:80]}"'
                expressions.validate_expression(subject, formula.where, names, expressions.evaluate_condition)
        if len({formula.title for formula in self.formulas}) < len(self.formulas):
            message = "Two formulas have the same name. Give each a unique name."
            raise InputError("name-conflict", message, setting="formula.name")
        variables, input_priors = self._build_variables(ensemble)
        models = tuple(FormulaModel(input_priors, self.formulas, n + 1, variables) for n in range(len(self.formulas)))
        for model in models:
            count = len(model.list_parameters())
            if not model.formula_parameters or count > MAX_PARAMETERS:
                message = (
                    f'The formula "{model.settings.y}" has {count} parameters, and may have 1 to {MAX_PARAMETERS}. '
                    "Each value of a variable with errors counts as one."
                )
                raise InputError("too-large", message, setting="formula.y")
        if len({model.primary for model in models}) > 1:
            message = "These formulas share no parameter to average. Give them one, or a point to predict at."
            raise InputError("bad-formula", message, setting="formula")
        return FormulaFeatures(ensemble, models, input_priors)
