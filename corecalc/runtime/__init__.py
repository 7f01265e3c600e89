"""Caches, threads, processes, random streams, progress and gvar scopes."""
