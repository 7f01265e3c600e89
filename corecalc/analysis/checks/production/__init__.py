"""The checks before a production run, which `report.run_checks` runs in order."""
