"""The entry point of the command line: it runs a command, and reports mistakes in one line."""

import atexit
import gc
import io
import sys
import warnings
from argparse import Namespace
from collections.abc import Sequence

from lcformula.cli.arguments import build_parser
from lcformula.exceptions import FormulaError, LcformulaError, LcformulaWarning

# Imports make many objects but no garbage, and collecting at Python's usual rate would add a fifth
# to the time. So a collection waits for this many new objects.
_OBJECTS_BETWEEN_COLLECTIONS = 1_000_000
# Shells give this status to a process that Ctrl-C ends.
_INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command in ``argv``, by default that of this process, and return its exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A console that lacks a field's letters shows their codes.
        sys.stdout.reconfigure(errors="backslashreplace")
    options = build_parser().parse_args(argv)
    if argv is None:
        # No other program shares this process, so its garbage collection can be tuned.
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
        atexit.register(gc.freeze)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            warnings.simplefilter("default", LcformulaWarning)
            warnings.showwarning = lambda message, *_, **__: _report("warning", message)
            print(_run_command(options), flush=True)
    except BrokenPipeError:
        # The reader, such as head, has gone. Python would fail again on flushing at exit.
        sys.stdout = None
    except (LcformulaError, OSError) as error:
        _report("error", error)
        return 1
    except MemoryError:
        _report("error", "The machine ran out of memory.")
        return 1
    except KeyboardInterrupt:
        _report("interrupted", "files from earlier runs are unchanged")
        return _INTERRUPTED
    return 0


def _run_command(options: Namespace) -> str:
    """The text to print. Commands are imported only now, so --help need not wait for pandas."""
    if options.command == "fit":
        from lcformula.cli.fit_command import run_fit

        return run_fit(options)
    from lcformula.cli.record_commands import run_linkage, run_profile

    return run_profile(options) if options.command == "profile" else run_linkage(options)


def _report(kind: str, message: object) -> None:
    """Print to standard error, in one line unless the message underlines a part of a formula."""
    text = str(message) if isinstance(message, FormulaError) else " ".join(str(message).split())
    print(f"lcformula: {kind}: {text}", file=sys.stderr)
