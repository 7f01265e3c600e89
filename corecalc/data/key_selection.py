"""Selection of a dataset's correlators by key, and detection of correlator matrices."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import combinations_with_replacement

from msgspec.structs import replace

from corecalc.config import ChannelSettings, CorrelatorSettings
from corecalc.config.tables import MAX_CORRELATORS
from corecalc.config.three_point_keys import is_three_point
from corecalc.data.ensemble import Channel
from corecalc.data.readers.dataset import Dataset
from corecalc.errors import InputError
from corecalc.runtime.text import format_suggestion

OPERATOR_LETTERS = "pqrsuvwxyzbdfghjkmn"  # Default labels. Digits would be ambiguous next to the state index.
MAX_OPERATORS = 10  # For a joint fit of a matrix. The levels of a larger matrix are fitted separately.

_ELEMENT_PATTERNS = (
    re.compile(r"(.*)\[(\d+),(\d+)\]"),
    re.compile(r"(?:(.*)[._/ -])?([A-Za-z0-9])([A-Za-z0-9])"),
    re.compile(r"(?:(.*)[._/ -])?([A-Za-z0-9]{1,20})[._/-]([A-Za-z0-9]{1,20})"),
    re.compile(r"(.*[A-Za-z])(\d)(\d)"),
)


def format_operator_label(index: int) -> str:
    return OPERATOR_LETTERS[index % len(OPERATOR_LETTERS)] * (1 + index // len(OPERATOR_LETTERS))


def find_matrices(keys: Iterable[str]) -> dict[str, tuple[CorrelatorSettings, ...]]:
    """Return the complete matrices among `keys`, by name. Transposed elements are listed in `also`."""
    return _find_matrices_cached(tuple(keys))


@lru_cache(maxsize=4)
def _find_matrices_cached(keys: tuple[str, ...]) -> dict[str, tuple[CorrelatorSettings, ...]]:
    matrices: dict[str, tuple[CorrelatorSettings, ...]] = {}
    for pattern in _ELEMENT_PATTERNS:
        groups: dict[str, dict[tuple[str, str], str]] = defaultdict(dict)
        for match in filter(None, map(pattern.fullmatch, keys)):
            groups[match[1] or "matrix"][match[2], match[3]] = match[0]
        for name, elements in groups.items():
            operators = [source for source, sink in elements if source == sink]
            pairs = list(combinations_with_replacement(operators, 2))
            if len(operators) < 2 or not all(p in elements or p[::-1] in elements for p in pairs):
                continue
            numbered = any(operator[-1].isdigit() for operator in operators)
            labels = {label: format_operator_label(i) if numbered else label for i, label in enumerate(operators)}
            members = []
            for pair in pairs:
                key, *also = dict.fromkeys(elements[p] for p in (pair, pair[::-1]) if p in elements)
                source, sink = (labels[operator] for operator in pair)
                members.append(CorrelatorSettings(key=key, also=tuple(also), source=source, sink=sink))
            matrices.setdefault(name, tuple(members))
    return matrices


def find_coupled_operators(correlators: Iterable[Channel | ChannelSettings]) -> set[str | None]:
    """Return the operators that occur in an off-diagonal element of `correlators`."""
    return {label for c in correlators if c.source != c.sink for label in (c.source, c.sink)}


def resolve_key(dataset: Dataset, key: str) -> str:
    """Return `key` in the spelling of `dataset`, or raise InputError if it is unknown."""
    for spelling in (key, key.strip().lstrip("/").replace(", ", ",")):
        if spelling in dataset.shapes:
            return spelling
    message = f"{dataset.name} has no correlator {key}. {format_suggestion(key, dataset.shapes)}"
    raise InputError("unknown-key", message, setting="correlator.key")


def select_correlators(dataset: Dataset, requested: Sequence[CorrelatorSettings]) -> tuple[CorrelatorSettings, ...]:
    """Return `requested` with resolved keys and operator labels. A key may name a whole matrix or array."""
    selected: list[CorrelatorSettings] = []
    for correlator in requested or [CorrelatorSettings()]:
        key = dataset.default_key if correlator.key is None else correlator.key
        members = [key]
        if key not in dataset.shapes:
            matrix = find_matrices(dataset.shapes).get(key, ())
            members = [k for element in matrix for k in (str(element.key), *element.also)]
            members = members or [k for k in dataset.shapes if k.startswith(key.lstrip("/") + "[")] or [key]
        also = tuple(resolve_key(dataset, other) for other in correlator.also)
        selected += [replace(correlator, key=resolve_key(dataset, member), also=also) for member in members]
    _check_count(len(selected), MAX_OPERATORS**2)

    by_key = {correlator.key: correlator for correlator in selected}
    if not any(c.source or c.sink or c.also for c in selected):
        for matrix in find_matrices(map(str, by_key)).values():
            if sum(1 + len(element.also) for element in matrix) == len(selected):
                return tuple(replace(by_key[e.key], also=e.also, source=e.source, sink=e.sink) for e in matrix)
    _check_count(len(selected), MAX_CORRELATORS)
    return tuple(_assign_operator_labels(selected))


def _check_count(count: int, limit: int) -> None:
    if count > limit:
        cause = f"{count} correlators are selected, but one fit takes {MAX_CORRELATORS}, or a matrix of {MAX_OPERATORS}"
        message = f"{cause} operators. Select fewer keys, or one level of the matrix, as in NAME/level0."
        raise InputError("too-large", message, setting="correlator.key")


def _assign_operator_labels(correlators: list[CorrelatorSettings]) -> list[CorrelatorSettings]:
    """Return `correlators` with source and sink set. In a joint fit, each unlabelled one gets a unique label."""
    used = {label for c in correlators for label in (c.source, c.sink)}
    suffixes = [re.split(r"[._/]", str(c.key))[-1] for c in correlators]
    are_distinct = len(set(suffixes) - used) == len(correlators)
    use_suffixes = are_distinct and all(re.fullmatch("[A-Za-z]{1,8}", suffix) for suffix in suffixes)
    unused = (label for label in map(format_operator_label, range(400)) if label not in used)
    labelled = []
    for correlator, suffix in zip(correlators, suffixes):
        source = correlator.source or correlator.sink
        if source is None and len(correlators) > 1:
            source = suffix if use_suffixes else next(unused)
        labelled.append(replace(correlator, source=source, sink=correlator.sink or source))
    return labelled


def find_three_point_keys(dataset: Dataset) -> list[str]:
    return [key for key, (_, times) in dataset.shapes.items() if is_three_point(key, times)]
