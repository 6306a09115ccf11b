"""Users' own Python files: new distributions, families and samplers, or a model to stand in for ours."""

import hashlib
import runpy
import sys
from contextlib import redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from truepost.cases.errors import InputError


def run_file(path: Path) -> dict[str, Any]:
    """Run a file that the user named as code, and return what it defines."""
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    try:
        with redirect_stdout(sys.stderr):
            return runpy.run_path(str(path), run_name="truepost_plugin")
    except Exception as problem:
        raise InputError(f"{path.name} raised {type(problem).__name__}: {problem}") from problem


@dataclass(frozen=True)
class ModelFile:
    """A ``pm.Model``, or a function from the case to one, that is built in the process that samples it."""

    path: Path
    name: str
    checksum: str
    """So that a resumed run notices an edit."""

    @classmethod
    def named(cls, text: str) -> "ModelFile":
        """From "file.py" or "file.py:name"."""
        file, _, name = text.rpartition(":") if not text.endswith(".py") and ".py:" in text else (text, "", "model")
        if not (path := Path(file)).is_file():
            raise InputError(f"There is no file {path}.")
        return cls(path.resolve(), name, hashlib.sha256(path.read_bytes()).hexdigest())

    def __call__(self) -> Any:
        defined = run_file(self.path)
        if self.name not in defined:
            raise InputError(
                f"{self.path.name} does not define {self.name!r}. Name the model, as in {self.path.name}:my_model."
            )
        return defined[self.name]
