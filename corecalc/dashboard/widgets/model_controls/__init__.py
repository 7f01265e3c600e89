"""The controls that depend on the model type, with one module per type."""

from collections.abc import Callable
from dataclasses import dataclass

from corecalc.analysis.pipeline import Pipeline
from corecalc.config import Analysis
from corecalc.dashboard.widgets.model_controls import formula, polynomial, three_point, two_point


@dataclass(frozen=True)
class ModelControls:
    """The functions of one model type. The sidebar's also receive the resolved settings."""

    render_window: Callable[[Pipeline, Analysis, str], None]
    render_model: Callable[[Pipeline, Analysis], None]
    reset_model: Callable[[Analysis], Analysis]
    render_ranges: Callable[[Pipeline], None]
    render_joint_keys: Callable[[Pipeline, list[str], str | None], None] = lambda *_: None
    render_channel: Callable[[Pipeline, int], None] = lambda *_: None
    render_priors: Callable[[Pipeline, Analysis], None] = lambda *_: None


_MODULES = {"correlator": two_point, "polynomial": polynomial, "three_point": three_point, "formula": formula}
# The Data page's controls that switch the model type.
MODEL_TYPE_CONTROLS = (polynomial.render_type_controls, three_point.render_type_controls, formula.render_type_controls)


def get_controls(pipeline: Pipeline) -> ModelControls:
    table = next((name for name in ("formula", "three_point") if getattr(pipeline.settings, name)), None)
    namespace = vars(_MODULES[table or pipeline.settings.model_table])
    return ModelControls(**{name: namespace[name] for name in ModelControls.__annotations__ if name in namespace})
