"""One run over a store and a budget, which joins the search to the measurement."""
