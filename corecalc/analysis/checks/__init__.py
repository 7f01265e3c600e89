"""Diagnostics of fits and errors, the Lanczos cross-check, and the production checks."""
