"""Input sources: pipes, non-UTF-8 names, and edge cases of HDF5, R and pyerrors files."""

import gzip
import io
import json
import os
import sys
import threading

import h5py
import numpy as np
import pandas as pd
import pytest
import rdata

from corecalc.data.readers import collect_files, read_dataset
from corecalc.errors import InputError
from tests.data.readers.helpers import (
    assert_dataset_equal,
    encode_hdf5,
    format_rows,
    load_only_series,
    make_ensemble,
    read_content,
    read_contents,
)

C = make_ensemble()
HEAVY = make_ensemble(energy=0.9, seed=2)
T = range(16)


def test_standard_input_is_read(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(encode_hdf5({"a": C})))))
    assert_dataset_equal(read_dataset(collect_files("-")), {"a": C})
    monkeypatch.setattr(sys, "stdin", None)
    with pytest.raises(InputError, match="nothing is piped in"):
        collect_files("-")


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_named_pipe_is_read(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_text, args=[format_rows(C)], daemon=True).start()
    assert_dataset_equal(read_dataset(collect_files(str(pipe))), {"correlator": C})


def test_empty_source_raises_input_error():
    with pytest.raises(InputError, match="source is empty"):
        collect_files("")


@pytest.mark.skipif(sys.platform != "linux", reason="other systems reject non-UTF-8 file names")
def test_latin_1_file_names_are_sanitized(tmp_path):
    (tmp_path / os.fsdecode(b"s\xfcd.txt")).write_text(format_rows(C))
    (path := tmp_path / os.fsdecode(b"z\xfcrich.h5")).write_bytes(encode_hdf5({"a": HEAVY}))
    assert_dataset_equal(read_dataset(collect_files(tmp_path)), {"s?d": C, "z?rich/a": HEAVY})
    assert read_dataset(collect_files(path), name=path.name).name == "z?rich.h5"
    with pytest.raises(InputError, match=r"n\?: there is no such file"):
        collect_files(tmp_path / os.fsdecode(b"n\xf6"))


@pytest.mark.parametrize("mode", ["r", "a"])
def test_already_open_hdf5_file_is_read(tmp_path, mode):
    (path := tmp_path / "a.h5").write_bytes(encode_hdf5({"a": C, "b": HEAVY}))
    with h5py.File(path, mode) as h5_file:
        assert_dataset_equal(read_dataset(collect_files(path)), {"a": C, "b": HEAVY})
        np.testing.assert_array_equal(h5_file["a"], C)


def test_hdf5_array_datatype_is_read():
    buffer = io.BytesIO()
    with h5py.File(buffer, "w") as h5_file:
        h5_file.create_dataset("rows", (40,), np.dtype((float, (16,))))[...] = C
        h5_file.create_dataset("whole", (), np.dtype((float, C.shape)))[...] = HEAVY
    assert_dataset_equal(read_content(buffer.getvalue()), {"rows": C, "whole": HEAVY})


@pytest.mark.parametrize("size", [512, 4096, 1 << 16])
def test_hdf5_user_block_is_skipped(size):
    content = encode_hdf5({"a": C}, userblock_size=size)
    assert_dataset_equal(read_content(b"1 2 3\n" + content[6:]), {"a": C})


def test_non_utf_8_hdf5_names_are_decoded_with_replacement():
    buffer = io.BytesIO()
    with h5py.File(buffer, "w") as h5_file:
        h5_file.create_group(b"s\xfcd").create_dataset(b"\xb5", data=C)
    assert_dataset_equal(read_content(buffer.getvalue()), {"s\ufffdd/\ufffd": C})


def test_missing_hdf5_filter_is_reported():
    buffer = io.BytesIO()
    with h5py.File(buffer, "w") as h5_file:
        packed = h5_file.create_dataset("a", C.shape, float, chunks=C.shape, compression=511, allow_unknown_filter=True)
        packed.id.write_direct_chunk((0, 0), b"packed")
    with pytest.raises(InputError, match=r"HDF5 filter 511, which is not installed"):
        read_content(buffer.getvalue()).load("a")


@pytest.mark.parametrize("path", ["pion/t{}", "pion/t_{:02}", "pion/{}"])
def test_per_time_datasets_and_files_are_stacked(path):
    series = read_content(encode_hdf5({path.format(t + 1): C[:, t] for t in T})).load("pion")
    np.testing.assert_array_equal(series.values, C)
    np.testing.assert_array_equal(series.times, range(1, 17))
    assert_dataset_equal(read_contents({path.format(t): format_rows(C[:, t : t + 1]) for t in T}), {"correlator": C})


def test_hdf5_attributes_become_descriptions():
    def encode_configuration(row):
        buffer = io.BytesIO()
        with h5py.File(buffer, "w") as h5_file:
            h5_file["meson_0/corr"] = row
            h5_file["meson_0"].attrs.update(gamma_snk=np.array([b"Gamma5"]), gamma_src="Gamma5", mom=[0, 0, 0], seed=7)
        return buffer.getvalue()

    dataset = read_contents({f"c.{i}.h5": encode_configuration(row) for i, row in enumerate(C[:8])})
    assert dataset.descriptions == {"meson_0/corr": "Gamma5, Gamma5, p = 0 0 0"}
    assert "Gamma5, Gamma5, p = 0 0 0" in load_only_series(dataset).summary


def test_xml_elements_become_descriptions():
    momenta = "".join(
        f"<elem><sink_mom_num>{p}</sink_mom_num><sink_mom>{p} 0 0</sink_mom><prop>{format_rows([C[p]])}</prop></elem>"
        for p in (0, 1)
    )
    dataset = read_content(f"<mesons><gamma_value>15</gamma_value><momenta>{momenta}</momenta></mesons>")
    assert dataset.descriptions == {f"momenta/elem_{p}/prop": f"gamma_value = 15, p = {p} 0 0" for p in (0, 1)}


def test_json_records_are_read():
    records = [{"cfg": i, "t": t, "C": C[i, t]} for i in range(40) for t in T]
    assert_dataset_equal(read_content(json.dumps(records)), {"correlator": C})


@pytest.mark.parametrize("options", [{}, {"compression": "xz"}, {"compression": None, "file_format": "ascii"}])
def test_rda_and_rds_files_are_read(tmp_path, options):
    exact = C.round(10)
    rdata.write_rda(tmp_path / "a", {"pion": {"Time": 16, "mean0": exact.mean(axis=0), "cf": exact}}, **options)
    dataset = read_dataset(collect_files(tmp_path / "a"))
    np.testing.assert_allclose(dataset.load(dataset.default_key).values, exact, 1e-14)
    frame = pd.DataFrame({"cfg": np.repeat(range(40), 16), "t": np.tile(T, 40), "C": exact.ravel()})
    for content in (exact, frame):
        rdata.write_rds(tmp_path / "b", content, **options)
        np.testing.assert_allclose(load_only_series(read_dataset(collect_files(tmp_path / "b"))).values, exact, 1e-14)


def make_observable(values, obs_type, **fields):
    flat = values.reshape(40, -1)
    deltas = np.column_stack([np.arange(40) % 25 + 1, flat - flat.mean(axis=0)]).tolist()
    data = [{"id": "A", "replica": [{"deltas": deltas[:25]}, {"deltas": deltas[25:]}]}]
    layout = str(values.shape[1:]).strip("(,)")
    return {"type": obs_type, "layout": layout, "value": flat.mean(axis=0).tolist(), "data": data, **fields}


@pytest.mark.parametrize("axis", [1, 2])
def test_pyerrors_array_time_axis_is_detected(axis):
    dataset = read_content(json.dumps({"obsdata": [make_observable(np.stack([C, HEAVY, 2 * C], axis), "Array")]}))
    assert dataset.shapes == {f"correlator[{i}]": (40, 16) for i in range(3)}
    np.testing.assert_allclose(dataset.load("correlator[1]").values, HEAVY)


@pytest.mark.parametrize("as_corr", [True, False])
def test_pyerrors_replicas_and_external_errors_are_read(as_corr):
    covariance, gradient = np.array([[4.0, 1.0], [1.0, 2.0]]), np.array([C[0], HEAVY[0]])

    def make_item(times, obs_type):
        external = {"id": "Z", "cov": covariance.ravel().tolist(), "grad": gradient[:, times].tolist()}
        return make_observable(C[:, times], obs_type, cdata=[external])

    items = [make_item(list(T), "Corr")] if as_corr else [make_item([t], "Obs") for t in T]
    series = load_only_series(read_content(json.dumps({"obsdata": items})))
    np.testing.assert_allclose(series.values, C)
    np.testing.assert_array_equal(series.chains, np.arange(40) // 25)
    np.testing.assert_allclose(series.external["Z"].T @ series.external["Z"], gradient.T @ covariance @ gradient)
