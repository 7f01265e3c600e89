"""The Data page: a summary of the input and its diagnostics."""

from collections.abc import Callable, Iterator
from functools import partial
from html import escape

from corecalc.analysis.inspection import MIN_TAU_INT_SAMPLES, CorrelatorSummary, diagnose_svd, summarize_correlators
from corecalc.analysis.pipeline import Pipeline
from corecalc.config.three_point_keys import is_three_point
from corecalc.data.autocorrelation import compute_error_by_bin
from corecalc.data.curve import Curve
from corecalc.data.readers.contents import UNNAMED_KEY
from corecalc.reporting import summaries, tables
from corecalc.reporting.figures import data_diagnostics as plots
from corecalc.reporting.tables import Table
from corecalc.reporting.views import cards
from corecalc.reporting.views.page_view import Cell, Content, Frame, PageContext, PageView, render_notice

M_EFF_TYPES = ("as fitted", "log", "cosh", "sinh")


def _has_times(pipeline: Pipeline) -> bool:
    """Return whether the data of `pipeline` are correlators, as opposed to x–y data or a table of points."""
    return pipeline.setup.space.largest_model.labels.variable == "t"


def _render_data_summary(pipeline: Pipeline, summary: CorrelatorSummary) -> str:
    channel = summary.channel
    details = [summary.correlator.series.summary]
    details += [summaries.describe_period(channel.period)] if _has_times(pipeline) else []
    details += ["negative"] if channel.sign == -1 else []
    details += [f"τ_int = {summary.tau_int:.2g}"] if summary.sample_count >= MIN_TAU_INT_SAMPLES else []
    preview = f'<pre class="cc-preview">{escape(pipeline.dataset.preview)}</pre>' if pipeline.dataset.preview else ""
    key = cards.describe_key(pipeline.dataset, summary.correlator.key)
    if not _has_times(pipeline):  # the reader's summary assumes a correlator
        key = pipeline.dataset.name if key == UNNAMED_KEY else key
        details[0] = details[0].replace(" times", " points", 1)
    return f'<p class="cc-lead"><b>{escape(key)}</b>: {escape(", ".join(details))}</p>{preview}'


def _tabulate_keys(pipeline: Pipeline) -> Table:
    shapes = list(pipeline.dataset.shapes.items())[:1000]
    descriptions = pipeline.dataset.descriptions
    rows: list[list[tables.TableCell]] = []
    for key, (n, t) in shapes:
        details = descriptions.get(key, ""), "three-point" if is_three_point(key, t) else ""
        rows.append([key, tables.format_number(n, "d"), tables.format_number(t, "d"), ", ".join(filter(None, details))])
    return Table(["key", "samples", "times" if _has_times(pipeline) else "points", ""], rows)


def _plot_effective_mass(pipeline: Pipeline, channel: int, m_eff_type: str) -> Content:
    space = pipeline.setup.space
    if channel >= len(space.signals):
        return render_notice("Only two-point functions have an effective mass.")
    curve = space.ensemble.get_curve(channel)
    length = abs(curve.period) or 2 * int(curve.times[-1]) + 2
    period = {"as fitted": curve.period, "log": 0, "cosh": length, "sinh": -length}[m_eff_type]
    energy = space.signals[channel].energy if space.signals[channel].decays else None
    curve = Curve(curve.times, curve.mean, curve.covariance, period)
    return plots.plot_effective_mass(curve, energy, space.ensemble.step)


def _iter_frames(pipeline: Pipeline, channel: int, m_eff_type: str) -> Iterator[Frame]:
    correlator_summaries, warnings = summarize_correlators(pipeline)
    summary = correlator_summaries[channel]
    samples, ensemble = summary.correlator.samples, pipeline.setup.ensemble
    variable = pipeline.setup.space.largest_model.labels.variable
    if summary.sample_count:
        default_notice = render_notice("No findings: the samples look healthy.", "good")
    else:
        reason = "Each row is one point with its error" if pipeline.settings.points else "The file holds means"
        default_notice = render_notice(f"{reason}, so there are no samples to examine.")
    warnings_html = cards.render_diagnostics(warnings) or default_notice

    def require_samples(factory: Callable[[], Content], min_samples: int = 2) -> Callable[[], Content]:
        notice = partial(render_notice, f"This needs at least {min_samples} samples.")
        return factory if summary.sample_count >= min_samples else notice

    def plot_bins() -> Content:
        if samples is None:
            return None
        return plots.plot_binned_error(*compute_error_by_bin(samples), summary.sample_count, 2 * summary.tau_int)

    yield {
        "understood": lambda: _render_data_summary(pipeline, summary),
        "findings": lambda: warnings_html,
        "correlator": lambda: (
            plots.plot_correlator(summary.curve) if _has_times(pipeline) else plots.plot_values(summary.curve, variable)
        ),
        "mass": lambda: _plot_effective_mass(pipeline, channel, m_eff_type),
        "noise": lambda: plots.plot_signal_to_noise(ensemble.get_curve(channel)),
        "keys": lambda: _tabulate_keys(pipeline),
    }
    yield {
        "history": require_samples(lambda: plots.plot_history(summary.correlator)),
        "bins": require_samples(plot_bins, MIN_TAU_INT_SAMPLES),
        "correlation": lambda: plots.plot_correlation_matrix(ensemble.get_curve(channel), variable),
    }
    eigenvalues = diagnose_svd(ensemble, pipeline.settings.seed)
    placeholder = render_notice("This needs samples, and at most 400 points.")
    yield {
        "eigenvalues": lambda: plots.plot_svd_diagnosis(eigenvalues, ensemble.svdcut) if eigenvalues else placeholder
    }


def build_data_view(context: PageContext, channel: int = 0, m_eff_type: str = "as fitted") -> PageView:
    channel = min(channel, len(context.pipeline.setup.spec.keys) - 1)
    zoom_key, height = str(channel), "240px"
    eigenvalues_help = "gvar suggests a cut where resampling starts to shrink them."
    cells = [
        Cell("understood", "What was read"),
        Cell("findings"),
        Cell("correlator", "Correlator", 4, height, "As in the file, before folding.", zoom_key),
        Cell("mass", "Effective mass", 4, height, "A gap is a time at which it is undefined.", zoom_key + m_eff_type),
        Cell("noise", "Signal to noise", 4, height, "Default windows end at the first time below the cut.", zoom_key),
        Cell("history", "History", 8, height, "Look for spikes, and for a drift at the start.", zoom_key),
        Cell("bins", "Error against bin size", 4, height, "A rise shows autocorrelation.", zoom_key),
        Cell("correlation", "Correlation matrix", 4, "290px", view=zoom_key),
        Cell("eigenvalues", "Its eigenvalues", 4, "290px", eigenvalues_help),
        Cell("keys", "Correlators in the file", 4, "290px"),
    ]
    frames = _iter_frames(context.pipeline, channel, m_eff_type)
    if _has_times(context.pipeline):
        return PageView(cells, frames)
    cells_by_id = {cell.id: cell for cell in cells if cell.id not in ("mass", "noise")}
    cells_by_id["correlator"] = Cell("correlator", "Values", 12, height, "As in the file.", zoom_key)
    cells_by_id["keys"] = cells_by_id["keys"]._replace(title="In the file")
    if context.pipeline.settings.points:  # a table of points has no samples and only one key
        cells_by_id = {name: cells_by_id[name] for name in ("understood", "findings", "correlator", "correlation")}
        cells_by_id["correlator"] = cells_by_id["correlator"]._replace(width=8, height="290px")
    visible_frames = ({name: factory for name, factory in frame.items() if name in cells_by_id} for frame in frames)
    return PageView(list(cells_by_id.values()), visible_frames)
