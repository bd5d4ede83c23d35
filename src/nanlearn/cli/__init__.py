"""The `nanlearn` command.

`--help` loads every command's module, so those import anything heavy inside their functions. The modules
in `work` do the jobs, and import freely.
"""

from nanlearn.cli.app import main

__all__ = ["main"]
