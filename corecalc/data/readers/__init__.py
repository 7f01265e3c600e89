"""Readers that convert files and arrays to a Dataset. Tables are parsed to numbers, then columns are assigned roles."""

from corecalc.config.layout import Layout
from corecalc.data.readers.files import File, collect_files
from corecalc.data.readers.source import from_array, read_dataset

__all__ = ["File", "Layout", "collect_files", "from_array", "read_dataset"]
