"""One package for each kind of question. No task imports another."""
