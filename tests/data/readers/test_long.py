"""Long text tables, in which a row belongs to one time."""

import numpy as np
import pytest

from corecalc.errors import InputError
from tests.data.readers.helpers import (
    assert_dataset_equal,
    format_rows,
    load_only_series,
    make_ensemble,
    make_imaginary_noise,
    read_content,
)

C = make_ensemble()
HEAVY = make_ensemble(energy=0.9, seed=2)
IM = make_imaginary_noise(C)
IDS = 1000 + 20 * np.arange(len(C))
T = range(16)
SOURCES = np.random.default_rng(0).integers(16, size=40)
MEAN, SDEV = C.mean(axis=0), C.std(axis=0) / 6


def make_rows(make_row):
    return [make_row(i, t) for i in range(40) for t in T]


def format_blocks(make_title, make_row=lambda i, t: [t, C[i, t]]):
    return "".join(make_title(i) + format_rows(make_row(i, t) for t in T) for i in range(40))


TRIPLES = make_rows(lambda i, t: [IDS[i], t, C[i, t]])
EQUIVALENT_TEXTS = {
    "sample, time, value": format_rows(TRIPLES),
    "sorted by time": format_rows(sorted(TRIPLES, key=lambda row: row[1])),
    "shuffled": format_rows(TRIPLES[i] for i in np.random.default_rng(0).permutation(640)),
    "value first": format_rows(row[::-1] for row in TRIPLES),
    "row counter": format_rows([["", "cfg", "t", "C"], *([n, *row] for n, row in enumerate(TRIPLES))], ","),
    "row counter, no header": format_rows([n, *row[1:]] for n, row in enumerate(TRIPLES)),
    "all as floats": format_rows(np.array(TRIPLES)),
    "source": format_rows(make_rows(lambda i, t: [IDS[i], SOURCES[i], t, C[i, t]])),
    "source, no sample": format_rows(make_rows(lambda i, t: [SOURCES[i], t, C[i, t]])),
    "absolute time too": format_rows(make_rows(lambda i, t: [IDS[i], (t + SOURCES[i]) % 16, t, C[i, t]])),
    "mass": format_rows(make_rows(lambda i, t: [0.0125, t, C[i, t], IM[i, t]])),
    "counts as wide as the rows": "40 16 1\n" + format_rows(make_rows(lambda i, t: [t, C[i, t], IM[i, t]])),
    "complex cells": format_rows(make_rows(lambda i, t: [t, f"({C[i, t]},{IM[i, t]})"])),
    "time in fm": format_rows(make_rows(lambda i, t: [0.09 * t, C[i, t]])),
    "empty lines": format_blocks(lambda i: "\n"),
    "comment titles": format_blocks(lambda i: f"# configuration {IDS[i]}, plaquette {HEAVY[i, 0]}\n"),
    "plain titles": format_blocks(lambda i: f"cfg {IDS[i]}\n"),
    "number titles": format_blocks(lambda i: f"{IDS[i]}\n"),
    "repeated header": format_blocks(lambda i: "t C\n"),
    "no time, empty lines": format_blocks(lambda i: "\n", lambda i, t: [C[i, t]]),
    "no time, titles": format_blocks(lambda i: f"# {IDS[i]}\n", lambda i, t: [C[i, t], IM[i, t]]),
    "no time, sample": format_rows(make_rows(lambda i, t: [IDS[i], C[i, t]])),
    "one column": format_rows(make_rows(lambda i, t: [C[i, t]])),
    "two columns": format_rows(make_rows(lambda i, t: [C[i, t], IM[i, t]])),
    "sample columns": format_rows([t, *C[:, t]] for t in T),
    "sample columns, ids": format_rows([["t", *IDS], *([t, *C[:, t]] for t in T)], ","),
    "sample columns, words": format_rows([["", *(f"cfg{i}" for i in IDS)], *([f"t={t}", *C[:, t]] for t in T)], ","),
    "sample columns, mean": format_rows([["t", *IDS, "mean"], *([t, *C[:, t], MEAN[t]] for t in T)], ","),
    "complex sample columns": format_rows([t, *np.stack([C[:, t], IM[:, t]], axis=1).ravel()] for t in T),
}


@pytest.mark.parametrize("case", EQUIVALENT_TEXTS)
def test_long_format_variants_give_equal_samples(case):
    assert_dataset_equal(read_content(EQUIVALENT_TEXTS[case]), {"correlator": C})


def test_times_ids_and_imaginary_parts_are_read():
    series = load_only_series(read_content(format_rows(make_rows(lambda i, t: [i, IDS[i], t + 3, C[i, t], IM[i, t]]))))
    np.testing.assert_array_equal(series.times, range(3, 19))
    np.testing.assert_array_equal(series.ids, IDS)
    np.testing.assert_array_equal(series.imaginary, IM)
    assert "column 3 is time" in series.summary


def test_fortran_exponents_are_parsed():
    series = load_only_series(read_content("0 1.5D+00\n1 .25d-01\n2 1.25-101\n"))
    np.testing.assert_array_equal(series.values, [[1.5, 0.025, 1.25e-101]])


def test_channel_columns_split_keys():
    channels = [(0, "pion", C), (1, "kaon", HEAVY)]
    table = [(IDS[i], p, tag, t, values[i, t]) for i in range(40) for p, tag, values in channels for t in T]
    assert_dataset_equal(
        read_content(format_rows((i, p, t, x) for i, p, _, t, x in table)), {"col2=0": C, "col2=1": HEAVY}
    )
    assert_dataset_equal(
        read_content(format_rows((tag, t, x) for _, _, tag, t, x in table)), {"pion": C, "kaon": HEAVY}
    )
    text = "cfg px py t re\n" + format_rows((i, p, 0, t, x) for i, p, _, t, x in table)
    assert_dataset_equal(read_content(text), {"px=0": C, "px=1": HEAVY})
    text = "t,pion,kaon\n" + format_rows(make_rows(lambda i, t: [t, C[i, t], HEAVY[i, t]]), ",")
    assert_dataset_equal(read_content(text), {"pion": C, "kaon": HEAVY})


def test_channels_may_outnumber_samples():
    values = [make_ensemble(6, energy=0.3 + 0.1 * p, scale=1 / (1 + p), seed=p) for p in range(9)]
    text = format_rows([i, p, t, values[p][i, t]] for i in range(6) for p in range(9) for t in T)
    assert_dataset_equal(read_content(text), {f"col2={p}": values[p] for p in range(9)})


def test_milc_blocks_are_read():
    text = "".join(
        f'---\nJobID:  {7000 + i}\ndate:  "Mon Jan {i % 28} 2020"\nlattice_size:  8,8,8,16\n...\n'
        + "".join(
            f"---\ncorrelator:  {name}\nmomentum:  p000\ncorrelator_key:  {name}_p000\n...\n"
            + format_rows(([t, values[i, t], IM[i, t]] for t in T), "\t")
            for name, values in [("PION_5", C), ("RHO_i", HEAVY)]
        )
        for i in range(40)
    )
    assert_dataset_equal(read_content(text), {"PION_5": C, "RHO_i": HEAVY})


def test_forward_and_backward_halves_are_unfolded():
    text = format_rows([1, 1, t, C[i, t], C[i, -t] if 0 < t < 8 else 0.0] for i in range(40) for t in range(9))
    assert_dataset_equal(read_content(text), {"correlator": C})


def test_imaginary_part_with_zero_endpoints_is_not_unfolded():
    text = format_rows([t, C[i, t], IM[i, t] if 0 < t < 8 else 0.0] for i in range(40) for t in range(9))
    assert_dataset_equal(read_content(text), {"correlator": C[:, :9]})


@pytest.mark.parametrize(
    "make_row",
    [
        lambda t: [t, MEAN[t], SDEV[t]],
        lambda t: [MEAN[t], SDEV[t]],
        lambda t: [t, f"{MEAN[t]} +/- {SDEV[t]}"],
        lambda t: [t, MEAN[t], SDEV[t], 40],
    ],
)
def test_error_column_is_detected(make_row):
    series = load_only_series(read_content(format_rows(map(make_row, T))))
    np.testing.assert_array_equal(series.values, [MEAN])
    np.testing.assert_array_equal(series.errors, SDEV)


def test_covariance_columns_are_detected():
    series = load_only_series(read_content(format_rows([t, MEAN[t], *np.cov(C.T)[t]] for t in T)))
    np.testing.assert_array_equal(series.values, [MEAN])
    np.testing.assert_array_equal(series.errors, np.cov(C.T))


def test_single_configuration_is_not_read_as_means():
    series = load_only_series(read_content(format_rows([t, C[0, t], IM[0, t]] for t in T)))
    assert series.errors is None
    np.testing.assert_array_equal(series.imaginary, IM[:1])


def test_missing_row_of_numbered_sample_becomes_nan():
    expected = C.copy()
    expected[1, 4] = np.nan
    assert_dataset_equal(read_content(format_rows(TRIPLES[:20] + TRIPLES[21:])), {"correlator": expected})


@pytest.mark.parametrize(("missing_row", "line"), [(20, 21), (639, 639)])
def test_missing_row_of_unnumbered_sample_is_rejected(missing_row, line):
    with pytest.raises(InputError, match=f"break off at line {line}"):
        read_content(format_rows(row[1:] for n, row in enumerate(TRIPLES) if n != missing_row))


@pytest.mark.parametrize("line", ["1020 4 oops", "1020 4", "1020 nan 0.5", "x 4 0.5"])
def test_malformed_line_error_reports_line(line):
    with pytest.raises(InputError, match="line 21 has"):
        read_content(format_rows(TRIPLES[:20]) + line + "\n" + format_rows(TRIPLES[21:]))


def test_ambiguous_time_column_requires_layout():
    text = format_rows([a, b, C[i, a] * C[i, b]] for i in range(3) for a in T for b in T)
    with pytest.raises(InputError, match="layout time_column"):
        read_content(text)
    assert len(read_content(text, time_column=2, channel_columns=(1,)).shapes) == 16


def test_layout_overrides_long_detection():
    text = format_rows(make_rows(lambda i, t: [i % 2, t, C[i, t], IM[i, t]]))
    assert_dataset_equal(read_content(text), {"col1=0": C[::2], "col1=1": C[1::2]})
    assert_dataset_equal(read_content(text, skip_columns=(1,)), {"correlator": C})
    assert_dataset_equal(read_content(text, channel_columns=()), {"correlator": C})
    assert_dataset_equal(read_content(text, skip_columns=(1,), imaginary_column=0), {"col3": C, "col4": IM})
    assert_dataset_equal(read_content(text, skip_columns=(1,), value_columns=(4,)), {"correlator": IM})
    assert_dataset_equal(read_content(text, skip_columns=(1,), part="imaginary"), {"correlator": IM})
    assert_dataset_equal(
        read_content(EQUIVALENT_TEXTS["one column"], times_per_sample=32), {"correlator": C.reshape(20, 32)}
    )
    assert len(read_content(EQUIVALENT_TEXTS["sample, time, value"], sample_column=0).shapes) == 40
    large = load_only_series(read_content(format_rows([t, MEAN[t], 2 * MEAN[t]] for t in T), error_column=3))
    np.testing.assert_array_equal(large.errors, 2 * MEAN)


def test_named_columns_are_read_in_any_order():
    series = load_only_series(
        read_content("im,re,t,cfg\n" + format_rows(make_rows(lambda i, t: [IM[i, t], C[i, t], t, IDS[i]]), ","))
    )
    np.testing.assert_array_equal([series.values, series.imaginary], [C, IM])
    means = load_only_series(read_content("err,mean,t\n" + format_rows(zip(SDEV, MEAN, T), ",")))
    np.testing.assert_array_equal([means.values[0], means.errors], [MEAN, SDEV])


def test_sfcf_sections_are_read():
    text = "".join(
        f"[run]\n\nversion 2.1\ndate 2022-01-19 11:04:{i:02}\ngauge_name /a_r0_n{i + 1}\n\n"
        + "".join(
            f"[correlator]\n\nname f_A\noffset 0\nwf {wf}\ncorr_t\n" + format_rows(zip(range(1, 17), values[i], IM[i]))
            for wf, values in enumerate([C, HEAVY])
        )
        for i in range(40)
    )
    assert_dataset_equal(read_content(text), {"wf=0": C, "wf=1": HEAVY})
