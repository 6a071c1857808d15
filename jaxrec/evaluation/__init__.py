"""Ranking over a catalogue, metrics with fair ties, and intervals."""
