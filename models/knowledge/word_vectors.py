"""Word vectors from a text file or from a model's embeddings."""

from collections.abc import Collection
from typing import Any

import numpy as np
import torch

from ...graph.fact import normalize_concept_name
from ...storage import InputError
from ...storage.downloads import Download
from ...storage.files import InputFile, StrPath
from ...storage.pretrained import guard_model_loading

NUMBERBATCH = Download(
    "https://conceptnet.s3.amazonaws.com/downloads/2019/numberbatch/numberbatch-en-19.08.txt.gz", sha256=None
)
WordVectors = dict[str, np.ndarray]

_MAX_DIMENSIONS = 300


def read_word_vectors(path: StrPath, vocabulary: Collection[str]) -> WordVectors:
    """Return the vectors of `vocabulary` from `path`, in the text format of Numberbatch, word2vec and GloVe.

    If two entries normalize to the same name, the first is used. Raises `InputError` if the file is malformed or
    truncated, or contains no word of `vocabulary`.
    """
    file, vectors = InputFile.from_path(path), {}
    size = declared_count = row_count = 0
    for line_number, line in enumerate(file.iter_lines(), 1):
        if not (fields := line.split(maxsplit=1)):
            continue
        if not size and len(counts := line.split()) == 2 and all(map(str.isdecimal, counts)):
            declared_count, size = map(int, counts)
            continue
        size, row_count = size or len(line.split()) - 1, row_count + 1
        if (name := normalize_concept_name(fields[0].removeprefix("/c/en/"))) not in vocabulary or name in vectors:
            continue
        try:
            vector = np.array(line.split()[1:], np.float32)
        except ValueError:
            vector = np.empty(0)
        if not size or len(vector) != size or not np.isfinite(vector).all():
            cause = f"expected a word and {size or 'one or more'} finite numbers, separated by spaces"
            raise InputError(file.name, cause, line_number)
        vectors[name] = vector
    if row_count < declared_count:
        raise InputError(
            file.name, f"truncated: found {row_count:,} vectors, but the header declares {declared_count:,}"
        )
    if not vectors:
        raise InputError(file.name, "contains no word that occurs in the graph")
    return vectors


def extract_word_vectors(name: str, vocabulary: Collection[str]) -> WordVectors:
    """Return, for each single word in `vocabulary`, the mean input embedding of its tokens in the model `name`.

    Embeddings are centered and reduced to at most 300 principal components. Raises `ModelError` if loading fails.
    """
    import transformers

    with guard_model_loading(name):
        table = transformers.AutoModel.from_pretrained(name).get_input_embeddings().weight.detach().float()
        tokenizer: Any = transformers.AutoTokenizer.from_pretrained(name)
    table = table - table.mean(0)
    if table.shape[1] > _MAX_DIMENSIONS:
        table = table @ torch.linalg.eigh(table.T @ table).eigenvectors[:, -_MAX_DIMENSIONS:]
    words = [word for word in vocabulary if " " not in word]
    encoded = tokenizer([f" {word}" for word in words], add_special_tokens=False, split_special_tokens=True)
    embeddings, unknown_id = table.numpy(), tokenizer.unk_token_id
    pairs = zip(words, encoded["input_ids"], strict=True)
    return {word: embeddings[ids].mean(0) for word, ids in pairs if ids and unknown_id not in ids}
