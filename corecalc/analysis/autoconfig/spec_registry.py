"""The model types in order of precedence. The last is the default."""

from corecalc.analysis.autoconfig.formula import FormulaSpec
from corecalc.analysis.autoconfig.three_point import ThreePointSpec
from corecalc.analysis.autoconfig.two_point_spec import TwoPointSpec
from corecalc.config import Analysis
from corecalc.data.readers.dataset import Dataset
from corecalc.inference.models.model_space import ModelSpec
from corecalc.inference.models.polynomial import PolynomialSpec

SPEC_TYPES: tuple[type[ModelSpec], ...] = (FormulaSpec, PolynomialSpec, ThreePointSpec, TwoPointSpec)


def select_model_spec(settings: Analysis, dataset: Dataset) -> ModelSpec:
    return next(filter(None, (spec_type.from_settings(settings, dataset) for spec_type in SPEC_TYPES)))
