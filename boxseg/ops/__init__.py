"""Tensor algorithms."""
