"""Export of an analysis as a TOML file, an lsqfit script, an HTML report or an archive of draws."""
