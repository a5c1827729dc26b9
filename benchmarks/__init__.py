"""Times streamscale beside its peers. Run `python -m benchmarks --help` in a clone."""
