"""The reference analyses on public data, and their expected results."""

import json

from corecalc.analysis.opening import open_pipeline

REFERENCE_FITS = [
    "etas-2",
    "etas-3",
    "upsilon-3",
    "upsilon-4",
    "upsilon-5",
    "upsilon-6",
    "ds-oscillating",
    "etab-matrix",
    "polynomial",
    "etas-ds-current",
    "ds-mixing",
]
REFERENCE_ANALYSES = [*REFERENCE_FITS, "toy-average", "pcac", "continuum"]


def load_reference(shared, name, **options):
    files = (shared / "reference").glob("expected*.json")
    expected = {key: value for file in files for key, value in json.loads(file.read_text()).items()}[name]
    return open_pipeline(shared / "reference" / f"{name}.toml", options), expected


def list_nist_analyses(shared):
    return [f"nist/{path.stem}" for path in sorted((shared / "reference/nist").glob("*.toml"))]
