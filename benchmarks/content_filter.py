"""Measure the content filter on the whole graphs: output samples, the fraction of facts blocked, and the recall cost.

    content_filter.py HOME facts SENTENCE_FILE... [--ranker NAME] [--source NAME] [--unfiltered]
    content_filter.py HOME items KIND [--seed S]
    content_filter.py HOME shares
    content_filter.py HOME recall [--split train]

HOME contains all of ConceptNet and of ATOMIC-2020.
"""

import argparse
from pathlib import Path

from harness import get_data_directory

from sensegraph.generation import FactSentence
from sensegraph.generation.registry import GENERATOR_CLASSES, open_generator
from sensegraph.graph import Graph
from sensegraph.retrieval import AnswerRecall, Retriever
from sensegraph.retrieval.filtering.content_filter import remove_blocked_facts
from sensegraph.tasks import read_questions

ITEM_COUNT = 500
COMMONSENSEQA_FILES = {"train": "train_rand_split.jsonl.gz", "dev": "dev_rand_split.jsonl"}


def print_facts(arguments: argparse.Namespace) -> None:
    """Print the top 30 facts of each sentence in `arguments.files`; repeated facts are counted but printed once."""
    sentences = [line for path in arguments.files for line in path.read_text("utf-8").splitlines()]
    options = {"home": arguments.home, "sources": arguments.source, "unfiltered": arguments.unfiltered}
    printed_ids: set[int] = set()
    fact_count = 0
    with Retriever.open(arguments.ranker, **options) as retriever:
        for sentence, facts in zip(sentences, retriever.retrieve_many(sentences), strict=True):
            new_facts = [fact for fact in facts if fact.id not in printed_ids]
            print(f"# {sentence}", "; ".join(f"{fact.head} {fact.relation} {fact.tail}" for fact in new_facts))
            printed_ids.update(fact.id for fact in facts)
            fact_count += len(facts)
    print(f"{len(sentences)} sentences, {fact_count:,} facts, {len(printed_ids):,} distinct")


def print_items(arguments: argparse.Namespace) -> None:
    """Print the first items of the generator `arguments.kind`, with the correct choice first."""
    options = (
        {"text": get_data_directory() / "text/enwiki", "workers": 1} if arguments.kind in ("ams", "masked") else {}
    )
    with open_generator(
        arguments.kind, arguments.home, None, count=ITEM_COUNT, seed=arguments.seed, **options
    ) as items:
        for item in items:
            if isinstance(item, FactSentence):
                print(item.text)
            else:
                choices = sorted(item.choices, key=lambda choice: choice != item.choices[item.label])
                print(f"{item.context} {item.question}".strip(), "/".join(choices))


def print_blocked_fractions(arguments: argparse.Namespace) -> None:
    """Print how many facts the filter blocks in each source of `arguments.home`."""
    with Graph.open(arguments.home) as graph:
        for source in graph.sources:
            facts = graph.facts(graph.select(source))
            blocked_count = len(facts) - len(remove_blocked_facts(graph, facts))
            print(f"{source}: {blocked_count:,} of {len(facts):,} facts blocked ({blocked_count / len(facts):.1%})")


def print_recall(arguments: argparse.Namespace) -> None:
    """Print each ranker's answer recall on the CommonsenseQA split `arguments.split`, with and without the filter."""
    questions = list(
        read_questions(get_data_directory() / "tasks/commonsenseqa" / COMMONSENSEQA_FILES[arguments.split])
    )
    with Graph.open(arguments.home) as graph:
        sources = [source.name for source in graph.sources.values() if source.kind == "conceptnet"]
        for ranker in ("graph", "paper"):
            for unfiltered in (True, False):
                recall = AnswerRecall(with_overlap=False)
                retriever = Retriever(graph, ranker, sources=sources, choices=False, unfiltered=unfiltered)
                for pair in zip(questions, retriever.retrieve_many(questions), strict=True):
                    recall.add(*pair)
                print(f"{ranker}, unfiltered={unfiltered}: recall {recall.recall:.2%} of {recall.questions:,}")


parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("home")
commands = parser.add_subparsers(required=True)
command = commands.add_parser("facts")
command.set_defaults(run=print_facts)
command.add_argument("files", nargs="+", type=Path)
command.add_argument("--ranker", default="graph")
command.add_argument("--source", action="append")
command.add_argument("--unfiltered", action="store_true")
command = commands.add_parser("items")
command.set_defaults(run=print_items)
command.add_argument("kind", choices=GENERATOR_CLASSES)
command.add_argument("--seed", type=int, default=0)
commands.add_parser("shares").set_defaults(run=print_blocked_fractions)
command = commands.add_parser("recall")
command.set_defaults(run=print_recall)
command.add_argument("--split", choices=COMMONSENSEQA_FILES, default="dev")
parsed_arguments = parser.parse_args()
parsed_arguments.run(parsed_arguments)
