"""Conversion of reader failures to InputErrors that name the file."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from corecalc.errors import InputError

PICKLE_MESSAGE = "it holds pickled Python objects, which are never loaded. Save plain arrays with numpy.savez."


class NoNumericDataError(InputError):
    """A file or sheet has no numeric data. It may be skipped if others have data."""


class _LocatedError(InputError):
    """An error whose message already names its file."""


@contextmanager
def locate_errors(location: str) -> Iterator[None]:
    """Convert every exception to an InputError whose message starts with `location`."""
    location = sanitize_name(location)
    try:
        # Zeros, NaN and overflow are valid in files, and are checked later.
        with np.errstate(all="ignore"):
            yield
    except _LocatedError:
        raise
    except InputError as error:
        raise _LocatedError(error.code, t"{location}: {error}") from error
    except OSError as error:
        cause = error.strerror or truncate_text(str(error), 160)
        message = f"{location}: cannot be read ({cause}). Check the file, or copy it again."
        raise _LocatedError("unreadable", message) from error
    except Exception as error:  # Format libraries raise arbitrary exception types on corrupt input.
        cause = truncate_text(str(error) or type(error).__name__, 160)
        raise _LocatedError("damaged", f"{location}: seems to be damaged ({cause}). Write or copy it again.") from error


def sanitize_name(name: str) -> str:
    """Return `name` with "?" for each byte that is not valid UTF-8, which no output could encode."""
    return name.encode(errors="replace").decode()


def truncate_text(text: str, max_length: int = 40) -> str:
    return text if len(text) <= max_length else text[: max_length - 1] + "…"
