"""Metropolis moves. Each leaves the posterior exp(−χ²/2) exactly invariant, in every lane."""

# The keys of "acceptance" in the JSON, indexed by the constants below.
MOVE_NAMES: tuple[str, ...] = ("gaps", "one energy", "relocate a state", "amplitudes")
MOVE_NAMES += ("geodesic", "geodesic through zero", "leave the sketch", "mix states", "redraw", "random walk")
GAPS, ENERGY, RELOCATE, AMPLITUDES = range(4)
GEODESIC, RELAXED_GEODESIC, DELAYED_ACCEPT, MIX, REDRAW, WALK = range(4, len(MOVE_NAMES))
