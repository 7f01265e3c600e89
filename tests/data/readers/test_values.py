"""Extraction of the correlator from a file: complex parts, times, auxiliary data and the default key."""

import numpy as np
import pytest

from corecalc.data.readers import from_array
from corecalc.data.readers.default_key import MAX_EXAMINED_KEYS, select_default_key
from corecalc.errors import InputError
from tests.data.readers.helpers import (
    assert_dataset_equal,
    encode_hdf5,
    encode_npy,
    encode_zip,
    format_rows,
    load_default_series,
    load_only_series,
    make_ensemble,
    make_imaginary_noise,
    read_content,
)

C = make_ensemble()
IM = make_imaginary_noise(C)
T = range(16)
MEAN, COVARIANCE = C.mean(axis=0), np.cov(C.T) / 40
SDEV = np.sqrt(np.diag(COVARIANCE))
PLAQUETTE = 0.59 + 0.001 * np.random.default_rng(3).normal(size=40)

COMPLEX_WRITERS = {
    "halves of a row": lambda a, b: format_rows(np.hstack([a, b])),
    "stacked blocks": lambda a, b: format_rows([*a, *b]),
    "alternating rows": lambda a, b: format_rows(row for pair in zip(a, b) for row in pair),
    "sample columns": lambda a, b: format_rows([t, *a[:, t], *b[:, t]] for t in T),
    "blocks of times": lambda a, b: format_rows([t, row[t]] for row in [*a, *b] for t in T),
    "array": lambda a, b: encode_npy(np.hstack([a, b])),
    "complex array": lambda a, b: encode_npy(a + 1j * b),
    "one file per sample": lambda a, b: encode_zip({f"c.{i}": format_rows(zip(T, a[i], b[i])) for i in range(40)}),
}


@pytest.mark.parametrize("case", COMPLEX_WRITERS)
def test_real_and_imaginary_parts_are_detected(case):
    for parts in [(C, IM), (IM, C)]:
        series = load_only_series(read_content(COMPLEX_WRITERS[case](*parts)))
        np.testing.assert_array_equal([series.values, series.imaginary], [C, IM])
    assert "imaginary part, since" in series.summary
    np.testing.assert_array_equal(load_only_series(read_content(COMPLEX_WRITERS[case](IM, C), part="real")).values, IM)


@pytest.mark.parametrize("case", ["halves of a row", "sample columns"])
def test_layout_halves_pairs_two_nonzero_parts(case):
    series = load_only_series(read_content(COMPLEX_WRITERS[case](C, C / 2), columns="halves"))
    np.testing.assert_array_equal([series.values, series.imaginary], [C, C / 2])


@pytest.mark.parametrize("noise_onset", range(10, 20))
def test_noise_dominated_tail_is_not_an_imaginary_part(noise_onset):
    t = np.arange(32)
    noise = np.exp(-0.2 * t - 0.4 * noise_onset) * np.random.default_rng(noise_onset).normal(size=(100, 32))
    assert_dataset_equal(read_content(encode_npy(np.exp(-0.6 * t) + noise)), {"correlator": np.exp(-0.6 * t) + noise})


@pytest.mark.parametrize(
    ("write", "missing_times"),
    [
        (format_rows, [0, 1, 7, 15]),
        (encode_npy, [0, 1, 7, 15]),
        (lambda values: encode_hdf5({"a": values}), [15]),
        (lambda values: format_rows([t, row[t]] for row in values for t in T), [0, 7]),
        (lambda values: format_rows(values, ",").replace("nan", ""), [7]),
        (lambda values: encode_zip({f"c.{i}": format_rows(enumerate(row)) for i, row in enumerate(values)}), [0, 7]),
    ],
)
def test_all_nan_times_are_dropped(write, missing_times):
    values = C.copy()
    values[:, missing_times] = values[3, 4] = np.nan
    series = load_only_series(read_content(write(values)))
    np.testing.assert_array_equal(series.times, np.delete(T, missing_times))
    np.testing.assert_array_equal(series.values, np.delete(values, missing_times, axis=1))


@pytest.mark.parametrize(
    "format_row",
    [
        lambda i, row: f"pion {tuple(row)}",
        lambda i, row: f"({' '.join(map(str, row))})",
        lambda i, row: f"pion array({row})",
        lambda i, row: f"pion [{', '.join(f'np.float64({x})' for x in row)}]",
        lambda i, row: f"{i}|{' '.join(map(str, row))}",
        lambda i, row: f"{i} | {' '.join(map(str, row))}",
        lambda i, row: f"{i}:{','.join(map(str, row))}",
        lambda i, row: f"pion|{' '.join(map(str, row))}",
    ],
)
def test_first_value_is_parsed_after_label_or_bracket(format_row):
    text = "\n".join(format_row(i, row) for i, row in enumerate(C.tolist()))
    np.testing.assert_array_equal(load_only_series(read_content(text)).values, C)


def test_value_after_unknown_separator_is_rejected():
    with pytest.raises(InputError, match=r'line 1 has "0>0.*in column 1'):
        read_content("".join(f"{i}>" + format_rows([row]) for i, row in enumerate(C)))


@pytest.mark.parametrize("footer", ["0.2102\n0.0004\nchi2=0.61\n", "\n0.21\n", "E0 0.4012 0.0016\n", "3600\n"])
def test_footer_is_ignored(footer):
    assert_dataset_equal(read_content(format_rows(C) + footer), {"correlator": C})
    for text in (format_rows(zip(T, MEAN, SDEV)), f"{MEAN.tolist()}\n{SDEV.tolist()}\n"):
        series = load_only_series(read_content(text + footer))
        np.testing.assert_array_equal([*series.values, series.errors], [MEAN, SDEV])


@pytest.mark.parametrize("value_count", [1, 2, 5])
def test_truncated_last_line_is_not_a_footer(value_count):
    with pytest.raises(InputError, match=f"line 40 has {value_count} value"):
        read_content(format_rows([*C[:-1], C[-1, :value_count]]))


@pytest.mark.parametrize("write", [format_rows, encode_npy])
def test_orientation_of_short_slowly_decaying_data_is_detected(write):
    values = np.exp(-0.02 * np.arange(4)) * (1 + 0.02 * np.random.default_rng(0).normal(size=(100, 4)))
    assert_dataset_equal(read_content(write(values.T)), {"correlator": values})
    with pytest.raises(InputError, match="Set layout"):
        read_content(write(values.T[:3]))


@pytest.mark.parametrize("scale", [1e-6, 1, 1.5, 1e3])
def test_unlabeled_plaquette_column_is_dropped(scale):
    for columns in ([PLAQUETTE, scale * C], [scale * C, PLAQUETTE]):
        assert_dataset_equal(read_content(format_rows(np.column_stack(columns))), {"correlator": scale * C})


def test_ambiguous_plaquette_column_requires_layout():
    values = np.column_stack([PLAQUETTE, 1e3 * C[:, :9]])
    with pytest.raises(InputError, match=r"skip_columns = \[1\] for a plaquette, or time_column = 0"):
        read_content(format_rows(values))
    assert_dataset_equal(read_content(format_rows(values), time_column=0), {"correlator": values})
    assert_dataset_equal(read_content(format_rows(values), skip_columns=(1,)), {"correlator": values[:, 1:]})


@pytest.mark.parametrize(
    "text",
    [
        format_rows(zip(T, MEAN, SDEV)) + format_rows([i, j, COVARIANCE[i, j]] for i in T for j in T),
        format_rows(zip(T, MEAN, SDEV))
        + "# i j cov\n"
        + format_rows([i, j, COVARIANCE[i, j]] for i in T for j in T if j <= i),
        format_rows(zip(T, MEAN)) + "\n" + format_rows([i, j, COVARIANCE[i, j]] for i in T for j in T),
        format_rows(zip(T, MEAN, SDEV)) + "\n" + format_rows(COVARIANCE),
        format_rows(zip(T, MEAN, SDEV)) + "\n" + format_rows(np.corrcoef(C.T)),
    ],
    ids=["elements", "triangle", "no errors", "matrix", "correlations"],
)
def test_appended_covariance_is_read(text):
    series = load_only_series(read_content(text))
    np.testing.assert_array_equal(series.values, [MEAN])
    np.testing.assert_allclose(series.errors, COVARIANCE, 1e-12)


@pytest.mark.parametrize("scale", [1e-5, 1, 1e4])
def test_default_key_skips_effective_mass(scale):
    mass = np.log(MEAN / np.roll(MEAN, -1))
    series = load_default_series(read_content(format_rows(zip(T, mass, [3e-4] * 16, scale * MEAN, scale * SDEV))))
    np.testing.assert_array_equal([*series.values, series.errors], [scale * MEAN, scale * SDEV])


@pytest.mark.parametrize(
    "other",
    [
        np.log(C / np.roll(C, -1, axis=1)),
        np.outer(PLAQUETTE, np.ones(20)),
        np.outer(PLAQUETTE, np.arange(16) == 0),
        IM,
        np.outer(PLAQUETTE, np.arange(1, 40)),
    ],
    ids=["mass", "constant", "source norm", "noise", "flow"],
)
def test_default_key_skips_non_correlator_values(other):
    assert from_array({"a": other, "b": C, "c": 2 * C}).default_key == "b"


@pytest.mark.parametrize("name", ["plaq", "pion/m_eff", "source_norm", "prop/source_corr"])
def test_default_key_skips_auxiliary_names(name):
    assert from_array({name: C, "pion": C}).default_key == "pion"


def test_default_key_skips_scalar_tag():
    dataset = read_content(format_rows(row for i in range(40) for row in (["P", PLAQUETTE[i]], ["pion", *C[i]])))
    assert dataset.default_key == "pion"


def test_default_key_search_limits_loaded_keys():
    noise, loaded_keys = load_only_series(from_array(IM)), []
    shapes = {f"k{i}": IM.shape for i in range(5000)}
    assert select_default_key(shapes, lambda key: loaded_keys.append(key) or noise) == "k0"
    assert len(loaded_keys) == MAX_EXAMINED_KEYS
