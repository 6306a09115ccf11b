"""Users' own Python files: new distributions, families and samplers, or a model to stand in for ours."""

import sys
from contextlib import redirect_stdout, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from truepost.cases.errors import InputError


@dataclass(frozen=True)
class PythonFile:
    """A file that the user named as code. It holds the code, for workers to run and for a resumed run to compare."""

    path: Path
    source: bytes
    code: CodeType

    @classmethod
    def read(cls, path: Path) -> "PythonFile":
        if not path.is_file():
            raise InputError(f"There is no file {path}.")
        try:
            source = path.read_bytes()
            return cls(path.resolve(), source, compile(source, path.resolve(), "exec", dont_inherit=True))
        except OSError as problem:
            raise InputError(f"Can't read {path}: {problem.strerror}.") from None
        except (SyntaxError, ValueError) as problem:
            raise InputError(f"{path.name} raised {type(problem).__name__}: {problem}") from None

    def run(self) -> dict[str, Any]:
        """What it defines."""
        module = sys.modules[_MODULE] = ModuleType(_MODULE)
        module.__file__ = str(self.path)
        # As a script may, it can import the modules beside it. They come last, so they hide no library.
        sys.path.append(folder := str(self.path.parent))
        try:
            with redirect_stdout(sys.stderr):
                exec(self.code, vars(module))
        except MemoryError:
            raise
        except Exception as problem:
            raise InputError(f"{self.path.name} raised {type(problem).__name__}: {problem}") from problem
        finally:
            # Functions and classes of no imported module are pickled by value, so workers need not import them.
            sys.modules.pop(_MODULE, None)
            with suppress(ValueError):
                sys.path.remove(folder)
        return vars(module)

    def __call__(self) -> None:
        _run_once(self)


_MODULE = "truepost_plugin"
_run_once = cache(PythonFile.run)


def load_plugin(path: Path) -> PythonFile:
    (plugin := PythonFile.read(path)).run()
    return plugin


def names_a_model(text: str) -> bool:
    return text.endswith(".py") or ".py:" in text


@dataclass(frozen=True)
class ModelFile:
    """A ``pm.Model``, or a function from the case to one, that is built in the process that samples it."""

    file: PythonFile
    name: str

    @classmethod
    def named(cls, text: str, folder: Path = Path()) -> "ModelFile":
        """From "file.py" or "file.py:name"."""
        file, _, name = text.rpartition(":") if ".py:" in text else (text, "", "model")
        return cls(PythonFile.read(folder / file), name)

    def __call__(self) -> Any:
        defined, file = self.file.run(), self.file.path.name
        if self.name not in defined:
            raise InputError(f"{file} does not define {self.name!r}. Name the model, as in {file}:my_model.")
        return defined[self.name]
