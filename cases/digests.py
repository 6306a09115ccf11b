"""Hashes of what things hold. A `repr` may be cut short, and a pickle names code without holding it."""

import dis
import hashlib
import secrets
import site
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

_SCALARS = (type(None), bool, int, float, complex, str, bytes, np.generic)
_LIBRARY_FOLDERS = (sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages())
# What Python adds to a class, and which says nothing of what it does.
_BOOKKEEPING = frozenset(
    {"__dict__", "__weakref__", "__slotnames__", "_abc_impl", "__dataclass_fields__", "__dataclass_params__"}
)


def digest(*parts: Any) -> str:
    """Of names, numbers and data. Saved runs hold these hashes, so those of built-in data must not change."""
    hasher = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray) and part.dtype.kind in "biuf":
            hasher.update(np.ascontiguousarray(part).data)
        elif isinstance(getattr(type(part), "family", None), str):
            hasher.update(part.fingerprint().encode())
        elif all(isinstance(entry, _SCALARS) for entry in (part if isinstance(part, tuple) else [part])):
            hasher.update(repr(part).encode() + b"\0")
        else:
            hasher.update(deep_digest(part).encode())
    return hasher.hexdigest()[:16]


def deep_digest(value: Any) -> str:
    """Of an object and all that it refers to, the user's own code included. Libraries count by name and version."""
    hasher, seen, waiting = hashlib.sha256(), dict[int, tuple[int, Any]](), [value]
    while waiting:
        item = waiting.pop()
        if isinstance(item, _SCALARS):
            content = item if isinstance(item, bytes) else repr(item).encode()
            hasher.update(f"{type(item).__name__} {len(content)} ".encode() + content)
        elif id(item) in seen:
            hasher.update(f"again {seen[id(item)][0]} ".encode())
        else:
            # Holding the item keeps its id from being used again. Whether equal tuples are one object is chance.
            if not isinstance(item, tuple):
                seen[id(item)] = len(seen), item
            try:
                parts = list(_parts(item))
            except Exception:
                # What can't be looked into, such as an open file, is never taken to be unchanged.
                parts = [secrets.token_hex()]
            hasher.update(f"{type(item).__name__} {len(parts)} ".encode())
            waiting += parts
    return hasher.hexdigest()[:16]


def _parts(item: Any) -> Iterator[Any]:
    kind = type(item)
    if isinstance(item, ModuleType):
        file = getattr(item, "__file__", None)
        yield _library(item.__name__) or (file and Path(file).read_bytes(), _own_names(vars(item)))
    elif isinstance(item, type | FunctionType) and (library := _library(item.__module__, item)) and not _made(item):
        yield from (library, item.__qualname__)
    elif isinstance(item, type):
        yield from (item.__bases__, {name: own for name, own in vars(item).items() if name not in _BOOKKEEPING})
    elif isinstance(item, FunctionType):
        used = {name: item.__globals__[name] for name in _names(item.__code__) if name in item.__globals__}
        closed = [cell.cell_contents for cell in item.__closure__ or ()]
        yield from (item.__code__, item.__defaults__, item.__kwdefaults__, closed, used, vars(item))
    elif isinstance(item, CodeType):
        yield from (item.co_code, item.co_consts, item.co_names, item.co_varnames)
        imports = (step.argval for step in dis.get_instructions(item) if step.opname == "IMPORT_NAME")
        yield from (_compiled(file.read_bytes()) for name in imports for file in _own_files(name.partition(".")[0]))
    elif isinstance(item, property):
        yield item.fget
    elif isinstance(item, staticmethod | classmethod) or (callable(item) and hasattr(item, "__wrapped__")):
        yield item.__wrapped__
    elif hasattr(kind, "content_hash"):
        # It was taken when the object was made, since using the object changes it.
        yield item.content_hash
    elif kind is np.ufunc and hasattr(np, item.__name__):
        yield item.__name__
    elif kind is np.ndarray:
        yield from (str(item.dtype), item.shape, item.tolist() if item.dtype.hasobject else item.tobytes())
    elif kind in (list, tuple):
        yield from item
    elif isinstance(item, set | frozenset):
        yield from sorted(map(deep_digest, item))
    elif isinstance(item, Mapping) and kind.__module__ == "builtins":
        yield from item.items()
    elif kind.__module__.startswith("pandas") and hasattr(item, "to_numpy"):
        # A pickle would also hold how the columns happen to be stored.
        yield from (item.to_numpy(), *(axis.tolist() for axis in getattr(item, "axes", ())))
    elif isinstance(item, np.random.RandomState) and item is np.random.mtrand._rand:
        # SciPy's distributions all refer to NumPy's global generator, whose state differs in every process.
        yield "global"
    elif any(own.__module__ == "scipy.stats._distribution_infrastructure" for own in kind.__mro__):
        # These remember what they have been asked.
        yield from (kind, {name: own for name, own in vars(item).items() if not name.endswith(("_cache", "_methods"))})
    else:
        reduced = item.__reduce_ex__(4)
        yield from (list(part) if isinstance(part, Iterator) else part for part in reduced)


def _made(item: type | FunctionType) -> bool:
    """Whether SciPy made it at run time, as `make_distribution` does. Its name then says nothing of what it holds."""
    return item.__module__.startswith("scipy.stats") and "<locals>" in item.__qualname__


def _library(module: str | None, item: Any = None) -> tuple[str, str] | None:
    """The name and version of an installed module, or None for the user's own."""
    # A decorator's wrapper may borrow a library's name, so a function goes by where its code is.
    name = (item.__globals__.get("__name__") if isinstance(item, FunctionType) else module) or ""
    package = name.partition(".")[0]
    file = getattr(sys.modules.get(name), "__file__", None) or ""
    if package == "truepost" or package in sys.builtin_module_names or file.startswith(_LIBRARY_FOLDERS):
        return name, str(getattr(sys.modules.get(package), "__version__", ""))
    return None


def _own_files(package: str) -> list[Path]:
    """The source of the user's own module or package, which need not have been imported yet."""
    spec = getattr(sys.modules.get(package), "__spec__", None) or (find_spec(package) if package else None)
    if spec is None or package == "truepost":
        return []
    folders = [own for own in spec.submodule_search_locations or () if not own.startswith(_LIBRARY_FOLDERS)]
    files = [file for folder in folders for file in sorted(Path(folder).rglob("*.py"))]
    own = (spec.origin or "").endswith(".py") and not (spec.origin or "").startswith(_LIBRARY_FOLDERS)
    return files or ([Path(spec.origin or "")] if own else [])


@cache
def _compiled(source: bytes) -> CodeType:
    """One object for one source, by which modules that import each other are seen to be met again."""
    return compile(source, "", "exec", dont_inherit=True)


def _own_names(namespace: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in namespace.items() if not name.startswith("__")}


def _names(code: CodeType) -> list[str]:
    inner = (name for constant in code.co_consts if isinstance(constant, CodeType) for name in _names(constant))
    return [*code.co_names, *inner]
