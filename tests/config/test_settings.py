import numpy as np
import pytest

import corecalc
from corecalc import Analysis, InputError
from corecalc.config.overrides import apply_options
from tests.helpers import get_example_path, make_mock, save_samples

TOML_HEADER = 'format = 1\n[data]\nfile = "samples.txt"\n'


@pytest.fixture
def run(tmp_path):
    save_samples(tmp_path, make_mock().draw(1))

    def fit_toml(text, encoding="utf-8", **options):
        (tmp_path / "a.toml").write_bytes(text.encode(encoding))
        return corecalc.fit(tmp_path / "a.toml", **options)

    return fit_toml


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TOML_HEADER + "svdcutt = 0.1", "Did you mean svdcut"),
        (TOML_HEADER + "[modle]", "Did you mean model"),
        (TOML_HEADER + "[[correlator]]\nwindo = [1, 2]", "Did you mean window"),
        (TOML_HEADER + "[data.layout]\nrow = 1", "Did you mean rows"),
        (TOML_HEADER + "[prior]\na = { normall = '0(1)' }", "Did you mean normal"),
        (TOML_HEADER + "[prior]\ndE = [{ lognorm = '1(1)' }]", "Did you mean lognormal"),
        (TOML_HEADER + "[prior]\nde = { normal = '0(1)' }", "no prior de"),
        (TOML_HEADER + "degree = 2", "belongs under"),
        (TOML_HEADER + 'covariance = "Sample"', "not one of 'auto', 'sample'"),
        (TOML_HEADER + "[[correlator]]\nwindow = [9, 3]", "must ascend"),
        (TOML_HEADER + "[[correlator]]\nwindow = [40, 45]", "run from 0 to 24 after folding"),
        (TOML_HEADER + "[[correlator]]\nperiod = 20", "beyond period"),
        (TOML_HEADER + "[[correlator]]\nkey = 'corelator'", "Did you mean correlator"),
        (TOML_HEADER + "[model]\nstates = 0", "model.states"),
        (TOML_HEADER + "[prior]\na = { normal = '1(0)' }", "width above zero"),
        (TOML_HEADER + "[prior]\na = { lognormal = '-1(1)' }", "centre must be above zero"),
        (TOML_HEADER + "[prior]\na = { normal = 'wide' }", "cannot be read"),
        (TOML_HEADER + "[prior]\na = { normal = '0(1)' }\nA = { normal = '0(1)' }", "both a and A"),
        (TOML_HEADER + "exclude = [201]", "only 200"),
        (TOML_HEADER + "[polynomial]\nx = [1, 2]", "x has 2 values"),
        (TOML_HEADER + "[average]\nexclude = ['2:5-42']", "Did you mean 2:5-24"),
        (TOML_HEADER + "svdcut = nan", "data.svdcut"),
        (TOML_HEADER + "[[correlator]]\nperiod = 50", "mirrors itself with period = 48"),
        (TOML_HEADER + "[[correlator]]\nperiod = -48", "mirrors itself with period = 48"),
        (TOML_HEADER + "bin = ", "line 4"),
        (TOML_HEADER.replace("1", "2"), "format = 2"),
        ("format = 1", "needs format = 1"),
    ],
)
def test_invalid_settings_raise_specific_error(run, text, message):
    with pytest.raises(InputError, match=message):
        run(text)


def test_crlf_and_bom_are_accepted(run):
    assert run(TOML_HEADER.replace("\n", "\r\n"), "utf-8-sig").value("E0") == run(TOML_HEADER).value("E0")


def test_option_overrides_analysis_file(run):
    analysis = run(TOML_HEADER + "[[correlator]]\nwindow = [2, 20]\n[model]\nstates = 2", states=3).analysis
    assert (analysis.model.states, analysis.correlator[0].window) == (3, (2, 20))


def test_priors_by_state_and_distribution(run):
    parameters = run(
        TOML_HEADER + '[prior]\na = [{ lognormal = "0.3(1)" }, { normal = ["0(1)", "0(2)"] }]', states=4
    ).problem.parameters
    assert parameters.is_log[:4].tolist() == [True, False, False, False]
    assert parameters.width[:4].tolist() == pytest.approx([1 / 3, 1, 2, 2])


def test_resolved_settings_round_trip_through_toml(run):
    analysis = run(TOML_HEADER).analysis
    assert Analysis.from_toml(analysis.to_toml().encode(), "a.toml") == analysis


def test_times_are_accepted_without_window(run):
    fit = run(TOML_HEADER + "[[correlator]]\ntimes = [4, 6, 8, 12, 16, 20]")
    assert fit.problem.points.time.tolist() == [20, 16, 12, 8, 6, 4]


@pytest.mark.parametrize(
    "options",
    [
        {"key": 3},
        {"window": 5},
        {"prior": "wide"},
        {"layout": ["rows"]},
        {"derived": {"x": 3}},
        {"target": np.nan},
        {"states": 2.5},
        {"seed": {"a": 1}},
    ],
    ids=str,
)
def test_type_error_names_the_keyword(options):
    with pytest.raises(InputError, match=next(iter(options))):
        corecalc.average(make_mock().draw(1), **options)


def test_table_rejects_non_boolean_levels():
    with pytest.raises(InputError, match="levels"):
        corecalc.table(make_mock().draw(1), levels="no")


def test_formula_option_preserves_formula_selection_of_spectrum():
    tables = {"correlator": [{"key": "x", "spectrum": "s"}], "spectrum": {"s": {"formula": "line"}}}
    analysis = apply_options(Analysis.from_dict(tables), {"formula": "line: a + b * t"})
    assert analysis.spectrum["s"].formula == "line"


def test_keywords_accept_ranges_and_numpy_types(run):
    analysis = run(
        TOML_HEADER, exclude=range(1, 4), window=np.array([3, 20]), states=np.int64(2), svdcut=np.float64(0.001)
    ).analysis
    assert (analysis.data.exclude, analysis.correlator[0].window, analysis.model.states) == ((1, 2, 3), (3, 20), 2)


@pytest.mark.parametrize("options", [{"bin": 2}, {"exclude": [1]}, {"resampled": "jackknife"}], ids=str)
def test_sample_options_are_rejected_for_means(options, tmp_path):
    samples = make_mock().draw(1)
    with pytest.raises(InputError, match="holds means"):
        corecalc.fit(
            save_samples(tmp_path, np.column_stack([np.arange(48), samples.mean(0), samples.std(0)])), **options
        )


def test_polynomial_average_rejects_window():
    with pytest.raises(InputError, match="xmax"):
        corecalc.average(
            Analysis.from_dict({"polynomial": {}, "data": {"file": str(get_example_path("toy"))}}), window=(2, 9)
        )


def test_size_limit_errors_state_the_limit():
    with pytest.raises(InputError, match="limit is 6,000"):
        corecalc.average(np.random.default_rng(0).random((8, 16_384)))
    matrix = {f"m[{i},{j}]": np.ones((8, 8)) for i in range(20) for j in range(20)}
    with pytest.raises(InputError, match="a matrix of 10 operators"):
        corecalc.average(matrix, key="m", levels=False)
    with pytest.raises(InputError, match="65 operators, and the limit is 64"):
        corecalc.average({f"m[{i},{j}]": np.ones((8, 8)) for i in range(65) for j in range(i + 1)}, key="m")
