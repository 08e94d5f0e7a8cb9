"""One sweep on many cards: those of this machine, or those of a Dask cluster."""
