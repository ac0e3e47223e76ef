"""Create small transformers models with random weights."""

import string

import torch
import transformers

WORDS = [
    "what",
    "is",
    "the",
    "a",
    "of",
    "to",
    "in",
    "found",
    "at",
    "used",
    "for",
    "has",
    "does",
    "where",
    "would",
    "you",
    "because",
    "and",
    "was",
    "it",
    "he",
    "she",
]


def create_tiny_bert(directory, words=(), *, head=True, dropout=0.1, size=32, architecture="Bert"):
    letters = string.ascii_lowercase + string.digits + string.punctuation
    special = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
    tokens = dict.fromkeys([*special, *letters, *(f"##{letter}" for letter in letters), *WORDS, *words])
    transformers.BertTokenizer({token: index for index, token in enumerate(tokens)}).save_pretrained(directory)
    config = getattr(transformers, f"{architecture}Config")(
        vocab_size=len(tokens), hidden_size=size, num_hidden_layers=2, num_attention_heads=2, intermediate_size=2 * size,
        max_position_embeddings=256, hidden_dropout_prob=dropout, attention_probs_dropout_prob=dropout, pad_token_id=0,
        type_vocab_size=2, initializer_range=0.1,
    )  # fmt: skip
    torch.manual_seed(0)
    getattr(transformers, f"{architecture}{'ForMaskedLM' if head else 'Model'}")(config).save_pretrained(directory)
    return str(directory)


def create_tiny_sentence_encoder(directory, words=(), seed=0):
    from sentence_transformers import SentenceTransformer

    model = SentenceTransformer(
        create_tiny_bert(directory.with_name(f"{directory.name}-base"), words, head=False), device="cpu"
    )
    torch.manual_seed(seed)
    torch.nn.init.normal_(model.transformers_model.get_input_embeddings().weight)
    model.save(str(directory), create_model_card=False)
    return str(directory)
