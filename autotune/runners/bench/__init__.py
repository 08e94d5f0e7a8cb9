"""What the runners that launch kernels share: a `Bench` in each worker, and the `BenchRunner` over them."""
