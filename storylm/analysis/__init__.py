"""Instruments: baselines, probes, looking inside, and the search for copied text."""
