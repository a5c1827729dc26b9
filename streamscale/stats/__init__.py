"""Running statistics and their kernels: arrays in, numbers out."""
