"""The `retrieve` command."""

import logging
from argparse import Namespace
from typing import TYPE_CHECKING

from .arguments import Commands, add_filters, add_html, add_json, add_ranker, add_task_options, get_task_options

if TYPE_CHECKING:
    from ..retrieval import Facts, Retriever

log = logging.getLogger(__name__)
_MAX_SUGGESTED_KEYWORDS = 3


def register(commands: Commands) -> None:
    """Add the `retrieve` command and its options to `commands`."""
    parser = commands.add("retrieve", run, "rank the facts for a text, or for each question in a file")
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("text", nargs="?", metavar="TEXT")
    source.add_argument("--input", metavar="FILE", help="a benchmark, a table with named columns, or lines of text")
    parser.add_argument("--output", metavar="FILE", help=".jsonl, .json, .csv, .tsv or .parquet (default: stdout)")
    add_ranker(parser)
    parser.add_argument("-k", type=int, default=30, help="number of facts for each question (30)")
    parser.add_argument("--idf-from", metavar="FILE", help="fit the IDF on this file (default: general English)")
    parser.add_argument("--no-choices", action="store_true", help="use only the context and the question")
    parser.add_argument("--keep-input", action="store_true", help="add the facts to the input's own rows")
    parser.add_argument("--unfiltered", action="store_true", help="turn the content filter off")
    add_filters(parser)
    add_task_options(parser)
    add_json(parser)
    add_html(parser)


def run(arguments: Namespace) -> None:
    """Retrieve facts as the parsed `arguments` specify, and print or write them."""
    from ..retrieval import Retriever, retrieve_file
    from ..retrieval.file_retrieval import create_record, write_records
    from ..storage import Home
    from ..storage.errors import ParameterError
    from ..tasks import read_questions
    from ..tasks.reading import list_task_and_label_paths

    output, idf_from = arguments.output, arguments.idf_from
    if arguments.html and arguments.input:
        raise ParameterError("--html draws the facts of one TEXT, so it cannot be combined with --input")
    for path in filter(None, [output, arguments.html]):
        Home(arguments.home).check_output_path(path, list_task_and_label_paths(arguments.input, idf_from))
    with Retriever.open(
        arguments.ranker,
        arguments.k,
        home=arguments.home,
        graph=arguments.graph,
        sources=arguments.source,
        relations=arguments.relation,
        idf_from=read_questions(idf_from, labels=False, **get_task_options(arguments)) if idf_from else None,
        choices=not arguments.no_choices,
        encoder=arguments.encoder,
        unfiltered=arguments.unfiltered,
    ) as retriever:
        if arguments.input:
            options = get_task_options(arguments)
            recall = retrieve_file(retriever, arguments.input, output, keep_input=arguments.keep_input, **options)
            if recall.questions:
                log.info("%s", recall)
            return
        facts = retriever.retrieve(arguments.text)
        if arguments.html:
            facts.page(arguments.text).save(arguments.html)
        if output or arguments.json:
            write_records([create_record("0", facts, {"text": arguments.text} if arguments.keep_input else {})], output)
            return
        print_facts(facts)
        if not facts:
            _log_spelling_suggestions(retriever, arguments.text)


def print_facts(facts: Facts) -> None:
    """Print the keywords of `facts`, and then the facts as a table."""
    from .output import print_table

    print("keywords:", ", ".join(f"{word} ({idf:.1f})" for word, idf in facts.keywords.items()) or "none")
    if facts:
        rows = [(round(fact.score, 2), fact.keyword, fact.relation, fact.text) for fact in facts]
        print_table(["score", "keyword", "relation", "fact"], rows)
    else:
        log.info("No fact matches these keywords.")


def _log_spelling_suggestions(retriever: Retriever, text: str) -> None:
    from ..graph.hints import format_unknown_name
    from ..retrieval.lexical.keywords import extract_keywords
    from .output import escape_control_characters

    for word in extract_keywords([text])[:_MAX_SUGGESTED_KEYWORDS]:
        if (suggestions := retriever.graph.suggest_concepts(word)) and word not in suggestions:
            log.info("%s", escape_control_characters(format_unknown_name("concept", word, suggestions)))
