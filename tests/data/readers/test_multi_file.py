"""Directories, archives and multi-file uploads."""

import bz2
import gzip
import hashlib
import io
import lzma
import tarfile

import numpy as np
import pytest

from corecalc.data.readers import collect_files, limits, read_dataset
from corecalc.errors import InputError
from tests.data.readers.helpers import (
    assert_dataset_equal,
    encode_hdf5,
    encode_npy,
    encode_zip,
    format_rows,
    load_only_series,
    make_ensemble,
    make_imaginary_noise,
    read_content,
    read_contents,
)

C = make_ensemble(12)
HEAVY = make_ensemble(12, energy=0.9, seed=2)
IM = make_imaginary_noise(C)
IDS = 50 + 50 * np.arange(12)


def format_time_table(row, *extra_columns):
    return format_rows(zip(range(16), row, *extra_columns))


def make_configuration_files(name, write):
    return dict(sorted((name.format(IDS[i]), write(i)) for i in range(12)))


FILES = make_configuration_files("pion.{}.dat", lambda i: format_time_table(C[i]))


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("pion.{}", lambda i: format_time_table(C[i], np.abs(IM[i]))),
        ("l2464_cfg{}.txt", lambda i: format_rows([C[i]])),
        ("{}/pion.txt", lambda i: format_rows(C[i][:, None])),
        ("run_{}.dat.gz", lambda i: gzip.compress(format_time_table(C[i]).encode())),
        ("{}.npy", lambda i: encode_npy(C[i] + 1j * IM[i])),
    ],
)
def test_per_configuration_files_are_stacked(name, write):
    series = load_only_series(read_contents(make_configuration_files(name, write)))
    np.testing.assert_array_equal(series.values, C)
    np.testing.assert_array_equal(series.ids, IDS)


def test_channels_within_files_become_keys():
    files = make_configuration_files("a.{}.h5", lambda i: encode_hdf5({"meson_0": C[i], "meson_1": HEAVY[i]}))
    assert_dataset_equal(read_contents(files), {"meson_0": C, "meson_1": HEAVY})


def test_similar_channels_within_files_are_not_samples():
    files = make_configuration_files(
        "a.{}", lambda i: format_rows([g, t, C[i, t] + g / 1e5] for g in range(3) for t in range(16))
    )
    assert_dataset_equal(read_contents(files), {f"col1={g}": C + g / 1e5 for g in range(3)})


@pytest.mark.parametrize("prefixes", [("kaon", "pion"), ("c_p0", "c_p1")])
def test_channels_in_file_names_become_keys(prefixes):
    files = make_configuration_files(prefixes[0] + ".{}.dat", lambda i: format_time_table(C[i]))
    files |= make_configuration_files(prefixes[1] + ".{}.dat", lambda i: format_time_table(HEAVY[i]))
    assert_dataset_equal(read_contents(files), dict(zip(prefixes, [C, HEAVY])))


def test_replicas_in_file_names_are_concatenated():
    files = {f"A_r{i // 6}_n{i % 6 + 1}.dat": format_time_table(C[i]) for i in range(12)}
    assert_dataset_equal(read_contents(files), {"correlator": C})


@pytest.mark.parametrize("prefixes", [("kaon", "pion"), ("p0", "p1")])
def test_per_ensemble_files_become_separate_keys(prefixes):
    files = {f"{prefixes[0]}.csv": format_rows(C, ","), f"{prefixes[1]}.csv": format_rows(HEAVY, ",")}
    assert_dataset_equal(read_contents(files), dict(zip(prefixes, [C, HEAVY])))


def test_layout_files_overrides_detection():
    parts = {"part1.txt": format_rows(C[:6]), "part2.txt": format_rows(C[6:])}
    assert_dataset_equal(read_contents(parts, files="configurations"), {"correlator": C})
    assert len(read_contents(FILES, files="correlators").shapes) == 12


def test_dissimilar_numbered_files_raise_input_error():
    with pytest.raises(InputError, match='layout files = "configurations"'):
        read_contents({f"gamma{g}.dat": format_time_table(C[g] * (-3) ** g) for g in range(8)})


def test_inconsistent_file_error_reports_file_name():
    with pytest.raises(InputError, match=r"pion.300.dat: it has 9 times, the others 16"):
        load_only_series(read_contents(FILES | {"pion.300.dat": format_time_table(C[5, :9])}))
    with pytest.raises(InputError, match=r"pion.300.dat: it holds no table"):
        read_contents(FILES | {"pion.300.dat": ""})


def test_non_data_files_in_directory_are_ignored(tmp_path):
    for name, text in (FILES | {"README": "16 times", ".DS_Store": "1 2", "notes.txt": "rerun"}).items():
        (tmp_path / name).write_text(text)
    assert_dataset_equal(read_dataset(collect_files(tmp_path)), {"correlator": C})


def test_missing_path_and_empty_directory_raise_input_error(tmp_path):
    with pytest.raises(InputError, match="absent: there is no such file"):
        collect_files(tmp_path / "absent")
    with pytest.raises(InputError, match="no data files"):
        collect_files(tmp_path)


def test_zip_and_tar_archives_are_read():
    assert_dataset_equal(read_content(encode_zip(FILES | {"__MACOSX/._pion.50.dat": "x"}), "a.zip"), {"correlator": C})
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for name, text in FILES.items():
            member = tarfile.TarInfo(f"./{name}")
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    assert_dataset_equal(read_content(buffer.getvalue(), "a.tgz"), {"correlator": C})


@pytest.mark.parametrize("module", [gzip, bz2, lzma])
def test_compressed_files_are_read(module):
    content = module.compress(format_rows(C).encode())
    dataset = read_content(content)
    assert_dataset_equal(dataset, {"correlator": C})
    assert dataset.compute_checksum() == hashlib.sha256(content).hexdigest()


def test_zip_member_name_is_not_resolved_as_path(tmp_path):
    other = tmp_path / "other.txt"
    other.write_text(format_rows(HEAVY))
    for name in (str(other), f"../../..{other}"):
        assert_dataset_equal(read_content(encode_zip({name: format_rows(C)}), "a.zip"), {"correlator": C})
    assert other.read_text() == format_rows(HEAVY)


@pytest.mark.parametrize("pack", [gzip.compress, lambda content: encode_zip({"a": content})])
def test_unpacked_size_is_limited(pack, monkeypatch):
    monkeypatch.setattr(limits, "MAX_BYTES", 10**6)
    with pytest.raises(InputError, match=r"limit of 0.001 GB when unpacked"):
        read_content(pack(b"0 " * 10**6))


def test_source_position_in_keys_becomes_wildcard():
    files = make_configuration_files(
        "c.{}.h5", lambda i: encode_hdf5({f"t{5 * i % 16}/p0": C[i], f"t{5 * i % 16}/p1": HEAVY[i]})
    )
    assert_dataset_equal(read_contents(files), {"t*/p0": C, "t*/p1": HEAVY})


def test_complex_parts_on_last_axis_become_indexed_keys():
    files = make_configuration_files("c.{}.h5", lambda i: encode_hdf5({"a": np.column_stack([C[i], IM[i]])}))
    assert_dataset_equal(read_contents(files), {"a[0]": C, "a[1]": IM})


def test_numbered_files_of_means_are_not_stacked():
    means = {f"p{p}": C[:1] * 0.9**p for p in range(10)}
    assert_dataset_equal(
        read_contents({f"{key}.dat": format_time_table(row[0], row[0] / 50) for key, row in means.items()}), means
    )
