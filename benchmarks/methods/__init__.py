"""WTM, MGTree and UVMGTree against their baselines: `python -m benchmarks.methods DATA`."""
