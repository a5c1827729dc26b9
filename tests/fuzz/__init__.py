"""Our CSV and JSON kernels on random input. They may decline it, but must never misread it."""
