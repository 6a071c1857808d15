"""CTA-CRS and its parts against transformers and PyTorch Geometric."""
