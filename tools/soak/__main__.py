"""An armed daemon at the shipped times on a real cluster, with its harm counted from outside.

CONTROL is the control program of a lab with TORQUE 6 and Maui, best on a fast clock. TORQUEWATCH
is the program as the head node sees it. FOLDER must be new, the same on every host and here, and
readable by the lab's users. Exits 1 if a count is not 0, or a kind of repair never happened.
"""

import argparse
import json
import signal
import sys
from contextlib import closing, suppress
from pathlib import Path

from tools.soak.daemon import Daemon
from tools.soak.day import Day
from tools.soak.site import Site


def main():
    parser = argparse.ArgumentParser(prog="python -m tools.soak", description=__doc__)
    for name in ("control", "torquewatch", "folder"):
        parser.add_argument(name, metavar=name.upper())
    parser.add_argument("--hours", type=float, default=30, help="by the cluster's clock")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument(
        "--kill-one-in", type=int, default=0, metavar="N",
        help="SIGKILL the daemon just before or after one changing command in N",
    )  # fmt: skip
    options = parser.parse_args()
    folder = Path(options.folder).resolve()
    if folder.exists():
        parser.error(f"{folder} exists already")
    folder.mkdir(mode=0o755, parents=True)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with closing(Site(options.control)) as site:
        site.configure()
        daemon = Daemon(site, options.torquewatch, folder, options.kill_one_in)
        day = Day(site, daemon, folder, options.seed)
        finished = False
        with suppress(KeyboardInterrupt):  # a day that is cut short still gives its counts
            day.run(options.hours)
            finished = True
        results = day.finish()
    text = json.dumps(results, indent=2)
    (folder / "results.json").write_text(text + "\n")
    print(text)
    failed = any(results["counts"].values()) or results["repairs that never happened"]
    sys.exit(int(bool(failed or not finished)))


if __name__ == "__main__":
    main()
