"""Properties of a model's configuration that determine which optimizations are valid."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

BERT_LIKE = ("bert", "roberta", "xlm-roberta", "camembert", "electra")
# These encoders mix tokens only through masked attention. Convolutions (ConvBERT, MobileBERT), Fourier transforms
# (FNet), pooling and approximate attention also depend on padding tokens, so an unlisted encoder is never padded.
_PADDING_INVARIANT = (*BERT_LIKE, "albert", "distilbert", "modernbert", "mpnet")
_ATTENTION_SPAN_KEY = re.compile(r"window(_size|_len(gth)?)?$|(attention|attn)_chunk_|^local_attention$|^index_topk")
_LAYER_TYPES_WITH_KNOWN_SPAN = {"full_attention", "sliding_attention", "chunked_attention"}


def is_padding_invariant(config: Any) -> bool:
    """Return whether the encoder of `config` gives a padded row the same output as the row alone."""
    if config.model_type in ("deberta", "deberta-v2"):
        return not getattr(config, "conv_kernel_size", 0)
    return config.model_type in _PADDING_INVARIANT


def has_local_attention(config: Any, max_length: int) -> bool:
    """Return whether a layer of `config`, or of a nested configuration, may attend to under `max_length` tokens."""
    if set(getattr(config.get_text_config(), "layer_types", None) or ()) - _LAYER_TYPES_WITH_KNOWN_SPAN:
        return True
    return any(0 < span < max_length for span in _find_attention_spans(config.to_dict()))


def _find_attention_spans(settings: Mapping[Any, Any]) -> Iterator[int]:
    for key, value in settings.items():
        if isinstance(value, Mapping):
            if key not in ("vision_config", "audio_config"):
                yield from _find_attention_spans(value)
        elif _ATTENTION_SPAN_KEY.search(str(key)):
            yield from (span for span in (value if isinstance(value, list | tuple) else [value]) if type(span) is int)
