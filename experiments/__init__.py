"""Recipes and benchmarks."""
