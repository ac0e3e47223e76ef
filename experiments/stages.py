"""Validate the options of each type of stage, and run its jobs."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import msgspec

from ..generation.config import CONFIG_CLASSES, Strings, list_option_fields, pop_blank_filler_config
from ..models import MaskedBlankFiller, Settings, pretrain, train
from ..models.evaluation.runs import evaluate_to_run
from ..models.scoring.prompts import Scoring
from ..models.training.data import read_task
from ..storage import Home, ParameterError
from ..storage.files import to_path_list
from ..storage.runs import Run
from ..tasks.decontamination import EvaluationFile
from ..tasks.labels import LabelStyle

log = logging.getLogger(__name__)
_Labels = LabelStyle | Literal[0, 1] | None


# These structs check only names and types. The defaults are those of the functions that the stages call.
class _TrainOptions(msgspec.Struct):
    data: Strings
    model: str
    dev: Strings = ""
    exclude: Strings = ""
    labels: _Labels = None
    columns: dict[str, Strings] = {}
    encoding: str = ""


class _EvaluateOptions(msgspec.Struct, forbid_unknown_fields=True):
    data: Strings
    model: str
    scoring: Scoring | None = None
    labels: _Labels = None
    columns: dict[str, Strings] = {}
    encoding: str = ""


@dataclass(frozen=True, slots=True)
class ExecutionContext:
    """The `home`, the `graph` engine and the torch `device` that every job of a recipe uses."""

    home: Home
    graph: str | None
    device: str | None


def check_options(action: str, options: dict[str, Any]) -> None:
    """Raise `ParameterError` if `options` has an unknown key, a missing key or a wrong type for the stage `action`."""
    if action == "generate":
        _check_generate_options(options)
    elif action == "evaluate":
        _check_types(options, _EvaluateOptions)
    else:
        _check_types(options, _TrainOptions)
        settings = {key: value for key, value in options.items() if key not in _TrainOptions.__struct_fields__}
        Settings.from_options(settings | {"loss": "entity"} if action == "pretrain" else settings)


def _check_generate_options(options: dict[str, Any]) -> None:
    kind = options.get("kind")
    if not isinstance(kind, str) or kind not in CONFIG_CLASSES:
        raise ParameterError(f"`kind` must be one of {', '.join(CONFIG_CLASSES)}, not {kind!r}")
    fields = {field.key: field for field in list_option_fields(kind) if field.option.in_recipes}
    if unknown_keys := options.keys() - fields.keys() - {"kind"}:
        raise ParameterError(f"`kind={kind!r}` has no option {min(unknown_keys)!r}; it accepts {', '.join(fields)}")
    for key, field in fields.items():
        if field.is_required and not options.get(key):
            raise ParameterError(f"`kind={kind!r}` requires `{key}`")
        if key in options:
            try:
                msgspec.convert(options[key], field.value_type)
            except msgspec.ValidationError as error:
                raise ParameterError(f"invalid `{key}={options[key]!r}`: {error}") from None


def _check_types(options: dict[str, Any], schema: type[msgspec.Struct]) -> None:
    try:
        msgspec.convert(options, schema)
    except msgspec.ValidationError as error:
        raise ParameterError(str(error).replace("$.", "")) from None


def run_stage(
    action: str,
    options: dict[str, Any],
    output: Path,
    name: str,
    context: ExecutionContext,
    evaluation_files: Sequence[EvaluationFile],
) -> Run | None:
    """Run one job with `action` and `options` in `context`, writing its data or model to `output`.

    Generated items that overlap `evaluation_files` are dropped. Returns the run, called `name`, or `None` for
    `generate`.
    """
    if action == "generate":
        return _run_generate_stage(
            options | {"exclude": [*to_path_list(options.get("exclude") or []), *evaluation_files]}, output, context
        )
    if action == "evaluate":
        files = list(map(str, to_path_list(options["data"])))
        read_options: dict[str, Any] = {key: options.get(key) for key in ("labels", "columns", "encoding")}
        questions = [question for file in files for question in read_task(file, home=context.home, **read_options)]
        scoring = options.get("scoring")
        return evaluate_to_run(
            options["model"], questions, name=name, files=files, scoring=scoring, device=context.device
        )
    function = pretrain if action == "pretrain" else train
    options = options | {"dev": options.get("dev") or None}  # `dev = []` disables `dev`, so that `holdout` can be used
    options |= {"evaluation_files": evaluation_files}
    return function(output=output, name=name, home=context.home, graph=context.graph, device=context.device, **options)


def _run_generate_stage(options: dict[str, Any], output: Path, context: ExecutionContext) -> None:
    from ..generation.registry import open_generator

    kind = options.pop("kind")
    field_names = {field.key: field.name for field in list_option_fields(kind)}
    options = {field_names[key]: value for key, value in options.items()}
    if kind == "corpus":
        filler = pop_blank_filler_config(options)
        options["device"] = context.device
        options["fill_blanks"] = None if filler.skip_blanks else MaskedBlankFiller(filler.model, device=context.device)
    with open_generator(kind, context.home, context.graph, **options) as generator:
        generator.write(output)
        for reason, count in generator.dropped.items():
            log.info("Left out %d %s.", count, reason)
