"""Cleaning of series into aligned, finite and unique samples."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from corecalc.data.readers.dataset import Series
from corecalc.errors import Diagnostic, InputError
from corecalc.runtime.arrays import Bools, Floats, Ints
from corecalc.runtime.text import format_list


@dataclass(frozen=True, eq=False)
class CleanedSamples:
    values: list[Floats]  # Per series, shape (samples, times). All series have the same samples.
    numbers: Ints  # 1-based row of each sample in the first series.
    positions: Floats  # Along the Markov chain, in measurement intervals. Chains are separated by large gaps.
    labels: Ints  # Identify configurations across correlators: their IDs if unique, else `numbers`.
    warnings: list[Diagnostic]


def _get_unique_ids(series: Series) -> Ints | None:
    """Return the configuration IDs of `series`, offset by chain, because IDs may recur in different chains."""
    if series.ids is None or series.chains is None:
        return series.ids
    return series.ids + (series.chains.astype(np.int64) << 40)


def _mask_first_occurrences(values: Floats) -> Bools:
    """Return a mask that is False for each row of `values` that duplicates an earlier row."""
    # Compare whole rows only where their checksums collide.
    checksum = np.nan_to_num(values[:, :8]).sum(axis=1)
    _, group, sizes = np.unique(checksum, return_inverse=True, return_counts=True)
    mask = np.ones(len(values), bool)
    seen = set()
    for row in np.flatnonzero(sizes[group] > 1):
        content = values[row].tobytes()
        mask[row] = content not in seen
        seen.add(content)
    return mask


def _align_rows(series: Sequence[Series], masks: list[Bools], warnings: list[Diagnostic]) -> list[Ints]:
    """Return, for each of `series`, the indices of the rows in `masks` whose configurations occur in every series."""
    ids = [i for i in map(_get_unique_ids, series) if i is not None]
    same_ids = all(np.array_equal(i, ids[0]) for i in ids)
    if len({len(s.values) for s in series}) == 1 and same_ids:
        return [np.flatnonzero(np.all(masks, axis=0))] * len(series)
    rows = [np.flatnonzero(mask) for mask in masks]
    labels = [i[r] for i, r in zip(ids, rows)] if len(ids) == len(series) else []
    if labels and all(len(np.unique(label)) == len(label) for label in labels):
        common = reduce(np.intersect1d, labels)
        aligned = [r[np.intersect1d(label, common, return_indices=True)[1]] for r, label in zip(rows, labels)]
        description = "configurations that all share"
    else:
        aligned = [r[: min(map(len, rows))] for r in rows]
        description = "first samples of each, taken to be the same configurations,"
    if any(len(k) < len(r) for k, r in zip(aligned, rows)):
        cause = f"The correlators have {format_list(map(len, rows))} samples."
        warnings.append(Diagnostic("unequal-samples", f"{cause} The {len(aligned[0])} {description} are used."))
    return list(aligned)


def clean_samples(series: Sequence[Series], exclude: Sequence[int], resampled: str | None) -> CleanedSamples:
    """Drop duplicate, incomplete and `exclude`d samples from `series`, undo the `resampled` method, and reweight."""
    warnings: list[Diagnostic] = []
    total = len(series[0].values)
    if invalid := [number for number in exclude if number > total]:
        message = f"exclude contains sample {invalid[0]}, but there are only {total} samples. Correct the list."
        raise InputError("out-of-range", message, setting="data.exclude")
    masks = [_mask_first_occurrences(s.values) for s in series]
    rows = _align_rows(series, masks, warnings)
    if repeats := max(int(np.sum(~mask)) for mask in masks):
        message = f"{repeats} repeated samples are counted once: counting them again would shrink the errors."
        warnings.append(Diagnostic("repeated-samples", message))

    is_complete = [len(r) == len(s.values) and np.all(np.diff(r) > 0) for s, r in zip(series, rows)]
    values = [s.values if complete else s.values[r] for s, r, complete in zip(series, rows, is_complete)]
    numbers = rows[0] + 1
    included = ~np.isin(numbers, exclude)
    finite = np.all([np.isfinite(v).all(axis=1) for v in values], axis=0)
    for s, r in zip(series, rows):
        finite &= s.weights is None or np.isfinite(s.weights[r])
    if np.any(included & ~finite):
        nonfinite = numbers[included & ~finite]
        subject = f"Sample {nonfinite[0]} has" if len(nonfinite) == 1 else f"Samples {format_list(nonfinite)} have"
        warnings.append(Diagnostic("nan", f"{subject} missing values (NaN or infinity), and so is left out."))
    if resampled and np.sum(finite) > 1:
        values = [_undo_resampling(v, finite, resampled) for v in values]
    valid = included & finite
    values, indices = values if valid.all() else [v[valid] for v in values], [r[valid] for r in rows]
    for i, s in enumerate(series):
        if s.weights is not None and valid.any():
            values[i] = _reweight_samples(values[i], s.weights[indices[i]])
    ids = _get_unique_ids(series[0])
    labels = ids[indices[0]] if ids is not None and len(np.unique(ids[rows[0]])) == len(rows[0]) else numbers[valid]
    return CleanedSamples(values, numbers[valid], _compute_positions(series[0], rows[0])[valid], labels, warnings)


def _compute_positions(series: Series, rows: Ints) -> Floats:
    """Return the chain positions of `rows`. Ascending configuration IDs are used, so that missing IDs leave gaps."""
    chains = np.zeros(len(rows)) if series.chains is None else series.chains[rows]
    same_chain, steps = np.diff(chains) == 0, np.diff(rows).astype(float)
    if series.ids is not None and np.all(np.diff(series.ids[rows])[same_chain] > 0):
        steps = np.diff(series.ids[rows]).astype(float)
    steps = np.abs(steps) / (np.median(np.abs(steps[same_chain])) if same_chain.any() else 1)
    return np.cumsum(np.append(0, np.where(same_chain, steps, len(rows))))[: len(rows)]


def _reweight_samples(values: Floats, weights: Floats) -> Floats:
    """Return samples with mean ⟨w C⟩/⟨w⟩ and that ratio's first-order fluctuations, for C = `values`, w = `weights`."""
    if not abs(weights.mean()) > weights.std() / np.sqrt(len(weights)):
        message = "The mean of the weights is consistent with zero, so reweighting is undefined. Check the weights."
        raise InputError("bad-weights", message, setting="layout.weight_column")
    mean = weights @ values / weights.sum()
    return mean + (weights / weights.mean())[:, None] * (values - mean)


def _undo_resampling(values: Floats, finite: Bools, method: str) -> Floats:
    """Rescale `values` so that their mean has the error given by `method`. A jackknife yields the original samples."""
    count, mean = np.sum(finite), values[finite].mean(axis=0)
    return mean + (values - mean) * (1 - count if method == "jackknife" else np.sqrt(count - 1))
