"""One offline command that runs the GPU tests and the benchmarks. docs/speed.md has the method."""
