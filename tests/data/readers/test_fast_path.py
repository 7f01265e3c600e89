"""The Arrow fast path for large texts, which must give the same values and errors as the line-by-line parser."""

import subprocess
import sys

import numpy as np
import pytest

from corecalc.data.readers import limits
from corecalc.data.readers.text import arrow_parser, scanner
from corecalc.errors import InputError
from tests.data.readers.helpers import assert_dataset_equal, format_rows, make_ensemble, read_content

C = make_ensemble(200)
HEAVY = make_ensemble(200, energy=0.9, seed=2)


@pytest.fixture
def fast_path_flags(monkeypatch):
    """Reduce the chunk sizes, and return a list that records whether each chunk took the fast path."""
    flags = []
    parse_chunk = arrow_parser.parse_chunk

    def record_parse(*args):
        parsed = parse_chunk(*args)
        flags.append(parsed is not None)
        return parsed

    monkeypatch.setattr(arrow_parser, "parse_chunk", record_parse)
    monkeypatch.setattr(scanner, "FIRST_CHUNK_SIZE", 2000)
    monkeypatch.setattr(scanner, "CHUNK_SIZE", 5000)
    return flags


EQUIVALENT_TEXTS = {
    "spaces": format_rows(C),
    "aligned": "".join("".join(f"{value:+26.16e}" for value in row) + " \n" for row in C),
    "fortran": format_rows(np.char.mod("%.16e", C)).replace("e", "D"),
    "semicolons": format_rows(C, ";").replace(".", ",").replace("\n", ";\r\n"),
    "tabs": format_rows(([i, *row] for i, row in enumerate(C)), "\t"),
    "blocks": "".join(f"\n# cfg {i}\n" + format_rows(enumerate(row)) for i, row in enumerate(C)),
}


@pytest.mark.parametrize("case", EQUIVALENT_TEXTS)
def test_fast_path_reads_format_variants(case, fast_path_flags):
    assert_dataset_equal(read_content(EQUIVALENT_TEXTS[case]), {"correlator": C})
    assert len(fast_path_flags) > 5
    assert all(fast_path_flags)


def test_fast_path_reads_tags(fast_path_flags):
    text = format_rows([["pion", *row] for row in C] + [["kaon", *row] for row in HEAVY])
    assert_dataset_equal(read_content(text), {"pion": C, "kaon": HEAVY})
    assert all(fast_path_flags)


def test_special_cell_disables_fast_path_for_one_chunk(fast_path_flags):
    rows, expected = C.tolist(), C.copy()
    rows[150][3], expected[150, 3] = "#N/A", np.nan
    assert_dataset_equal(read_content(format_rows(rows, ",")), {"correlator": expected})
    assert fast_path_flags.count(False) == 1


def test_fast_path_error_reports_line(fast_path_flags):
    with pytest.raises(InputError, match="line 153 has 3 values, the others 16"):
        read_content(format_rows(C[:70]) + "\n# comment\n" + format_rows([*C[70:150], C[150, :3], *C[151:]]))
    assert any(fast_path_flags)


@pytest.mark.parametrize(
    ("limit", "unit"), [("MAX_SAMPLES", "samples"), ("MAX_TIMES", "times"), ("MAX_VALUES", "values")]
)
def test_size_limits_are_enforced(limit, unit, monkeypatch):
    monkeypatch.setattr(limits, limit, 10)
    with pytest.raises(InputError, match=f"{unit} are more than the limit of 10"):
        read_content(format_rows(C))


def test_small_text_avoids_expensive_imports():
    script = (
        "import sys; from corecalc.data.readers import File, read_dataset; read_dataset([File('a', b'4.5 2.5 1.5')]);"
        "print(sorted({'pandas', 'h5py', 'openpyxl', 'pyarrow', 'scipy'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"
