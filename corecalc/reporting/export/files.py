"""Encode and write the output files of an analysis."""

import io
import os
import secrets
import shutil
import zipfile
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from corecalc.analysis.analyzer import Analyzer
from corecalc.analysis.autoconfig.plan import USER_ORIGIN
from corecalc.analysis.pipeline import Pipeline
from corecalc.analysis.table import ResultTable
from corecalc.data.readers.files import OUTPUT_COMMENT, File
from corecalc.errors import InputError
from corecalc.inference.averaging.posterior import AveragedPosterior
from corecalc.inference.fitting.result import Draws
from corecalc.reporting import tables
from corecalc.reporting.export.average_script import build_average_script, collect_average_arrays
from corecalc.reporting.export.fit_script import build_fit_script, collect_ensemble_arrays, emit_load_statement
from corecalc.reporting.export.report import render_report
from corecalc.runtime.arrays import Floats

MODEL_ARRAY = "model"  # in the draws of an averaged posterior, each draw's index in `models`


def _encode_zip(members: dict[str, bytes]) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.comment = OUTPUT_COMMENT
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def encode_npz(arrays: dict[str, Floats]) -> bytes:
    """Encode `arrays` in .npz format. `numpy.savez` cannot store a derived quantity named "file"."""
    buffers = {f"{name}.npy": io.BytesIO() for name in arrays}
    for buffer, array in zip(buffers.values(), arrays.values()):
        np.save(buffer, array, allow_pickle=False)
    return _encode_zip({name: buffer.getvalue() for name, buffer in buffers.items()})


def encode_draws(result: Draws) -> bytes:
    """Encode the draws of `result`. A quantity whose name clashes with `MODEL_ARRAY` gets trailing underscores."""
    arrays: dict[str, Any] = dict(result.draws)
    if isinstance(result, AveragedPosterior):
        if (name := MODEL_ARRAY) in arrays:
            while name in arrays:
                name += "_"
            arrays[name] = arrays[MODEL_ARRAY]
        arrays[MODEL_ARRAY] = result.model_index
    return encode_npz(arrays)


def encode_analysis(analyzer: Analyzer, data_path: str) -> bytes:
    automatic = {choice.name: choice.value for choice in analyzer.choices if choice.origin != USER_ORIGIN}
    settings = analyzer.resolved_settings.edit("data", file=data_path, sha256=analyzer.dataset.compute_checksum())
    return settings.edit(automatic=automatic).to_toml().encode(errors="replace")


def _encode_script(pipeline: Pipeline, data_filename: str, average: bool) -> tuple[bytes, bytes]:
    """Return the fit's script (the average's if `average`) and the content of its data file, `data_filename`."""
    if average:
        script, arrays = build_average_script(pipeline.average, data_filename), collect_average_arrays(pipeline.average)
    else:
        script, arrays = build_fit_script(pipeline.fit, data_filename), collect_ensemble_arrays(pipeline.setup.ensemble)
    return script.encode(), encode_npz(arrays)


def encode_script_zip(pipeline: Pipeline, average: bool = False) -> bytes:
    name = "average" if average else "fit"
    return _encode_zip(dict(zip((f"{name}.py", f"{name}.npz"), _encode_script(pipeline, f"{name}.npz", average))))


def encode_report(pipeline: Pipeline) -> bytes:
    return render_report(pipeline, encode_analysis(pipeline, pipeline.dataset.name).decode()).encode(errors="replace")


def validate_not_input(output: Path, paths: Iterable[str], files: Iterable[File]) -> None:
    """Raise InputError if `output` is one of the command's `paths`, or one of the data `files` that they refer to.

    Symbolic links are followed. Data from a pipe have no path, so they are compared by content.
    """
    if not output.is_file():
        return
    for content in (*map(Path, paths), *(file.content for file in files)):
        if isinstance(content, Path):
            is_input = content.exists() and output.samefile(content)
        else:
            is_input = len(content) == output.stat().st_size and content == output.read_bytes()
        if is_input:
            message = f"{output} is an input, and would be overwritten. Choose another name for the output."
            raise InputError("bad-output", message)


def write_atomically(contents: dict[Path, bytes]) -> None:
    """Write `contents` to temporary sibling files and rename them, so that a failure leaves existing files intact."""
    staged: dict[Path, Path] = {}
    try:
        for path, content in contents.items():
            if path.exists() and not path.is_file():  # a device or a pipe cannot be replaced
                path.write_bytes(content)
                continue
            target = path.resolve()
            staged[target] = target.with_name(f".{secrets.token_hex(4)}.corecalc")
            staged[target].write_bytes(content)
            if target.exists():
                target.open("ab").close()  # raises if the target is read-only
                shutil.copymode(target, staged[target])
        for path, temporary in staged.items():
            temporary.replace(path)
    except OSError as error:
        raise InputError("unwritable", f"{path} cannot be written: {error.strerror}.") from None
    finally:
        for temporary in staged.values():
            with suppress(OSError):
                temporary.unlink()


def _get_script_data_path(output: Path) -> Path:
    """Return the .npz path for the script `output`. An existing file is accepted only if the old script loads it."""
    path = output.with_suffix(".npz")
    if path.exists() and not (output.is_file() and emit_load_statement(path.name).encode() in output.read_bytes()):
        message = f"The script's data would go to {path}, which would be overwritten. Choose another name."
        raise InputError("bad-output", message)
    return path


def make_table_writer(output: Path) -> Callable[[ResultTable], None]:
    """Validate `output` and return a function that writes a table to it, so that a bad path fails before a long run."""
    if (formatter := {".csv": tables.to_csv, ".tex": tables.to_latex}.get(output.suffix.lower())) is None:
        raise InputError("bad-output", f"{output.name}: the output must end in .csv or .tex.")
    if not os.access(output.resolve().parent, os.W_OK):
        raise InputError("unwritable", f"{output} cannot be written: its directory is missing or read-only.")
    return lambda rows: write_atomically(
        {output: formatter(tables.tabulate_rows(rows.records)).encode(errors="replace")}
    )


def export_analysis(
    analyzer: Analyzer, output: Path, average: bool = False, input_paths: Sequence[str] = ()
) -> list[Path]:
    """Export in the format of the suffix of `output`, and return the paths written. `input_paths` are protected."""
    if average and output.suffix.lower() != ".py":
        raise InputError("bad-output", "--average selects a script, so the output must end in .py.")
    pipeline = analyzer.single_pipeline
    match output.suffix.lower():
        case ".toml":
            data_path = Path(os.path.relpath(Path(str(analyzer.settings.data.file)).resolve(), output.resolve().parent))
            contents = {output: encode_analysis(analyzer, data_path.as_posix())}
        case ".py" | ".html" if pipeline is None:
            key = analyzer.settings.correlator[0].key
            remedy = f"Choose one, as with --key {key}, or export a .toml file."
            message = f"A script or a report can contain only one spectrum. {remedy}"
            raise InputError("several-spectra", message, setting="correlator.key")
        case ".py" if pipeline:
            npz_path = _get_script_data_path(output)
            text, npz_content = _encode_script(pipeline, npz_path.name, average)
            contents = {npz_path: npz_content, output: text}
        case ".html" if pipeline:
            contents = {output: encode_report(pipeline)}
        case _:
            raise InputError("bad-output", f"{output.name}: the output must end in .toml, .py or .html.")
    for path in contents:
        validate_not_input(path, input_paths, analyzer.dataset.files)
    write_atomically(contents)
    return list(contents)
