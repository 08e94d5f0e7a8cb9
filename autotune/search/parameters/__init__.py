"""Searching a template's parameters for new variants."""
