"""CPU seconds for a new process to import nanlearn, load a model and predict, with and without a cache.

python benchmarks/cold_start.py FOLDER [--only WORD ...]
"""

import os
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

from folders import parser, read_folder
from measure import heading, row

import nanlearn

SCRIPT = """
import time, warnings, nanlearn, pyarrow.parquet as pq
warnings.simplefilter("ignore")
nanlearn.load("model").predict(pq.read_table("row"))
print(time.process_time())
"""


def seconds(folder, cache, compile_at_once=False):
    variables = {"NUMBA_CACHE_DIR": str(folder / cache), "NANLEARN_COMPILE": str(int(compile_at_once))}
    return float(
        subprocess.check_output([sys.executable, "-c", SCRIPT], cwd=folder, env=os.environ | variables)
    )


def main(folder, only):
    warnings.simplefilter("ignore", nanlearn.DataNotice)
    heading("Cold starts", "table", "with a cache", "with none", "with none, and `NANLEARN_COMPILE=1`")
    for table in read_folder(folder, only):
        model = nanlearn.AutoRegressor() if table.is_regression else nanlearn.AutoClassifier()
        with tempfile.TemporaryDirectory() as name:
            scratch = Path(name)
            nanlearn.save(model.fit(table.X, table.y), scratch / "model")
            table.X[:1].to_parquet(scratch / "row")
            compiling = seconds(scratch, "full", compile_at_once=True)
            row(
                table.name,
                *(f"{s:.1f}" for s in (seconds(scratch, "full"), seconds(scratch, "empty"), compiling)),
            )


if __name__ == "__main__":
    main(**vars(parser(__doc__).parse_args()))
