"""`sasrec` against a PyTorch version of itself and RecTools. docs/speed.md has the method."""
