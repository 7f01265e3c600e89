"""The command. It imports the engines only when one is needed, so that --help is instant."""

import json
import os
import signal
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from corecalc import __version__
from corecalc.cli.flags import create_flags, format_with_flags
from corecalc.errors import InputError
from corecalc.runtime.progress import run_to_completion

if TYPE_CHECKING:
    from corecalc.analysis.analyzer import Analyzer
    from corecalc.analysis.sources import Target

_CONTEXT_SETTINGS = {"help_option_names": ["-h", "--help"], "max_content_width": 110}
_json_flag = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
_draws_flag = click.option("--draws", type=click.Path(path_type=Path), metavar="OUT.npz", help="Save the draws.")
_output_flag = partial(click.option, "-o", "--output", type=click.Path(path_type=Path))


class _AnalysisCommand(click.Command):
    """A command with the flags of the options. It shows progress bars if standard error is a terminal."""

    def __init__(self, name: str, **arguments: Any) -> None:
        super().__init__(name, **arguments)
        self.params += create_flags(name)

    def invoke(self, context: click.Context) -> Any:
        if sys.stderr and sys.stderr.isatty():
            from corecalc.cli import progress_bars

            context.with_resource(progress_bars.show_progress())
        return super().invoke(context)


def _open_analyzer(path: str, options: dict[str, Any], target: Target = "fit") -> Analyzer:
    from corecalc.analysis.opening import open_analyzer

    return open_analyzer(path, options, target)


def _close_progress_bars() -> None:
    click.get_current_context().close()


def _print_result(result: Any, as_json: bool) -> None:
    _close_progress_bars()
    if as_json:
        click.echo(json.dumps(result.to_dict(), indent=1))
    else:
        from corecalc.cli.output import print_result

        print_result(result)


def _run_engine(run: Any, label: str, analyzer: Analyzer, draws_path: Path | None) -> Any:
    """Return the last snapshot of `run`, and save its draws if there is a `draws_path`."""
    if not draws_path:
        return run_to_completion(label, run)
    from corecalc.reporting.export.files import encode_draws, validate_not_input, write_atomically

    validate_not_input(draws_path, [click.get_current_context().params["path"]], analyzer.dataset.files)
    write_atomically({draws_path: encode_draws(result := run_to_completion(label, run))})
    return result


@click.group("corecalc", invoke_without_command=True, context_settings=_CONTEXT_SETTINGS)
@click.version_option(__version__)
@click.pass_context
def run_command(context: click.Context) -> None:
    """Bayesian fits of lattice correlators. With no command, open the dashboard.

    SOURCE is a data file, a directory or zip of data files, or an analysis file.
    """
    if context.invoked_subcommand is None:
        context.invoke(run_app)


run_command.command_class = _AnalysisCommand


def _add_command(name: str) -> Callable[[Any], click.Command]:
    """Return a decorator that registers the command `name`, with the argument SOURCE and the flag --json."""
    return lambda function: run_command.command(name)(click.argument("path", metavar="SOURCE")(_json_flag(function)))


@run_command.command("app")
@click.argument("path", metavar="[SOURCE]", required=False)
@click.option("--port", type=click.IntRange(1, 65535), help="The TCP port.  [default: 8501, or the next free one]")
@click.option("--no-browser", is_flag=True, help="Do not open a browser.")
@click.option("--serve", metavar="HOST", help="Accept connections from the network, at this host name or address.")
@click.option("--base-path", metavar="PATH", help="Serve under this URL path, as JupyterHub's proxy may need.")
@click.option("--proxy", metavar="HOST", help="Accept requests that come through a proxy with this host name.")
def run_app(path: str | None, no_browser: bool, **options: Any) -> None:
    """Open the dashboard."""
    from corecalc.dashboard.server.launch import launch_server

    port, serve, base_path, proxy = map(options.pop, ("port", "serve", "base_path", "proxy"))
    analyzer = None if path is None else _open_analyzer(path, options).validate()
    _close_progress_bars()
    launch_server(analyzer, port, not no_browser, serve, base_path, proxy)


@_add_command("inspect")
def run_inspect(path: str, as_json: bool, **options: Any) -> None:
    """Show how the data were read, and any problems with the samples."""
    from corecalc.analysis.inspection import inspect_data

    _print_result(inspect_data(_open_analyzer(path, options)), as_json)


@_add_command("fit")
def run_fit(path: str, as_json: bool, **options: Any) -> None:
    """Make one fit, with Gaussian errors."""
    _print_result(_open_analyzer(path, options).fit, as_json)


@_add_command("bootstrap")
@_draws_flag
def run_bootstrap(path: str, as_json: bool, draws: Path | None, **options: Any) -> None:
    """Repeat the fit on resampled configurations and priors."""
    analyzer = _open_analyzer(path, options)
    _print_result(_run_engine(analyzer.bootstrap, "Bootstrap", analyzer, draws), as_json)


@_add_command("sample")
@click.option("--average", is_flag=True, help="Sample the posterior of the model average, not of the single fit.")
@_draws_flag
def run_sample(path: str, as_json: bool, average: bool, draws: Path | None, **options: Any) -> None:
    """Draw from the posterior. Exits 1 if the chains do not converge.

    With --average, --window bounds the scan of tmin and fixes tmax, and --states fixes the number of states.
    """
    analyzer = _open_analyzer(path, options, "average" if average else "fit")
    run = analyzer.averaged_posterior if average else analyzer.chains
    _print_result(chains := _run_engine(run, "Metropolis", analyzer, draws), as_json)
    sys.exit(0 if chains.converged else 1)


@_add_command("average")
@click.option("--resample", type=click.Choice(["bootstrap", "jackknife"]), help="Repeat the average on each replica.")
@_draws_flag
def run_average(path: str, as_json: bool, resample: Any, draws: Path | None, **options: Any) -> None:
    """Average over windows and states: the result to quote.

    Here --window bounds the scan of tmin and fixes tmax, and --states fixes the number of states.
    """
    analyzer = _open_analyzer(path, options, "average")
    run = analyzer.resample_average(resample or "bootstrap") if resample or draws else None
    _print_result(_run_engine(run, "Replicas", analyzer, draws) if run else analyzer.average, as_json)


@_add_command("lanczos")
def run_lanczos(path: str, as_json: bool, **options: Any) -> None:
    """Estimate E0 without priors or a window, as a cross-check."""
    from corecalc.analysis.opening import open_pipeline

    _print_result(open_pipeline(path, options).lanczos, as_json)


@_add_command("check")
def run_check(path: str, as_json: bool, **options: Any) -> None:
    """Run the checks before production. Exits 1 if one fails."""
    _print_result(report := run_to_completion("Checks", _open_analyzer(path, options).checks), as_json)
    sys.exit(0 if report.passed else 1)


@_add_command("export")
@_output_flag(required=True, metavar="OUT.toml|OUT.py|OUT.html", help="The suffix selects what is written.")
@click.option("--average", is_flag=True, help="Make the script repeat the model average, not the single fit.")
def run_export(path: str, output: Path, average: bool, as_json: bool, **options: Any) -> None:
    """Write the analysis file, an lsqfit script, or a report."""
    from corecalc.reporting.export.files import export_analysis

    analyzer = _open_analyzer(path, options, "average" if average else "both")
    files = [str(file) for file in export_analysis(analyzer, output, average, [path])]
    result = (analyzer.average if average else analyzer.fit).to_dict() if as_json else {}
    _close_progress_bars()
    click.echo(json.dumps({**result, "files": files}, indent=1) if as_json else "\n".join(files))


@run_command.command("table")
@click.argument("paths", metavar="SOURCE...", nargs=-1, required=True)
@_output_flag(metavar="OUT.csv|OUT.tex", help="Save the table as CSV or LaTeX.")
@_json_flag
def run_table(paths: tuple[str, ...], output: Path | None, as_json: bool, **options: Any) -> None:
    """Average every correlator whose key matches the pattern of --key."""
    from corecalc.analysis.sources import Source, locate_table_sources
    from corecalc.analysis.table import iter_table_snapshots
    from corecalc.reporting.export.files import make_table_writer, validate_not_input

    save_rows = make_table_writer(output) if output else None
    sources = locate_table_sources(list(paths), options)
    if output:
        validate_not_input(output, paths, (file for s in sources.values() if isinstance(s, Source) for file in s.files))
    rows = run_to_completion("Correlators", iter_table_snapshots(sources, options))
    has_failed = all(row.error for row in rows.records)
    if save_rows and not has_failed:
        save_rows(rows)
    _print_result(rows, as_json)
    if has_failed:
        raise InputError("no-result", t"No row has a result. {rows.records[0].error}")


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # kernels cannot raise KeyboardInterrupt, and have no state to save
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # the thread pool already uses every core
    for stream in filter(None, (sys.stdout, sys.stderr)):
        stream.reconfigure(errors="replace")  # type: ignore[union-attr]
    try:
        if sys.stdout is None:
            raise InputError("unwritable", "Standard output is closed, so the result cannot be printed.")
        run_command(prog_name="corecalc")
    except InputError as error:
        click.echo(f"Error: {format_with_flags(error)}", err=True)
        sys.exit(2)
    except OSError as error:
        click.echo(f"Error: {error.filename or 'The output'} cannot be written: {error.strerror}.", err=True)
        os._exit(2)  # sys.exit would flush the failed stream again
