"""`train` and `pretrain`: read the data, train a model, save it, and record the run."""

import logging
import os
import shutil
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from ...graph import Graph
from ...graph.relations import collect_relations
from ...storage import Home
from ...storage.errors import ParameterError, require_extra
from ...storage.files import StrPath, sync_directory, to_path_list
from ...storage.runs import DataSet, Run, compute_fingerprint
from ...tasks import Question, read_sentences
from ...tasks.decontamination import EvaluationFile
from ...tasks.labels import LabelStyle
from ..config import PRETRAINING_EPOCHS, Settings
from ..evaluation.runs import evaluate_to_run, record_runs
from ..metadata import KNOWLEDGE_DIRECTORY, ModelMetadata, compute_model_identity, describe_dataset, read_metadata
from .data import (
    Data,
    LoadedItems,
    read_items,
    read_task,
    remove_excluded_questions,
    remove_leaking_items,
    split_holdout,
)
from .output_directory import OutputDirectory

if TYPE_CHECKING:
    from .distributed import DistributedContext

log = logging.getLogger(__name__)


def pretrain(data: Data, model: StrPath, output: StrPath, **options: Any) -> Run:
    """Train a masked language model to predict the head or the tail of fact sentences.

    Args:
        data: One or more files from `generate corpus`, or `FactSentence` objects.
        model: The initial model: a Hugging Face name or a directory.
        output: The directory in which to save the model. It must be new or empty.
        **options: The keyword arguments of `train`, except those for evaluation. `epochs` defaults to 1.

    Returns:
        The recorded run. `metrics["losses"]` holds the mean loss of each epoch.

    Raises:
        SensegraphError: The same subclasses as `train`.
    """
    options.setdefault("epochs", PRETRAINING_EPOCHS)
    return train(data, model, output, loss="entity", **options)


def train(
    data: Data,
    model: StrPath,
    output: StrPath,
    *,
    dev: Data | None = None,
    exclude: StrPath | Sequence[StrPath] = (),
    evaluation_files: Sequence[StrPath] = (),
    name: str | None = None,
    device: str | None = None,
    checkpoint_seconds: float = 300,
    home: StrPath | Home | None = None,
    graph: str | None = None,
    labels: LabelStyle | None = None,
    columns: Mapping[str, Any] | None = None,
    encoding: str | None = None,
    **settings: Any,
) -> Run:
    """Train a masked language model on questions, save it, evaluate it, and record the run in the catalog.

    Repeating a call resumes an interrupted run. If the model is already saved, it is only evaluated.

    Args:
        data: One or more task files or benchmark names, or labeled `Question` objects.
        model: The initial model: a Hugging Face name or a directory.
        output: The directory in which to save the model. It must be new or empty.
        dev: The questions to evaluate on, in any form that `data` accepts. Generated training examples that leak their
            answers are removed.
        exclude: Benchmarks whose near-duplicates are removed from the training questions.
        evaluation_files: Files that later runs evaluate on. Generated examples that leak their answers are removed.
        name: The run's name in the catalog. The default is the name of `output`.
        device: A torch device name. The default is CUDA if available.
        checkpoint_seconds: The minimum time between checkpoints.
        home: The data directory. The default is `SENSEGRAPH_HOME`.
        graph: The graph engine for attention: `embedded`, `local` or a Neo4j URL.
        labels: The label style of `data` and `dev`: `0`, `1`, `letter` or `text`. By default it is inferred.
        columns: Column names by role, for `data` and `dev`.
        encoding: The text encoding of `data` and `dev`.
        **settings: The fields of `Settings`.

    Returns:
        The recorded run. `metrics` holds `losses` by epoch, the final evaluation and, with `eval_every`, the
        intermediate `evaluations`. If those selected the saved weights, `note` says so.

    Raises:
        ParameterError: A setting is invalid or conflicts with another, or `output` holds other files.
        InputError: A file or a question is malformed.
        NoDataError: No training example or no fact remains.
        ModelError: `model` cannot be loaded or trained, or the loss is not finite.
        DependencyError: The `models` extra or a tracker's package is not installed.
        ServiceError: The catalog or the graph is unavailable, or the ranks do not share a file system.
    """
    config, home = Settings.from_options(settings), Home(home)
    _check_data_options(config, has_dev=dev is not None, has_exclusions=bool(exclude))
    read_questions: Callable[[StrPath], Iterator[Any]] = partial(
        read_task, labels=labels, columns=columns, encoding=encoding, home=home
    )
    read_file = partial(read_sentences, encoding=encoding) if config.loss == "entity" else read_questions
    items, files = read_items(data, read_file, config)
    dev_entries = [] if dev is None else to_path_list(dev)
    dev_set = None if dev is None else read_items(dev_entries, read_questions, config)
    dev_sources = [
        entry if isinstance(entry, Question) else EvaluationFile(os.fspath(entry), columns, encoding)
        for entry in dev_entries
    ]
    items = remove_leaking_items(items, [*dev_sources, *evaluation_files], home)
    if exclude:
        items = remove_excluded_questions(items, to_path_list(exclude), home)
    items, holdout = split_holdout(items, config)
    evaluation_set, role = dev_set or LoadedItems(holdout, files), "holdout" if holdout else "dev"

    require_extra("models", "torch", "transformers", "accelerate")
    from .callbacks import check_tracker_names
    from .distributed import DistributedContext

    check_tracker_names(config.report_to or ())
    distributed = DistributedContext(device)
    with ExitStack() as stack:
        fact_graph = stack.enter_context(Graph.open(home, graph)) if config.attention else None
        metadata = _create_metadata(model, config, describe_dataset(items, files), fact_graph, evaluation_set.items)
        directory = OutputDirectory(output, metadata.id)
        name = name or directory.path.name
        job = _TrainingJob(
            name=name,
            model=model,
            items=items,
            evaluation_questions=evaluation_set.items,
            settings=config,
            metadata=metadata,
            directory=directory,
            graph=fact_graph,
            home=home,
            distributed=distributed,
            checkpoint_seconds=checkpoint_seconds,
        )
        job.train_unless_finished()
    run = evaluate_to_run(
        directory.path,
        evaluation_set.items if distributed.is_main else [],
        name=name,
        files=evaluation_set.files,
        role=role,
        device=distributed.device,
    )
    note = f"checkpoint selected on {role}" if config.selects_checkpoint else ""
    run = msgspec.structs.replace(run, model=os.fspath(model), output=str(directory.path), note=note)
    if distributed.is_main:
        record_runs(home, run)
    return run


def _check_data_options(settings: Settings, *, has_dev: bool, has_exclusions: bool) -> None:
    if has_dev and settings.holdout:
        raise ParameterError("`dev` and `holdout` are mutually exclusive")
    if has_dev and settings.loss == "entity":
        raise ParameterError("`dev` is not supported in pre-training, which has no accuracy metric")
    if has_exclusions and settings.loss == "entity":
        raise ParameterError("`exclude` is not supported in pre-training; pass it when generating the corpus")
    if settings.eval_every and not (has_dev or settings.holdout):
        raise ParameterError("`eval_every` requires `dev` or `holdout`")


def _create_metadata(
    model: StrPath,
    settings: Settings,
    data: DataSet,
    graph: Graph | None,
    evaluation_questions: Sequence[Question] = (),
) -> ModelMetadata:
    """Return the metadata of the model to train. Its ID hashes every input that can affect the saved files."""
    sources, knowledge = {}, None
    if graph:
        from ..knowledge.selection import select_facts

        stored_sources = [source for source, _ in select_facts(graph, settings)]
        sources = {source.name: graph.sources[source.name].checksum for source in stored_sources}
        knowledge = (
            stored_sources,
            collect_relations(stored_sources),
            compute_model_identity(settings.encoder),
            compute_model_identity(settings.vectors),
        )
    base_id, base_family = compute_model_identity(model)
    identity_fields = settings.get_identity_fields()
    if settings.eval_every:
        identity_fields["evaluation_data"] = describe_dataset(evaluation_questions, []).checksum
    return ModelMetadata(
        id=compute_fingerprint(base_id, identity_fields, data.checksum, knowledge),
        family=compute_fingerprint(base_family, identity_fields | {"seed": 0}, data.checksum, knowledge),
        settings=settings.remove_tracker_settings(),
        train=msgspec.structs.replace(data, files=[Path(file).name for file in data.files]),
        sources=sources,
    )


@dataclass(frozen=True, slots=True, kw_only=True)
class _TrainingJob:
    """The validated inputs of one `train` call."""

    name: str
    model: StrPath
    items: Sequence[Any]
    evaluation_questions: Sequence[Question]
    settings: Settings
    metadata: ModelMetadata
    directory: OutputDirectory
    graph: Graph | None
    home: Home
    distributed: DistributedContext
    checkpoint_seconds: float

    def train_unless_finished(self) -> None:
        """Train and publish the model under the output directory's lock, skipping the stages that are complete."""
        directory, distributed = self.directory, self.distributed
        directory.is_finished()  # fail on an occupied directory before waiting for the lock
        with ExitStack() as stack:
            if distributed.is_main:
                record_runs(self.home)  # fail on an unreachable catalog before training
                stack.enter_context(directory.acquire_lock())
            distributed.wait_for_all_ranks()
            is_finished, is_staged = directory.is_finished(), bool(read_metadata(directory.staging_path))
            distributed.check_equal_across_ranks((is_finished, is_staged), directory.path.parent)
            if is_finished:
                log.info("%s holds this model already.", directory.path)
            elif not is_staged:
                self._train_and_stage_model()
            if distributed.is_main and not is_finished:
                directory.publish_model()
            distributed.wait_for_all_ranks()

    def _train_and_stage_model(self) -> None:
        """Train the model and write it to the staging directory. The metadata is written last, to mark completion."""
        from ..knowledge.store import write_knowledge
        from .callbacks import Callback, EvaluationCallback, start_trackers
        from .loop import CheckpointConfig, TrainingLoop
        from .model_setup import ModelSetup

        settings, distributed, start_time = self.settings, self.distributed, time.monotonic()
        staging_path, device = self.directory.staging_path, distributed.device
        knowledge_directory = staging_path / KNOWLEDGE_DIRECTORY
        setup = ModelSetup(self.model, settings, self.items, device)
        callbacks: list[Callback] = []
        with distributed.run_main_first():
            if distributed.is_main:
                shutil.rmtree(staging_path, ignore_errors=True)
                staging_path.mkdir(parents=True)
                if self.graph:
                    write_knowledge(knowledge_directory, self.graph, settings, self.model, device)
            network, objective = setup.prepare_training(knowledge_directory, self.home)
            if settings.eval_every:
                inputs = setup.prepare_evaluation(self.evaluation_questions, knowledge_directory, self.home)
                callbacks.append(
                    EvaluationCallback(network, inputs.objective, inputs.fact_vectors, settings, distributed)
                )
        with ExitStack() as stack:
            if settings.report_to and distributed.is_main:
                run_name, log_directory = f"{self.name}-{self.metadata.id[:8]}", self.directory.path.parent / "logs"
                callbacks.append(stack.enter_context(start_trackers(settings, run_name, log_directory)))
            loop = TrainingLoop(network, objective, settings, distributed, callbacks)
            message = "%s: %d examples, %d steps, %s on %s."
            log.info(message, settings.method, len(self.items), loop.total_steps, loop.precision, device)
            loop.run(CheckpointConfig(self.directory.checkpoint_path, self.checkpoint_seconds))
        if distributed.is_main:
            setup.save_model(staging_path)
            sync_directory(staging_path)
            seconds = time.monotonic() - start_time
            metrics = {"losses": loop.compute_epoch_losses(), "precision": loop.precision, "seconds": seconds}
            for callback in callbacks:
                metrics |= callback.get_metrics()
            msgspec.structs.replace(self.metadata, metrics=metrics | setup.metrics).save(staging_path)
