"""Random correlators, and shared helpers that encode and read them."""

import io
import zipfile

import h5py
import numpy as np
import openpyxl

from corecalc.data.readers import File, Layout, read_dataset


def make_ensemble(samples=40, times=16, energy=0.4, noise=0.03, scale=1.0, seed=0, periodic=True):
    rng = np.random.default_rng(seed)
    t = np.arange(times)
    curve = np.exp(-energy * t) + periodic * np.exp(-energy * (times - t)) + np.exp(-(energy + 0.9) * t)
    scatter = 0.8 * rng.normal(size=(samples, 1)) + 0.6 * rng.normal(size=(samples, times))
    return scale * 0.1 * curve * (1 + noise * scatter)


def make_imaginary_noise(values, seed=1):
    return 1e-3 * values * np.random.default_rng(seed).normal(size=values.shape)


def format_cell(cell):
    return repr(float(cell)) if isinstance(cell, float) else str(cell)


def format_rows(rows, delimiter=" "):
    return "".join(delimiter.join(map(format_cell, row)) + "\n" for row in rows)


def read_content(content, name="data.txt", **layout):
    return read_dataset([File(name, content.encode() if isinstance(content, str) else content)], Layout(**layout))


def read_contents(contents, **layout):
    files = [File(name, text.encode() if isinstance(text, str) else text) for name, text in contents.items()]
    return read_dataset(files, Layout(**layout))


def load_only_series(dataset):
    (key,) = dataset.shapes
    series = dataset.load(key)
    assert dataset.shapes[key] == series.values.shape
    return series


def assert_dataset_equal(dataset, expected):
    assert list(dataset.shapes.items()) == [(key, values.shape) for key, values in expected.items()]
    for key, values in expected.items():
        np.testing.assert_array_equal(dataset.load(key).values, values)


def encode_hdf5(arrays, **options):
    buffer = io.BytesIO()
    with h5py.File(buffer, "w", **options) as h5_file:
        for path, values in arrays.items():
            h5_file[path] = values
    return buffer.getvalue()


def encode_npy(values):
    buffer = io.BytesIO()
    np.save(buffer, values)
    return buffer.getvalue()


def encode_npz(**arrays):
    buffer = io.BytesIO()
    np.savez_compressed(buffer, **arrays)
    return buffer.getvalue()


def encode_zip(contents):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in contents.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def encode_xlsx(**sheets):
    workbook = openpyxl.Workbook()
    workbook.remove(workbook.active)
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(list(row))
    buffer = io.BytesIO()
    workbook.save(buffer)
    return buffer.getvalue()


def with_sources(values, count, seed=4):
    """Return `values` with `count` sources, shape (configurations, sources, times), and 1% scatter between sources."""
    return values[:, None] * (1 + 0.01 * np.random.default_rng(seed).normal(size=(len(values), count, values.shape[1])))


def load_default_series(dataset):
    series = dataset.load(dataset.default_key)
    assert dataset.shapes[dataset.default_key] == series.values.shape
    return series
