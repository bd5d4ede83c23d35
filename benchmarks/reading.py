"""CPU time to read CSV files, beside pandas.

    python benchmarks/reading.py FOLDER [--megabytes 30]

Each table is written as CSV, with its rows repeated to fill that many megabytes, if given.
"""

import tempfile
import time
import timeit
import warnings
from functools import partial
from pathlib import Path
from statistics import geometric_mean

import pandas as pd
from folders import parser, read_folder

from nanlearn import DataNotice, InputError
from nanlearn.tables.files import read_table


def main(folder, only, megabytes):
    warnings.simplefilter("ignore", DataNotice)
    speeds = []
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "table.csv")
        for table in read_folder(folder, only):
            header, rows = table.X.to_csv(index=False).split("\n", 1)
            path.write_text(header + "\n" + rows * max(1, int(megabytes * 1e6 / len(rows))), "utf-8")
            try:
                peer, ours = (
                    min(timeit.repeat(partial(read, path), timer=time.process_time, number=1, repeat=2))
                    for read in (pd.read_csv, read_table)
                )
            except InputError as error:
                print(f"{table.name:24} refused: {error}")
                continue
            speeds.append(peer / ours)
            print(f"{table.name:24} pandas {peer:.3f} s, nanlearn {ours:.3f} s")
    print(f"Speed over pandas, in geometric mean: {geometric_mean(speeds):.2f}")


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--megabytes", type=float, default=0)
    main(**vars(arguments.parse_args()))
