"""KGQR against a PyTorch version of itself."""
