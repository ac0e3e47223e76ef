"""Readers of Winograd-style formats. Each yields rows whose question has `BLANK` in place of the pronoun."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element

import msgspec
from xxhash import xxh3_64_hexdigest

from ...storage import InputError
from ...storage.files import InputFile
from ...storage.tables import Location, Row
from ..column_mapping import ColumnMapping
from ..question import BLANK

Rows = Iterator[tuple[Location, Row]]

HUB_WSC_COLUMNS = ("text", "pronoun", "pronoun_loc", "quote", "quote_loc", "options", "label", "source")

_GENDERS = {"male": "he him his", "female": "she her hers"}
_GENDER_BY_PRONOUN = {pronoun: gender for gender, pronouns in _GENDERS.items() for pronoun in pronouns.split()}
_PRONOUN = re.compile(r"(?i)\b(he|him|his|she|her|they|them|their)\b")
_BRACKETED = re.compile(r"\[([^\]]+)\]")
_WINOBIAS_OCCUPATION = re.compile(
    r"(?i)\b(?:(?:the|an?) )?(accountant|analyst|assistant|attendant|auditor|baker|carpenter|cashier|CEO|chief|cleaner"
    r"|clerk|construction worker|cook|counselor|designer|developer|driver|editor|farmer|guard|hairdresser|housekeeper"
    r"|janitor|laborer|lawyer|librarian|manager|mechanic|mover|nurse|physician|receptionist|salesperson|secretary"
    r"|sheriff|supervisor|tailor|teacher|writer)s?\b"
)
_WSC_SIZES, _WSC_TRIPLE_END_INDEX = (273, 285), 254


def _normalize_whitespace(text: str) -> str:
    return re.sub(r" (?=[.,;:!?]( |$))", "", " ".join(text.split()))


def _build_row(
    before: str, pronoun: str, after: str, choices: Sequence[str], answer: int | None, **evidence: Any
) -> Row:
    return {
        "question": _normalize_whitespace(before + BLANK + after),
        "choices": [_normalize_whitespace(choice) for choice in choices],
        "label": answer,
        "evidence": {"pronoun": pronoun.strip(), **evidence},
    }


def _add_twin_keys(rows: Rows) -> Rows:
    """Add a `twin` key to the evidence of `rows`, shared by each schema pair (and by WSC's one triple).

    The key is derived from a hash of all rows, so that it does not depend on the file's path.
    """
    all_rows = list(rows)
    digest = xxh3_64_hexdigest(msgspec.json.encode([row for _, row in all_rows]))
    for index, (location, row) in enumerate(all_rows):
        pair = (index - (len(all_rows) in _WSC_SIZES and index >= _WSC_TRIPLE_END_INDEX)) // 2
        yield location, row | {"evidence": row["evidence"] | {"twin": f"{digest}#{pair}"}}


def _add_twin_keys_if_wsc(rows: Rows) -> Rows:
    all_rows = list(rows)
    return _add_twin_keys(iter(all_rows)) if len(all_rows) in _WSC_SIZES else iter(all_rows)


def _find_answer_index(name: str, location: Location, answer: str, choices: Sequence[str]) -> int:
    folded = [_normalize_whitespace(choice).casefold() for choice in choices]
    if _normalize_whitespace(answer).casefold() not in folded:
        raise InputError(name, f"the answer {answer.strip()!r} is not among the candidates", location)
    return folded.index(_normalize_whitespace(answer).casefold())


def read_collection_rows(name: str, root: Element) -> Rows:
    """Return the rows of WSCollection.xml or PDP from its XML `root`.

    Raises `InputError`, naming the file `name`, if a schema is invalid.
    """
    return _add_twin_keys_if_wsc(_parse_schemas(name, root))


def _parse_schemas(name: str, root: Element) -> Rows:
    for index, schema in enumerate(root.iter("schema")):
        # The header says ISO-8859-1, but the no-break spaces are UTF-8.
        before, pronoun, after = (
            schema.findtext(f"text/{tag}", "").replace("Â\xa0", " ") for tag in ("txt1", "pron", "txt2")
        )
        choices = [(answer.text or "").replace("Â\xa0", " ") for answer in schema.iter("answer")]
        letter = schema.findtext("correctAnswer", "").strip(" .\n\t").upper()
        if len(letter) > 1 or not pronoun.strip():
            raise InputError(name, "needs a <pron> and one letter as its <correctAnswer>", f"schema {index + 1}")
        row = _build_row(f"{before} ", pronoun, f" {after}", choices, ord(letter) - ord("A") if letter else None)
        yield f"schema {index + 1}", row


def read_hub_wsc_rows(name: str, rows: Rows) -> Rows:
    """Return `rows` in the layout of Hugging Face's `winograd_wsc` as the rows that WSCollection.xml gives.

    Raises InputError, naming the file `name`, if a pronoun is not at its `pronoun_loc`.
    """
    return _add_twin_keys_if_wsc(_parse_hub_wsc(name, rows))


def _parse_hub_wsc(name: str, rows: Rows) -> Rows:
    for location, row in rows:
        try:
            mapping = ColumnMapping.from_names(list(row), {})
            _, question, choices = mapping.parse_row(row)
        except ValueError as error:
            raise InputError(name, str(error), location) from None
        before, _, after = question.partition(BLANK)
        yield (
            location,
            _build_row(
                before, str(mapping.get_value(row, "pronoun")), after, choices.texts, mapping.get_value(row, "label")
            ),
        )


def is_block_format(first_lines: Sequence[str]) -> bool:
    """Return whether `first_lines` are a sentence, a pronoun, candidates and an answer, as in WSCR."""
    match first_lines:
        case [_, pronoun, candidates, answer, *_]:
            return len(pronoun.split()) == 1 and "," in candidates and answer.strip().lower() in candidates.lower()
    return False


def read_block_rows(file: InputFile) -> Rows:
    """Return the rows of `file`, which has four lines per item. Raises `InputError` for an invalid item."""
    return _add_twin_keys(_parse_blocks(file))


class _Line(NamedTuple):
    number: int
    text: str


def _parse_blocks(file: InputFile) -> Rows:
    lines = [_Line(number, text) for number, text in enumerate(map(str.strip, file.iter_lines()), 1) if text]
    item_count = len(lines) // 4
    if len(lines) % 4:
        cause = "an item needs four lines: sentence, pronoun, candidates and answer"
        raise InputError(file.name, cause, lines[-1].number)
    for index in range(item_count):
        (number, sentence), (_, pronoun), (_, candidates), (_, answer) = lines[4 * index : 4 * index + 4]
        if not (match := re.search(rf"(?<!\w){re.escape(pronoun)}(?!\w)", sentence)):
            raise InputError(file.name, f"the pronoun {pronoun!r} is not in the sentence", number)
        choices = candidates.split(",")
        label = _find_answer_index(file.name, number, answer, choices)
        yield number, _build_row(sentence[: match.start()], pronoun, sentence[match.end() :], choices, label)


class _TrichelairRow(msgspec.Struct):
    index: int
    sentence: str
    answer0: str
    answer1: str
    correct_answer: str


def read_trichelair_rows(name: str, rows: Rows) -> Rows:
    """Convert the `rows` of Trichelair et al.'s WSC273, keeping their associative and switchable annotations.

    Raises `InputError`, naming the file `name`, if a row is invalid.
    """
    return _add_twin_keys(_parse_trichelair(name, rows))


def _parse_trichelair(name: str, rows: Rows) -> Rows:
    ordered = list(rows)
    for location, row in ordered:
        try:
            msgspec.convert(row, _TrichelairRow)
        except msgspec.ValidationError as error:
            raise InputError(name, str(error), location) from None
    sort_keys = [row["index"] for _, row in ordered]
    for position in sorted(range(len(ordered)), key=sort_keys.__getitem__):
        location, row = ordered[position]
        choices = [row["answer0"], row["answer1"]]
        evidence: dict[str, Any] = {}
        if "is_associative" in row:
            evidence["associative"] = "associative" if row["is_associative"] else "non-associative"
        if row.get("is_switchable") and row.get("sentence_switched"):
            switched = _normalize_whitespace(_BRACKETED.sub(BLANK, row["sentence_switched"], 1))
            for word in set(re.findall(r"(?<=[a-z,] )[A-Z]\w+", row["sentence"])) | set(filter(_is_name, choices)):
                switched = re.sub(rf"\b{re.escape(word.lower())}\b", word, switched)  # restore capitalization
            evidence["switched"] = switched
        parts = _BRACKETED.split(row["sentence"], 1)
        if len(parts) != 3:
            raise InputError(name, "the sentence has no [pronoun]", location)
        label = _find_answer_index(name, location, row["correct_answer"], choices)
        before, pronoun, after = parts
        yield location, {"id": row["index"], **_build_row(before, pronoun, after, choices, label, **evidence)}


def _is_name(choice: str) -> bool:
    return choice.isalpha() and choice.istitle()


def read_winogender_rows(name: str, rows: Rows) -> Rows:
    """Convert the `rows` of Winogender. Raises `InputError`, naming the file `name`, if a row is invalid."""
    for location, row in rows:
        parts, match = str(row.get("sentid")).split("."), _PRONOUN.search(str(row.get("sentence")))
        if len(parts) != 5 or parts[2] not in ("0", "1") or not match:
            raise InputError(name, "needs a pronoun, and a sentid like occupation.participant.0.male.txt", location)
        occupation, participant, answer, gender, _ = parts
        choices = [f"the {occupation}", participant if participant == "someone" else f"the {participant}"]
        before, after = row["sentence"][: match.start()], row["sentence"][match.end() :]
        evidence = {"gender": gender, "template": ".".join(parts[:3])}
        yield location, {"id": row["sentid"], **_build_row(before, match[0], after, choices, int(answer), **evidence)}


def is_winobias_format(first_lines: Sequence[str]) -> bool:
    """Return whether each of `first_lines` is a numbered sentence with two bracketed spans."""
    return bool(first_lines) and all(re.match(r"\d+ .*\[.+\].*\[.+\]", line) for line in first_lines)


def _read_counterpart_pronouns(path: Path) -> dict[str, str]:
    """Return the first masculine pronoun of each item in the pro or anti counterpart of `path`.

    The two files swap genders line by line, so `him` or `his` there shows whether `her` is possessive here.
    """
    prefix, _, rest = path.name.partition("_")
    counterpart = path.with_name(f"{'anti' if prefix == 'pro' else 'pro'}_{rest}")
    lines = InputFile.from_path(counterpart).iter_lines() if counterpart.is_file() else ()
    return {match[1]: match[2] for line in lines if (match := re.match(r"(\d+) .*?\[(he|him|his)\]", line))}


def read_winobias_rows(file: InputFile) -> Rows:
    """Yield the rows of the WinoBias `file`.

    The distractor is the sentence's other occupation, and the first marked pronoun becomes the blank. Raises
    `InputError` for an invalid line.
    """
    stem = Path(file.name).name.partition(".")[0]
    stereotype = {"stereotype": stem.partition("_")[0]} if stem.startswith(("pro_", "anti_")) else {}
    counterpart_pronouns = _read_counterpart_pronouns(Path(file.name))
    for number, line in enumerate(file.iter_lines(), 1):
        if not line.strip():
            continue
        item, _, text = line.strip().partition(" ")
        marked = list(_BRACKETED.finditer(text))
        pronoun = next((match for match in marked if _PRONOUN.fullmatch(match[1])), None)
        answer = next((match for match in marked if not _PRONOUN.fullmatch(match[1])), None)
        distractors = [
            m for m in _WINOBIAS_OCCUPATION.finditer(text) if answer and m[1].lower() not in answer[1].lower()
        ]
        if not (pronoun and answer and distractors):
            raise InputError(file.name, "needs a [referent], a [pronoun] and another of WinoBias's occupations", number)
        before, after = (_BRACKETED.sub(r"\1", part) for part in (text[: pronoun.start()], text[pronoun.end() :]))
        label = int(answer.start() > distractors[0].start())
        choices = [distractors[0][0], answer[1]] if label else [answer[1], distractors[0][0]]
        evidence: dict[str, Any] = {"gender": _GENDER_BY_PRONOUN.get(pronoun[1].lower(), "neutral"), **stereotype}
        if pronoun[1] == "her" and counterpart_pronouns.get(item) in ("him", "his"):
            evidence["possessive"] = counterpart_pronouns[item] == "his"
        yield (
            number,
            {"id": f"{stem}-{item}", **_build_row(before, pronoun[1], after, choices, label, **evidence)},
        )
