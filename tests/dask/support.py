from streamscale.dask.files import Cluster
from streamscale.files.locations.paths import expand
from streamscale.files.options import Options
from streamscale.jobs.fit import Fitting


def fit_on_cluster(data, scaler=None, *, scheduler, columns=None, exclude=None, **reading):
    """Do what `fit --scheduler` does, with the arguments of `fit_file`."""
    files, workers = expand(data), Cluster(scheduler, expand(data))
    own = {key: reading.pop(key) for key in ("output", "freeze", "incremental") if key in reading}
    fit = Fitting(Options.of(reading), columns=columns, exclude=exclude, workers=workers, **own)
    return fit.run(files, scaler)
