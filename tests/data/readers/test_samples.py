"""Sample assembly: source averaging, chain detection, weights, and parameters that distinguish correlators."""

import itertools

import numpy as np
import pytest

from corecalc.errors import InputError
from tests.data.readers.helpers import (
    assert_dataset_equal,
    encode_hdf5,
    encode_npy,
    encode_npz,
    encode_zip,
    format_rows,
    load_default_series,
    load_only_series,
    make_ensemble,
    read_content,
    read_contents,
    with_sources,
)

C = make_ensemble(10)
IDS = 200 + 10 * np.arange(10)
T = range(16)
S = with_sources(C, 12)
PAIRS = list(itertools.product(range(10), range(12)))
RANDOM_POSITIONS = np.array([np.random.default_rng(i).permutation(64)[:12] for i in range(10)])
WILSON_LOOPS = [
    make_ensemble(10, energy=0.3 + 0.05 * r, scale=0.8**r, noise=0.01, seed=r, periodic=False) for r in range(8)
]
LONG = make_ensemble(40)
WEIGHTS = np.random.default_rng(7).lognormal(0, 0.2, 40)
TIME_HEADER = [f"t{t}" for t in T]


def format_time_table(row):
    return format_rows(enumerate(row))


SOURCE_CASES = {
    "source, then trajectory": encode_zip({f"m.t{s:03}.{IDS[i]:06}": format_time_table(S[i, s]) for i, s in PAIRS}),
    "bare numbers": encode_zip({f"m_{IDS[i]}_{s}.dat": format_time_table(S[i, s]) for i, s in PAIRS}),
    "small numbers": encode_zip({f"m.{i + 1}.s{s}": format_time_table(S[i, s]) for i, s in PAIRS}),
    "random positions": encode_zip(
        {f"m.{IDS[i]}.x3t{RANDOM_POSITIONS[i, s]}": format_time_table(S[i, s]) for i, s in PAIRS}
    ),
    "rows of each file": encode_zip({f"m.{IDS[i]}": format_rows(S[i]) for i in range(10)}),
    "data sets of each file": encode_zip(
        {
            f"m.{IDS[i]}.h5": encode_hdf5({f"t{RANDOM_POSITIONS[i, s]}/pion": S[i, s] for s in range(12)})
            for i in range(10)
        }
    ),
    "groups": encode_hdf5({f"cfg_{IDS[i]}/src_{s}/pion": S[i, s] for i, s in PAIRS}),
    "rows of each group": encode_hdf5({f"cfg_{IDS[i]}/pion": S[i] for i in range(10)}),
    "named column": "cfg tsrc t C\n" + format_rows([i, 4 * s, t, S[i, s, t]] for i, s in PAIRS for t in T),
    "unnamed column": format_rows([IDS[i], s, t, S[i, s, t]] for i, s in PAIRS for t in T),
    "random column": format_rows([IDS[i], RANDOM_POSITIONS[i, s], *S[i, s]] for i, s in PAIRS),
    "columns of each file": encode_zip({f"m.{IDS[i]}": format_rows([t, *S[i, :, t]] for t in T) for i in range(10)}),
    "words": format_rows([f"cfg{IDS[i]}_t{s}", *S[i, s]] for i, s in PAIRS),
    "no column": format_rows([IDS[i], *S[i, s]] for i, s in PAIRS),
    "no column, ordered by source": format_rows([IDS[i], *S[i, s]] for s in range(12) for i in range(10)),
}


@pytest.mark.slow
@pytest.mark.parametrize("case", SOURCE_CASES)
def test_sources_are_averaged(case):
    series = load_default_series(read_content(SOURCE_CASES[case]))
    np.testing.assert_allclose(series.values, S.mean(axis=1), 1e-12)
    assert len(set(series.ids)) == 10
    assert "12 sources of each configuration averaged" in series.summary


def test_per_source_keys_are_preserved():
    np.testing.assert_array_equal(read_content(SOURCE_CASES["named column"]).load("tsrc=8").values, S[:, 2])


def test_average_tolerates_missing_source():
    files = {f"m.s{s}.{IDS[i]}": format_time_table(S[i, s]) for i, s in PAIRS[1:]}
    expected = [S[0, 1:].mean(axis=0), *S[1:].mean(axis=1)]
    np.testing.assert_allclose(load_default_series(read_contents(files)).values, expected, 1e-12)


def test_smearings_labeled_src_are_not_averaged():
    text = "cfg src t C\n" + format_rows(
        [i, s, t, S[i, s, t] * (1 + s / 20)] for i in range(10) for s in (0, 1) for t in T
    )
    assert list(read_content(text).shapes) == ["src=0", "src=1"]


def test_dissimilar_rows_of_configuration_become_keys():
    text = format_rows([IDS[i], *values[i]] for i in range(10) for values in (C, WILSON_LOOPS[5]))
    files = encode_zip({f"c.{IDS[i]}": format_rows([C[i], WILSON_LOOPS[5][i]]) for i in range(10)})
    for content in (text, files):
        assert_dataset_equal(read_content(content), {"block1": C, "block2": WILSON_LOOPS[5]})


def test_similar_ensembles_are_not_averaged_as_sources():
    ensembles = {f"pion_{i}": make_ensemble(seed=i) for i in range(5)}
    assert_dataset_equal(read_contents({name: format_rows(values) for name, values in ensembles.items()}), ensembles)


def test_multi_configuration_files_are_not_averaged():
    files = {
        f"job{j}": format_rows([["cfg", *TIME_HEADER], *([i, *LONG[i]] for i in range(4 * j, 4 * j + 4))])
        for j in range(10)
    }
    series = load_only_series(read_contents(files))
    np.testing.assert_array_equal(series.values, LONG)
    np.testing.assert_array_equal(series.ids, range(40))


@pytest.mark.parametrize("write", [format_rows, encode_npy])
def test_parameter_scan_files_are_not_stacked(write):
    ensembles = {f"k{13500 + 10 * j}": make_ensemble(energy=0.4 - j / 100, seed=j) for j in range(8)}
    assert_dataset_equal(read_contents({name: write(values) for name, values in ensembles.items()}), ensembles)


def test_job_number_is_not_a_chain():
    series = load_only_series(
        read_content(format_rows([["run", "cfg", *TIME_HEADER], *([7000 + 3 * i, i, *LONG[i]] for i in range(40))]))
    )
    np.testing.assert_array_equal(series.values, LONG)
    assert series.chains is None


def test_source_axis_is_averaged():
    dataset = read_content(encode_hdf5({"pion": with_sources(LONG, 4)}))
    assert dataset.default_key == "pion/mean"
    np.testing.assert_allclose(load_default_series(dataset).values, with_sources(LONG, 4).mean(axis=1), 1e-12)


def test_ambiguous_source_and_sample_labels_require_layout():
    text = format_rows([i, s, t, S[i, s, t]] for i, s in PAIRS for t in T)
    for content, setting in [(text, "sample_column"), (encode_npy(S), "sample_axis")]:
        with pytest.raises(InputError, match=f"could both.*layout {setting}"):
            read_content(content)
        np.testing.assert_allclose(
            load_default_series(read_content(content, **{setting: 1})).values, S.mean(axis=1), 1e-12
        )


def test_wilson_loops_are_not_pooled():
    def make_rows(i):
        return [[r + 1, t, WILSON_LOOPS[r][i, t]] for r in range(8) for t in T]

    expected = {f"R={r + 1}": WILSON_LOOPS[r] for r in range(8)}
    assert_dataset_equal(
        read_contents({f"{i}.csv": "R,T,W\n" + format_rows(make_rows(i), ",") for i in range(10)}), expected
    )
    assert_dataset_equal(
        read_content("cfg R T W\n" + format_rows([i, *row] for i in range(10) for row in make_rows(i))), expected
    )
    assert_dataset_equal(
        read_content("R T W\n" + format_rows(row for i in range(10) for row in make_rows(i))), expected
    )
    names = [(f"r{r + 1}/cfg{i}", WILSON_LOOPS[r][i]) for r in range(8) for i in range(10)]
    expected = {f"r{r + 1}": WILSON_LOOPS[r] for r in range(8)}
    assert_dataset_equal(read_content(encode_hdf5(dict(names))), expected)
    assert_dataset_equal(
        read_contents({name: format_time_table(row) for name, row in names}),
        {f"{k}/cfg": v for k, v in expected.items()},
    )


@pytest.mark.parametrize(
    "momenta",
    [
        [(p,) for p in range(-4, 5)],
        [(p,) for p in range(9)],
        list(itertools.product(range(3), repeat=3)),
        list(itertools.combinations_with_replacement(range(4), 3)),
    ],
    ids=["signed", "non-negative", "cube", "sorted"],
)
def test_momenta_of_one_configuration_are_not_samples(momenta):
    rows = [make_ensemble(1, energy=0.4 + np.dot(p, p) / 400, noise=0.001, seed=n)[0] for n, p in enumerate(momenta)]
    dataset = read_content(format_rows([*p, t, row[t]] for p, row in zip(momenta, rows) for t in T))
    assert list(dataset.shapes.values()) == [(1, 16)] * len(momenta)


def test_source_files_of_one_configuration_are_not_samples():
    with pytest.raises(InputError, match="correlators of one configuration"):
        read_contents({f"m.200.src{s}": format_time_table(S[0, s]) for s in range(12)})


SAMPLE_IDS = [(i // 20, 10 * (i % 20)) for i in range(40)]
INTERLEAVED_ORDER = sorted(range(40), key=lambda i: SAMPLE_IDS[i][::-1])
CHAIN_CASES = {
    "column": format_rows([["replica", "cfg", *TIME_HEADER], *([*SAMPLE_IDS[i], *LONG[i]] for i in INTERLEAVED_ORDER)]),
    "letters": "stream cfg t C\n"
    + format_rows(["ab"[i // 20], SAMPLE_IDS[i][1], t, LONG[i, t]] for i in INTERLEAVED_ORDER for t in T),
    "restarting ids": format_rows([SAMPLE_IDS[i][1], *LONG[i]] for i in range(40)),
    "file names": encode_zip({"a_r{}_n{}".format(*SAMPLE_IDS[i]): format_time_table(LONG[i]) for i in range(40)}),
    "directories": encode_zip(
        {f"stream_{'ab'[i // 20]}/c.{SAMPLE_IDS[i][1]}": format_time_table(LONG[i]) for i in range(40)}
    ),
    "one file per chain": encode_zip(
        {f"c_r{r}": format_rows([SAMPLE_IDS[i][1], *LONG[20 * r + i]] for i in range(20)) for r in (0, 1)}
    ),
    "array": encode_npz(pion=LONG, replica=np.array(SAMPLE_IDS)[:, 0], cfg=np.array(SAMPLE_IDS)[:, 1]),
}


@pytest.mark.parametrize("case", CHAIN_CASES)
def test_chains_are_detected(case):
    series = load_default_series(read_content(CHAIN_CASES[case]))
    np.testing.assert_array_equal(series.values, LONG)
    np.testing.assert_array_equal(np.transpose([series.chains, series.ids]), SAMPLE_IDS)


def test_chains_is_none_for_single_chain():
    assert load_only_series(read_contents({f"c.{IDS[i]}": format_time_table(C[i]) for i in range(10)})).chains is None


WEIGHT_CASES = {
    "wide": format_rows([["cfg", "weight", *TIME_HEADER], *([i, WEIGHTS[i], *LONG[i]] for i in range(40))], ","),
    "wide, last": format_rows([[*TIME_HEADER, "w"], *([*LONG[i], WEIGHTS[i]] for i in range(40))]),
    "long": "cfg t C rwf\n" + format_rows([i, t, LONG[i, t], WEIGHTS[i]] for i in range(40) for t in T),
    "array": encode_hdf5({"reweighting_factor": WEIGHTS, "mesons/pion": LONG}),
    "tag": format_rows(row for i in range(40) for row in (["weight", WEIGHTS[i]], ["pion", *LONG[i]])),
    "in each file": encode_zip({f"c.{i}.npz": encode_npz(weight=WEIGHTS[i : i + 1], pion=LONG[i]) for i in range(40)}),
}


@pytest.mark.parametrize("case", WEIGHT_CASES)
def test_weights_are_detected(case):
    series = load_only_series(read_content(WEIGHT_CASES[case]))
    np.testing.assert_array_equal(series.values, LONG)
    np.testing.assert_array_equal(series.weights, WEIGHTS)
    assert "weight" in series.summary
    unweighted = load_only_series(read_content(WEIGHT_CASES[case], weight_column=0))
    np.testing.assert_array_equal(unweighted.values, LONG)
    assert unweighted.weights is None


def test_weight_column_selects_weights():
    text = format_rows([["rw1", "rw2", *TIME_HEADER], *([1 / WEIGHTS[i], WEIGHTS[i], *LONG[i]] for i in range(40))])
    with pytest.raises(InputError, match="columns 1 and 2 could both be the weights"):
        read_content(text)
    for content in (text, format_rows([i, WEIGHTS[i], *LONG[i]] for i in range(40))):
        series = load_only_series(read_content(content, weight_column=2))
        np.testing.assert_array_equal(series.weights, WEIGHTS)
        np.testing.assert_array_equal(series.values, LONG)


def test_time_dependent_weights_are_rejected():
    with pytest.raises(InputError, match="change within a sample"):
        read_content("cfg t C weight\n" + format_rows([i, t, LONG[i, t], 1 / (1 + t)] for i in range(40) for t in T))
