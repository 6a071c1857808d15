"""Writing to the local file system: paths, permissions and atomic replacement."""
