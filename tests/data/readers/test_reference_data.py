"""The example inputs and the public data files."""

import json
import zipfile

import numpy as np
import pytest

from corecalc.data.readers import collect_files, read_dataset
from corecalc.errors import InputError
from tests.data.readers.helpers import load_default_series, load_only_series


def load_longest_series(path):
    dataset = read_dataset(collect_files(path))
    return dataset.load(max(dataset.shapes, key=lambda key: dataset.shapes[key][1]))


def test_input_variants_match_clean_samples(shared):
    clean = np.loadtxt(shared / "inputs/clean.txt")
    files = json.loads((shared / "inputs/expected.json").read_text())["files"]
    scales = {name: entry["scale"] for name, entry in files.items() if entry["expect"] == "same"}
    del scales["repeated-samples.txt"]
    assert len(scales) > 10
    for name, scale in scales.items():
        np.testing.assert_allclose(
            load_longest_series(shared / "inputs" / name).values, scale * clean, 1e-8, err_msg=name
        )


@pytest.mark.parametrize("file_format", ["text", "hdf5"])
def test_per_configuration_directory_is_read(shared, file_format, tmp_path):
    with zipfile.ZipFile(shared / f"inputs/{file_format}-per-configuration.zip") as archive:
        archive.extractall(tmp_path)
    series = load_longest_series(tmp_path)
    np.testing.assert_allclose(series.values, np.loadtxt(shared / "inputs/clean.txt"), 1e-8)
    np.testing.assert_array_equal(series.ids, range(50, 3050, 50))


@pytest.mark.parametrize(
    "name",
    [
        "already-folded",
        "baryon",
        "exceptional-sample",
        "few-samples",
        "jackknife",
        "mirrored",
        "one-nan",
        "one-sample",
        "pure-noise",
        "repeated-samples",
        "sinh",
    ],
)
def test_plain_inputs_match_loadtxt(shared, name):
    path = shared / f"inputs/{name}.txt"
    np.testing.assert_array_equal(load_only_series(read_dataset(collect_files(path))).values, np.loadtxt(path, ndmin=2))


def test_truncated_file_raises_input_error(shared):
    with pytest.raises(InputError, match=r"cut-off.txt: line 60 has 11 values, the others 24"):
        read_dataset(collect_files(shared / "inputs/cut-off.txt"))


@pytest.mark.parametrize(
    ("name", "count", "key", "shape"),
    [
        ("inputs/starts-late.dat", 1, "correlator", (60, 19)),
        ("inputs/mean-error.csv", 1, "correlator", (1, 24)),
        ("inputs/two-momenta.dat", 2, "col1=1", (60, 24)),
        ("data/etab.h5", 32, "1s0.ll", (113, 23)),
        ("data/etas.data", 1, "etas", (225, 64)),
        ("data/Ds-Ds.h5", 3, "DsDsT15", (225, 16)),
        ("data/etas-Ds.h5", 4, "3ptT16", (225, 17)),
        ("data/antiperiodic.data", 2, "etas.pp", (128, 64)),
        ("data/callat_a12m220XL_test.h5", 6, "spec/proton[1,0]", (1000, 64)),
        ("data/lalibe_2pt_spectrum.h5", 700, "PS/delta_pp/spin_dn/x0_y0_z0_t0/px0_py0_pz0", (1, 8)),
        ("data/corr_pure.dat", 2, "col2", (393, 44)),
        ("data/onlinemeas", 3, "col1=1", (10, 48)),
        ("data/f_P.json.gz", 1, "correlator", (64, 22)),
        ("data/matrix_correlator.json.gz", 16, "correlator[1,2]", (25, 64)),
        ("data/example_data.csv", 1, "correlator", (200, 32)),
        ("data/polynomial.csv", 1, "correlator", (160, 15)),
    ],
)
def test_key_count_and_shape_match_expected(shared, name, count, key, shape):
    dataset = read_dataset(collect_files(shared / name))
    assert len(dataset.shapes) == count
    assert dataset.shapes[key] == dataset.load(key).values.shape == shape


def test_long_table_and_means_match_loadtxt(shared):
    samples, means = load_longest_series(shared / "data/corr_pure.dat"), load_longest_series(shared / "data/corr.dat")
    np.testing.assert_array_equal(samples.values.ravel(), np.loadtxt(shared / "data/corr_pure.dat")[:, 1])
    np.testing.assert_array_equal(samples.times, range(10, 54))
    assert samples.ids[0] == 1000
    np.testing.assert_array_equal([means.times, *means.values, means.errors], np.loadtxt(shared / "data/corr.dat").T)


def test_online_measurements_are_unfolded(shared):
    rows = np.loadtxt(shared / "data/onlinemeas/onlinemeas.000002")[:25]
    np.testing.assert_array_equal(
        load_longest_series(shared / "data/onlinemeas").values[1], [*rows[:, 3], *rows[23:0:-1, 4]]
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "key", "shape"),
    [
        ("field/all-sources.zip", "onlinemeas", (16, 24)),
        ("field/eight-sources.zip", "meas", (30, 48)),
        ("field/wilson-loops.zip", "R=1", (100, 10)),
        ("field/momenta-one-configuration.dat", "col1=0/col2=0", (1, 48)),
        ("field/mass-beside-correlator.dat", "col4", (1, 56)),
        ("field/padded.dat", "correlator", (120, 42)),
        ("field/plaquette-beside.data", "pi", (60, 48)),
        ("field/real-columns-then-imaginary.txt", "correlator", (200, 48)),
        ("field/real-times-then-imaginary.txt", "correlator", (120, 48)),
        ("field/tuples.data", "pi", (60, 48)),
        ("field/number-then-bar.txt", "correlator", (60, 48)),
        ("field/lists-with-footer.txt", "correlator", (1, 48)),
        ("data/samplecf.RData", "samplecf/cf", (1018, 25)),
        ("data/etab.h5", "1s0.dd", (113, 23)),
        ("data/etas-Ds.h5", "Ds", (225, 64)),
        ("data/antiperiodic.data", "etas.pa", (64, 64)),
        ("data/callat_a12m220XL_test.h5", "spec/piplus[0,0]", (1000, 64)),
        ("data/corr_pure.dat", "col2", (393, 44)),
        ("data/onlinemeas", "col1=1", (10, 48)),
        ("data/matrix_correlator.json.gz", "correlator[0,0]", (25, 64)),
        ("data/pcac", "f_A", (64, 22)),
    ],
)
def test_default_key_and_its_shape_match_expected(shared, name, key, shape):
    dataset = read_dataset(collect_files(shared / name))
    assert dataset.default_key == key
    assert load_default_series(dataset).values.shape == shape


def test_weights_imaginary_parts_external_errors_and_descriptions_are_read(shared):
    field = shared / "field"
    weights = np.loadtxt(field / "reweighted.csv", delimiter=",", skiprows=1)[:, 1]
    np.testing.assert_array_equal(load_longest_series(field / "reweighted.csv").weights, weights)
    np.testing.assert_array_equal(
        load_longest_series(field / "imaginary.npy").values, np.load(field / "imaginary.npy").imag
    )
    scaled = load_longest_series(field / "external-error.json.gz")
    np.testing.assert_allclose(np.abs(scaled.external["ZA"]), [scaled.values.mean(axis=0) * 0.05 / 0.75])
    dataset = read_dataset(collect_files(field / "gammas-in-attributes.zip"))
    assert dataset.descriptions["meson/meson_1/corr"] == "Gamma5, Gamma5"
