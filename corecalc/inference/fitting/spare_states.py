"""Which states of a result the data resolve, and which only absorb the contamination from higher ones."""

from collections.abc import Sequence

from corecalc.inference.fitting.solution import Gaussian
from corecalc.inference.models.model import Model
from corecalc.inference.models.parameters import Parameter, Role

MIN_GAP_SIGNIFICANCE = 3  # in sdev; the automatic prior alone gives 1.4


def find_spare_names(parameters: Sequence[Parameter], estimate: Gaussian, model: Model) -> frozenset[str]:
    """Return the names of the `parameters` that belong to spare states, given their `estimate`.

    An excited state is resolved if the state below it is, its gap is significant, and `model` has a state above it.
    """
    energies = {parameter.level: i for i, parameter in enumerate(parameters) if parameter.is_energy}
    fitted, spare = {parameter.level for parameter in model.parameters.quantities}, set()
    for (spectrum, tower, state), i in sorted(energies.items(), key=lambda item: item[0][2]):
        if (below := (spectrum, tower, state - 1)) not in energies:
            continue
        j, covariance = energies[below], estimate.covariance
        gap, variance = estimate.mean[i] - estimate.mean[j], covariance[i, i] + covariance[j, j] - 2 * covariance[i, j]
        is_resolved = gap**2 > MIN_GAP_SIGNIFICANCE**2 * variance and (spectrum, tower, state + 1) in fitted
        if below in spare or not is_resolved:
            spare.add((spectrum, tower, state))
    # In an average, an optional term that the top `model` lacks also only absorbs contamination.
    absent = {p for p in parameters if energies and p.role is not Role.DERIVED} - set(model.parameters.quantities)
    return frozenset(p.name for p in parameters if p in absent or spare & {p.level, *p.endpoints})
