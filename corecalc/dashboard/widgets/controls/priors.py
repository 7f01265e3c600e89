"""The Priors page's controls for the sweep, the pinned fit and the lessons."""

from dataclasses import replace
from functools import partial

import numpy as np
import streamlit as st

from corecalc.analysis.pipeline import Pipeline
from corecalc.dashboard import session
from corecalc.dashboard.state.commands import SetPriorCommand
from corecalc.dashboard.state.workspace import Workspace
from corecalc.dashboard.widgets import inputs
from corecalc.dashboard.widgets.controls import engines
from corecalc.dashboard.widgets.model_controls import two_point
from corecalc.inference.fitting.fit import Fit
from corecalc.inference.fitting.sensitivity import PriorField, sweep_priors
from corecalc.inference.models.parameters import Parameter
from corecalc.reporting.views.lessons import Lesson, load_lessons


def render_sweep_selector(fit: Fit) -> tuple[list[Parameter], PriorField]:
    """Render the selectors, and return the parameters of `fit` and the hyperparameter to sweep."""
    parameters = sorted(fit.problem.parameters.quantities, key=lambda parameter: not parameter.is_energy)
    groups = {parameter.prior_name: [parameter] for parameter in parameters}
    for prior_key in dict.fromkeys(parameter.prior_key for parameter in parameters):
        if len(members := [parameter for parameter in parameters if parameter.prior_key == prior_key]) > 1:
            groups[f"every {prior_key}"] = members
    default = "dE1" if "dE1" in groups else next(iter(groups))
    help = "One prior, or all of a kind together."
    name = inputs.render_choice("Sweep the prior", list(groups), default, width=140, help=help)
    field = inputs.render_choice("in its", ["width", "centre"], "width", width=110, help="What the sweep changes.")
    return groups[name], field


def render_prior_slider(pipeline: Pipeline, group: list[Parameter], hyperparameter: PriorField) -> None:
    """Render a slider for `hyperparameter` of `group`. Its scale is fixed, because the automatic prior sets it."""
    first = group[0]
    current = pipeline.fit.problem.model.priors.get_prior(first.prior_key, first.state)
    automatic = pipeline.setup.space.automatic_priors.get_prior(first.prior_key, first.state)
    mean, (centre, width) = current.parse_moments()[0], automatic.parse_moments()
    if hyperparameter == "width":
        steps, value = np.geomspace(1e-3, 10, 81) * (1 if current.lognormal else width), current.to_gaussian()[1]
    else:
        steps, value = centre + width * np.linspace(-3, 3, 61), mean
        steps = np.geomspace(0.1, 10, 81) * (abs(centre) or width) if current.lognormal else steps
    inputs.render_slider(
        f"Its {'relative ' if current.lognormal and hyperparameter == 'width' else ''}{hyperparameter}",
        sorted({float(f"{step:.3g}") for step in steps}),
        [float(f"{value:.3g}")],
        {"type": "prior", "names": [parameter.prior_name for parameter in group], "hyperparameter": hyperparameter},
        f"That of {first.prior_name}. Any others keep their proportions to it.",
    )


def _render_empirical_bayes(fit: Fit, group: list[Parameter]) -> None:
    with np.errstate(all="ignore"):
        result = sweep_priors(fit, group, "width")
    best = result.priors[result.best_index]
    command = SetPriorCommand(tuple(p.prior_name for p in group), "width", float(best.width[best.index[group[0]]]))
    label = f"Apply empirical Bayes (× {result.steps[result.best_index]:.2g})"
    help = "Take the width with the highest logGBF. That suits a group, but is often far too narrow for a single prior."
    inputs.render_edit_button(label, command.edit_settings, key="empirical", help=help)


def render_sweep_buttons(fit: Fit, group: list[Parameter], hyperparameter: PriorField) -> None:
    if hyperparameter == "width":
        _render_empirical_bayes(fit, group)
    should_pin = not session.get_workspace().pinned_fit
    label = "Pin this fit" if should_pin else "Unpin"
    help = "Keep this fit beside the current one, here and in the histograms, with the window and the states frozen."
    update = partial(Workspace.with_pinned_fit, enabled=should_pin)  # frozen, so that both fit the same data
    inputs.render_button(label, lambda: session.get_state().try_update(label, update), key="pin", help=help)


def _switch_lesson(name: str) -> None:
    if name:
        session.start_lesson(name)
    else:
        session.get_state().try_update("End of the lesson", lambda old: old.previous or replace(old, lesson=None))


def render_lesson() -> Lesson | None:
    """Render the lesson selector and the active lesson's text. Return that lesson, or None."""
    workspace = session.get_workspace()
    titles = {"": "Leave the lesson" if workspace.lesson else "Take a lesson on synthetic data…"}
    titles |= {name: f"{n}. {entry.title}" for n, (name, entry) in enumerate(load_lessons().items(), 1)}
    selected = workspace.lesson or ""
    inputs.render_select("Lesson", selected, _switch_lesson, titles, label_visibility="collapsed", width=430)
    if not workspace.lesson:
        return None
    lesson = load_lessons()[workspace.lesson]
    link = f"[Link to this lesson](priors?lesson={workspace.lesson})"
    st.markdown(f"{lesson.text}\n\n**Try it.** {lesson.task} &ensp; {link}")
    with st.container(width=430):
        if lesson.control == "priors":
            engines.render_prior_resampling(workspace.analysis)
        elif lesson.control == "tmin":
            two_point.render_tmin_range(workspace.pipeline)
    return lesson
