"""Timings. They live here, never in the tests."""
