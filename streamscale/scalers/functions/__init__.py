"""The functions that the scalers hand out, and their kernels."""
