"""From settings and data to results."""
