"""Fit and apply scalers on Dask frames and arrays."""

from streamscale.errors import missing_extra as _missing_extra

try:
    from streamscale.dask.partitions import fit, transform
except ModuleNotFoundError as error:
    if error.name != "dask":
        raise
    raise _missing_extra("Dask", "dask") from None

__all__ = ["fit", "transform"]
