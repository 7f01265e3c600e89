"""The Dataset that every reader returns: named series that are loaded on demand."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from corecalc.data.readers.files import File
from corecalc.runtime.arrays import Floats, Ints, Variables


@dataclass(frozen=True, eq=False)
class Series:
    """One correlator as stored in its file: not cleaned, folded or binned."""

    values: Floats  # Shape (samples, times), NaN where missing. A single row of means if `errors` is set.
    summary: str  # How the file was read, such as "60 samples × 24 times, column 1 is time".
    times: Floats | None = None  # Ascending times or x values, if the file has them.
    errors: Floats | None = None  # For a file of means: sdev (times,) or covariance (times, times).
    imaginary: Floats | None = None  # The part of complex values that is not in `values`.
    ids: Ints | None = None  # Configuration numbers, if the file has them. They may recur in different chains.
    weights: Floats | None = None  # Reweighting factor per sample, not yet applied to `values`.
    chains: Ints | None = None  # 0-based Markov chain per sample, if several. Each is contiguous, in Monte Carlo order.
    # Errors from outside the ensemble, by name: the shift of the mean per sdev of each mode, shape (modes, times).
    external: Mapping[str, Floats] = field(default_factory=dict)
    objects: Variables | None = field(default=None, repr=False)  # The input gvar or pyerrors Obs, per time.
    replicas: tuple[str, ...] = ()  # The pyerrors name of each chain.

    @property
    def variables(self) -> Variables | None:
        """The input gvar for each time, or None for other inputs."""
        return None if self.errors is None else self.objects


class Column(NamedTuple):
    """One variable of a table of points."""

    mean: tuple[float, ...]
    sdev: tuple[float, ...] = ()


class Combination(NamedTuple):
    """The definition of a derived key as an expression of other keys."""

    keys: tuple[tuple[str, str], ...]  # Pairs of (name in `expression`, key).
    expression: str
    constants: tuple[tuple[str, float], ...]


class Level(NamedTuple):
    """One diagonal element of a matrix in the basis of its GEVP."""

    matrix: str
    elements: tuple[tuple[str, ...], ...]  # The keys averaged into each upper-triangle element, in row-major order.
    number: int


@dataclass(frozen=True, eq=False)
class Dataset:
    """The correlators of one source."""

    name: str
    shapes: Mapping[str, tuple[int, int]]  # (samples, times) by key, in file order. Lazy keys may count empty times.
    load: Callable[[str], Series]  # Loads the series for a key of `shapes`.
    compute_checksum: Callable[[], str]  # Returns the hex SHA-256 of the source's bytes.
    find_default_key: Callable[[], str]  # Computes and caches `default_key`.
    preview: str = ""  # The first lines of a table, or the listing of an archive.
    files: tuple[File, ...] = ()  # Kept so that the source can be reread with another layout.
    descriptions: Mapping[str, str] = field(default_factory=dict)  # Metadata by key, such as "Gamma5, p = 0 0 0".
    get_identity: Callable[[], Hashable] = object  # Returns equal values for two reads of the same source.
    cells: Mapping[str, Sequence[Any]] = field(default_factory=dict, repr=False)  # Point columns passed from Python.
    variables: Mapping[str, Column] = field(default_factory=dict)
    combinations: Mapping[str, Combination] = field(default_factory=dict)
    levels: Mapping[str, Level] = field(default_factory=dict)
    base: Dataset | None = None  # The dataset before conversion to points, or before adding combinations or levels.

    @property
    def default_key(self) -> str:
        """The key to analyse if none is specified: the first of the longest series that resemble a correlator."""
        return self.find_default_key()
