"""Compare the rankers by how often their top 30 facts contain the answer, retrieving without the choices."""

from harness import get_data_directory, prepare_conceptnet_home, prepare_indexed_home

from sensegraph.retrieval import AnswerRecall, Retriever
from sensegraph.tasks import read_questions

conceptnet_home, combined_home = prepare_conceptnet_home(), prepare_indexed_home()
RANKERS = {
    "paper": {"ranker": "paper", "home": conceptnet_home},
    "graph": {"ranker": "graph", "home": conceptnet_home},
    "hybrid": {"ranker": "hybrid", "home": combined_home, "sources": "english-edges"},
    "hybrid with ATOMIC": {"ranker": "hybrid", "home": combined_home},
}
for task in ("commonsenseqa/dev_rand_split.jsonl", "openbookqa/dev.jsonl", "socialiqa/dev.jsonl"):
    questions = list(read_questions(get_data_directory() / "tasks" / task))
    for name, options in RANKERS.items():
        recall = AnswerRecall()
        with Retriever.open(**options, choices=False) as retriever:
            for pair in zip(questions, retriever.retrieve_many(questions), strict=True):
                recall.add(*pair)
        overlap = "overlap {:.1%} (correct {:.1%}, incorrect {:.1%})".format(recall.overlap, *recall.coverage)
        print(f"{task}, {name}: recall {recall.recall:.1%}, {overlap}", flush=True)
