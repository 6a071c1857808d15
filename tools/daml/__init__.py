"""DAML against a PyTorch version of itself."""
