"""What a cluster looks like at one moment. Nothing here does I/O."""
