"""Measures a machine, and renders the study from what was measured."""
