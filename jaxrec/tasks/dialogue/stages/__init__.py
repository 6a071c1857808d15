"""CTA-CRS's stages: the generator and then the recommender, or both at once."""
