"""Optional additions to the training loop: evaluation, checkpoint selection, early stopping and metric logging."""

import logging
import math
import random
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import batched
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import torch
from accelerate.tracking import LOGGER_TYPE_TO_CLASS, GeneralTracker, get_available_trackers

from ...storage.errors import DependencyError, ModelError, ParameterError
from ..config import Settings
from ..nn.network import Network, split_into_micro_batches
from .distributed import DistributedContext
from .objectives import Objective

log = logging.getLogger(__name__)
_EVALUATION_BATCH_SIZE = 64
_EVALUATION_MICRO_BATCH_TOKENS = 4096
_TRACKER_PROJECT = "sensegraph"


@dataclass(frozen=True, slots=True)
class StepResult:
    """What callbacks receive after an optimizer step.

    Attributes:
        step: The number of completed steps.
        is_epoch_end: Whether the step completed an epoch.
        is_last: Whether the step completed the last epoch.
        metrics: Values to log, by name. A callback may add entries for later callbacks.
    """

    step: int
    is_epoch_end: bool
    is_last: bool
    metrics: dict[str, float]


class Callback:
    """The base class of `TrainingLoop` callbacks. Every method does nothing by default."""

    def on_step_end(self, result: StepResult) -> None:
        """Handle the `result` of a step, before a checkpoint is written."""

    def on_train_end(self) -> None:
        """Handle the end of training, before the model is saved."""

    def should_stop(self) -> bool:
        """Return whether to stop before the next step. All ranks must return the same value."""
        return False

    def get_metrics(self) -> dict[str, Any]:
        """Return entries for the saved model's metrics."""
        return {}

    def state_dict(self) -> dict[str, Any]:
        """Return the state to store in a checkpoint, as tensors and built-in values."""
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Restore the `state` that `state_dict` returned."""


class EvaluationResult(NamedTuple):
    """The `accuracy` and the mean `loss` on the evaluation questions after `step` steps."""

    step: int
    accuracy: float
    loss: float


class _QuestionResult(NamedTuple):
    credit: float
    loss: float


class EvaluationCallback(Callback):
    """Implements the settings `eval_every`, `keep_best`, `early_stopping` and `best_metric`.

    Evaluation runs in fp32 without dropout, and draws no random numbers. Each rank evaluates a shard of the questions,
    and all ranks compute the same result from the gathered values.

    Args:
        network: The network in training.
        objective: The evaluation questions and their loss.
        fact_vectors: The `Network.fact_vectors` for those questions.
        settings: The run's settings.
        distributed: The process group.

    Attributes:
        history: The result of each evaluation, in step order.
    """

    def __init__(
        self,
        network: Network,
        objective: Objective[Any],
        fact_vectors: torch.Tensor,
        settings: Settings,
        distributed: DistributedContext,
    ) -> None:
        self._network, self._objective, self._settings, self._distributed = network, objective, settings, distributed
        self._fact_vectors = fact_vectors.to(network.language_model.device)
        self._best_weights: dict[str, torch.Tensor] = {}
        self.history: list[EvaluationResult] = []

    def on_step_end(self, result: StepResult) -> None:
        """Evaluate if that is due after `result.step`. Raises `ModelError` if the evaluation loss is not finite."""
        interval = self._settings.eval_every
        is_due = result.step % interval == 0 if isinstance(interval, int) else result.is_epoch_end
        if not (is_due or result.is_last):
            return
        evaluation = self._evaluate_network(result.step)
        self.history.append(evaluation)
        result.metrics.update({"eval/accuracy": evaluation.accuracy, "eval/loss": evaluation.loss})
        if not self._distributed.is_main:  # only rank 0 saves weights
            return
        log.info("Step %d: evaluation accuracy %.4f, loss %.4f", result.step, evaluation.accuracy, evaluation.loss)
        if self._settings.keep_best and self._find_best_evaluation() is evaluation:
            self._best_weights = {key: value.to("cpu", copy=True) for key, value in self._network.state_dict().items()}
        if self.should_stop() and not result.is_last:
            log.info(
                "Stopping early: %s has not improved since step %d.",
                self._settings.best_metric,
                self._find_best_evaluation().step,
            )

    def on_train_end(self) -> None:
        """With `keep_best`, load the weights of the best evaluation into the network."""
        if self._best_weights:
            self._network.load_state_dict(self._best_weights)

    def should_stop(self) -> bool:
        """Return whether `early_stopping` evaluations have followed the best one."""
        if not (self._settings.early_stopping and self.history):
            return False
        return self._find_best_evaluation() not in self.history[-self._settings.early_stopping :]

    def get_metrics(self) -> dict[str, Any]:
        """Return `evaluations` and, if they select the checkpoint, the `saved_step` whose weights are saved."""
        metrics: dict[str, Any] = {"evaluations": [evaluation._asdict() for evaluation in self.history]}
        if self._settings.selects_checkpoint:
            saved = self._find_best_evaluation() if self._settings.keep_best else self.history[-1]
            metrics["saved_step"] = saved.step
        return metrics

    def state_dict(self) -> dict[str, Any]:
        """Return the evaluation history and the best weights."""
        return {"history": [evaluation._asdict() for evaluation in self.history], "best_weights": self._best_weights}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Restore the evaluation history and the best weights from `state`."""
        self.history = [EvaluationResult(**values) for values in state["history"]]
        self._best_weights = state["best_weights"] if self._distributed.is_main else {}

    def _find_best_evaluation(self) -> EvaluationResult:
        """Return the evaluation with the best `best_metric`. The earliest wins a tie."""
        if self._settings.best_metric == "loss":
            return min(self.history, key=lambda evaluation: evaluation.loss)
        return max(self.history, key=lambda evaluation: evaluation.accuracy)

    def _evaluate_network(self, step: int) -> EvaluationResult:
        network, training_vectors = self._network, self._network.fact_vectors
        network.eval().fact_vectors = self._fact_vectors
        try:
            local_results = list(self._score_local_questions())
        finally:
            network.train().fact_vectors = training_vectors
        results = self._distributed.gather_lists(local_results)
        if not all(math.isfinite(result.loss) for result in results):
            raise ModelError(f"the evaluation loss is NaN or infinite at step {step}; reduce `lr`")
        accuracy = math.fsum(result.credit for result in results) / len(results)
        return EvaluationResult(step, accuracy, math.fsum(result.loss for result in results) / len(results))

    @torch.no_grad()
    def _score_local_questions(self) -> Iterator[_QuestionResult]:
        objective, rng = self._objective, random.Random(0)
        local_indices = range(self._distributed.rank, len(objective.items), self._distributed.world_size)
        for indices in batched(local_indices, _EVALUATION_BATCH_SIZE, strict=False):
            examples = [objective.build_example(index, rng) for index in indices]
            for micro_batch in split_into_micro_batches(examples, _EVALUATION_MICRO_BATCH_TOKENS):
                outputs = self._network(micro_batch)
                scores = objective.get_choice_scores(outputs)
                labels = torch.tensor([example.label for example in micro_batch], device=scores.device)
                # As in `evaluate`, a tie among m choices that includes the correct one earns 1/m.
                is_top = (scores == scores.amax(1, keepdim=True)).cpu().double()
                credits = is_top.gather(1, labels.cpu()[:, None])[:, 0] / is_top.sum(1)
                losses = objective.compute_losses(outputs, labels)
                yield from map(_QuestionResult, credits.tolist(), losses.tolist(), strict=True)


class TrackerCallback(Callback):
    """Logs each step's metrics to the started accelerate `trackers`."""

    def __init__(self, trackers: Sequence[GeneralTracker]) -> None:
        self._trackers = trackers

    def on_step_end(self, result: StepResult) -> None:
        """Log `result.metrics` at `result.step`."""
        for tracker in self._trackers:
            tracker.log(result.metrics, step=result.step)


def check_tracker_names(names: Sequence[str]) -> None:
    """Raise `ParameterError` for an unknown tracker in `names`, or `DependencyError` if one is not installed."""
    for name in names:
        if name not in LOGGER_TYPE_TO_CLASS:
            raise ParameterError(f"`report_to={name!r}` is invalid: expected one of {', '.join(LOGGER_TYPE_TO_CLASS)}")
        if name not in map(str, get_available_trackers()):
            raise DependencyError(f"`report_to={name!r}` requires a package that is missing: run pip install {name}")


@contextmanager
def start_trackers(settings: Settings, run_name: str, default_directory: Path) -> Iterator[TrackerCallback]:
    """Start the trackers of `settings.report_to`, log `settings`, and yield their callback. Finish them on exit.

    Trackers that write local files use `run_name` in `settings.logging_directory` or else `default_directory`. The
    others log to the project `sensegraph`.
    """
    run_name = re.sub(r"[^\w.=-]+", "_", run_name)
    values = msgspec.structs.asdict(settings.remove_tracker_settings())
    configuration = {
        name: ",".join(value) if isinstance(value, list) else value
        for name, value in values.items()
        if value is not None
    }
    with ExitStack() as stack:
        trackers = []
        for name in dict.fromkeys(settings.report_to or ()):
            tracker_class: Any = LOGGER_TYPE_TO_CLASS[name]
            if tracker_class.requires_logging_directory:
                tracker = tracker_class(run_name, str(settings.logging_directory or default_directory))
            else:
                tracker = tracker_class(_TRACKER_PROJECT)
            tracker.start()
            stack.callback(tracker.finish)
            tracker.store_init_configuration(configuration)
            trackers.append(tracker)
        yield TrackerCallback(trackers)
