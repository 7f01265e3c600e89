"""The location of the dashboard's files: inside the package when installed, and beside it in a checkout."""

from functools import cache
from importlib.resources import files
from pathlib import Path

_PACKAGE_DIRECTORY = Path(__file__).resolve().parents[1]
SITE_DIRECTORY = _PACKAGE_DIRECTORY / "site" if (_PACKAGE_DIRECTORY / "site").is_dir() else _PACKAGE_DIRECTORY.parent
ASSETS_DIRECTORY = SITE_DIRECTORY / "assets"


def get_plotly_script_path() -> Path:
    return Path(str(files("plotly"))) / "package_data" / "plotly.min.js"


@cache
def read_asset(name: str) -> str:
    return (ASSETS_DIRECTORY / name).read_text(encoding="utf-8")
