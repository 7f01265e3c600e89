"""HDF5, NumPy, JSON, XML, workbooks and arrays in memory."""

import gzip
import io
import json
import pickle
from concurrent.futures import ThreadPoolExecutor

import h5py
import numpy as np
import pytest

from corecalc.data.readers import Layout, collect_files, from_array, read_dataset
from corecalc.errors import InputError
from tests.data.readers.helpers import (
    assert_dataset_equal,
    encode_hdf5,
    encode_npy,
    encode_npz,
    encode_xlsx,
    load_only_series,
    make_ensemble,
    make_imaginary_noise,
    read_content,
)

C = make_ensemble()
HEAVY = make_ensemble(energy=0.9, seed=2)
IM = make_imaginary_noise(C)
IDS = 1000 + 20 * np.arange(len(C))


def encode_json(arrays):
    return json.dumps({key: np.asarray(values).tolist() for key, values in arrays.items()})


WRITERS = [lambda arrays: encode_hdf5(arrays, track_order=True), lambda arrays: encode_npz(**arrays), encode_json]
parametrize_formats = pytest.mark.parametrize("write", WRITERS, ids=["hdf5", "npz", "json"])


@parametrize_formats
def test_array_names_become_keys_in_file_order(write):
    arrays = {"pion": C, "heavy/kaon": HEAVY[:30]}
    assert_dataset_equal(read_content(write(arrays)), arrays)


@parametrize_formats
def test_sibling_arrays_provide_ids_and_times(write):
    series = load_only_series(
        read_content(write({"cfgs": IDS, "t": np.arange(2, 18), "plaquette": HEAVY[:, 0], "pion": C}))
    )
    np.testing.assert_array_equal(series.ids, IDS)
    np.testing.assert_array_equal(series.times, range(2, 18))


@parametrize_formats
@pytest.mark.parametrize(("name", "errors"), [("cov", np.cov(C.T)), ("sdev", C.std(axis=0))])
def test_mean_array_is_paired_with_sdev_or_covariance(write, name, errors):
    series = load_only_series(read_content(write({"mean": C.mean(axis=0), name: errors})))
    np.testing.assert_array_equal(series.values, [C.mean(axis=0)])
    np.testing.assert_array_equal(series.errors, errors)


@pytest.mark.parametrize("order", [(0, 1, 2), (1, 0, 2), (2, 0, 1), (0, 2, 1), (2, 1, 0), (1, 2, 0)])
def test_axes_are_detected_in_any_order(order):
    values = np.stack([C, HEAVY], axis=-1).transpose(order)
    assert_dataset_equal(read_content(encode_hdf5({"a": values})), {"a[0]": C, "a[1]": HEAVY})


def test_singleton_extra_axes_are_indexed():
    assert_dataset_equal(read_content(encode_npy(C[:, :, None, None])), {"correlator[0,0]": C})


def test_transposed_array_detection_and_overrides():
    assert_dataset_equal(read_content(encode_npy(C.T)), {"correlator": C})
    assert_dataset_equal(read_content(encode_npy(C.T), time_axis=2), {"correlator": C.T})
    assert_dataset_equal(read_content(encode_npy(C.T), rows="samples"), {"correlator": C.T})
    assert len(read_content(encode_npy(C), sample_axis=0).shapes) == 40


def test_time_and_id_columns_in_array_are_detected():
    assert_dataset_equal(read_content(encode_npy(np.column_stack([IDS, C]))), {"correlator": C})
    assert_dataset_equal(read_content(encode_npy(np.column_stack([np.arange(16), C.T]))), {"correlator": C})
    assert_dataset_equal(read_content(encode_npy(np.column_stack([np.arange(640) % 16, C.ravel()]))), {"correlator": C})


def test_ambiguous_time_axis_requires_layout():
    content = encode_hdf5({"a": C[:, :, None] * C[:, None, :]})
    with pytest.raises(InputError, match=r"layout time_axis = . or ."):
        read_content(content)
    assert len(read_content(content, time_axis=2).shapes) == 16


@pytest.mark.parametrize("fields", [("re", "im"), ("r", "i"), ("imag", "real")])
def test_compound_dtype_is_read_as_complex(fields):
    values = np.zeros(C.shape, [(name, float) for name in fields])
    for name in fields:
        values[name] = IM if name[0] == "i" else C
    series = load_only_series(read_content(encode_hdf5({"a": values})))
    np.testing.assert_array_equal(series.values, C)
    np.testing.assert_array_equal(series.imaginary, IM)


def test_re_and_im_datasets_are_merged():
    assert_dataset_equal(read_content(encode_hdf5({"pion/re": C, "pion/im": IM})), {"pion": C})


@pytest.mark.parametrize("path", ["cfg_{}/pion", "pion/{}"])
def test_per_configuration_groups_are_stacked(path):
    dataset = read_content(encode_hdf5({path.format(50 * (i + 1)): row for i, row in enumerate(C)}))
    assert_dataset_equal(dataset, {"pion": C})


def test_numbered_channels_are_not_stacked():
    dataset = read_content(encode_hdf5({f"meson/meson_{i}/corr": row for i, row in enumerate(C)}))
    assert list(dataset.shapes.values()) == [(1, 16)] * 40


def test_hdf5_external_references_are_not_followed(tmp_path):
    other, raw, path = tmp_path / "other.h5", tmp_path / "raw.bin", tmp_path / "links.h5"
    other.write_bytes(encode_hdf5({"a": HEAVY}))
    raw.write_bytes(HEAVY.tobytes())
    with h5py.File(path, "w") as h5_file:
        h5_file["external"] = h5py.ExternalLink(str(other), "/")
        h5_file["soft"] = h5py.SoftLink("/external/a")
        h5_file.create_dataset("stored", C.shape, float, external=[(str(raw), 0, HEAVY.nbytes)])
        virtual = h5py.VirtualLayout(C.shape, float)
        virtual[:] = h5py.VirtualSource(str(other), "a", C.shape)
        h5_file.create_virtual_dataset("virtual", virtual)
        h5_file["loop"] = h5_file
    with pytest.raises(InputError, match="stored in another file"):
        read_dataset(collect_files(path))
    with h5py.File(path, "a") as h5_file:
        h5_file["local"] = C
    assert_dataset_equal(read_dataset(collect_files(path)), {"local": C})


def test_oversized_dataset_is_rejected_only_on_load():
    buffer = io.BytesIO()
    with h5py.File(buffer, "w") as h5_file:
        h5_file.create_dataset("huge", (10**9, 512), float, chunks=(64, 64))
        h5_file["small"] = C
    dataset = read_content(buffer.getvalue(), "a.h5")
    np.testing.assert_array_equal(dataset.load("small").values, C)
    with pytest.raises(InputError, match=r"a.h5, key huge: 1,000,000,000 samples are more than the limit"):
        dataset.load("huge")


def test_concurrent_loads_return_correct_values():
    arrays = {f"op{chr(97 + i)}": C * (i + 1) for i in range(12)}
    dataset = read_content(encode_hdf5(arrays))
    with ThreadPoolExecutor(4) as pool:
        loaded = list(pool.map(dataset.load, list(arrays) * 4))
    np.testing.assert_array_equal([series.values for series in loaded], list(arrays.values()) * 4)


def test_unknown_key_error_lists_available_keys():
    with pytest.raises(InputError, match=r"key rho: there is no such key. Choose one of pion"):
        read_content(encode_hdf5({"pion": C})).load("rho")


@pytest.mark.parametrize(
    "content",
    [encode_npy(np.array([{"a": 1}])), encode_npz(a=np.array([None])), pickle.dumps(C)],
    ids=["npy", "npz", "pickle"],
)
def test_pickled_content_is_rejected(content):
    with pytest.raises(InputError, match="pickled"):
        read_content(content)


@pytest.mark.parametrize(("shape", "message"), [((10**9, 512), "limit"), ((100, 16), "cut off")])
def test_npy_header_shape_is_validated(shape, message):
    buffer = io.BytesIO()
    np.lib.format.write_array_header_1_0(buffer, {"descr": "<f8", "fortran_order": False, "shape": shape})
    with pytest.raises(InputError, match=message):
        read_content(buffer.getvalue() + C.tobytes())


def encode_pyerrors(values, obs_type, **fields):
    flat = values.reshape(len(values), -1)
    deltas = np.column_stack([IDS, flat - flat.mean(axis=0)]).tolist()
    replicas = [{"name": "A|r1", "deltas": deltas[:25]}, {"name": "A|r2", "deltas": deltas[25:]}]
    item = {"type": obs_type, "layout": str(values.shape[1:]).strip("(,)"), "value": flat.mean(axis=0).tolist()}
    item["data"] = [{"id": "A", "replica": replicas}]
    return gzip.compress(json.dumps({"program": "pyerrors", "obsdata": [item | fields]}).encode())


def test_pyerrors_matrix_elements_become_keys():
    matrix = np.stack([C, IM, -IM, HEAVY], axis=-1).reshape(40, 16, 2, 2)
    dataset = read_content(encode_pyerrors(matrix, "Corr", tag={"tag": ["pion"]}), "a.json.gz")
    assert list(dataset.shapes) == ["pion[0,0]", "pion[0,1]", "pion[1,0]", "pion[1,1]"]
    np.testing.assert_allclose(dataset.load("pion[1,0]").values, -IM)
    np.testing.assert_array_equal(dataset.load("pion[1,1]").ids, IDS)


def test_pyerrors_padding_is_dropped():
    padded = np.pad(C, [(0, 0), (2, 1)], constant_values=np.nan)[..., None]
    series = load_only_series(read_content(encode_pyerrors(padded, "Corr")))
    np.testing.assert_allclose(series.values, C)
    np.testing.assert_array_equal(series.times, range(2, 18))


@pytest.mark.parametrize("cell", ["<elem>({},0.5)</elem>", "<elem><re>{}</re><im>0.5</im></elem>", "{} "])
def test_xml_number_encodings_are_read(cell):
    corr = "".join(map(cell.format, C[0]))
    text = f'<?xml version="1.0"?>\n<grid><nrow>8 8 8 16</nrow><meson><corr>{corr}</corr></meson></grid>'
    assert_dataset_equal(read_content(text), {"meson/corr": C[:1]})


def test_workbook_sheets_are_detected_or_selected():
    exact, heavy = C.round(12), HEAVY.round(12)
    notes = [["Measured in", 2024], ["beta", 6.0]]
    assert_dataset_equal(
        read_content(encode_xlsx(notes=notes, data=[[None, *row] for row in exact])), {"correlator": exact}
    )
    workbook = encode_xlsx(pion=exact, kaon=heavy)
    assert_dataset_equal(read_content(workbook), {"pion": exact, "kaon": heavy})
    assert_dataset_equal(read_content(workbook, sheet="kaon"), {"correlator": heavy})
    with pytest.raises(InputError, match="layout sheet to one of pion, kaon"):
        read_content(workbook, sheet="rho")


def test_sheet_error_reports_sheet_name():
    rows = C.tolist()
    rows[4][2] = "see note"
    with pytest.raises(InputError, match=r'a.xlsx, sheet pion: line 5 has "see note"'):
        read_content(encode_xlsx(pion=rows), "a.xlsx")


def test_from_array_accepts_lists_arrays_and_mappings():
    assert_dataset_equal(from_array(C.tolist()), {"correlator": C})
    assert_dataset_equal(from_array(C.T), {"correlator": C.T})
    assert_dataset_equal(from_array(C.T, Layout(rows="times")), {"correlator": C})
    assert_dataset_equal(from_array({"a": C + 1j * IM, "b": HEAVY[:5]}), {"a": C, "b": HEAVY[:5]})
    checksum = from_array(C.tolist()).compute_checksum()
    assert from_array(C).compute_checksum() == checksum
    assert from_array(HEAVY).compute_checksum() != checksum


@pytest.mark.parametrize("values", [[], 3.0, None, {}, [[1.0, 2.0], [3.0]], [["a", "b"]]])
def test_from_array_rejects_invalid_input(values):
    with pytest.raises(InputError, match="samples × times"):
        from_array(values)


def test_corrupt_hdf5_dtype_is_rejected():
    exponent_bias = (1023).to_bytes(4, "little")
    content = encode_hdf5({"a": C + 1j * IM}).replace(exponent_bias, (5000).to_bytes(4, "little"), 1)
    with pytest.raises(InputError, match="number type of a is damaged"):
        read_content(content).load("a")
