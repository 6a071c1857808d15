"""Files and frames in, a checked `Dataset` out. Import from the modules: `load`, `dataset`, ..."""
