"""The settings that all pages share, in the order of an analysis."""

from corecalc.dashboard import session
from corecalc.dashboard.state import edits
from corecalc.dashboard.widgets.sidebar import data, model, priors


def render_sidebar() -> None:
    workspace = session.get_workspace()
    candidate = edits.get_displayed_candidate(workspace.pipeline)
    resolved = candidate.pin_settings(workspace.pipeline.setup.plan.settings)
    data.render_section(workspace)
    model.render_section(workspace.pipeline, resolved)
    priors.render_section(workspace.pipeline, resolved, candidate.model)
