"""`--scaler FILE`: a saved transformer in place of the flags that describe one."""

from streamscale.cli.flags import Values
from streamscale.errors import SettingsError, log


def saved_scaler(scaling: Values, update: str | None, if_fitted: str) -> str | None:
    """Return the path of --scaler, if that is given. `if_fitted` says what the command does with
    a scaler that has learned rows and is not frozen."""
    if (path := scaling.get("scaler")) is None:
        return None
    if others := [name for name in scaling if name != "scaler"] or (update and ["update"]):
        raise SettingsError(
            f"--scaler gives the methods and their settings, so it cannot go with "
            f"--{others[0].replace('_', '-')}; leave out one of the two"
        )
    from streamscale.jobs.common import scaler_of

    if (scaler := scaler_of(path)).is_fitted and not scaler.frozen:
        log.info("%s has learned rows already, and is not frozen: %s", path, if_fitted)
    return str(path)
