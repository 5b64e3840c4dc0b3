"""Stages: fingerprints, commits and tracking."""
