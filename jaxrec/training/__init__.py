"""The one training loop and what it stands on. It knows no loss, optimiser or task."""
