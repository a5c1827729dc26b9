"""The `streamscale` command: arguments, messages and exit statuses."""

from streamscale.cli.run import main

__all__ = ["main"]
