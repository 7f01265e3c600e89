"""Choose the Analyzer for settings and a dataset."""

from collections.abc import Mapping
from typing import Any

from corecalc.analysis.analyzer import Analyzer
from corecalc.analysis.levels import create_level_analyzer
from corecalc.analysis.pipeline import Pipeline
from corecalc.analysis.sources import Source, Target, locate_source
from corecalc.analysis.spectra.analyzer import SpectraAnalyzer
from corecalc.config import Analysis
from corecalc.data.readers.dataset import Dataset
from corecalc.errors import InputError
from corecalc.runtime.text import format_list


def create_analyzer(settings: Analysis, dataset: Dataset) -> Analyzer:
    if settings.spectra and not settings.three_point and not settings.data.levels:
        return SpectraAnalyzer(settings, dataset)
    return create_level_analyzer(settings, dataset) or Pipeline(settings, dataset)


def open_analyzer(source: Any, options: Mapping[str, Any], target: Target = "fit") -> Analyzer:
    """Read `source` with `options`, as `locate_source` takes them."""
    located = locate_source(source, options, target)
    return create_analyzer(located.settings, located.read_dataset())


def create_pipeline(source: Source) -> Pipeline:
    """Return the only spectrum of `source`, or the lowest level of its matrix."""
    analyzer = create_analyzer(source.settings, source.read_dataset())
    if source.settings.spectra and not analyzer.single_pipeline:
        message = f"This takes one spectrum, and the analysis has {format_list(analyzer.pipelines)}. Choose a key."
        raise InputError("several-spectra", message, setting="correlator.key")
    return next(iter(analyzer.pipelines.values()))


def open_pipeline(source: Any, options: Mapping[str, Any]) -> Pipeline:
    return create_pipeline(locate_source(source, options))
