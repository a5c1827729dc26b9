"""How cells and names are written: numbers, missing values, and the parts of kernels for them."""
