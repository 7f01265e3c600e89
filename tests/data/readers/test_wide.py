"""Wide text tables, in which a row is a sample."""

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
SHORT = make_ensemble(30, 9, seed=3)
IDS = 1000 + 20 * np.arange(len(C))
PLAIN_TEXT = format_rows(C)


def prepend_columns(*columns):
    return [[*(column[i] for column in columns), *row] for i, row in enumerate(C)]


def format_values(formatter):
    return format_rows([[formatter(float(value)) for value in row] for row in C])


EQUIVALENT_TEXTS = {
    "windows": PLAIN_TEXT.replace("\n", "\r\n").encode("utf-8-sig"),
    "old mac": PLAIN_TEXT.replace("\n", "\r"),
    "utf-16": format_rows(C, "\t").encode("utf-16"),
    "latin-1 title": ("Ensemble Süd\n" + PLAIN_TEXT).encode("latin-1"),
    "parameters": "beta 6.0\nkappa = 0.1350\nlattice 16 16 16 32\n\n" + PLAIN_TEXT,
    "counts": "40 16\n" + PLAIN_TEXT,
    "comment between rows": "# pion correlator run\n" + format_rows(C[:13]) + "# restarted\n" + format_rows(C[13:]),
    "row commented out": "# pion\n" + format_rows(C[:20]) + "# " + format_rows(HEAVY[:1]) + format_rows(C[20:]),
    "trailing comments": PLAIN_TEXT.replace("\n", "  # fine\n"),
    "empty lines": format_rows(C[:20]) + "\n\n" + format_rows(C[20:]),
    "footer": PLAIN_TEXT + "end of run 7\n",
    "trailing commas": format_rows(C, ",").replace("\n", ",\n"),
    "quoted": format_rows([[f'"{value}"' for value in row] for row in C], ","),
    "quoted decimal commas": format_rows([[f'"{value}"'.replace(".", ",") for value in row] for row in C], ","),
    "decimal commas and spaces": PLAIN_TEXT.replace(".", ","),
    "markdown": "".join(f"| {line} |\n" for line in format_rows(C, " | ").splitlines()),
    "pandas": format_rows([["", *range(16)], *prepend_columns(range(40))], ","),
    "R": format_rows([[f'"V{t + 1}"' for t in range(16)], *prepend_columns([f'"{i + 1}"' for i in range(40)])]),
    "ids": format_rows(prepend_columns(IDS)),
    "ids as floats": format_rows(prepend_columns(IDS * 1.0)),
    "ids in lexicographic order": format_rows(prepend_columns(sorted(range(50, 2050, 50), key=str))),
    "ids last": format_rows([[*row, i] for i, row in zip(IDS, C)]),
    "ids as strings": format_rows(prepend_columns([f"a{i}" for i in IDS])),
    "ids and sources": format_rows(prepend_columns(IDS, np.random.default_rng(0).integers(16, size=40))),
    "sources": format_rows(prepend_columns(np.random.default_rng(0).integers(16, size=40))),
    "streams": format_rows(
        [["stream", "cfg", *(f"t{t}" for t in range(16))], *prepend_columns("a" * 20 + "b" * 20, IDS)]
    ),
    "mass and momentum": format_rows(prepend_columns([0.01] * 40, [0] * 40)),
    "plaquette": format_rows([["plaq", *(f"C({t})" for t in range(16))], *prepend_columns(HEAVY[:, 0])], ","),
    "summary": format_rows([*prepend_columns(IDS), ["Mean", *C.mean(axis=0)]], ","),
    "concatenated files": format_rows([range(16), *C[:20], range(16), *C[20:]], ","),
    "numpy's complex": format_values(lambda x: f"({x}+1e-09j)"),
    "C++'s complex": format_values(lambda x: f"({x}, -1e-09)"),
    "Julia's complex": format_values(lambda x: f"{x} - 1.0e-9im"),
    "alternating parts": format_rows(np.stack([C, make_imaginary_noise(C)], axis=-1).reshape(40, 32)),
    "Mathematica": "".join("{" + line + "}\n" for line in format_rows(C, ", ").splitlines()),
    "transposed": format_rows(C.T),
}


@pytest.mark.parametrize("case", EQUIVALENT_TEXTS)
def test_wide_format_variants_give_equal_samples(case):
    assert_dataset_equal(read_content(EQUIVALENT_TEXTS[case]), {"correlator": C})


@pytest.mark.parametrize("scale", [1e-18, -1, 1e6, 1e9, -1e12, 1e18])
@pytest.mark.parametrize("number_format", ["%.6g", "%.8e"])
def test_detection_is_scale_invariant(scale, number_format):
    rows = [[number_format % value for value in row] for row in C * scale]
    assert_dataset_equal(read_content(format_rows(rows)), {"correlator": np.array(rows, dtype=float)})


def test_integer_values_are_distinguished_from_ids():
    values = np.round(C * 1e6)
    series = load_only_series(read_content(format_rows([[i, *row] for i, row in zip(IDS, values.astype(int))])))
    np.testing.assert_array_equal(series.values, values)
    np.testing.assert_array_equal(series.ids, IDS)


@pytest.mark.parametrize("first", [0, 1])
def test_constant_first_value_is_not_a_label(first):
    values = C / C[:, :1]
    values[:, 0] = first
    assert_dataset_equal(read_content(format_rows([[first, *row[1:]] for row in values])), {"correlator": values})


def test_header_gives_times():
    series = load_only_series(read_content(format_rows([[f"t={t}" for t in range(3, 19)], *C], ";")))
    np.testing.assert_array_equal(series.times, range(3, 19))
    assert load_only_series(read_content(EQUIVALENT_TEXTS["R"])).times is None


@pytest.mark.parametrize("cell", ["", "n/a", "#N/A", "#DIV/0!", "NaN", "-"])
@pytest.mark.parametrize("column", [0, 5, 15])
def test_missing_cells_become_nan(cell, column):
    rows, expected = C.tolist(), C.copy()
    rows[7][column], expected[7, column] = cell, np.nan
    assert_dataset_equal(read_content(format_rows(rows, ",")), {"correlator": expected})


@pytest.mark.parametrize("row", [0, 7, 39])
@pytest.mark.parametrize("column", [0, 5])
def test_invalid_cell_error_reports_line_and_column(row, column):
    rows = C.tolist()
    rows[row][column] = "0.1x"
    with pytest.raises(InputError, match=rf'data.txt: line {row + 1} has "0.1x" in column {column + 1}'):
        read_content(format_rows(rows))


@pytest.mark.parametrize("row", [0, 7, 39])
@pytest.mark.parametrize("tag", [[], ["pion"]])
def test_ragged_row_error_reports_line(row, tag):
    rows = [tag + values[: 11 if i == row else 16] for i, values in enumerate(C.tolist())]
    with pytest.raises(InputError, match=f"line {row + 1} has 11 values, the others 16"):
        read_content(format_rows(rows))


def test_tags_may_have_different_shapes():
    text = format_rows([["pion", *row] for row in C] + [["3pt.T8", *row] for row in SHORT])
    assert_dataset_equal(read_content(text), {"pion": C, "3pt.T8": SHORT})


def test_spreadsheet_padding_is_trimmed_per_tag():
    text = format_rows([["pion", *row] for row in C] + [["3pt", *row, *[""] * 7] for row in SHORT], ",")
    assert_dataset_equal(read_content(text), {"pion": C, "3pt": SHORT})


def test_interleaved_tags_with_bracketed_lists_become_keys():
    text = "".join(f"0_0_0 {a}\n0_0_1 {b}\n" for a, b in zip(C.tolist(), HEAVY.tolist()))
    assert_dataset_equal(read_content(text), {"0_0_0": C, "0_0_1": HEAVY})


def test_correlators_are_extracted_from_log_file():
    text = "".join(
        f"[IO][0]Configuration [run_n{i}] read, plaquette 0.59{i}\n"
        + format_rows([["[MAIN][0]conf", f"#{i}", "mass=-0.7", "TRIPLET", tag, *row] for tag, row in rows])
        for i, *rows in zip(IDS, [("g5=", row) for row in C], [("g1=", row) for row in HEAVY])
    )
    assert_dataset_equal(read_content(text), {"g5=": C, "g1=": HEAVY})


def test_text_blocks_become_separate_keys():
    assert_dataset_equal(read_content(f"# pion\n{PLAIN_TEXT}# kaon\n{format_rows(HEAVY)}"), {"pion": C, "kaon": HEAVY})
    assert_dataset_equal(read_content(f"pion\n{PLAIN_TEXT}\n3pt\n{format_rows(SHORT)}"), {"pion": C, "3pt": SHORT})
    assert_dataset_equal(read_content(f"{PLAIN_TEXT}\n{format_rows(HEAVY)}"), {"block1": C, "block2": HEAVY})


def test_momentum_column_splits_keys():
    rows = [[i, p, *row] for i, pair in zip(IDS, zip(C, HEAVY)) for p, row in enumerate(pair)]
    assert_dataset_equal(read_content(format_rows(rows)), {"col2=0": C, "col2=1": HEAVY})


def test_header_prefixes_split_columns_into_keys():
    header = [f"{name}_t{t}" for name in ("pion", "kaon") for t in range(16)]
    assert_dataset_equal(read_content(format_rows([header, *np.hstack([C, HEAVY])], ",")), {"pion": C, "kaon": HEAVY})


def test_inline_errors_are_parsed():
    series = load_only_series(read_content("pion [1.23(4), 0.567(12), 2.1(1.5)e-2, 0.011 +- 0.002, 5(1)e-3]\n"))
    np.testing.assert_allclose(series.values, [[1.23, 0.567, 0.021, 0.011, 0.005]])
    np.testing.assert_allclose(series.errors, [0.04, 0.012, 0.015, 0.002, 0.001])


def test_errors_or_covariance_after_mean_row_are_read():
    mean, sdev, covariance = C.mean(axis=0), C.std(axis=0), np.cov(C.T)
    for text, errors in [
        (format_rows([mean, sdev]), sdev),
        (format_rows([["mean", *mean], ["error", *sdev]]), sdev),
        (format_rows([mean, *covariance]), covariance),
    ]:
        series = load_only_series(read_content(text))
        np.testing.assert_array_equal(series.values, [mean])
        np.testing.assert_array_equal(series.errors, errors)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no table of numbers"),
        ("only words\nhere\n", "no table of numbers"),
        (format_rows(np.cov(C.T)), "covariance matrix without means"),
        ("1,234;2,345;3,456\n" * 3, 'layout decimal = ","'),
        ("pion [[1.5, 2.5], [3.5, 4.5]]\n", "line 1 holds a matrix"),
        (format_rows(C[:9]) + "killed by signal\n" + format_rows(C[9:]), 'line 10 has "killed by signal"'),
    ],
    ids=range(6),
)
def test_invalid_text_raises_input_error(text, message):
    with pytest.raises(InputError, match=message):
        read_content(text)


def test_layout_overrides_wide_detection():
    assert_dataset_equal(read_content(PLAIN_TEXT, rows="times", columns="samples"), {"correlator": C.T})
    assert_dataset_equal(read_content(format_rows(C.T), rows="samples"), {"correlator": C.T})
    assert_dataset_equal(read_content(PLAIN_TEXT, skip_columns=(1, 16)), {"correlator": C[:, 1:-1]})
    assert_dataset_equal(read_content(PLAIN_TEXT, value_columns=(2, 3, 4, 5)), {"correlator": C[:, 1:5]})
    assert_dataset_equal(read_content(PLAIN_TEXT, header_line=2), {"correlator": C[2:]})
    assert_dataset_equal(
        read_content(EQUIVALENT_TEXTS["numpy's complex"], part="imaginary"), {"correlator": np.full(C.shape, 1e-9)}
    )
    unpaired = load_only_series(read_content(EQUIVALENT_TEXTS["alternating parts"], columns="plain"))
    assert unpaired.values.shape == (40, 32)
    assert load_only_series(read_content("3,456;2,345;1,234\n" * 3, decimal=",")).values[0, 0] == 3.456
    with pytest.raises(InputError, match="layout time_column names column 17"):
        read_content(PLAIN_TEXT, time_column=17)


def test_lines_per_sample_joins_wrapped_rows():
    decaying = make_ensemble(periodic=False)
    halves = format_rows(decaying.reshape(80, 8))
    with pytest.raises(InputError, match="layout lines_per_sample = 2"):
        read_content(halves)
    assert_dataset_equal(read_content(halves, lines_per_sample=2), {"correlator": decaying})
    thirds = "".join(format_rows([row[:6], row[6:12], row[12:]]) for row in C)
    assert_dataset_equal(read_content(thirds, lines_per_sample=3), {"correlator": C})


def test_trailing_annotation_is_not_a_key():
    assert_dataset_equal(read_content(format_rows([*row, "checked"] for row in C)), {"correlator": C})
