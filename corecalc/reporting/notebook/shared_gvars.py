"""The persistent gvars that results of separate calls share. Each is created on first use."""

import hashlib
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from corecalc.data.measurements import Correlator, Measurements
from corecalc.runtime import gvars
from corecalc.runtime.arrays import Ints, Variables


class EnsembleIdentity(NamedTuple):
    """Equal for samples of the same configurations."""

    source: Hashable
    is_named: bool  # whether the user named the ensemble
    is_bootstrap: bool  # bootstrap rows are not configurations, and match only other bootstrap rows


def get_named_noises(names: Sequence[Hashable], namespace: Hashable) -> Variables:
    """Return the unit noise of each of `names` in `namespace`, which is the same in every call."""
    with gvars.open_persistent_store() as store:
        cache = store.setdefault(namespace, {})
        if missing := [name for name in dict.fromkeys(names) if name not in cache]:
            cache.update(zip(missing, gvars.create_unit_noises(len(missing))))
        return np.array([cache[name] for name in names], object)


def _get_configuration_ids(correlator: Correlator, by_replica: bool) -> list[Hashable] | None:
    """Return the chain and configuration number of each sample of `correlator`, or None unless they are unique."""
    series, rows = correlator.series, correlator.numbers - 1
    if series.ids is None:
        return None
    chains = [0] * len(rows) if series.chains is None else series.chains[rows].tolist()
    chain_keys = [series.replicas[chain] for chain in chains] if by_replica else chains
    ids: list[Hashable] = list(zip(chain_keys, series.ids[rows].tolist()))
    return ids if len(set(ids)) == len(ids) else None


def _assign_noise_names(identity: EnsembleIdentity, correlator: Correlator) -> list[Hashable]:
    """Name the samples of `correlator` by row index. The first configuration id at an index shares that name."""
    indices = correlator.numbers.tolist()
    if (ids := _get_configuration_ids(correlator, False)) is None:
        return indices
    with gvars.open_persistent_store() as store:
        names, used = store.setdefault(("indices", identity), ({}, set()))
        for sample_id, index in zip(ids, indices):
            if sample_id not in names:
                names[sample_id] = sample_id if index in used else index
                used.add(index)
        return [names[sample_id] for sample_id in ids]


def get_configuration_noises(identity: EnsembleIdentity, correlators: Sequence[Correlator], labels: Ints) -> Variables:
    """Return a unit noise for each of `labels`. `correlators` has the first correlator of each spectrum."""
    noises: dict[int, Any] = {}
    for correlator in correlators:
        # pyerrors identifies replicas by name, across objects.
        if correlator.series.replicas and not identity.is_named and (names := _get_configuration_ids(correlator, True)):
            variables = get_named_noises(names, "replicas")
        else:
            variables = get_named_noises(_assign_noise_names(identity, correlator), identity)
        noises.update(zip(correlator.labels.tolist(), variables))
    return np.array([noises[label] for label in labels.tolist()], np.object_)


def get_model_noises(identity: EnsembleIdentity, correlator: Correlator, labels: Ints) -> Variables:
    """Return a unit noise for each model in `labels`, which averages on the same ensemble share."""
    series = correlator.series
    if series.replicas and not identity.is_named:
        replica = series.replicas[0 if series.chains is None else series.chains[0]]
        return get_named_noises(labels.tolist(), ("models", replica.partition("|")[0]))
    return get_named_noises(labels.tolist(), ("models", identity))


def get_mean_gvars(correlator: Correlator) -> Variables:
    """Return a gvar for each time of `correlator`: the user's, or ones that all identical means and errors share."""
    if correlator.series.variables is not None:
        return correlator.series.variables
    mean, covariance = correlator.curve.mean, correlator.curve.covariance
    key = "means", hashlib.sha256(mean.tobytes() + covariance.tobytes()).digest()
    with gvars.open_persistent_store() as store:
        if key not in store:
            names = list(map(str, range(len(mean))))
            store[key] = np.array(list(gvars.create_correlated(names, mean, covariance).values()))
        return store[key]


def get_external_noises(name: str, mode_count: int) -> Variables:
    """Return `mode_count` unit noises of the external error `name`. As in pyerrors, equal names are one error."""
    return get_named_noises(range(mode_count), ("outside", name))


def get_data_gvars(identity: EnsembleIdentity, measurements: Measurements) -> Variables:
    """Return every gvar that results of `measurements` can share."""
    first = measurements.correlators[0]
    variables = [get_configuration_noises(identity, [first], first.labels)]
    for correlator in measurements.correlators:
        variables += [get_external_noises(name, len(shifts)) for name, shifts in correlator.external_errors.items()]
        variables += [get_mean_gvars(correlator)] if correlator.samples is None else []
    return np.concatenate(variables)
