"""A seeded run of faults against the real daemon: `python -m benchmarks.faults`."""
