"""Scoring a table against measurements, with shapes held out."""
