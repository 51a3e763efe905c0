"""The `covstats` command."""

import argparse
import functools
import sys
from collections.abc import Sequence

import covstats as cs
from covstats.cli import predict_command, report_command
from covstats.quiet import diverted


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="covstats", description=cs.__doc__)
    parser.add_argument("--version", action="version", version=cs.__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    report_command.register(commands)
    predict_command.register(commands)
    args = parser.parse_args(argv)
    with diverted(functools.partial(_tell_once, set())):
        try:
            args.run(args)
        except cs.CovstatsError as error:
            _tell("error", error)
            return 2
        except KeyboardInterrupt:
            return 130
        except BrokenPipeError:  # as in `covstats predict ... | head`
            return 141
    return 0


def _tell_once(told: set[str], warning: Warning) -> None:
    if isinstance(warning, UserWarning | RuntimeWarning) and str(warning) not in told:
        told.add(str(warning))
        _tell("warning", warning)


def _tell(kind: str, message: object) -> None:
    print(f"covstats: {kind}: {message}", file=sys.stderr)
