"""The `experiment` and `runs` commands."""

import logging
import tomllib
from argparse import ArgumentParser, Namespace
from collections.abc import Iterable
from typing import TYPE_CHECKING

from .arguments import Commands, add_device, add_json, parse_assignment

if TYPE_CHECKING:
    from ..storage.runs import Run

log = logging.getLogger(__name__)


def register(commands: Commands) -> None:
    """Add `experiment` and `runs` to `commands`."""
    parser = commands.add("experiment", run_recipe, "run a recipe's stages, reusing finished jobs")
    parser.add_argument("recipe", metavar="RECIPE", help="a TOML file, or the name of a built-in recipe")
    parser.add_argument("--output", metavar="DIR", help="for data and models (default: experiments/ in the home)")
    parser.add_argument("--set", action="append", type=parse_assignment, default=[], metavar="KEY=VALUE",
                        help="override a recipe value or STAGE.OPTION; repeatable")  # fmt: skip
    parser.add_argument(
        "--stage", action="append", metavar="NAME", help="run only this stage and its dependencies; repeatable"
    )
    parser.add_argument("--dry-run", action="store_true", help="validate the recipe and list its jobs")
    add_device(parser)
    _add_comparison_options(parser)

    parser = commands.add("runs", list_runs, "list and compare the recorded runs")
    parser.add_argument("patterns", nargs="*", metavar="NAME", help="a run, a recipe, a stage, or a pattern with *")
    parser.add_argument("--each", action="store_true", help="print the full record of each run as JSON lines")
    _add_comparison_options(parser)


def _add_comparison_options(parser: ArgumentParser) -> None:
    parser.add_argument("--baseline", metavar="NAME", help="report gains over this run, with paired intervals")
    parser.add_argument("--plot", metavar="FILE", help="plot the comparison to a .png, .svg or .pdf file")
    add_json(parser)


def run_recipe(arguments: Namespace) -> None:
    """Run the recipe that `arguments` names and compare its runs, or list its jobs for a dry run."""
    from ..experiments import run_experiment
    from .output import print_json, print_table

    jobs = run_experiment(
        arguments.recipe,
        arguments.output,
        changes={key: _parse_toml_value(text) for key, text in arguments.set},
        stages=arguments.stage,
        dry_run=arguments.dry_run,
        device=arguments.device,
        home=arguments.home,
        graph=arguments.graph,
    )
    if not arguments.dry_run:
        runs = [job.run for job in jobs if job.run and job.run.predictions]
        has_baseline = any(job.stage == "baseline" and job.run in runs for job in jobs)
        _print_comparison(runs, arguments.baseline or ("baseline" if has_baseline else None), arguments)
        log.info("The data and the models are in %s.", jobs[0].output.parent)
    elif arguments.json:
        print_json(
            [
                {
                    "stage": job.stage,
                    "settings": job.vary_values | job.grid_values,
                    "done": job.done,
                    "output": job.output,
                }
                for job in jobs
            ]
        )
    else:
        rows = [
            (job.label, job.vary_values.get("seed"), "done" if job.done else "to do", job.output.name) for job in jobs
        ]
        print_table(["job", "seed", "state", "output"], rows)


def _parse_toml_value(text: str) -> object:
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return text


def list_runs(arguments: Namespace) -> None:
    """Print the recorded runs that match `arguments`, as a comparison table or as JSON."""
    from ..experiments.comparison import matches_pattern, recorded_runs
    from .output import print_json

    runs = recorded_runs(*arguments.patterns, home=arguments.home)
    if arguments.each:
        for run in runs:
            print_json(run)
        return
    if arguments.baseline and not any(matches_pattern(run, arguments.baseline) for run in runs):
        runs = recorded_runs(arguments.baseline, home=arguments.home) + runs
    _print_comparison(runs, arguments.baseline, arguments)


def _print_comparison(runs: Iterable[Run], baseline: str | None, arguments: Namespace) -> None:
    from ..experiments import compare
    from .output import print_json, print_table

    groups = compare(runs, baseline)
    if arguments.json:
        print_json(groups)
    elif groups:
        columns = ["run", "seeds", "scored on", "accuracy % (95% interval)", "gain (paired)", "note"]
        rows = [
            (
                group.name,
                len(group.runs),
                group.scored_on,
                group.interval
                and "{:.1f} ({:.1f} to {:.1f})".format(*_to_percentages(group.accuracy, *group.interval)),
                group.gain
                and "{:+.1f} ({:+.1f} to {:+.1f})".format(*_to_percentages(group.gain.gap, *group.gain.interval)),
                group.note,
            )
            for group in groups
        ]
        print_table(columns, rows)
    else:
        log.info("No runs were found.")
    if arguments.plot:
        from ..experiments.plot import plot_groups

        plot_groups(groups, arguments.plot)


def _to_percentages(*fractions: float | None) -> list[float]:
    return [100 * (fraction or 0) for fraction in fractions]
