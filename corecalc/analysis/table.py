"""The average of every correlator of any number of sources, one row each."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import partial
from itertools import product
from typing import Any, NamedTuple

from corecalc.analysis.opening import create_pipeline
from corecalc.analysis.pipeline import Pipeline
from corecalc.analysis.sources import Source
from corecalc.config.overrides import to_list, validate_options
from corecalc.data.key_selection import find_matrices
from corecalc.data.levels import count_operators, format_level_key
from corecalc.data.readers.dataset import Dataset
from corecalc.errors import Diagnostic, InputError, Setting
from corecalc.inference.averaging.average import Average
from corecalc.inference.fitting.result import to_json_compatible
from corecalc.runtime.processes import map_in_processes

PROGRESS_STEPS = 50  # the keys of few sources are split into about this many jobs
MULTIPROCESS_THRESHOLD = 64  # correlators; autoconfiguration dominates and holds the GIL, so threads do not help


class ResultRow(NamedTuple):
    """One correlator's result. It holds no samples, so that a table of thousands stays small."""

    source: str
    key: str | None
    params: Mapping[str, tuple[float, float]]  # (mean, sdev) by name, with the headline first
    display_names: tuple[str, ...] = ()  # the quantities that get a column
    model: str = ""
    Q: float = float("nan")  # of the top-weighted model
    warnings: tuple[Diagnostic, ...] = ()
    error: Diagnostic | None = None
    levels: Mapping[str, int] = {}  # the state index of each energy in `display_names`

    @classmethod
    def from_average(cls, source: str, key: str, get_average: Callable[[], Average]) -> ResultRow:
        try:
            average = get_average()
        except InputError as error:
            return cls(source, key, {}, error=error.diagnostic)
        solution, window = average.mixture.scan.locations[average.mixture.best_index]
        values = dict(zip(average.names, zip(average.estimate.mean.tolist(), average.estimate.sdev.tolist())))
        params = {name: values[name] for name in average.ordered_names}
        energies = {p.name: p.state for p in average.listed if p.is_energy and not p.tower and p.state < 2}
        names = (*(energies or [average.headline]), *(name for name in params if name in average.analysis.derived))
        model, p_value = average.mixture.best_candidate.description, float(solution.Q[window])
        return cls(source, key, params, names, model, p_value, average.warnings, levels=energies)

    def to_dict(self) -> dict[str, Any]:
        if self.error:
            return {"source": self.source, "key": self.key, "error": self.error.message}
        params = {name: {"mean": mean, "sdev": sdev} for name, (mean, sdev) in self.params.items()}
        row = {"source": self.source, "key": self.key, "params": params, "model": self.model, "Q": self.Q}
        return to_json_compatible(row | {"warnings": [warning.to_dict() for warning in self.warnings]})


@dataclass(frozen=True)
class ResultTable:
    """The result of `table`. Each of `rows` has `source`, `key`, and either `params` and `warnings` or `error`."""

    records: list[ResultRow] = field(default_factory=list)
    progress: float = 1.0

    @property
    def rows(self) -> list[dict[str, Any]]:
        return [row.to_dict() for row in self.records]

    def to_dict(self) -> dict[str, Any]:
        """Return what the command prints with --json."""
        return {"rows": self.rows}


def match_keys(keys: Sequence[str], patterns: Sequence[str]) -> list[str]:
    """Return the `keys` that match one of `patterns`, or equal one: brackets in a key are not a character class."""
    return [key for key in keys if any(key == pattern or fnmatchcase(key, pattern) for pattern in patterns)]


def _select_keys(dataset: Dataset, patterns: Sequence[str], levels: bool) -> list[str]:
    """Return the keys that match `patterns`, including level keys. With `levels`, the patterns match matrix names."""
    selected = [] if levels else match_keys(list(dataset.shapes), patterns)
    level_patterns = [pattern for pattern in patterns if "/level" in pattern]
    if levels or level_patterns:
        for name, members in find_matrices(dataset.shapes).items():
            keys = [format_level_key(name, n) for n in range(count_operators(members))]
            selected += keys if levels and match_keys([name], patterns) else match_keys(keys, level_patterns)
    return list(dict.fromkeys(selected))


@dataclass
class _RowBuilder:
    """Computes the rows of one part of a source's keys. It is pickled once for each worker process."""

    sources: Mapping[str, Source | InputError]
    patterns: Sequence[str]
    levels: bool
    part_count: int
    last_opened: dict[str, Pipeline] = field(default_factory=dict)

    def open_source(self, name: str) -> Pipeline:
        if isinstance(source := self.sources[name], InputError):
            raise source
        if name not in self.last_opened:
            self.last_opened = {name: create_pipeline(source)}
        return self.last_opened[name]

    def __call__(self, job: tuple[str, int]) -> list[ResultRow]:
        name, part = job
        try:
            pipeline = self.open_source(name)
            if not (keys := _select_keys(pipeline.dataset, self.patterns, self.levels)):
                noun, patterns = "matrix" if self.levels else "key", " or ".join(self.patterns)
                has_matrix = _select_keys(pipeline.dataset, self.patterns, True)
                hint = t" For a matrix's levels, set {Setting('data.levels')}." if has_matrix else ""
                message = t"{pipeline.dataset.name} has no {noun} that matches {patterns}.{hint}"
                raise InputError("unknown-key", message, setting="correlator.key")
        except InputError as error:
            return [] if part else [ResultRow(name, None, {}, error=error.diagnostic)]

        def compute_average(key: str) -> Average:
            return Pipeline(pipeline.settings.with_key(key), pipeline.dataset).average

        chunk = keys[len(keys) * part // self.part_count : len(keys) * (part + 1) // self.part_count]
        return [ResultRow.from_average(name, key, partial(compute_average, key)) for key in chunk]


def iter_table_snapshots(
    sources: Mapping[str, Source | InputError], options: Mapping[str, Any]
) -> Iterator[ResultTable]:
    """Average the correlators of `sources` that match the option `key`. A failure gives a row with its error."""
    values = validate_options(options)
    patterns, levels = to_list(values.get("key") or "*"), values.get("levels", False)
    picklable = all(isinstance(source, InputError) or source.is_picklable for source in sources.values())
    builder = _RowBuilder(sources, patterns, levels, max(1, PROGRESS_STEPS // max(len(sources), 1)))
    jobs = list(product(sources, range(builder.part_count)))
    count, rows = len(sources), list[ResultRow]()
    if count == 1:
        with suppress(InputError):
            count = len(_select_keys(builder.open_source(*sources).dataset, patterns, levels))
    if picklable and count >= MULTIPROCESS_THRESHOLD:
        results = map_in_processes(replace(builder, last_opened={}), jobs)
    else:
        results = map(builder, jobs)
    for done, chunk in enumerate(results, 1):
        rows += chunk
        yield ResultTable(rows, done / len(jobs))
    yield ResultTable(rows)
