"""Fit models: parameters, priors, and one module for each model type."""
