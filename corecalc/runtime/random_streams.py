"""Random streams that do not depend on which thread draws from them."""

from enum import IntEnum, auto

import numpy as np


class Stream(IntEnum):
    """The purpose of a stream. Append new members, so that seeds keep their meaning."""

    STARTS = auto()
    REPLICAS = auto()
    PRIORS = auto()
    CHAINS = auto()
    CHECKS = auto()
    INPUTS = auto()
    ALLOCATION = auto()


def create_rng(seed: int, stream: Stream, *index: int) -> np.random.Generator:
    """Return the generator of `stream` for the batch of replicas or group of chains that `index` identifies."""
    return np.random.Generator(np.random.SFC64(np.random.SeedSequence(seed, spawn_key=(stream, *index))))
