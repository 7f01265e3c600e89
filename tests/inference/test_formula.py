"""User-defined formulas, point tables and combinations of correlators."""

from itertools import product

import gvar
import numpy as np
import pytest

import corecalc
from corecalc import InputError
from corecalc.analysis.opening import open_pipeline
from corecalc.config import expressions
from corecalc.dashboard.state import spectrum_rows
from corecalc.dashboard.state.workspace import Workspace, open_example
from corecalc.data.readers import collect_files, points
from corecalc.inference.kernels.interpreter import OPCODES
from corecalc.inference.models.priors import Prior
from corecalc.reporting.views import dispersion
from corecalc.runtime import gvars
from corecalc.synthetic import CONTINUUM_MOCK, MESON_MOCKS, draw_correlated_channels
from tests.helpers import compute_pull, get_example_path, get_warning_codes, make_mock
from tests.mocks import ContinuumCase, compute_coverage

X = np.linspace(0.1, 0.9, 9)
LINE = {"x": X, "y": 1 + 2 * X + 0.01 * np.random.default_rng(0).standard_normal(9), "error": 0.01 + 0 * X}
COLUMNS = {"y": "y", "sdev": "error"}


@pytest.mark.parametrize(
    "text",
    [
        *(f"a * {name}({name == 'arccosh':d} + b * x)" for name in OPCODES[4:]),
        "-a / (b - x)**-3 + (x - 0.1)**b - (a * x)**2.5 + a**b * (-1)**(0 * x) + pi",
        "b + 0 * a",
    ],
)
def test_interpreter_matches_numpy(text):
    prior = {"a": {"lognormal": "1.3(5)"}, "b": {"normal": "0.55(10)"}}
    problem = open_pipeline(LINE, {"points": COLUMNS, "formula": text, "prior": prior}).fit.problem
    x, times = problem.parameters.centre, X[problem.points.columns]

    def evaluate_with_numpy(x):
        namespace = dict(zip(problem.parameters.names, problem.parameters.to_natural(x)))
        return expressions.evaluate_arithmetic(expressions.parse_expression(text), namespace | {"x": times}) + 0 * times

    (value,), (jacobian,) = problem.evaluate_model(x)
    np.testing.assert_allclose(value, evaluate_with_numpy(x), rtol=1e-12)
    derivatives = [(evaluate_with_numpy(x + step) - evaluate_with_numpy(x - step)) / 2e-6 for step in 1e-6 * np.eye(2)]
    np.testing.assert_allclose(jacobian, derivatives, rtol=1e-6, atol=1e-8)


def test_two_state_formula_matches_builtin_model():
    samples, common = make_mock("toy").draw(1), {"window": (3, 25), "ess": 20_000}
    amplitude, gaps = {"lognormal": "2(2)"}, ["0.8(3)", "0.4(3)"]
    builtin = {"states": 2, "prior": {"a": amplitude, "dE": {"lognormal": gaps}}}
    custom = {
        "formula": "a0**2 * exp(-E0 * t) + a1**2 * exp(-(E0 + gap) * t)",
        "prior": {"a0": amplitude, "a1": amplitude, "E0": {"lognormal": gaps[0]}, "gap": {"lognormal": gaps[1]}},
        "derived": {"E1": "E0 + gap"},
    }
    for method, tolerance in ((corecalc.fit, 0.002), (corecalc.sample, 0.05)):
        actual, expected = method(samples, **common, **custom), method(samples, **common, **builtin)
        for name in expected.names:
            assert compute_pull(actual, name, expected.value(name)[0]) < tolerance
            assert actual.value(name)[1] == pytest.approx(expected.value(name)[1], rel=tolerance)


def test_sampler_converges_for_even_parameter():
    chains = corecalc.sample(make_mock().draw(1), formula="A * cosh(E * (t - 24))", window=(12, 24), max_steps=400_000)
    assert chains.converged
    assert chains.headline == "E"
    assert compute_pull(chains, "E", 0.18) < 3


@pytest.mark.slow
def test_continuum_average_coverage():
    coverage_68, coverage_95 = compute_coverage([ContinuumCase("Continuum limit").run_mock(seed) for seed in range(60)])
    assert 0.58 <= coverage_68 <= 0.86
    assert coverage_95 >= 0.88


def test_excluded_points_penalize_formula_weight():
    result = corecalc.average(LINE, points=COLUMNS, formula=["all: a + b * x", "few: a + b * x where 0.25 < x < 2"])
    full, subset = result.models
    assert (full["formula"], subset["dof"]) == ("all", 7)
    assert 2 * np.log(full["weight"] / subset["weight"]) == pytest.approx(subset["chi2"] + 4 - full["chi2"])


def test_gvar_correlations_are_preserved():
    shared = gvar.gvar(0, 0.05)
    y = gvar.gvar(LINE["y"], LINE["error"]) + shared
    correlated = corecalc.fit({"x": X, "y": y}, points={"y": "y"}, formula="a + b * x").params
    independent = corecalc.fit(LINE, points=COLUMNS, formula="a + b * x").params
    assert correlated["b"].sdev == pytest.approx(independent["b"].sdev, rel=1e-3)
    assert (correlated["a"] - shared).sdev == pytest.approx(independent["a"].sdev, rel=0.01)


def test_variable_errors_match_effective_variance():
    result = corecalc.fit(LINE | {"x": [f"{x:.2f}(2)" for x in X]}, points=COLUMNS, formula="a + b * x")
    effective = corecalc.fit(LINE | {"error": np.hypot(LINE["error"], 0.04)}, points=COLUMNS, formula="a + b * x")
    assert result.value("b") == pytest.approx(effective.value("b"), rel=0.01)


@pytest.mark.parametrize(
    "text",
    [
        "name,x,y\na,0.5,2.0(1)\nb,1,3.0(1)\nc,2,5.0(1)\n",
        "\ufeffx;y\r\n0,5;2,0(1)\r\n1;3,0(1)\r\n2;5,0(1)\r\n;\r\n",
        "# a remark\n# x  y\n0.5   2.0(1)\n1  3.0±0.1\n\n2 5.0(1)",
    ],
)
def test_point_table_formats_are_parsed(text, tmp_path):
    (tmp_path / "points.txt").write_bytes(text.encode())
    result = corecalc.fit(tmp_path / "points.txt", points={"y": "y"}, formula="a + b * x")
    assert result.value("b") == pytest.approx((2, 0.1 / np.sqrt(7 / 6)), rel=1e-3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"formula": "a + b * (x"}, "not arithmetic: '\\(' was never closed"),
        ({"formula": "a * epx(x)"}, "epx is no function"),
        ({"formula": "__import__('os').getcwd()"}, "not arithmetic"),
        ({"formula": "a * b * x + c"}, "cannot tell a and b apart"),
        ({"formula": "a + b * log(x - 0.1)"}, "not finite at x = 0.1"),
        ({"formula": "a + b * x where z < 1"}, "unknown name z"),
        ({"formula": "a + b * x where x > 5"}, "No point has"),
        ({"formula": "+".join("a" * 400)}, "longer than"),
        ({"formula": "2 * x"}, "has 0 parameters"),
        ({"formula": ["a * x", "b"]}, "share no parameter"),
        ({"formula": "a + b * x", "predict": {"end": {"z": 1}}}, "sets z, no variable"),
        ({"formula": "a + b * x", "prior": {"c": {"normal": "0(1)"}}}, "no prior c"),
        ({"formula": "a", "points": {"y": "y"}}, "an error above zero"),
        ({"formula": "a", "points": {"y": "z"}}, "no column z"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_invalid_formula_options_raise_input_error(options, message):
    with pytest.raises(InputError, match=message):
        corecalc.fit(LINE, **({"points": COLUMNS} | options))


def test_misspelled_variable_gets_suggestion():
    with pytest.raises(InputError, match="Is mpii meant to be mpi"):
        corecalc.fit(CONTINUUM_MOCK.draw(1), points={"y": "f", "sdev": "error"}, formula="f0 + c * mpii**2")


def test_prediction_requires_all_variables():
    with pytest.raises(InputError, match="needs a value for mpi"):
        corecalc.fit(CONTINUUM_MOCK.draw(1), **(CONTINUUM_MOCK.analysis | {"predict": {"limit": {"a": 0}}}))


def test_degenerate_parameters_with_priors_warn():
    prior = {"a": {"normal": "1.0(1)"}}
    assert "degenerate" in get_warning_codes(corecalc.fit(LINE, points=COLUMNS, formula="a * b * x + c", prior=prior))


def test_combination_uses_means_of_included_samples():
    data = draw_correlated_channels({key: MESON_MOCKS[key] for key in ("vector", "scalar")}, 1)
    options = {"combine": {"r": '"scalar"(t+1) / "vector"'}, "exclude": [3], "bin": 1, "formula": "c"}
    ensemble = open_pipeline(data, options).setup.ensemble
    means = gvar.dataset.avg_data({key: np.delete(samples, 2, axis=0) for key, samples in data.items()})
    expected = means["scalar"][1:] / means["vector"][:-1]
    np.testing.assert_allclose(ensemble.mean, gvar.mean(expected), rtol=1e-12)
    np.testing.assert_allclose(ensemble.covariance * 118 / 119, gvar.evalcov(expected), rtol=1e-6)


def test_combination_is_computed_before_folding():
    result = corecalc.average({"C": make_mock().draw(1)}, combine={"slope": '"C"(t-1) - "C"(t+1)'})
    assert result.analysis.correlator[0].period == -48
    assert compute_pull(result, "E0", 0.18) < 3


def test_plateau_average_scans_tmin_and_tmax():
    result = corecalc.average({"C": make_mock("upsilon").draw(1)}, combine={"m": 'log("C" / "C"(t+1))'}, formula="m")
    assert min(len({model[end] for model in result.models}) for end in ("tmin", "tmax")) > 5
    assert compute_pull(result, "m", 0.3) < 3


def test_dispersion_relation_is_fitted_from_momenta(tmp_path):
    momenta = {"p000": 0, "p001": 1, "p0-11": 2, "p111": 3}
    towers = {f"pion_{p}": (np.sqrt(0.09 + 0.04 * n), 0.9, 1.4, 1.9, 2.6) for p, n in momenta.items()}
    np.savez(
        tmp_path / "pion.npz",
        **draw_correlated_channels({key: make_mock("upsilon", energies=e) for key, e in towers.items()}, 1),
    )
    workspace = open_example().load_files(collect_files(tmp_path / "pion.npz"))
    file = dispersion.build_points_file(workspace.pipeline.dataset, spectrum_rows.list_entries(workspace, []), None)
    pipeline = Workspace.from_analysis(dispersion.DISPERSION_ANALYSIS, points.from_files([file])).pipeline
    assert compute_pull(pipeline.average, "rest", 0.3) < 3
    assert compute_pull(pipeline.average, "k", 0.04) < 3
    covariance = pipeline.setup.ensemble.covariance
    assert covariance[0, 1] > 0.5 * np.prod(np.diag(covariance)[:2]) ** 0.5


def test_linear_fit_of_four_independent_points(tmp_path):
    (file := tmp_path / "line.csv").write_text("x,y,error\n1,3.02,0.1\n2,4.97,0.1\n3,7.03,0.1\n4,8.99,0.1\n")
    analysis = corecalc.Analysis.from_dict({"data": {"file": str(file)}, "polynomial": {"degree": 1, "scale": 1}})
    assert corecalc.fit(analysis).value("c1")[1] == pytest.approx(0.1 / np.sqrt(5), rel=0.01)
    assert compute_pull(corecalc.average(analysis), "c1", 2) < 1


def test_automatic_priors_use_parenthesis_notation():
    priors = corecalc.average(get_example_path("continuum"), **CONTINUUM_MOCK.analysis).analysis.prior
    texts = [text for prior in priors.values() for text in prior.texts]
    assert not any("+-" in text for text in [*texts, Prior.from_scale(400).text, Prior.from_scale(1e-7).text])
    for mean, sdev in product(("0", "95.07", "-1.234e-07", "1.2e+09"), ("1.2e+03", "3.1e-07", "0.5", "4e+12")):
        assert gvars.parse_gvar(gvars.format_full_precision(mean, sdev)) == pytest.approx(
            (float(mean), float(sdev)), rel=1e-12, abs=0
        )
