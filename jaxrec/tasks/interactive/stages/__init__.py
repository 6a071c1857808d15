"""The stages of KGQR: TransE, the warm start, and Q-learning."""
