"""Benchmarks. docs/architecture.md has the method and the figures."""
