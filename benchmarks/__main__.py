"""python -m benchmarks [NAME]... [--workloads FOLDER]"""

import argparse
from collections.abc import Iterable
from pathlib import Path

from benchmarks import assess, bill, days, ebb, large, passes, planning, reaction, soak, takeover
from benchmarks.harness import Row, running_lab

IN_THE_LAB = {
    "reaction": reaction.run,
    "large": large.run,
    "takeover": takeover.run,
    "bill": bill.run,
    "ebb": ebb.run,
    "assess": assess.run,
    "soak": soak.run,
}
WITHOUT_THE_LAB = {
    "planning": planning.run,
    "growth": planning.run_growth,
    "assess-growth": assess.run_growth,
    "passes": passes.run,
    "days": days.run,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    names = [*IN_THE_LAB, *WITHOUT_THE_LAB]
    parser.add_argument("names", nargs="*", help=f"of {', '.join(names)}; default: reaction large")
    parser.add_argument(
        "--workloads", type=Path, help="a folder of workloads and lower-bounds.json"
    )
    parser.add_argument("--traces", type=Path, help="a folder of NAME.csv, each with its NAME.yaml")
    parser.add_argument("--runs", type=int, default=3, help="whose median is reported")
    parser.add_argument(
        "--seeds", type=int, nargs="+", default=[0, 1, 2], help="of the mixes and the replays"
    )
    parser.add_argument("--no-hold", dest="hold", action="store_false", help="for the bill")
    parser.add_argument("--minutes", type=float, default=20, help="of the soak")
    options = parser.parse_args()
    if unknown := set(options.names) - set(names):
        parser.error(f"no benchmark named {', '.join(sorted(unknown))}")
    for name in options.names or ["reaction", "large"]:
        print(f"\n{name}", flush=True)
        if name in WITHOUT_THE_LAB:
            show(WITHOUT_THE_LAB[name](options))
        else:
            with running_lab() as lab:
                show(IN_THE_LAB[name](lab, options))


def show(rows: Iterable[Row]) -> None:
    for row in rows:
        print(f"  {row.work:<62} {row.result}", flush=True)


main()
