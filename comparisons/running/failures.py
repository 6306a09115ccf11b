"""An exception in one line, for an `error`."""

import re
import traceback
from pathlib import Path

MAX_MESSAGE_LENGTH = 300


def describe_failure(problem: BaseException) -> str:
    # Rich answers a closed pipe by exiting.
    if isinstance(problem, SystemExit) and isinstance(problem.__context__, BrokenPipeError):
        problem = problem.__context__
    place = traceback.extract_tb(problem.__traceback__)[-1]
    message = re.split("stack backtrace|Traceback", str(problem), flags=re.IGNORECASE)[0]
    message = " ".join(message.split())[:MAX_MESSAGE_LENGTH]
    return f"{type(problem).__name__}{message and ': '}{message} (in {Path(place.filename).name}, line {place.lineno})"
