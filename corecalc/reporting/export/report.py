"""A self-contained HTML report with the final frame of each dashboard page."""

import platform
from collections.abc import Callable
from html import escape
from importlib.metadata import version
from typing import Any

from corecalc import __version__
from corecalc.analysis.pipeline import Pipeline
from corecalc.config.analysis import encode_json
from corecalc.reporting import summaries
from corecalc.reporting.figures.distributions import get_default_names, get_default_pair
from corecalc.reporting.views.checks import build_checks_view
from corecalc.reporting.views.data import build_data_view
from corecalc.reporting.views.errors import build_errors_view
from corecalc.reporting.views.explore import build_explore_view
from corecalc.reporting.views.page_view import Content, PageContext, PageView, get_or_none, render_panel
from corecalc.reporting.views.provenance import build_publication_view
from corecalc.reporting.views.stability import build_stability_view
from corecalc.runtime.paths import get_plotly_script_path, read_asset
from corecalc.runtime.progress import track_items

_PACKAGES = ("lsqfit", "gvar", "numba", "numpy", "scipy", "plotly")

_PAGE_TEMPLATE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data: blob:">
<title>corecalc: {title}</title>
<style>
:root {{ color-scheme: light dark; --fill: 760px; }}
body {{ max-width: 1180px; margin: 2rem auto; padding: 0 1.5rem; font-family: system-ui, sans-serif; }}
h2 {{ margin-top: 2.5rem; }}
body > pre {{ font-size: 12px; white-space: pre-wrap; }}
{css}
</style>
<h1>{title}</h1>
<p>{summary}</p>
<main></main>
<h2>Settings</h2>
<pre>{settings}</pre>
<h2>Versions</h2>
<p>{versions}</p>
<script>{plotly}</script>
<script>
{view_script}
for (const [title, {{ cells, panels }}] of Object.entries({views})) {{
  const main = document.querySelector("main");
  createElement("h2", "", main, title);
  const view = new PageView(main);
  view.setCells(cells);
  for (const [id, panel] of Object.entries(panels)) view.cells.get(id).renderPanel(panel);
}}
</script>
</html>
"""


def _render_final_view(view: PageView, excluded_ids: tuple[str, ...]) -> dict[str, Any]:
    latest: dict[str, Callable[[], Content]] = {}
    for frame in view.frames:
        latest |= frame
    cells = [cell for cell in view.cells if cell.id in latest and cell.id not in excluded_ids]
    panels = {cell.id: render_panel(latest[cell.id]) for cell in cells}
    return {"cells": [cell._asdict() for cell in cells], "panels": panels}


def render_report(pipeline: Pipeline, settings: str) -> str:
    context, fit, average = PageContext(pipeline), pipeline.fit, get_or_none(lambda: pipeline.average)
    names, pair, duplicate_ids = get_default_names(fit), get_default_pair(fit), ("average", "fit", "engines", "notes")
    sections = {
        "Result": (build_explore_view(context, names, pair), ()),
        **({"For a paper": (build_publication_view(context), ())} if average else {}),
        "Checks": (build_checks_view(context), (*duplicate_ids, "table")),
        "Errors": (build_errors_view(context, names[:3], pair, pair[0]), duplicate_ids),
        **({"Stability": (build_stability_view(context, fit.headline), duplicate_ids)} if average else {}),
        "Data": (build_data_view(context), ()),
    }
    views = {title: _render_final_view(*sections[title]) for title in track_items("The report's parts", sections)}
    plain_aic = average and summaries.describe_plain_aic(average, fit.headline)
    details = f" ({summaries.describe_average(average)}; {plain_aic})" if average and plain_aic else ""
    average_text = f"Model average: {fit.headline} = {average.text(fit.headline)}{details}. " if average else ""
    versions = [f"corecalc {__version__}", f"Python {platform.python_version()}"]
    versions += [f"{name} {version(name)}" for name in _PACKAGES]
    return _PAGE_TEMPLATE.format(
        title=escape(pipeline.dataset.name),
        summary=escape(f"{average_text}This fit: {fit.headline} = {fit.text(fit.headline)}."),
        settings=escape(settings),
        versions=", ".join(versions),
        css=read_asset("page_view.css"),
        plotly=get_plotly_script_path().read_text(encoding="utf-8"),
        view_script=read_asset("page_view.js"),
        views=encode_json(views).decode().replace("<", "\\u003c"),
    )
