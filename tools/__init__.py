"""Benchmarks and their peers. Run them from the top of the checkout, with `python -m`."""
