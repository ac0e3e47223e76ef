"""Print the zero-shot accuracy table. Each result is cached, so an interrupted run resumes."""

import json
from itertools import islice

from harness import WORK_DIRECTORY, get_data_directory

from sensegraph.models import Scorer, evaluate
from sensegraph.tasks import read_questions

MODELS = ("openai-community/gpt2", "google-bert/bert-base-uncased", "FacebookAI/roberta-base")
TASKS = {
    "WSC273": ("wsc/WSCollection.xml", 273),
    "WinoGrande": ("winogrande/dev.jsonl", None),
    "CommonsenseQA": ("commonsenseqa/dev_rand_split.jsonl", None),
    "SocialIQA": ("socialiqa/dev.jsonl", None),
}

(WORK_DIRECTORY / "zero-shot").mkdir(parents=True, exist_ok=True)
for task, (task_path, question_limit) in TASKS.items():
    for model in MODELS:
        result_path = WORK_DIRECTORY / "zero-shot" / f"{task}-{model.rpartition('/')[2]}.json"
        if not result_path.exists():
            scorer = Scorer.load(model)
            # The default, pll, needs one forward pass per token of these long answers.
            scoring = "mask" if task == "SocialIQA" and scorer.model.kind == "masked" else None
            result = evaluate(
                islice(read_questions(get_data_directory() / "tasks" / task_path), question_limit), scorer, scoring
            )
            result_path.write_text(json.dumps([result.scoring, result.accuracy, *(result.interval or ()), result.ties]))
        scoring, accuracy, low, high, ties = json.loads(result_path.read_text())
        print(f"{task}, {model}, {scoring}: {accuracy:.2%} ({low:.1%} to {high:.1%}), {ties} ties", flush=True)
