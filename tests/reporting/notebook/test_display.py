import json
import sys
from xml.etree import ElementTree

import nbformat
import plotly.graph_objects as go
import pytest
from nbclient import NotebookClient

import corecalc
from corecalc import InputError
from corecalc.runtime.paths import SITE_DIRECTORY
from tests.helpers import get_example_path, make_mock
from tests.reporting.notebook.correlated_pair import FIT_OPTIONS, draw_pair

FAST_OPTIONS = {"replicas": 100, "ess": 100, "max_steps": 300_000, "mocks": 20}
API_CALLS = {
    "fit": lambda: corecalc.fit(get_example_path("pion")),
    "average": lambda: corecalc.average(get_example_path("staggered")),
    "jackknife": lambda: corecalc.average(get_example_path("pion"), resample="jackknife", **FIT_OPTIONS),
    "matrix": lambda: corecalc.average(get_example_path("matrix"), key="matrix"),
    "bootstrap": lambda: corecalc.bootstrap(get_example_path("pion"), **FAST_OPTIONS),
    "sample": lambda: corecalc.sample(get_example_path("nucleon"), **FAST_OPTIONS),
    "check": lambda: corecalc.check(get_example_path("pion"), **FAST_OPTIONS, **FIT_OPTIONS),
    "spectra": lambda: corecalc.average(draw_pair(), spectrum={"l": "light", "h": "heavy"}),
    "spectra's draws": lambda: corecalc.bootstrap(draw_pair(), spectrum={"l": "light", "h": "heavy"}, **FAST_OPTIONS),
}


def parse_html_cells(result):
    return [cell.text for cell in ElementTree.fromstring(result._repr_html_().replace("<br>", " ")).iter("td")]


@pytest.mark.slow
@pytest.mark.parametrize("call", API_CALLS)
def test_results_provide_plotly_figures_and_html_table(call):
    result = API_CALLS[call]()
    assert result.plot() == result.plot(result.figures[0])
    for name in result.figures:
        figure = result.plot(name)
        assert isinstance(figure, go.Figure)
        assert any(trace.x is not None and len(trace.x) for trace in figure.data), name
        assert "currentColor" not in figure.to_json()
    assert ("pass" if call == "check" else result.text(result.headline)) in parse_html_cells(result)


def test_plot_shows_requested_quantity():
    average = corecalc.average(get_example_path("pion"))
    assert "<sub>1</sub>" in average.plot("window", of="E1").layout.yaxis.title.text
    with pytest.raises(InputError, match="It has overview, correlator, weights"):
        average.plot("traces")
    with pytest.raises(InputError, match="no quantity E9"):
        average.plot("window", of="E9")


def test_keys_are_escaped_in_html():
    key = "<b>&x</b>"
    data = {key: make_mock().draw(1)}
    assert key in parse_html_cells(corecalc.inspect(data))
    assert key in parse_html_cells(corecalc.table(data))
    assert "&lt;b&gt;&amp;x" in corecalc.fit(data)._repr_html_()


@pytest.mark.slow
def test_example_notebook_runs(tmp_path, monkeypatch):
    # The kernel must be this interpreter with this checkout, whatever other kernels are installed.
    (kernel := tmp_path / "kernels/test").mkdir(parents=True)
    argv = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
    spec = {"argv": argv, "display_name": "test", "language": "python", "env": {"PYTHONPATH": str(SITE_DIRECTORY)}}
    (kernel / "kernel.json").write_text(json.dumps(spec))
    monkeypatch.setenv("JUPYTER_PATH", str(tmp_path))
    notebook = nbformat.read(SITE_DIRECTORY / "docs/example.ipynb", 4)
    NotebookClient(notebook, timeout=300, kernel_name="test", resources={"metadata": {"path": tmp_path}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    mime_types = {mime_type for output in outputs for mime_type in output.get("data", ())}
    assert {"text/html", "application/vnd.plotly.v1+json"} <= mime_types
    stdout = "".join(output.get("text", "") for output in outputs)
    assert "splitting:" in stdout
    assert "Partial % Errors" in stdout


@pytest.mark.parametrize(("name", "folded"), [("pion", True), ("nucleon", False)])
def test_str_of_inspection_and_table_matches_cli(name, folded):
    text = str(corecalc.inspect(get_example_path(name)))
    assert text.startswith(f"{name}.dat: 1 correlator")
    assert ("folded" in text) == folded
    assert str(corecalc.table(get_example_path(name))).startswith("1 of 1 row")
