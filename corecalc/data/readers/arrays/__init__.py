"""Detection of the time, sample and channel axes of arrays."""
