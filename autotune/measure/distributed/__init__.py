"""One sweep on many GPUs: those of this machine, or those of a Dask cluster."""
