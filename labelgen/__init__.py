"""Weak-label generators, one to a file."""
