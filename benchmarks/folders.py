"""A folder of tables: its format, the rows that are held out, and the peers' results that it keeps."""

import argparse
import hashlib
import json
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import log_loss, mean_squared_error
from sklearn.model_selection import KFold, StratifiedKFold

FORMAT = """FOLDER holds CSV or Parquet files. An index.csv there gives each `file` its `name`, `target`
and `task` (regression or classification). Without one, each file's last column is its target, and is
taken for classes if it is text or has up to 20 values."""
SHORT = 2000
KEPT = "peer_results.json"


@dataclass
class Table:
    name: str
    path: Path
    target: str
    X: pd.DataFrame
    y: np.ndarray  # Classes are numbered from 0.
    is_regression: bool

    def splits(self):
        """Five folds of a short table. Of a longer one, a third is held out once."""
        is_short = len(self.y) <= SHORT
        splitter = KFold if self.is_regression else StratifiedKFold
        folds = list(splitter(5 if is_short else 3, shuffle=True, random_state=1).split(self.X, self.y))
        return folds if is_short else folds[:1]

    def answers(self, model, rows, **options):
        return (model.predict if self.is_regression else model.predict_proba)(rows, **options)

    def loss(self, rows, answers):
        """Squared error or log-loss on the rows at these positions."""
        if self.is_regression:
            return mean_squared_error(self.y[rows], answers)
        return log_loss(self.y[rows], answers, labels=np.unique(self.y))

    def kept(self, peer, job):
        """What `job` returned the last time that it ran on this file and target, or returns now."""
        path = self.path.with_name(KEPT)
        key = f"{self.name}, {hashlib.sha256(self.path.read_bytes()).hexdigest()[:8]}, {self.target}: {peer}"
        results = json.loads(path.read_text()) if path.exists() else {}
        if key not in results:
            results[key] = job()
            with suppress(OSError):  # A read-only folder only costs time.
                path.write_text(json.dumps(results, indent=1))
        return results[key]


def read_table(path, entry):
    X = pd.read_csv(path) if path.suffix == ".csv" else pd.read_parquet(path)
    target = entry.get("target", X.columns[-1])
    X = X.dropna(subset=target).reset_index(drop=True)
    y = X.pop(target)
    is_regression = (
        entry["task"] == "regression" if "task" in entry else y.dtype.kind in "fiu" and y.nunique() > 20
    )
    y = y.to_numpy(float) if is_regression else pd.factorize(y, sort=True)[0]
    return Table(entry.get("name", path.stem), path, target, X, y, is_regression)


def read_folder(folder, only=()):
    """Each table, or those whose name has one of the words in `only`."""
    if (folder / "index.csv").exists():
        entries = pd.read_csv(folder / "index.csv", dtype=str).to_dict("records")
    else:
        entries = [{"file": p.name} for p in sorted(folder.iterdir()) if p.suffix in (".csv", ".parquet")]
    entries = [e for e in entries if not only or any(word in e.get("name", e["file"]) for word in only)]
    if not entries:
        raise SystemExit(f"No table to measure in {folder}.\n\n{FORMAT}")
    return (read_table(folder / entry["file"], entry) for entry in entries)


def parser(description):
    """The arguments of `read_folder`."""
    parser = argparse.ArgumentParser(
        description=f"{description}\n{FORMAT}", formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    parser.add_argument(
        "--only", nargs="+", default=(), metavar="WORD", help="the tables named with such a word"
    )
    return parser
