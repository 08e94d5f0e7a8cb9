"""Measurements: the store, the importers and the form in which the learner reads them."""
