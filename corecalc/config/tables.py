"""The tables of the analysis file. None and "auto" mean: choose from the data."""

import math
import re
from collections.abc import Sequence
from typing import Annotated, Any, ClassVar, Literal, Self, get_args

import msgspec
from msgspec import Meta
from msgspec.structs import replace

from corecalc.config import declarations
from corecalc.config.declarations import ANALYSIS_FILE, DATA_PAGE, control, data_option, dict_option, option
from corecalc.config.layout import DEFAULT_LAYOUT, Layout
from corecalc.errors import InputError, Setting

MAX_STATES = 12
MAX_CORRELATORS = MAX_FORMULAS = 64
MAX_TIME = 20_000

CriterionName = Literal["AIC", "BAIC", "BPIC", "PPIC", "logGBF"]
CRITERION_NAMES: tuple[CriterionName, ...] = get_args(CriterionName)
Count = Annotated[int, Meta(ge=1, le=10**9)]
Time = Annotated[int, Meta(ge=-MAX_TIME, le=MAX_TIME)]
StateCount = Annotated[int, Meta(ge=1, le=MAX_STATES)]
Order = Annotated[int, Meta(ge=0, le=MAX_STATES)]
Real = Annotated[float, Meta(ge=-1e100, le=1e100)]
Label = Annotated[str, Meta(pattern=r"\A[A-Za-z0-9]{1,20}\Z")]
Margin = Annotated[int, Meta(ge=0, le=MAX_TIME)]
NAME_PATTERN = r"\A[A-Za-z_][A-Za-z0-9_]{0,39}\Z"
Name = Annotated[str, Meta(pattern=NAME_PATTERN)]
Times = Annotated[tuple[Time, ...], Meta(min_length=1)]
Autocorrelation = Annotated[float, Meta(ge=1, le=1e6)]
Positive = Annotated[float, Meta(gt=0, le=1e100)]
Keys = str | Sequence[str]
_RANGE_FIELDS = {"window", "tmin", "tmax", "xmax", "margin", "separation"}  # (low, high) pairs of positions
_RANGE_FIELDS |= {"states", "oscillating", "constant", "degree"}  # and of model sizes
_CLEAR_TIMES = (("three_point", "times"),)


class Section(
    msgspec.Struct, metaclass=declarations.DeclarationMeta, frozen=True, kw_only=True, forbid_unknown_fields=True
):
    def __post_init__(self) -> None:
        for name in _RANGE_FIELDS.intersection(self.__struct_fields__):
            if isinstance(pair := getattr(self, name), tuple) and pair[0] > pair[1]:
                path = "correlator.window" if name == "window" else f"average.{name}"
                raise InputError("bad-range", t"{Setting(path, pair, text=name)} must ascend")

    def to_base[S: msgspec.Struct](self, base: type[S]) -> S:
        """Return an instance of the base class `base` with the fields that it defines."""
        return base(**{name: getattr(self, name) for name in base.__struct_fields__})


class DataSettings(Section, frozen=True):
    file: str | None = None
    sha256: str | None = None
    layout: Layout = dict_option(
        "Layout",
        "Correct how the file is read, as in rows=times.",
        default=DEFAULT_LAYOUT,
        parse_entry=declarations.parse_layout_entry,
        changes_data=True,
    )
    resampled: Literal["jackknife", "bootstrap"] | None = data_option(
        "Rows are", "The resampling method, if the rows are resampled means and not raw samples."
    )
    configurations: Annotated[int, Meta(ge=2)] | None = data_option(
        "Configurations", "The number of configurations behind means or bootstrap samples."
    )
    exclude: tuple[Count, ...] = data_option(
        "Leave out samples", "Samples to leave out, counted from 1 in the file's order.", default=(), metavar="N,N"
    )
    levels: bool | None = data_option(
        "Levels", "Fit a matrix level by level, the default beyond six operators.", ANALYSIS_FILE, keyword_type=bool
    )
    bin: Count | Literal["auto"] = data_option(
        "Bin",
        "Samples in a bin. By default, autocorrelation is measured and allowed for.",
        default="auto",
        value_labels={"auto": "automatic"},
        metavar="N|auto",
        clears=(("data", "autocorrelation"), ("data", "gamma_method")),
    )
    autocorrelation: Autocorrelation | None = None
    gamma_method: bool | None = None
    covariance: Literal["auto", "sample", "diagonal", "bound"] = data_option(
        "Covariance",
        "auto is calibrated for few samples, and sample is lsqfit's. "
        "diagonal ignores correlations in χ² only. bound is for means with errors.",
        default="auto",
    )
    svdcut: Annotated[float, Meta(ge=-1, le=1)] | None = data_option(
        "SVD cut", "As in lsqfit, raise the correlation matrix's eigenvalues to this fraction of the largest."
    )


class ChannelSettings(Section, frozen=True):
    """The settings of a correlator that do not depend on the fit."""

    key: str | None = data_option(
        "Correlator", "A correlator or a matrix. Several keys are fitted jointly.", metavar="KEY", keyword_type=Keys
    )
    also: tuple[str, ...] = ()
    source: Label | None = option(
        "Source", "The source operator, for all keys or for each.", ANALYSIS_FILE, metavar="LABEL", keyword_type=Keys
    )
    sink: Label | None = option(
        "Sink", "The sink operator. Keys share a label's amplitudes.", ANALYSIS_FILE, metavar="LABEL", keyword_type=Keys
    )
    t0: Time | None = data_option("First time", "The time of the first value.", DATA_PAGE)
    period: Time | None = data_option("Period", "The time extent: negative if antiperiodic, 0 not to fold.", DATA_PAGE)
    sign: Literal[1, -1] | None = data_option("Sign", "-1 for a negative correlator.", DATA_PAGE)


class CorrelatorSettings(ChannelSettings, frozen=True):
    spectrum: Name | None = None
    window: tuple[Time, Time] | None = option(
        "Fit window",
        "The first and last time of the single fit, after folding.",
        metavar="TMIN TMAX",
        keyword_type=tuple[int, int],
        clears=(("correlator", "times"),),
    )
    times: Times | None = None


class ThreePointSettings(Section, frozen=True):
    key: str
    separation: Annotated[int, Meta(ge=2, le=MAX_TIME)] | None = control(
        "Separation", "The time of the sink, with the source at 0.", DATA_PAGE
    )
    initial: str | None = data_option("Initial", "The two-point key at the source.", metavar="KEY", clears=_CLEAR_TIMES)
    final: str | None = data_option("Final", "The two-point key at the sink.", metavar="KEY", clears=_CLEAR_TIMES)
    margin: Margin | None = option("Margin", "An insertion's least distance from source and sink.", clears=_CLEAR_TIMES)
    times: Times | None = None
    current: Annotated[str, Meta(pattern=r"\A[A-Za-z][A-Za-z0-9]{0,19}\Z")] = control(
        "Current", "Functions of one current share their matrix elements.", DATA_PAGE, default="V"
    )
    symmetric: bool | None = control("Symmetric", "Whether Vᵢⱼ = Vⱼᵢ. By default, the data decide.", DATA_PAGE)

    @property
    def window(self) -> tuple[int, int] | None:
        """The first and last insertion time that is fitted. The range is empty if `margin` > `separation` / 2."""
        return None if self.margin is None or self.separation is None else (self.margin, self.separation - self.margin)


class ModelSettings(Section, frozen=True):
    states: StateCount | None = option("States", "The number of exponentials.")
    oscillating: Order | None = option("Oscillating", "The number of further states of alternating sign (staggered).")
    constant: bool | None = option(
        "Constant term",
        "Add a thermal or vacuum constant. By default, the data decide whether the average tries one.",
        clears=(("average", "constant"),),
    )
    formula: str | None = control(
        "Formula of this fit", "The formula whose Gaussian, Metropolis and bootstrap errors are shown."
    )


class FormulaSettings(Section, frozen=True):
    y: str
    name: Annotated[str, Meta(min_length=1, max_length=80)] | None = None
    where: str | None = None

    @property
    def title(self) -> str:
        return self.name or self.y + (f" where {self.where}" if self.where else "")

    @property
    def text(self) -> str:
        """The one-line form, "NAME: Y where TEST", that `from_text` parses."""
        return (f"{self.name}: " if self.name else "") + replace(self, name=None).title

    @classmethod
    def from_text(cls, text: str) -> Self:
        name, _, rest = text.rpartition(":")
        y, _, where = rest.partition(" where ")
        return cls(y=y.strip(), name=name.strip() or None, where=where.strip() or None)


class PointsSettings(Section, frozen=True):
    """Replaces [[correlator]] for a table of points. Its window is all rows."""

    y: str = control("Column of values", "The column that is fitted.", default=msgspec.NODEFAULT)
    sdev: str | None = control("Column of errors", "The column of the values' standard deviations.")
    window: ClassVar[None] = None
    times: ClassVar[None] = None

    @property
    def key(self) -> str:
        return self.y


class CombineSettings(Section, frozen=True):
    keys: Annotated[dict[Name, str], Meta(min_length=1, max_length=MAX_CORRELATORS)]
    expression: str

    @property
    def text(self) -> str:
        """The one-line form that `from_text` parses, with each key in double quotes."""
        quoted = {label: f'"{key}"' for label, key in self.keys.items()}
        return re.sub(r"[^\W\d]\w*", lambda match: quoted.get(match[0], match[0]), self.expression)

    @classmethod
    def from_text(cls, text: str) -> Self:
        labels = {key: f"C{n}" for n, key in enumerate(dict.fromkeys(re.findall(r'"([^"]*)"', text)), 1)}
        if not labels:
            message = 'A combination names its keys in double quotes, as in "f_A"(t+1) / "f_P"(t).'
            raise InputError("bad-combination", message, setting="combine")
        expression = re.sub(r'"([^"]*)"', lambda key: labels[key[1]], text.strip())
        return cls(keys={label: key for key, label in labels.items()}, expression=expression)


class PolynomialSettings(Section, frozen=True):
    key: str | None = None
    x: tuple[Real, ...] | None = None
    scale: Positive | None = control("Scale", "x is divided by this.", DATA_PAGE)
    degree: Order | None = control("Degree", "The highest power of x.")
    window: tuple[Real, Real] | None = None
    times: tuple[Real, ...] | None = None


class PriorSettings(Section, frozen=True):
    """One distribution, with a single entry for all states or one entry for each state."""

    normal: str | Annotated[tuple[str, ...], Meta(min_length=1)] | None = None
    lognormal: str | Annotated[tuple[str, ...], Meta(min_length=1)] | None = None
    loadings: tuple[tuple[Real, ...], ...] = ()  # one row per entry; a correlation is the dot product of two rows

    def __post_init__(self) -> None:
        if (self.normal is None) == (self.lognormal is None):
            raise ValueError("A prior needs exactly one of normal and lognormal")
        if self.loadings and len(self.loadings) != len(self.texts):
            raise ValueError("loadings needs one row for each entry of its prior")
        if any(math.hypot(*row) > 1 + 1e-6 for row in self.loadings):
            raise ValueError("The squares in a row of loadings may add up to 1 at most")

    @property
    def texts(self) -> tuple[str, ...]:
        """The entries of `normal` or `lognormal`, whichever is set."""
        entries = self.lognormal if self.normal is None else self.normal
        return (entries,) if isinstance(entries, str) else entries or ()


PriorTable = dict[str, PriorSettings | Annotated[tuple[PriorSettings, ...], Meta(min_length=1)]]


def _declare_range(name: str, values: str) -> Any:
    return control(f"Range of {name}", f"The {values} that are averaged over.")


class ScanSettings(Section, frozen=True):
    """The settings that select the fits of an average, independently of their weights."""

    tmin: tuple[Time, Time] | None = _declare_range("tmin", "first times of the windows")
    tmax: tuple[Time, Time] | None = _declare_range("tmax", "last times of the windows")
    tmin_step: Count | None = None
    tmax_step: Count | None = None
    states: tuple[StateCount, StateCount] | None = _declare_range("states", "numbers of states")
    oscillating: tuple[Order, Order] | None = _declare_range("oscillating", "oscillating states")
    constant: tuple[bool, bool] | None = None
    margin: tuple[Margin, Margin] | None = _declare_range("margin", "margins")
    separation: tuple[Margin, Margin] | None = _declare_range("separation", "least separations")
    degree: tuple[Order, Order] | None = _declare_range("degree", "degrees")
    xmax: tuple[Real, Real] | None = _declare_range("xmax", "largest values of x")
    spare: int | None = None
    screen: bool | None = control(
        "Screen models",
        "Give no weight to models with too few excited states, or near a backward state, "
        "or so noisy that they would double the error.",
    )


class AverageSettings(ScanSettings, frozen=True):
    criterion: CriterionName = option(
        "Criterion", "How models are weighted. AIC is calibrated.", default="AIC", commands=("average", "sample")
    )
    full_bias: bool = option(
        "Full bias term",
        "Use 2 tr(J⁻¹I), from the samples, in place of 2k.",
        default=False,
        commands=("average", "sample"),
    )
    exclude: tuple[str, ...] = control("Leave models out", "Listed by weight, each as its size and window.", default=())


class SpectrumSettings(ModelSettings, frozen=True):
    """Each field overrides the common setting or table of the same name for one spectrum."""

    bin: Count | Literal["auto"] | None = None
    autocorrelation: Autocorrelation | None = None
    gamma_method: bool | None = None
    average: AverageSettings | None = None


class BootstrapSettings(Section, frozen=True):
    replicas: Annotated[int, Meta(ge=10, le=1_000_000)] = option(
        "Replicas", "The number of bootstrap refits.", default=4000, commands=("bootstrap", "average")
    )
    priors: bool = control(
        "Resample the priors", "Draw new prior centres in each replica, so that their errors count.", default=True
    )
    covariance: Literal["frozen", "recomputed"] = control(
        "Recompute the covariance",
        "Estimate the covariance again in each replica, which is much slower.",
        default="frozen",
        value_labels={"frozen": "off", "recomputed": "on"},
    )
    dropouts: bool = control(
        "Show drop-outs", "Keep the replicas in which a well-determined state dropped out or split.", default=False
    )


class SampleSettings(Section, frozen=True):
    ess: Annotated[int, Meta(ge=10, le=500_000)] = option(
        "Effective draws", "The effective sample size to reach in every parameter.", default=4000, commands=("sample",)
    )
    method: Literal["collapsed", "plain"] = option(
        "Clark's plain walk",
        "plain is a random walk, which fails to converge with four or more states.",
        default="collapsed",
        value_labels={"collapsed": "off", "plain": "on"},
        commands=("sample",),
    )
    max_steps: Annotated[int, Meta(ge=1000, le=10**12)] | None = option(
        "Most steps", "The total number of steps, over all chains, after which Metropolis stops.", commands=("sample",)
    )


class CheckSettings(Section, frozen=True):
    mocks: Annotated[int, Meta(ge=20, le=10_000)] = option(
        "Mocks", "The number of ensembles in the closure test.", ANALYSIS_FILE, default=200, commands=("check",)
    )
    target: Positive | None = option(
        "Target error", "The error to forecast configurations for. Default: half the current one.", commands=("check",)
    )
