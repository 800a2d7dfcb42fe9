import argparse
import faulthandler
import sys

from random_programs.check import check_seeds

parser = argparse.ArgumentParser(
    prog="random_programs",
    description="Check random programs against NumPy. QUOREM_CPU and QUOREM_THREADS apply.",
)
parser.add_argument("--first", type=int, default=0, help="the first seed")
parser.add_argument("--count", type=int, default=2000)
parser.add_argument("--interpret", action="store_true", help="check the graph interpreter instead")
arguments = parser.parse_args()

faulthandler.enable()
failures = 0
stop = arguments.first + arguments.count
for first in range(arguments.first, stop, 500):
    seeds = range(first, min(first + 500, stop))
    for report in check_seeds(seeds, arguments.interpret):
        failures += 1
        print(report, end="\n\n", flush=True)
    print(f"{seeds.stop - arguments.first} programs, {failures} wrong", flush=True)
sys.exit(1 if failures else 0)
