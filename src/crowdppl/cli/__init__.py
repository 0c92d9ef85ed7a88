"""The `crowdppl` command. Heavy imports wait until a command runs, so that help is quick."""

from crowdppl.cli.running import main

__all__ = ["main"]
