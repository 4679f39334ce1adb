"""The `srplr` command. Commands import the library when they run, so that --help is quick."""

import atexit
import gc
import io
import os
import shlex
import sys
from typing import NoReturn

import typer

from srplr.cli import deploying, fitting, lists, research
from srplr.errors import AmbiguousData, SrplrError, without_secrets
from srplr.tabular import printable

EXTRAS = {
    **dict.fromkeys(["adbc_driver_manager", "adbc_driver_postgresql", "adbc_driver_sqlite"], "sql"),
    "fastapi": "serve",
    "uvicorn": "serve",
    "prometheus_client": "serve",
    "sentence_transformers": "text",
    "matplotlib": "report",
    "onnx": "onnx",
    "onnxscript": "onnx",
}

app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
for command in (
    fitting.demo,
    fitting.inspect,
    fitting.fit,
    lists.recommend,
    lists.similar,
    lists.trending,
    lists.newest,
    lists.audience,
    lists.search,
    lists.taste,
    lists.info,
    lists.default_where,
    fitting.update,
    fitting.forget,
    deploying.serve,
    deploying.export,
    research.backtest,
    research.evaluate,
    research.compare,
    research.reproduce,
):
    app.command()(command)


@app.callback(invoke_without_command=True)
def _root(context: typer.Context, version: bool = typer.Option(False, "--version")) -> None:
    """Next-item recommendations from a log of who touched what and when. Try `srplr demo`."""
    from srplr import __version__

    if version or context.invoked_subcommand is None:
        print(f"srplr {__version__}" if version else context.get_help())
        raise typer.Exit


def _skip_the_last_collection() -> None:
    if "triton" not in sys.modules:  # PyTorch's compiler loads it, and it would report leaks
        gc.freeze()


def main(arguments: list[str] | None = None) -> NoReturn:
    """Run a command. A user's mistake becomes one line and a non-zero exit."""
    # Searching PyTorch's many objects for cycles, on import and on exit, takes a third of a second.
    gc.set_threshold(100_000)
    atexit.register(_skip_the_last_collection)
    if isinstance(sys.stdout, io.TextIOWrapper):  # a pipe on Windows has no λ and no Japanese
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        sys.exit(app(arguments, prog_name="srplr", standalone_mode=False))
    except typer.TyperException as error:
        _fail(getattr(error, "format_message", error.__str__)(), status=2)
    except BrokenPipeError:  # the reader, such as `head`, has had enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except AmbiguousData as error:
        words = ["srplr", *(sys.argv[1:] if arguments is None else arguments), *error.options]
        command = shlex.join(map(without_secrets, words))
        _fail(f"{error.problem} If this guess is right, run: {command}")
    except (SrplrError, OSError) as error:
        _fail(str(error))
    except ModuleNotFoundError as error:
        if error.name not in EXTRAS:
            raise
        extra = EXTRAS[error.name]
        _fail(f"This needs the extra '{extra}'. In srplr's folder, run: pip install '.[{extra}]'")


def _fail(message: str, status: int = 1) -> NoReturn:
    print(f"error: {printable(without_secrets(message))}", file=sys.stderr)
    sys.exit(status)
