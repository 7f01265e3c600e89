"""The settings of an analysis, as one immutable value and as a TOML file."""

# ruff: noqa: F401  (these names are re-exported)
from corecalc.config.analysis import Analysis
from corecalc.config.tables import (
    CRITERION_NAMES,
    MAX_STATES,
    AverageSettings,
    ChannelSettings,
    CombineSettings,
    CorrelatorSettings,
    DataSettings,
    FormulaSettings,
    ModelSettings,
    PointsSettings,
    PolynomialSettings,
    PriorSettings,
    ScanSettings,
    ThreePointSettings,
)
