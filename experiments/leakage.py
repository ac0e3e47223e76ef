"""Find the evaluation files that a stage's generated data must exclude."""

from itertools import product
from pathlib import Path
from typing import Any

from ..storage import SensegraphError
from ..storage.files import to_path_list
from ..tasks import read_questions, read_sentences
from ..tasks.decontamination import EvaluationFile, is_generated
from .recipe import Recipe


def find_evaluation_files(recipe: Recipe, stage_name: str) -> list[EvaluationFile]:
    """Return the files on which the stage `stage_name` of `recipe`, or any stage downstream of it, is scored."""
    downstream, files = {stage_name}, []
    for stage in recipe.stages.values():  # a stage depends only on earlier stages
        if stage.name != stage_name and downstream.isdisjoint(stage.needs):
            continue
        downstream.add(stage.name)
        values = {key: [value] for key, value in stage.options.items()} | stage.vary | stage.grid
        evaluation_inputs = values.get("data" if stage.do == "evaluate" else "dev", [])
        for names, columns, encoding in product(
            evaluation_inputs, values.get("columns", [None]), values.get("encoding", [None])
        ):
            for name in names if isinstance(names, list) else [names]:
                file = EvaluationFile(name, columns, encoding)
                # The output of a stage is not known yet; `train` checks its own `dev` against its data.
                if isinstance(name, str) and name and not name.startswith("@") and file not in files:
                    files.append(file)
    return files


def reads_generated_file(action: str, options: dict[str, Any]) -> bool:
    """Return whether a job with `action` and `options` trains on items that were generated outside the recipe."""
    if action not in ("train", "pretrain"):
        return False
    encoding, columns = options.get("encoding"), options.get("columns")
    for path in to_path_list(options["data"]):
        if not Path(path).is_file():
            continue
        try:
            if action == "pretrain":
                items = read_sentences(path, encoding=encoding)
            else:
                items = read_questions(path, labels=False, columns=columns, encoding=encoding)
            if any(map(is_generated, items)):
                return True
        except SensegraphError:
            continue  # the job raises this error again when it runs
    return False
