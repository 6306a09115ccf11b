"""How a command ends. Python, Typer and Rich all exit with 1 when something breaks, and here 1 is a verdict."""

import os
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from typing import Any

BAD_INPUT, ERROR, INTERRUPTED = 2, 4, 130


class Finished(Exception):
    """Ends a command with the exit code of what it found."""

    def __init__(self, code: int) -> None:
        self.code = code


def guarded(command: Callable[..., None]) -> Callable[..., None]:
    """Whatever stops the command becomes `Finished`, before Typer can give it an exit code of its own."""

    @wraps(command)
    def run(**options: Any) -> None:
        from truepost.cases.errors import InputError
        from truepost.comparisons.running.failures import describe_failure
        from truepost.models.samplers.interrupts import interruptible

        try:
            with interruptible():
                try:
                    command(**options)
                finally:
                    sys.stdout.flush()
        except Finished:
            raise
        except KeyboardInterrupt:
            raise Finished(_stopped("Interrupted.", INTERRUPTED)) from None
        except BrokenPipeError:
            raise Finished(_stopped("Error: the output was closed before its end.", ERROR)) from None
        except InputError as refusal:
            raise Finished(_stopped(f"Error: {refusal}", BAD_INPUT)) from None
        except BaseException as problem:
            raise Finished(_stopped(f"Error: {describe_failure(problem)}", ERROR)) from None

    return run


def exit_code(app: Callable[[], None]) -> int:
    """Runs the whole command line, the reading of its options included."""
    try:
        app()
    except Finished as end:
        return end.code
    except SystemExit as end:
        return _stopped("Error: the output could not be written.", ERROR) if end.code == 1 else int(end.code or 0)
    except Exception as problem:
        return _stopped(f"Error: {problem}", ERROR)
    return 0


def _stopped(message: str, code: int) -> int:
    with suppress(OSError):
        print(message, file=sys.stderr)
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            # Python flushes once more as it exits, and would change the exit code.
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    return code
