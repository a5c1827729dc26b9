"""Time streamscale beside its peers, check that the results agree, and print Markdown.

The exit status is 1 if results disagree. A missed target is only marked.
"""

import argparse
import dataclasses
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from benchmarks import registry, report
from benchmarks.race import DisagreementError, Entry, measure


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", metavar="NAME", help="rows to run, or patterns such as 'csv-*'")
    add("--list", action="store_true", help="list the rows")
    add("--quick", action="store_true", help="tiny sizes, only to see that the rows work")
    add("--repeats", type=int, metavar="N", help="timed rounds (default: 5, or 1 with --quick)")
    add("--skip-slow", action="store_true", help="leave out the peers that are timed only once")
    add("--peer", action="append", metavar="WORD", help="only peers with WORD in their name")
    return parser


def _is_wanted(peer: Entry, options: argparse.Namespace) -> bool:
    is_named = any(word.lower() in peer.name.lower() for word in options.peer or [""])
    return is_named and not (options.skip_slow and peer.slow)


def _run(row: registry.Row, options: argparse.Namespace) -> list[str] | report.Table:
    with (
        tempfile.TemporaryDirectory(prefix="streamscale-benchmark-") as folder,
        row.prepared(registry.Setup(Path(folder), options.quick)) as work,
    ):
        if isinstance(work, report.Table):
            return work
        peers = [peer for peer in work.peers if _is_wanted(peer, options)]
        timings = measure(dataclasses.replace(work, peers=peers), options.repeats)
        return list(report.race_lines(row.name, work.work, timings, options.quick))


def main(arguments: Sequence[str] | None = None) -> int:
    parser = _parser()
    options = parser.parse_intermixed_args(arguments)
    if options.repeats is None:
        options.repeats = 1 if options.quick else 5
    if options.repeats < 1:
        parser.error("--repeats must be at least 1")
    try:
        rows = registry.find(options.names)
    except LookupError as error:
        parser.error(str(error))
    if options.list:
        print("\n".join(f"{row.name:20}{row.summary}" for row in rows))
        return 0

    print(report.machine())
    if options.quick:
        print("These are tiny sizes: the times mean nothing, and no target is judged.")
    status, tables = 0, []
    heading = [
        f"\nMedians of {options.repeats}. A ratio is the peer's time over ours.\n",
        report.heading(report.RACE_HEADER),
    ]
    for row in rows:
        try:
            outcome = _run(row, options)
        except DisagreementError as error:
            print(f"Error: {row.name}: {error}", file=sys.stderr)
            status = 1
            continue
        if isinstance(outcome, report.Table):
            tables.append(outcome)
        else:
            print(*heading, *outcome, sep="\n", flush=True)
            heading = []
    for table in tables:
        print(f"\n{table}")
    return status


if __name__ == "__main__":
    sys.exit(main())
