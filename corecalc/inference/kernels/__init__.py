"""The numba kernels: the model, least squares and Metropolis moves, each on several problems at once."""
