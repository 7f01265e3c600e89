"""A page view is a grid of cells and a stream of frames, which update the cells as the computation progresses."""

import html
import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np

from corecalc.analysis.pipeline import Pipeline
from corecalc.errors import InputError, Message
from corecalc.inference.fitting.bootstrap import iter_bootstrap
from corecalc.inference.fitting.fit import Fit
from corecalc.inference.fitting.result import Result
from corecalc.reporting import tables
from corecalc.reporting.figures.distributions import MethodResults
from corecalc.reporting.figures.posterior import PosteriorResults
from corecalc.reporting.figures.style import Figure
from corecalc.reporting.tables import Table
from corecalc.reporting.views.diagnostics import format_with_controls, list_buttons

Content = Figure | Table | str | None  # a str is HTML in which user text is already escaped
# Content factories by cell id. They are lazy because most frames are superseded before they are drawn.
Frame = Mapping[str, Callable[[], Content]]

PREVIEW_REPLICA_COUNT = 256  # enough for a histogram's shape during a drag, and takes a few milliseconds
FILL_HEIGHT = "fill"  # two rows of cells with this height share the window's remaining height


class Cell(NamedTuple):
    id: str
    title: str = ""
    width: int = 12  # in twelfths of the page width
    height: str = "auto"
    help: str = ""
    view: str = ""  # the zoom is reset when this changes


class PageView(NamedTuple):
    cells: Sequence[Cell]
    frames: Iterator[Frame]
    preview: Callable[[], Frame] | None = None  # a fast frame to show during a drag; by default, the first frame


class PageContext(NamedTuple):
    """The inputs that all pages share."""

    pipeline: Pipeline
    truth: Mapping[str, float] = {}
    pinned: Fit | None = None


def format_message_html(message: Message) -> str:
    """Return `message` as HTML, with control labels for its settings and a button for each fix."""
    parts = [html.escape(format_with_controls(message))]
    for label, command in list_buttons(message):
        attribute = html.escape(json.dumps(command))
        parts.append(f'<button class="cc-fix" data-command="{attribute}">{html.escape(label)}</button>')
    return "".join(parts)


def render_notice(text: Message, severity: str = "quiet") -> str:
    return f'<p class="cc-notice cc-{severity}">{format_message_html(text)}</p>'


def replace_missing_names(result: Result, names: Iterable[str]) -> list[str]:
    """Replace each of `names` that `result` lacks, as can happen during a drag, by `result.headline`."""
    return [name if name in result.names else result.headline for name in names]


def get_or_error[T](getter: Callable[[], T]) -> T | InputError:
    """Return the result of `getter`, or the InputError that it raises."""
    try:
        return getter()
    except InputError as error:
        return error


def get_or_none[T](getter: Callable[[], T]) -> T | None:
    result = get_or_error(getter)
    return None if isinstance(result, InputError) else result


def render_panel(factory: Callable[[], Content]) -> dict[str, Any]:
    """Call `factory` and return its content in the JSON structure that the browser expects."""
    with np.errstate(all="ignore"):
        content = get_or_error(factory)
    if isinstance(content, InputError):
        content = render_notice(content)
    if isinstance(content, Table):
        rows = [[cell if isinstance(cell, str) else cell[:2] for cell in row] for row in content.rows]
        downloads = {"csv": tables.to_csv(content), "tex": tables.to_latex(content)}
        commands = {"clickCommands": content.click_commands, "names": content.rename_commands}
        return {"table": {"columns": content.columns, "rows": rows, **commands, **downloads}}
    return {"figure": content} if isinstance(content, dict) else {"html": content or ""}


def compute_preview_results(context: PageContext) -> MethodResults:
    """Return the fit of `context` with `PREVIEW_REPLICA_COUNT` bootstrap replicas, if the data can be resampled."""
    fit = context.pipeline.fit
    analysis = fit.analysis.edit("bootstrap", replicas=PREVIEW_REPLICA_COUNT, covariance="frozen")
    preview_fit, can_resample = replace(fit, analysis=analysis), context.pipeline.setup.ensemble.can_resample
    replicas = get_or_none(lambda: next(iter_bootstrap(preview_fit))) if can_resample else None
    return MethodResults(fit, None, replicas, context.truth, context.pinned)


def iter_posterior_results(context: PageContext) -> Iterator[PosteriorResults]:
    """Yield the average of `context` alone, and then with each successive update of its posterior."""
    pipeline = context.pipeline
    yield (results := PosteriorResults(pipeline.average, None, get_or_none(lambda: pipeline.fit), context.truth))
    for posterior in pipeline.averaged_posterior:
        yield results._replace(posterior=posterior.thin_draws())


def iter_method_results(context: PageContext) -> Iterator[MethodResults]:
    """Yield the fit of `context` alone, and then with each successive update of the bootstrap and the chains."""
    pipeline = context.pipeline
    results = MethodResults(pipeline.fit, truth=context.truth, pinned=context.pinned)
    yield results
    replicas: Iterable[Any] = pipeline.bootstrap if pipeline.setup.ensemble.can_resample else ()
    for resampled, chains in zip_longest(replicas, pipeline.chains):
        results = results._replace(
            replicas=resampled.thin_draws() if resampled else results.replicas,
            chains=chains.thin_draws() if chains else results.chains,
        )
        yield results
