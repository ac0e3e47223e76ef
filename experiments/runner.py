"""Run a recipe. Each job is keyed by a hash of its options and inputs, so finished jobs are reused."""

import gc
import logging
import os
import shutil
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache
from itertools import product
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import msgspec

from ..generation.config import CONFIG_CLASSES, list_option_fields
from ..models.evaluation.runs import record_runs
from ..models.metadata import read_metadata
from ..storage import Home, NoDataError, ParameterError, SensegraphError
from ..storage.files import StrPath, acquire_file_lock, atomic_write, compute_checksum
from ..storage.runs import Run, compute_fingerprint
from ..tasks.benchmarks import BENCHMARKS
from ..tasks.decontamination import EvaluationFile
from ..tasks.reading import list_task_and_label_paths
from ..text.content_terms import get_rules_fingerprint
from .leakage import find_evaluation_files, reads_generated_file
from .recipe import Recipe, SettingValues, Stage, expand_grid, iter_stage_references
from .stages import ExecutionContext, check_options, run_stage

log = logging.getLogger(__name__)
_GENERATOR_FILE_OPTIONS = {
    field.key for kind in CONFIG_CLASSES for field in list_option_fields(kind) if field.option.is_input_file
}
_FILE_OPTIONS = ("data", "dev", *sorted({"exclude", *_GENERATOR_FILE_OPTIONS}))
_INPUT_OPTIONS = (*_FILE_OPTIONS, "model", "encoder", "vectors")
_MAX_JOBS = 10_000


@dataclass(slots=True)
class Job:
    """One execution of a stage, with one combination of settings.

    Attributes:
        stage: The stage's name.
        vary_values: The job's values of `vary`, including those of its upstream jobs.
        grid_values: The job's values of `grid`.
        key: The hash of its options and inputs.
        family: The same hash without the seeds, shared by the jobs that differ only in their seeds.
        output: The generated file or the model directory.
        done: Whether the job has finished.
        run: The recorded run, or `None` for an unfinished job or a `generate` job.
        evaluation_files: The files that its generated data must exclude.
    """

    stage: str
    vary_values: SettingValues
    grid_values: SettingValues
    key: str
    family: str
    output: Path
    done: bool = False
    run: Run | None = None
    evaluation_files: list[EvaluationFile] = field(default_factory=list)

    @property
    def label(self) -> str:
        """The stage name and the job's settings, without the seed."""
        settings = self.vary_values | self.grid_values
        return " ".join([self.stage, *(f"{key}={value}" for key, value in settings.items() if key != "seed")])


class _PlannedJob(NamedTuple):
    job: Job
    options: dict[str, Any]


def run_experiment(
    recipe: StrPath | Recipe,
    output: StrPath | None = None,
    *,
    changes: Mapping[str, Any] | None = None,
    stages: Iterable[str] | None = None,
    dry_run: bool = False,
    device: str | None = None,
    home: StrPath | Home | None = None,
    graph: str | None = None,
) -> list[Job]:
    """Run the unfinished jobs of a recipe, after validating all selected stages.

    Args:
        recipe: A TOML file, the name of a built-in recipe, or a `Recipe`.
        output: The directory for generated data and models. Defaults to `experiments/NAME` in the home.
        changes: Overrides, as in `Recipe.read`. Ignored if `recipe` is a `Recipe`.
        stages: The stages to run, together with their dependencies. Defaults to all.
        dry_run: Only validate the recipe and list its jobs. Missing inputs are logged as warnings.
        device: The torch device. Defaults to CUDA if it is available.
        home: The home directory.
        graph: The graph engine, as in `Graph.open`.

    Returns:
        The jobs of the selected stages in execution order, including those that had already finished.

    Raises:
        InputError: The recipe cannot be read.
        ParameterError: A stage name or option is invalid, or a distributed launcher started this process.
        NoDataError: An input file does not exist, or a source is not loaded.
        SensegraphError: A job failed.
    """
    recipe = recipe if isinstance(recipe, Recipe) else Recipe.read(recipe, changes)
    context = ExecutionContext(Home(home), graph, device)
    runner = _Runner(recipe, Path(output or context.home.path / "experiments" / recipe.name).resolve(), context)
    selected_stages = _select_stages_with_dependencies(recipe, list(stages or recipe.stages))
    planned = runner.run_stages(selected_stages, dry_run=True)  # validates every stage before the first one runs
    if dry_run:
        for message in runner.missing_inputs:
            log.warning("Missing input in %s.", message)
        return planned
    if runner.missing_inputs:
        raise NoDataError(f"{recipe.name}, {next(iter(runner.missing_inputs))}")
    if int(os.environ.get("WORLD_SIZE", 1)) > 1:
        raise ParameterError(
            "a recipe cannot run under a distributed launcher (WORLD_SIZE > 1); "
            "start one process per GPU, each with its own `stages` and `device`"
        )
    return runner.run_stages(selected_stages, dry_run=False)


def _select_stages_with_dependencies(recipe: Recipe, names: list[str]) -> list[Stage]:
    for name in names:  # the loop appends the dependencies
        if name not in recipe.stages:
            raise ParameterError(f"{recipe.name} has no stage {name!r}; its stages are {', '.join(recipe.stages)}")
        names += [dependency for dependency in recipe.stages[name].needs if dependency not in names]
    return [stage for name, stage in recipe.stages.items() if name in names]


class _Runner:
    """Plans and runs the jobs of `recipe` in `context`, writing to `output_directory`."""

    def __init__(self, recipe: Recipe, output_directory: Path, context: ExecutionContext) -> None:
        self._recipe, self._output_directory, self._context = recipe, output_directory, context
        self._compute_checksums = cache(_compute_checksums)
        self._reads_generated_file: dict[str, bool] = {}
        self._jobs_by_stage: dict[str, list[Job]] = {}
        self.missing_inputs: dict[str, None] = {}

    def run_stages(self, stages: list[Stage], *, dry_run: bool) -> list[Job]:
        """Plan the jobs of `stages` in order, run them unless `dry_run` is set, and return them."""
        jobs: list[Job] = []
        for stage in stages:
            try:
                planned = self._plan_jobs(stage)
            except SensegraphError as error:
                raise ParameterError(f"{self._recipe.name}, stage {stage.name}: {error}") from None
            stage_jobs = [job for job, _ in planned]
            for job, options in [] if dry_run else planned:
                self._run_job(stage, job, options)
            self._jobs_by_stage[stage.name] = _select_best_grid_jobs(stage_jobs) if stage.grid else stage_jobs
            if not dry_run:
                record_runs(self._context.home, *(job.run for job in stage_jobs if job.run))
            jobs += stage_jobs
        return jobs

    def _plan_jobs(self, stage: Stage) -> list[_PlannedJob]:
        """Return one job per setting of `stage` and combination of upstream jobs with matching `vary` values."""
        planned = []
        for vary_values, grid_values in product(expand_grid(stage.vary), expand_grid(stage.grid)):
            options = stage.options | vary_values | grid_values
            check_options(stage.do, options)
            upstream_stages = dict.fromkeys(iter_stage_references(options))
            for jobs in product(*(self._jobs_by_stage[name] for name in upstream_stages)):
                merged_values = {key: value for job in jobs for key, value in job.vary_values.items()} | vary_values
                if all(merged_values[key] == value for job in jobs for key, value in job.vary_values.items()):
                    upstream_jobs = {f"@{job.stage}": job for job in jobs}
                    planned.append(self._create_job(stage, merged_values, grid_values, options, upstream_jobs))
            if len(planned) > _MAX_JOBS:
                raise ParameterError(f"`vary` and `grid` expand to more than {_MAX_JOBS:,} jobs")
        if not planned:
            raise ParameterError(f"`vary={stage.vary}` matches no job of the upstream stages `{stage.needs}`")
        return planned

    def _create_job(
        self,
        stage: Stage,
        vary_values: SettingValues,
        grid_values: SettingValues,
        options: dict[str, Any],
        upstream_jobs: dict[str, Job],
    ) -> _PlannedJob:
        inputs = {name: _to_list(options[name]) for name in _INPUT_OPTIONS if name in options}

        def hash_inputs(attribute: str) -> dict[str, list[Any]]:
            return {
                name: [
                    getattr(upstream_jobs[item], attribute) if item in upstream_jobs else self._compute_checksums(item)
                    for item in items
                ]
                for name, items in inputs.items()
            }

        job_version, evaluation_files = _get_job_version(stage.do, options), self._get_evaluation_files(stage, options)
        excluded = [(self._compute_checksums(file.path), file.columns, file.encoding) for file in evaluation_files]
        dependencies = self._get_source_dependencies(options) + excluded
        key = compute_fingerprint(job_version, options | hash_inputs("key"), dependencies)
        suffix = ".jsonl" if stage.do == "generate" else ""
        family = compute_fingerprint(job_version, options | hash_inputs("family") | {"seed": None}, dependencies)
        output = self._output_directory / f"{stage.name}-{key[:12]}{suffix}"
        job = Job(stage.name, vary_values, grid_values, key, family, output, evaluation_files=evaluation_files)
        self._load_saved_result(job, stage)
        if not job.done:
            messages = self._find_missing_inputs(options, evaluation_files)
            self.missing_inputs.update(dict.fromkeys(f"stage {stage.name}: {message}" for message in messages))
        paths = {
            name: [str(upstream_jobs[item].output) if item in upstream_jobs else item for item in items]
            for name, items in inputs.items()
        }
        resolved = {name: items if isinstance(options[name], list) else items[0] for name, items in paths.items()}
        return _PlannedJob(job, options | resolved)

    def _get_evaluation_files(self, stage: Stage, options: dict[str, Any]) -> list[EvaluationFile]:
        """Return the files that the job must exclude. Only generating, or reading a generated file, requires any."""
        if stage.do != "generate":
            cache_key = repr([stage.do, *map(options.get, ("data", "columns", "encoding"))])
            if cache_key not in self._reads_generated_file:
                self._reads_generated_file[cache_key] = reads_generated_file(stage.do, options)
            if not self._reads_generated_file[cache_key]:
                return []
        explicit = [EvaluationFile(name) for name in _to_list(options.get("exclude", [])) if stage.do == "generate"]
        return [file for file in find_evaluation_files(self._recipe, stage.name) if file not in explicit]

    def _find_missing_inputs(self, options: dict[str, Any], evaluation_files: list[EvaluationFile]) -> Iterator[str]:
        loaded_sources = [source.name for source in self._context.home.read_manifest().sources]
        for name in _to_list(options.get("sources", [])):
            if name not in loaded_sources:
                yield f"the source {name!r} is not loaded"
        files = [item for key in _FILE_OPTIONS for item in _to_list(options.get(key, []))]
        for name in [*files, *(file.path for file in evaluation_files)]:
            if not (name.startswith("@") or name.lower() in BENCHMARKS or Path(name).exists()):
                yield f"the file {name} does not exist"

    def _get_source_dependencies(self, options: dict[str, Any]) -> list[Any]:
        if options.get("kind", "masked") == "masked" and not options.get("attention"):
            return []
        explicit = _to_list(options.get("sources", []))
        used_sources = [
            source for source in self._context.home.read_manifest().sources if source.name in explicit or not explicit
        ]
        # The hash covers how a source was read, but not its file names or its storage path.
        return [msgspec.structs.replace(source, files=[], facts_file="") for source in used_sources]

    def _load_saved_result(self, job: Job, stage: Stage) -> None:
        result = _get_result_path(job)
        if result.exists() and (job.output.exists() or not stage.keep or stage.do == "evaluate"):
            job.done, job.run = True, msgspec.json.decode(result.read_bytes(), type=Run | None)

    def _run_job(self, stage: Stage, job: Job, options: dict[str, Any]) -> None:
        with acquire_file_lock(self._output_directory / ".locks" / job.key):
            self._load_saved_result(job, stage)  # another process may have finished the job
            if not job.done:
                log.info("== %s%s", job.label, f" seed={job.vary_values['seed']}" if "seed" in job.vary_values else "")
                name = f"{self._recipe.name}/{job.label}"
                job.run = run_stage(stage.do, options, job.output, name, self._context, job.evaluation_files)
                if job.run:
                    job.run = msgspec.structs.replace(
                        job.run, family=job.family, output=job.run.output if stage.keep else None
                    )
                with atomic_write(_get_result_path(job)) as stream:
                    stream.write(msgspec.json.encode(job.run))
                job.done = True
            if job.run and not job.run.output and job.output.is_dir():  # a model saved with `keep=true` is not deleted
                gc.collect()  # Windows cannot delete a file that an unreachable model still maps
                shutil.rmtree(job.output)


def _get_job_version(action: str, options: dict[str, Any]) -> str:
    """Return a tag that changes with the defaults of `action` and the content filter's rules, to invalidate jobs."""
    if action == "generate" or options.get("attention"):
        return f"{action} 3, {'unfiltered' if options.get('unfiltered') else get_rules_fingerprint()}"
    return "train 2" if action == "train" else action


def _get_result_path(job: Job) -> Path:
    return job.output.with_suffix(".result.json")


def _select_best_grid_jobs(jobs: list[Job]) -> list[Job]:
    """Return, for each setting of `vary`, the `jobs` of the grid point with the best mean accuracy over the seeds.

    Before the jobs have run, the first grid point is selected.
    """
    candidates: defaultdict[str, defaultdict[str, list[Job]]] = defaultdict(lambda: defaultdict(list))
    for job in jobs:
        candidates[repr(job.vary_values | {"seed": None})][repr(job.grid_values)].append(job)
    best_jobs = []
    for jobs_by_point in candidates.values():
        best = max(jobs_by_point.values(), key=_compute_mean_accuracy)
        for job in best if len(jobs_by_point) > 1 else []:
            if job.run:
                selection_split = "dev" if "dev" in job.run.data else "holdout"
                notes = [note for note in job.run.note.split("; ") if note and not note.startswith("best of")]
                notes.append(f"best of {len(jobs_by_point)} on {selection_split}")
                job.run = msgspec.structs.replace(job.run, note="; ".join(notes))
        best_jobs += best
    return best_jobs


def _compute_mean_accuracy(jobs: list[Job]) -> float:
    return fmean((job.run and job.run.accuracy) or 0 for job in jobs)


def _compute_checksums(name: str) -> list[str]:
    """Return the checksums of the file or directory `name`, or `[name]` for a benchmark or a hub model."""
    if metadata := read_metadata(name):
        return [metadata.id]
    path = Path(name)
    files = (
        sorted(path.rglob("*")) if name and path.is_dir() else list_task_and_label_paths(path) if path.is_file() else []
    )
    return [compute_checksum(file) for file in files if Path(file).is_file()] or [name]


def _to_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
