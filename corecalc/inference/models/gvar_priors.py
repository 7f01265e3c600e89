"""Conversion of gvar priors to settings, at full precision and with their correlations."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from corecalc.config.analysis import to_builtins
from corecalc.config.tables import PriorTable
from corecalc.data.covariance import compute_matrix_sqrt
from corecalc.errors import InputError
from corecalc.inference.models.priors import Prior, Priors
from corecalc.runtime import gvars

DISTRIBUTIONS = ("normal", "lognormal")
type StateKey = tuple[str, int]  # a prior key and a state


class PriorInput(NamedTuple):
    lognormal: bool
    value: Any  # a gvar or a string


def _iter_state_priors(option: Any, distribution: str = "normal") -> Iterator[tuple[str, Any]]:
    """Yield the distribution and value of each state in `option`."""
    if isinstance(option, Mapping):
        for name, values in option.items():
            yield from _iter_state_priors(values, name if len(option) == 1 else "")
    elif isinstance(option, list | tuple | np.ndarray):
        for value in option.flat if isinstance(option, np.ndarray) else option:
            yield from _iter_state_priors(value, distribution)
    else:
        yield distribution, option


def _parse_gvar_prior(name: str, option: Any) -> tuple[str, list[PriorInput]] | None:
    """Return the prior key and each state's prior, or None if `option` contains no gvar."""
    states = list(_iter_state_priors(option))
    if any(hasattr(value, "deltas") for _, value in states):
        message = f"The prior {name} is an Obs, whose correlations a fit cannot keep. Give a gvar or text."
        raise InputError("bad-prior", message, setting="prior")
    if not any(gvars.is_gvar(value) for _, value in states):
        return None
    if not all(kind in DISTRIBUTIONS and (gvars.is_gvar(v) or isinstance(v, str)) for kind, v in states):
        message = f'The prior {name} must be gvars or text, alone or under one of "normal" and "lognormal".'
        raise InputError("bad-prior", message, setting="prior")
    if log_match := re.fullmatch(r"log\((.+)\)", str(name)):
        if not all(distribution == "normal" and gvars.is_gvar(value) for distribution, value in states):
            message = f"The prior {name} must contain only gvars, which are the priors of the logarithms."
            raise InputError("bad-prior", message, setting="prior")
        return log_match[1], [PriorInput(True, value.exp()) for _, value in states]
    return name, [PriorInput(distribution == "lognormal", value) for distribution, value in states]


def collect_prior_gvars(table: Mapping[str, Any]) -> dict[StateKey, Any]:
    """Return the gvars in `table`, the value of the option `prior`, by prior key and state."""
    parsed = filter(None, (_parse_gvar_prior(*entry) for entry in table.items()))
    return {(key, n): p.value for key, states in parsed for n, p in enumerate(states) if gvars.is_gvar(p.value)}


def _compute_loadings(variables: Mapping[StateKey, Any], offset: int) -> dict[StateKey, tuple[float, ...]]:
    """Return the loadings of the correlated `variables`, padded with `offset` leading zeros."""
    covariance, keys = gvars.get_moments(list(variables.values()))[1], list(variables)
    correlated = np.flatnonzero(np.count_nonzero(np.nan_to_num(covariance, posinf=0), axis=1) > 1)
    covariance_sqrt = compute_matrix_sqrt(covariance[np.ix_(correlated, correlated)])
    rows = np.pad(covariance_sqrt / np.linalg.norm(covariance_sqrt, axis=1, keepdims=True), ((0, 0), (offset, 0)))
    return {keys[i]: tuple(row) for i, row in zip(correlated, rows.tolist())}


def serialize_priors(table: Mapping[str, Any], existing: PriorTable) -> dict[str, Any]:
    """Convert `table`, the value of the option `prior`, to the form of an analysis file.

    Args:
        table: By prior key, gvars (which are normal), or the file's forms with gvars instead of text. As in lsqfit,
            gvars under log(key) are priors of the logarithm.
        existing: The priors that the result is merged with, and is independent of.
    """
    if not (variables := collect_prior_gvars(table)):
        return to_builtins(table)
    offset = max((len(row) for _, row in Priors.from_table(existing).loadings), default=0)
    loadings, result = _compute_loadings(variables, offset), {}
    for name, option in table.items():
        prior_key, states = _parse_gvar_prior(name, option) or (name, [])
        if prior_key in result:
            message = f"Priors are set on both {prior_key} and log({prior_key}). Remove one."
            raise InputError("bad-prior", message, setting="prior")
        priors = [
            Prior(lognormal, v if isinstance(v, str) else f"{v.mean!r} +- {v.sdev!r}", loadings.get((prior_key, n), ()))
            for n, (lognormal, v) in enumerate(states)
        ]
        result[prior_key] = to_builtins(Priors.from_states({prior_key: priors}).table[prior_key] if priors else option)
    return result
