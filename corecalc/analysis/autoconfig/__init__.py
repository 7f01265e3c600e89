"""Automatic settings that are inferred from the data, and their thresholds."""
