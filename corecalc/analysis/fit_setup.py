"""The stages before the scan: samples, ensemble, model space, and the reasons why no average may be quoted."""

from contextlib import suppress
from functools import cached_property

from corecalc.analysis import result_warnings, validation
from corecalc.analysis.autoconfig.plan import Plan, choose_ensemble
from corecalc.analysis.autoconfig.spec_registry import select_model_spec
from corecalc.analysis.checks.roughness import compute_roughness, has_raw_sample_scatter
from corecalc.config import Analysis, ScanSettings
from corecalc.config.spectra import validate_spectrum_names
from corecalc.data.ensemble import Ensemble
from corecalc.data.levels import find_level_matrices
from corecalc.data.loading import load_measurements
from corecalc.data.measurements import Measurements
from corecalc.data.preparation import prepare_dataset
from corecalc.data.readers.dataset import Combination, Dataset
from corecalc.errors import Diagnostic, InputError
from corecalc.inference.models.derived import DerivedFormulas
from corecalc.inference.models.model_space import DataFeatures, ModelSpace, ModelSpec
from corecalc.inference.models.priors import Priors
from corecalc.runtime.cache import StageCache
from corecalc.runtime.progress import track_task


class FitSetup:
    """Each stage runs on first access, and `cache` holds its result under the stage's arguments."""

    def __init__(self, settings: Analysis, dataset: Dataset, cache: StageCache) -> None:
        self.settings, self.cache, self.dataset = settings.validate_settings(), cache, dataset.base or dataset
        self.formulas = DerivedFormulas.from_settings(self.settings)
        combined_keys = (key for table in settings.combine.values() for key in table.keys.values())
        rotated = find_level_matrices(self.dataset, [*(part.key for part in settings.data_tables), *combined_keys])
        if settings.points or settings.combine or rotated or not self.dataset.shapes:
            combinations = tuple(
                (name, Combination(tuple(table.keys.items()), table.expression, self.formulas.exact_inputs))
                for name, table in self.settings.combine.items()
            )
            points, layout = self.settings.points, self.settings.data.layout
            self.dataset = cache(prepare_dataset, self.dataset, points, combinations, rotated, layout)

    @cached_property
    def spec(self) -> ModelSpec:
        return select_model_spec(self.settings, self.dataset)

    @cached_property
    def keyed_settings(self) -> Analysis:
        """The user's settings, with a table for each channel."""
        validate_spectrum_names(settings := self.spec.resolve_keys(self.settings, self.dataset))
        return settings

    @cached_property
    @track_task("Reading")
    def measurements(self) -> Measurements:
        data = self.settings.data
        return self.cache(load_measurements, self.dataset, self.spec.keys, data.exclude, data.resampled)

    @cached_property
    @track_task("Examining the data")
    def ensemble(self) -> Ensemble:
        return self.cache(choose_ensemble, self.spec, self.measurements, self.settings.data)

    @cached_property
    @track_task("Examining the data")
    def features(self) -> DataFeatures:
        return self.cache(type(self.spec).extract_features, self.spec, self.ensemble)

    @cached_property
    def space(self) -> ModelSpace:
        priors, ranges = Priors.from_table(self.keyed_settings.prior), self.settings.average.to_base(ScanSettings)
        space = self.cache(type(self.features).build_space, self.features, priors, ranges)
        if self.formulas != DerivedFormulas():
            self.formulas.validate_names(space.parameter_names)
        return space

    @cached_property
    def plan(self) -> Plan:
        return Plan.from_space(self.space, self.keyed_settings)

    def validate(self) -> Plan:
        """Run every stage up to `plan`, each of which raises InputError for settings that do not suit the data."""
        return self.plan

    @cached_property
    def warnings(self) -> list[Diagnostic]:
        """Warnings about the data, which every result carries."""
        warnings = [*result_warnings.collect_data_warnings(self.ensemble), *self.space.diagnostics]
        if len(self.dataset.shapes) > 1 and all(part.key is None for part in self.settings.data_tables):
            count, key = len(self.dataset.shapes), self.spec.keys[0][0]
            message = f"Of {count} correlators, {key} was taken. Choose another by its key."
            warnings.insert(0, Diagnostic("default-key", message, setting="correlator.key"))
        if (checksum := self.settings.data.sha256) and checksum != self.dataset.compute_checksum():
            message = f"{self.dataset.name} has changed since this analysis was saved: its checksum differs."
            warnings.insert(0, Diagnostic("data-changed", message, setting="data.sha256"))
        return warnings

    @property
    def roughness(self) -> float:
        """χ²/ν of the mean's scatter between neighbouring times."""
        return self.cache(compute_roughness, self.spec, self.features, self.settings.data)

    @cached_property
    def signal_error(self) -> Diagnostic | None:
        """The reason why the data determine no energy, if it is known before the scan."""
        if resampled := self.settings.data.resampled:
            with suppress(InputError):  # rows that cannot be fitted as raw samples are not raw samples
                settings = self.settings.edit("data", resampled=None, configurations=None)
                if self.cache(has_raw_sample_scatter, FitSetup(settings, self.dataset, self.cache).features, resampled):
                    return validation.make_not_resampled_error(self.dataset.name, resampled)
        return validation.check_signal(self.space)

    @property
    def scan_error(self) -> Diagnostic | None:
        """The reason why the models cannot be scanned, if any."""
        return self.signal_error or validation.check_sample_count(self.space)

    @property
    def validation_error(self) -> Diagnostic | None:
        """The reason why no average can be quoted, if it is known before the scan."""
        error = self.scan_error or validation.check_roughness(self.measurements, self.roughness)
        return error or self.space.validation_error
