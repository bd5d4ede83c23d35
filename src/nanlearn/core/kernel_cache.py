"""Compiled kernels on disk, in files named by a hash of everything that went into them.

numba's own cache misses a change to a callee or a constant in another file, fails on a truncated file, and
cannot be read from a read-only folder.
"""

import hashlib
import inspect
import os
import pickle
import sys
import zlib
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.dispatcher import Dispatcher
from numba.core.runtime import rtsys
from numba.core.serialize import dumps
from numba.misc.appdirs import user_cache_dir

from nanlearn.core.atomic import atomic_write
from nanlearn.core.errors import InputError


class KernelCache(NullCache):
    """One kernel's files: one for each signature."""

    def __init__(self, kernel: Dispatcher) -> None:
        self.kernel = kernel

    def __contains__(self, signature: Any) -> bool:
        return any(map(os.path.exists, self._paths(signature)))

    def load_overload(self, signature: Any, context: Any) -> CompileResult | None:
        # numba's own cache would also import all that compiling needs, which is a fifth of a short command.
        rtsys.initialize(context)
        for path in self._paths(signature):
            with suppress(OSError, zlib.error):  # zlib's checksum catches a damaged file
                return CompileResult._rebuild(context, *pickle.loads(zlib.decompress(path.read_bytes())))
        return None

    def save_overload(self, signature: Any, compiled: CompileResult) -> None:
        if compiled.library.has_dynamic_globals:  # addresses that hold only in this process
            return
        for path in self._paths(signature):
            with suppress(OSError, InputError):
                path.parent.mkdir(parents=True, exist_ok=True)
                with atomic_write(path) as file:
                    file.write(zlib.compress(dumps(compiled._reduce())))
                return

    def _paths(self, signature: Any) -> list[Path]:
        types = [(str(each), getattr(each, "fields", ())) for each in signature]
        key = hashlib.sha256(self._fingerprint + repr(types).encode()).hexdigest()[:32]
        return [folder / f"{self.kernel.__name__}-{key}.nbc" for folder in _folders()]

    @cached_property
    def _fingerprint(self) -> bytes:
        versions = sys.version, np.__version__, numba.__version__, llvmlite.__version__
        machine = self.kernel.targetctx.codegen().magic_tuple()
        toolchain = repr((versions, machine, numba.config.BOUNDSCHECK)).encode()
        return hashlib.sha256(b"\0".join([toolchain, *_content(self.kernel, set())])).digest()


def _folders() -> list[Path]:
    if numba.config.CACHE_DIR:
        return [Path(numba.config.CACHE_DIR, "nanlearn")]
    folders = Path(__file__).with_name("__pycache__"), Path(user_cache_dir("nanlearn", False))
    return [folder for folder in folders if folder.is_absolute()]  # with no home, "~" stays as it is


def _content(value: Any, seen: set[Dispatcher]) -> Iterator[bytes]:
    """All that compiled code takes from `value`, leaving out paths, line numbers and comments."""
    if isinstance(value, Dispatcher):
        function = value.py_func
        yield f"{function.__module__}.{function.__qualname__}".encode()
        if value not in seen:
            seen.add(value)
            cells = [cell.cell_contents for cell in function.__closure__ or ()]
            used = _lookups(function.__globals__, _names(function.__code__))
            options = list(value.targetoptions.items())
            yield from _content([function.__code__, function.__defaults__, cells, used, options], seen)
    elif isinstance(value, CodeType):
        yield from _content([value.co_code, value.co_names, value.co_consts], seen)
    elif isinstance(value, tuple | list):
        yield repr((len(value), getattr(value, "_fields", ()))).encode()
        for item in value:
            yield from _content(item, seen)
    elif isinstance(value, set | frozenset):  # whose order differs between processes
        yield repr(sorted(map(repr, value))).encode()
    elif isinstance(value, FunctionType):  # compiled from LLVM that is somewhere in its module
        yield value.__name__.encode() + Path(inspect.getfile(value)).read_bytes()
    elif isinstance(value, ModuleType):
        yield value.__name__.encode()
    else:
        yield pickle.dumps((value, getattr(value, "_fields", ())))


def _names(code: CodeType) -> list[str]:
    inner = [name for each in code.co_consts if isinstance(each, CodeType) for name in _names(each)]
    return [*code.co_names, *inner]


def _lookups(namespace: dict[str, Any], names: list[str]) -> list[Any]:
    """The globals of these names, and the attributes of these names in the package's modules among them."""
    found = [namespace[name] for name in names if name in namespace]
    package = namespace["__name__"].partition(".")[0]
    modules = [each for each in found if isinstance(each, ModuleType) and each.__name__.startswith(package)]
    return found + [vars(module)[name] for module in modules for name in names if name in vars(module)]
