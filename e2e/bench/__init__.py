"""The benchmark behind `make bench`; docs/performance.md has the method."""
