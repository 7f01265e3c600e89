"""Detection of the time, sample and channel columns of a table."""
