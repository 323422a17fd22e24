"""What a replacement gateway needs: config, baselines and alarm state, in one file."""
