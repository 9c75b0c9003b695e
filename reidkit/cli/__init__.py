"""The `reidkit` command. Each subcommand has a file here that parses, calls and prints."""

import atexit
import gc
import logging
import os
import sys
from contextlib import suppress
from importlib import import_module
from typing import Any

import click

from reidkit import __version__
from reidkit.cpu import SINGLE_THREAD_ENVIRONMENT
from reidkit.errors import ReidkitError, UsageError, redact_credentials

COMMANDS = ["demo", "match", "index", "search", "visits", "review", "undo", "pack", "serve", "gallery", "erase"]
COMMANDS += ["harvest", "train", "eval", "export", "import", "info", "bench", "doctor"]
EXTRA_BY_MODULE = dict.fromkeys(
    ["torch", "torchvision", "timm", "safetensors", "onnxscript", "matplotlib", "h5py"], "train"
)
EXTRA_BY_MODULE |= {"ray": "cluster"}
GC_THRESHOLD = 50_000
"""Allocations between garbage collections. With Python's default, collections take a tenth of the start-up."""


def print_error(text: object) -> None:
    """Print an error or log message to stderr, with credentials redacted and control characters escaped."""
    with suppress(OSError):  # a log file on a full disk must not stop a live run
        click.echo(escape_control_characters(redact_credentials(str(text))), file=sys.stderr)


def escape_control_characters(text: object) -> str:
    """A terminal would interpret the control characters in a user-supplied name."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in str(text))


class LazyCommandGroup(click.Group):
    """Imports only the subcommand that runs, and converts errors to messages and exit statuses."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return COMMANDS

    def get_command(self, ctx: click.Context, name: str) -> click.Command | None:
        if name not in COMMANDS:
            return None
        return import_module(f"reidkit.cli.{name.replace('import', 'import_')}").command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except click.ClickException as error:
            error.message = redact_credentials(error.message)  # type: ignore[misc]
            raise
        except (ReidkitError, OSError) as error:
            print_error(f"error: {error}")
            sys.exit(2 if isinstance(error, UsageError) else 1)
        except ImportError as error:
            if isinstance(error, ModuleNotFoundError) and (extra := EXTRA_BY_MODULE.get(error.name or "")):
                print_error(f"error: this needs {error.name}; in reidkit's directory, run: pip install '.[{extra}]'")
            else:
                print_error(f"error: a package does not load ({error}); see 'reidkit doctor'")
            sys.exit(1)


class _StderrHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print_error(f"{record.levelname.lower()}: " * (record.levelno >= logging.WARNING) + record.getMessage())


def _skip_final_collection() -> None:
    """Saves a slow garbage collection at exit. PyTorch's extensions would report frozen objects as leaked."""
    if "torch" not in sys.modules:
        gc.freeze()


@click.group(cls=LazyCommandGroup, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__)
def main() -> None:
    """Find enrolled people in video, and train and export the networks that do it."""
    atexit.register(_skip_final_collection)
    log = logging.getLogger("reidkit")
    log.setLevel(logging.INFO)
    log.handlers = [_StderrHandler()]


def run() -> None:
    """The program's entry point. Unlike `main`, which other programs may call, it changes process-wide settings."""
    gc.set_threshold(GC_THRESHOLD)
    if sys.argv[1:2] and sys.argv[1] in ("demo", "match", "index", "harvest", "serve", "search"):
        os.environ.update(SINGLE_THREAD_ENVIRONMENT | dict(os.environ))
    main(prog_name="reidkit")
