"""Compiling Triton's kernels in parallel, ahead of the worker that times them.

A dry run in that worker finds what a variant would compile. Other workers, which need no GPU, compile it
into Triton's own cache, where the launch then finds it.
"""
