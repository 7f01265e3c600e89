"""From a source and options, as the command and the API take them, to settings and a dataset."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from corecalc.config import Analysis
from corecalc.config.overrides import apply_options, restrict_scan_ranges, validate_options
from corecalc.data.readers import File, collect_files, from_array, points, read_dataset
from corecalc.data.readers.dataset import Dataset
from corecalc.data.readers.files import compute_checksum
from corecalc.data.readers.python_objects import is_gvar_or_obs
from corecalc.errors import InputError
from corecalc.inference.models.gvar_priors import serialize_priors
from corecalc.runtime.progress import track_task

type Target = Literal["fit", "average", "both"]  # what `window`, `states`, `oscillating` and `margin` restrict


def read_files(settings: Analysis, files: Sequence[File], name: str | None = None) -> Dataset:
    return points.from_files(files, name) if settings.points else read_dataset(files, settings.data.layout, name)


@dataclass(frozen=True)
class Source:
    """Settings, with either the data's `files` or `samples` in memory. Nothing is parsed until `read_dataset`."""

    settings: Analysis
    files: tuple[File, ...] = ()
    name: str | None = None
    samples: Any = None

    @property
    def is_picklable(self) -> bool:
        """False if `samples` may hold gvars, which lose their correlations when pickled."""
        arrays = self.samples.values() if isinstance(self.samples, Mapping) else [self.samples]
        return self.samples is None or all(isinstance(a, np.ndarray) and not a.dtype.hasobject for a in arrays)

    @track_task("Reading")
    def read_dataset(self) -> Dataset:
        if self.samples is None:
            return read_files(self.settings, self.files, self.name)
        if self.settings.points:
            return points.from_columns(self.samples)
        return from_array(self.samples, self.settings.data.layout)


def override_settings(analysis: Analysis, options: Mapping[str, Any], target: Target = "fit") -> Analysis:
    """Apply `options`, whose priors may be gvars, to `analysis`."""
    if validate_options(options).get("prior"):
        options = {**options, "prior": serialize_priors(options["prior"], analysis.prior)}
    settings = apply_options(analysis, options)
    return settings if target == "fit" else restrict_scan_ranges(settings, options, strict=target == "average")


def locate_source(source: Any, options: Mapping[str, Any], target: Target = "fit") -> Source:
    """Find the data of `source`, which is an Analysis, the path of an analysis file or of data, or samples."""
    if isinstance(source, str | os.PathLike):
        name = os.fsdecode(source)
        analysis = Analysis.load(name) if name.lower().endswith(".toml") else Analysis().edit("data", file=name)
    elif isinstance(source, Analysis | None):
        analysis = source or Analysis()
    else:
        return Source(override_settings(Analysis(), options, target), samples=source)
    settings = override_settings(analysis, options, target)
    if (file := settings.data.file) is None:
        message = "The analysis names no data. Set data.file, or pass the samples with options."
        raise InputError("no-data", message, setting="data.file")
    files = tuple(collect_files(file))
    if analysis.automatic and settings.data.sha256 != compute_checksum(files):
        settings = override_settings(analysis.clear_automatic_settings(), options, target)
    return Source(settings, files, None if file == "-" else Path(file).resolve().name)


def _is_row_or_observable(item: Any) -> bool:
    """Return whether `item` is one sample's row of numbers, or one time's gvar or Obs, and so not a whole source."""
    if isinstance(item, list | tuple | np.ndarray):
        return np.ndim(item) == 1 and not any(map(is_gvar_or_obs, item))
    return is_gvar_or_obs(item)


def locate_table_sources(sources: Any, options: Mapping[str, Any]) -> dict[str, Source | InputError]:
    """Locate one source or a list of `sources`, by name. The error of one does not stop the others."""
    options = {name: value for name, value in options.items() if name not in ("key", "levels")}
    override_settings(Analysis(), options)  # an invalid option is an error of the call, not of each source
    is_list = isinstance(sources, list | tuple) and not all(map(_is_row_or_observable, sources))
    located: dict[str, Source | InputError] = {}
    for number, source in enumerate(sources if is_list else [sources], 1):
        name = os.fsdecode(source) if isinstance(source, str | os.PathLike) else f"source {number}"
        try:
            located[name] = located.get(name) or locate_source(source, options, "average")
        except InputError as error:
            located[name] = error
    return located
