"""Runs the benchmarks that are named, or all of them, and prints each figure beside its target."""

import importlib

from benchmarks.harness import parser, report

NAMES = (
    *("overhead", "comparing", "scaling", "reporting", "scraping", "scheduling", "steadiness"),
    *("detection", "diagnosis", "simulator_logs", "chaos", "many_runs", "roofline"),
    *("nights", "mutation", "paired", "bisection"),
)

command = parser()
command.add_argument("names", nargs="*", metavar="NAME", help=", ".join(NAMES))
arguments = command.parse_args()
if unknown := set(arguments.names) - set(NAMES):
    command.error(f"no benchmark {unknown.pop()}")
for name in arguments.names or NAMES:
    report(importlib.import_module(f"benchmarks.{name}").measure, arguments)
