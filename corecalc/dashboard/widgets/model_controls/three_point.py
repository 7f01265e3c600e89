"""The controls of three-point functions."""

from functools import partial

import streamlit as st
from msgspec.structs import replace

from corecalc.analysis.pipeline import Pipeline
from corecalc.config import MAX_STATES, Analysis, CorrelatorSettings, ModelSettings
from corecalc.config.analysis import SpectrumSettings
from corecalc.config.three_point_keys import build_three_point_settings, is_three_point
from corecalc.dashboard.state import edits
from corecalc.dashboard.widgets import inputs
from corecalc.dashboard.widgets.controls.average import render_scan_range
from corecalc.dashboard.widgets.model_controls import two_point
from corecalc.reporting.views.cards import describe_key


def _with_three_point_keys(pipeline: Pipeline, keys: list[str]) -> Analysis:
    """Select `keys`. Retained entries keep their settings; new ones copy the first's initial, final and margin."""
    settings = pipeline.settings.clear_automatic_settings()
    old = {entry.key: entry for entry in pipeline.setup.keyed_settings.three_point}
    if keys and old:
        first, entries = next(iter(old.values())), build_three_point_settings(keys)
        defaults = {"initial": first.initial, "final": first.final, "margin": first.margin}
        return settings.edit(three_point=tuple(old.get(new.key) or replace(new, **defaults) for new in entries))
    correlator = () if keys else (CorrelatorSettings(key=pipeline.setup.spec.keys[0][0]),)
    cleared = edits.clear_model_settings(settings).edit(spectrum={})
    return cleared.edit(correlator=correlator, three_point=build_three_point_settings(keys))


def render_key_selector(pipeline: Pipeline, keys: list[str], name: str = "") -> None:
    selected = [entry.key for entry in pipeline.setup.keyed_settings.three_point]
    options, format_key = list(dict.fromkeys([*keys, *selected])), partial(describe_key, pipeline.dataset)
    help = "Choosing the first or removing the last starts another analysis, which Undo takes back."
    kwargs = {"options": options, "format_func": format_key, "placeholder": "none", "help": help}
    inputs.render_setting(st.multiselect, "Three-point functions", selected, _with_three_point_keys, name, **kwargs)


def render_type_controls(pipeline: Pipeline) -> None:
    """Offer every key of `pipeline` as a three-point function, for keys whose names do not identify them."""
    if len(pipeline.dataset.shapes) > 1 and not (pipeline.settings.polynomial or pipeline.settings.formula):
        render_key_selector(pipeline, list(pipeline.dataset.shapes), "Three-point keys")


def _with_endpoint(endpoint: str, pipeline: Pipeline, key: str) -> Analysis:
    """Set `endpoint` ("initial" or "final") to `key`. Drop unused two-point functions and their spectra's settings."""
    keyed = pipeline.setup.keyed_settings
    entries = tuple(replace(entry, **{endpoint: key}, symmetric=None) for entry in keyed.three_point)
    endpoint_keys = {key for entry in entries for key in (entry.initial, entry.final)}
    spectra = {c.spectrum for c in keyed.correlator if c.key in endpoint_keys}
    return pipeline.settings.clear_automatic_settings().edit(
        three_point=entries,
        correlator=tuple(c for c in keyed.correlator if c.spectrum in spectra),
        spectrum={name: value for name, value in keyed.spectrum.items() if name in spectra},
        prior={name: prior for name, prior in keyed.prior.items() if "." not in name or name.split(".")[0] in spectra},
    )


def render_endpoints(pipeline: Pipeline) -> None:
    entries = pipeline.setup.keyed_settings.three_point
    keys = [key for key, (_, times) in pipeline.dataset.shapes.items() if not is_three_point(key, times)]
    with st.container(horizontal=True, wrap=False):
        for endpoint, role in (("initial", "source"), ("final", "sink")):
            key, edit = getattr(entries[0], endpoint), partial(_with_endpoint, endpoint)
            help = f"The two-point function whose amplitudes and energies the {role} has."
            options = list(dict.fromkeys([*keys, key]))
            inputs.render_setting(st.selectbox, endpoint.capitalize(), key, edit, options=options, help=help)


def render_channel(pipeline: Pipeline, index: int) -> None:
    if (n := index - len(pipeline.setup.keyed_settings.correlator)) < 0:
        two_point.render_channel(pipeline, index)
        return
    settings, resolved = pipeline.settings.three_point[n], pipeline.setup.plan.settings.three_point[n]
    inputs.render_optional_number("three_point", "separation", settings.separation, resolved.separation, channel=n)
    inputs.render_field(st.text_input, "three_point", "current", resolved.current, str.strip, n)
    inputs.render_field(st.toggle, "three_point", "symmetric", bool(resolved.symmetric), channel=n)


def _list_separations(pipeline: Pipeline) -> list[float]:
    return sorted({float(entry.separation or 0) for entry in pipeline.setup.keyed_settings.three_point})


def render_window(pipeline: Pipeline, resolved: Analysis, help: str) -> None:
    two_point.render_window(pipeline, resolved, help)
    cuts, separations = edits.get_displayed_cuts(pipeline), _list_separations(pipeline)
    for name, label, stops, help in (
        ("margin", "Margin", range(int(separations[-1]) // 2 + 1), "The least distance from the source and the sink."),
        ("separation", "Least separation", separations, "Functions with a shorter separation are left out."),
    ):
        inputs.render_slider(label, list(map(float, stops)), [cuts[name]], {"type": "cut", "name": name}, help)


def reset_model(analysis: Analysis) -> Analysis:
    return analysis.edit(model=ModelSettings(), spectrum={})


def _with_state_count(spectrum: str, name: str, pipeline: Pipeline, count: int) -> Analysis:
    updated = replace(pipeline.settings.spectrum.get(spectrum, SpectrumSettings()), **{name: count})
    return pipeline.settings.edit(spectrum=pipeline.settings.spectrum | {spectrum: updated})


def render_model(pipeline: Pipeline, resolved: Analysis) -> None:
    if not resolved.spectra:
        two_point.render_model(pipeline, resolved)
    for spectrum in resolved.spectra:
        st.text(spectrum)
        with st.container(horizontal=True, wrap=False):
            for name, minimum in (("states", 1), ("oscillating", 0)):
                label, value = name.capitalize(), getattr(resolved.spectrum[spectrum], name)
                edit = partial(_with_state_count, spectrum, name)
                limits = {"min_value": minimum, "max_value": MAX_STATES}
                inputs.render_setting(st.number_input, label, value, edit, f"{label} of {spectrum}", **limits)


def render_priors(pipeline: Pipeline, resolved: Analysis) -> None:
    st.caption("Each dE is the gap above the state below. All matrix elements but the first share one prior.")


def render_ranges(pipeline: Pipeline) -> None:
    separations = _list_separations(pipeline)
    two_point.render_tmin_range(pipeline)
    render_scan_range(pipeline, "margin", range(int(separations[-1]) // 2 + 1))
    render_scan_range(pipeline, "separation", separations)
    render_scan_range(pipeline, "states", range(1, 7))
