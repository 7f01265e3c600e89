"""Round trips of random ensembles in random layouts. Corrupt files may raise only InputError."""

import gzip
import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from corecalc.errors import InputError
from tests.data.readers.helpers import (
    assert_dataset_equal,
    encode_hdf5,
    encode_npy,
    encode_npz,
    encode_xlsx,
    encode_zip,
    format_rows,
    make_ensemble,
    make_imaginary_noise,
    read_content,
    read_contents,
)

deterministic_settings = settings(max_examples=200, derandomize=True, deadline=None, database=None)

ensembles = st.builds(
    make_ensemble,
    samples=st.integers(5, 70),
    times=st.sampled_from([8, 12, 13, 16, 24, 32, 48]),
    energy=st.floats(0.1, 1.2),
    noise=st.floats(0.002, 0.2),
    scale=st.builds(lambda sign, power: sign * 10.0**power, st.sampled_from([1, -1]), st.integers(-18, 18)),
    seed=st.integers(0, 1000),
    periodic=st.booleans(),
)


@st.composite
def draw_table(draw):
    """Return the text of a table in a layout chosen by `draw`, and the samples that it encodes."""
    number_format = draw(st.sampled_from(["%.17g", "%.8e", "%.6g", "%+.10E"]))
    exact = draw(ensembles)
    cells, imaginary = (np.char.mod(number_format, part).tolist() for part in (exact, make_imaginary_noise(exact)))
    samples, times = exact.shape
    ids = draw(st.sampled_from([0, 1, 1000])) + draw(st.sampled_from([1, 4, 20])) * np.arange(samples)
    first = draw(st.integers(0, 3))
    shape = draw(st.sampled_from(["wide", "transposed", "long"]))
    numbered = draw(st.booleans())
    if shape == "wide":
        header = ["cfg"] * numbered + [f"t{first + t}" for t in range(times)]
        rows = [[ids[i]] * numbered + cells[i] for i in range(samples)]
    elif shape == "transposed":
        header = ["t"] * numbered + [f"cfg{i}" for i in ids]
        rows = [[first + t] * numbered + [row[t] for row in cells] for t in range(times)]
    else:
        names = ["t"] + ["cfg"] * numbered + ["px"] * draw(st.booleans())
        header = [*draw(st.permutations(names)), "re"] + ["im"] * draw(st.booleans())
        indices = [(i, t) for i in range(samples) for t in range(times)]
        if draw(st.booleans()):
            indices.sort(key=lambda index: index[1])
        records = [
            {"t": first + t, "cfg": ids[i], "px": 0, "re": cells[i][t], "im": imaginary[i][t]} for i, t in indices
        ]
        rows = [[record[name] for name in header] for record in records]
    delimiter, decimal = draw(st.sampled_from([(" ", "."), ("   ", "."), ("\t", ","), (",", "."), (";", ",")]))
    header_line = draw(st.sampled_from(["", format_rows([header], delimiter), "# " + format_rows([header], delimiter)]))
    title = draw(st.sampled_from(["", "Pion on a 24^3 x 48 lattice\n", "# beta = 6.0\n\n"]))
    text = title + header_line + format_rows(rows, delimiter).replace(".", decimal)
    return text.replace("\n", draw(st.sampled_from(["\n", "\r\n"]))), np.array(cells, dtype=float)


@pytest.mark.slow
@deterministic_settings
@given(draw_table())
def test_table_round_trip(table):
    text, values = table
    assert_dataset_equal(read_content(text), {"correlator": values})


@pytest.mark.slow
@deterministic_settings
@given(
    ensembles,
    st.permutations(range(3)),
    st.sampled_from([encode_npy, lambda array: encode_hdf5({"correlator": array})]),
)
def test_array_round_trip(values, order, write):
    content = write(np.stack([values, 3 * values], axis=-1).transpose(order))
    assert_dataset_equal(read_content(content), {"correlator[0]": values, "correlator[1]": 3 * values})


@pytest.mark.slow
@settings(deterministic_settings, max_examples=30)
@given(ensembles, st.sampled_from(["c.{}", "cfg{}/c.dat"]), st.randoms(use_true_random=False))
def test_files_round_trip_in_numeric_order(values, name, random):
    files = [(name.format(8 * i + 8), format_rows(enumerate(row))) for i, row in enumerate(values)]
    random.shuffle(files)
    assert_dataset_equal(read_contents(dict(files)), {"correlator": values})


C = make_ensemble(6, 8).round(6)
VALID_FILES = {
    "wide.csv": format_rows([["cfg", *range(8)], *([10 * i, *row] for i, row in enumerate(C))], ",").encode(),
    "tagged.txt": format_rows([tag, *row] for row in C for tag in ("a", "b")).encode(),
    "long.txt": "".join(f"# cfg {i}\n" + format_rows(enumerate(row)) for i, row in enumerate(C)).encode(),
    "a.txt.gz": gzip.compress(format_rows(C).encode(), mtime=0),
    "a.json": json.dumps({"a": C.tolist()}).encode(),
    "a.npy": encode_npy(C),
    "a.npz": encode_npz(a=C),
    "a.h5": encode_hdf5({"g/a": C}),
    "a.xlsx": encode_xlsx(a=C),
    "a.zip": encode_zip({f"c.{i}": format_rows(enumerate(row)) for i, row in enumerate(C)}),
}
splices = st.tuples(
    st.integers(0, 10_000),
    st.integers(0, 12),
    st.binary(max_size=4) | st.sampled_from([b"\n", b",", b'"', b"#", b" nan ", b"e999", b"(", b"\n7\n"]),
)


@pytest.mark.slow
@settings(deterministic_settings, max_examples=600)
@given(st.sampled_from(list(VALID_FILES)), st.lists(splices, min_size=1, max_size=3), st.booleans())
def test_corrupt_file_loads_or_raises_input_error(name, changes, keep_length):
    content = bytearray(VALID_FILES[name])
    for offset, length, inserted in changes:
        start = offset % len(content)
        content[start : start + (len(inserted) if keep_length else length)] = inserted
    try:
        dataset = read_content(bytes(content), name)
        shapes = {key: dataset.load(key).values.shape for key in dataset.shapes}
    except InputError as error:
        assert str(error).startswith(name)
    else:
        assert shapes
        assert shapes == dataset.shapes
