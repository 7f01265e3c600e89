"""Convert the ground-state energies at several momenta into points for a dispersion fit."""

import re
from collections.abc import Sequence
from contextlib import suppress

from corecalc.analysis.spectra.analyzer import SpectraAnalyzer
from corecalc.analysis.spectra.joint import JointFluctuations
from corecalc.config import Analysis, FormulaSettings, PointsSettings
from corecalc.data.readers import File
from corecalc.data.readers.dataset import Dataset
from corecalc.errors import InputError
from corecalc.inference.models.derived import DerivedFormulas
from corecalc.reporting.views.spectrum import RowSpec
from corecalc.runtime.text import format_list

_SQUARED_MOMENTUM_PATTERN = re.compile(r"(?i)(?<![a-z])(?:[pnq]_?sq[_= ]*|[pnq]\^?2 ?[_=] ?)(\d+)(?![\d_])")
_MOMENTUM_VECTOR_PATTERN = re.compile(
    r"(?i)(?<![a-z])(?:mom|[pnq])x?[_= (\[]*([+-]?\d)"
    r"[_, ]*(?:[pnq]?y[_=]?)?([+-]?\d)[_, ]*(?:[pnq]?z[_=]?)?([+-]?\d)(?!\d)"
)
MIN_MOMENTA = 3
# n2 is the squared momentum in units of 2π/L, so k is (2π/L)² times the squared speed of light.
DISPERSION_ANALYSIS = Analysis(
    points=PointsSettings(y="E"),
    formula=(
        FormulaSettings(name="continuum", y="sqrt(m**2 + k * n2)"),
        FormulaSettings(name="with p⁴", y="sqrt(m**2 + k * n2 + k4 * n2**2)"),
    ),
    predict={"rest": {"n2": 0.0}},
)


def parse_squared_momentum(dataset: Dataset, key: str) -> int | None:
    """Parse n² from `key` or its description (p = 0 0 1, px0_py0_pz1, p001 or psq1). Return None if absent."""
    text = f"{dataset.descriptions.get(key, '')} {key}"
    if vector := _MOMENTUM_VECTOR_PATTERN.search(text):
        return sum(int(component) ** 2 for component in vector.groups())
    return int(square[1]) if (square := _SQUARED_MOMENTUM_PATTERN.search(text)) else None


def has_momenta(dataset: Dataset, entries: Sequence[RowSpec]) -> bool:
    return len({parse_squared_momentum(dataset, entry.keys[0]) for entry in entries} - {None}) >= MIN_MOMENTA


def build_points_file(dataset: Dataset, entries: Sequence[RowSpec], spectra: SpectraAnalyzer | None) -> File:
    """Return a CSV file of the energies of `entries` and their covariance. Skip rows that fail or have no momentum."""
    with_momentum = [entry for entry in entries if parse_squared_momentum(dataset, entry.keys[0]) is not None]
    hadrons = dict.fromkeys(
        _SQUARED_MOMENTUM_PATTERN.sub("p", _MOMENTUM_VECTOR_PATTERN.sub("p", re.sub(r"\[.*\]", "", e.keys[0])))
        for e in with_momentum
    )
    if len(hadrons) > 1:
        message = f"These keys differ in more than their momentum: {format_list(hadrons)}. Choose those of one."
        raise InputError("bad-momenta", message)
    rows = {}
    for n, entry in enumerate(with_momentum, 1):
        with suppress(InputError):
            rows[f"row{n}"] = entry, entry.get_pipeline(dataset, spectra).average
    if not has_momenta(dataset, [entry for entry, _ in rows.values()]):
        message = f"A dispersion relation needs results at {MIN_MOMENTA} momenta. Choose more keys."
        raise InputError("bad-momenta", message)
    joint = JointFluctuations({name: average for name, (_, average) in rows.items()}, DerivedFormulas())
    indices = [joint.parameter_names.index(f"{name}.{average.headline}") for name, (_, average) in rows.items()]
    lines = [",".join(["point", "n2", "E", *rows])]
    for (name, (entry, _)), i in zip(rows.items(), indices):
        n2 = parse_squared_momentum(dataset, entry.keys[0])
        lines.append(",".join(map(str, [name, n2, joint.estimate.mean[i], *joint.estimate.covariance[i, indices]])))
    return File("dispersion.csv", "\n".join([*lines, ""]).encode())
