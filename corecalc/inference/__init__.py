"""Models, fits, model averages and the kernels that compute them."""
