"""The settings of a training run. The Python API, the command line and recipes share them."""

from typing import Annotated, Any, Literal, NamedTuple

import msgspec
from msgspec import Meta

from ..retrieval.rankers.registry import DEFAULT_RANKER, RankerName
from ..storage.errors import ParameterError

Attention = Literal["sentence", "transe", "numberbatch", "retrofit"]
Head = Literal["shared", "separate", "paper"]
_Count = Annotated[int, Meta(ge=1)]
_Fraction = Annotated[float, Meta(ge=0, le=1)]
_Weight = Annotated[float, Meta(ge=0, le=1e6)]
_Seed = Annotated[int, Meta(ge=0, lt=2**32)]

PRETRAINING_EPOCHS = 1
"""The default of `epochs` in `pretrain`."""
_EVALUATION_FIELDS = ("eval_every", "keep_best", "early_stopping", "best_metric")
_TRACKER_FIELDS = ("report_to", "logging_directory")


class _Requirement(NamedTuple):
    """The settings `names` have an effect only if `is_met`. `description` states the condition."""

    names: tuple[str, ...]
    description: str
    is_met: bool


class Settings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The settings of a training run. `train` takes each field as a keyword argument.

    Attributes:
        loss: The objective: `choice` (softmax over the choices), `winograd` (margin loss on a blank) or `entity`
            (masked head or tail, which `pretrain` selects).
        epochs: The number of passes over the training data.
        lr: The peak learning rate of AdamW.
        batch_size: The number of examples in one step, summed over all processes.
        warmup: The fraction of steps in which the learning rate rises linearly. It then decays linearly.
        weight_decay: The weight decay of AdamW. Biases and normalization weights have none.
        seed: The seed for shuffling, masking, dropout and the initialization of new weights.
        precision: The precision of the forward pass. `auto` is bf16 where the hardware supports it, fp16 on other
            GPUs, and fp32 otherwise.
        fraction: Train on this fraction of the examples. Excludes `count`.
        count: Train on this number of examples. Excludes `fraction`.
        holdout: The number of training questions to reserve for evaluation. Excludes `dev`.
        subset_seed: The seed that selects the subset and the holdout.
        head: How choices are encoded and pooled. `shared` encodes the question once with all choices and `separate`
            once per choice; both average the choice's tokens. `paper` encodes it once per choice and uses the first
            token, or the maximum over all tokens with attention.
        mlm_weight: The weight of a masked-LM loss that is added to the `choice` loss.
        alpha: The weight of the margin term in the `winograd` loss.
        beta: The margin of the `winograd` loss.
        attention: The fact encoder for knowledge attention, or None for no attention.
        ranker: The ranker that retrieves facts for attention. `random` is a control condition.
        k: The number of facts per question.
        sources: The sources whose facts are used and saved in the model. The default is ConceptNet and ATOMIC.
        relations: The relations whose facts are used and saved in the model.
        encoder: The sentence-transformers model for `sentence` attention and the `hybrid` ranker.
        vectors: A word vector file or a Hugging Face model, for `numberbatch` and `retrofit` attention.
        unfiltered: Whether attention also uses the facts that the content filter blocks.
        eval_every: Evaluate on `dev` or the holdout at this interval in steps, or after each `"epoch"`. The last step
            is always evaluated.
        keep_best: Whether to save the weights of the best evaluation instead of the final weights.
        early_stopping: Stop after this number of consecutive evaluations without improvement.
        best_metric: The metric that `keep_best` and `early_stopping` compare.
        report_to: The names of accelerate trackers to log to, such as `tensorboard` or `wandb`.
        logging_directory: Where trackers write local files. The default is `logs` next to the output directory.
    """

    loss: Literal["choice", "winograd", "entity"] = "choice"
    epochs: _Count = 3
    lr: Annotated[float, Meta(gt=0, le=1e30)] = 2e-5
    batch_size: _Count = 16
    warmup: _Fraction = 0.1
    weight_decay: _Weight = 0.01
    seed: _Seed = 0
    precision: Literal["auto", "fp32", "bf16", "fp16"] = "auto"

    fraction: Annotated[float, Meta(gt=0, le=1)] | None = None
    count: _Count | None = None
    holdout: _Count | None = None
    subset_seed: _Seed = 0

    head: Head = "shared"
    mlm_weight: _Weight = 0.0
    alpha: _Weight = 5.0
    beta: _Weight = 0.2

    attention: Attention | None = None
    ranker: Literal[RankerName, "random"] = DEFAULT_RANKER
    k: Annotated[int, Meta(ge=1, le=1000)] = 30
    sources: list[str] | None = None
    relations: list[str] | None = None
    encoder: str | None = None
    vectors: str | None = None
    unfiltered: bool = False

    eval_every: _Count | Literal["epoch"] | None = None
    keep_best: bool = False
    early_stopping: _Count | None = None
    best_metric: Literal["accuracy", "loss"] = "accuracy"

    report_to: list[str] | None = None
    logging_directory: str | None = None

    @classmethod
    def from_options(cls, options: dict[str, Any]) -> Settings:
        """Validate keyword arguments and convert them to settings.

        Args:
            options: Values by field name. A path is accepted for a string, and one string for a list.

        Returns:
            The settings.

        Raises:
            ParameterError: A name is unknown, a value is invalid, or a setting conflicts with the others.
        """
        values = msgspec.to_builtins(options, enc_hook=str)
        for name in ("sources", "relations", "report_to"):
            if isinstance(values.get(name), str):
                values[name] = [values[name]]
        try:
            settings = msgspec.convert(values, cls)
        except msgspec.ValidationError as error:
            raise ParameterError(f"invalid training setting: {str(error).replace('$.', '')}") from None
        if settings.fraction and settings.count:
            raise ParameterError("`fraction` and `count` are mutually exclusive")
        for name in ("holdout", "eval_every"):
            if getattr(settings, name) and settings.loss == "entity":
                raise ParameterError(f"`{name}` is not supported in pre-training, which has no accuracy metric")
        for requirement in settings._list_requirements():
            for name in requirement.names:
                if not requirement.is_met and getattr(settings, name) != getattr(cls(), name):
                    raise ParameterError(f"`{name}` has no effect without {requirement.description}")
        return settings

    def _list_requirements(self) -> list[_Requirement]:
        uses_word_vectors = self.attention in ("numberbatch", "retrofit")
        return [
            _Requirement(("attention", "head", "mlm_weight"), "`loss='choice'`", self.loss == "choice"),
            _Requirement(("alpha", "beta"), "`loss='winograd'`", self.loss == "winograd"),
            _Requirement(("ranker", "k", "sources", "relations", "unfiltered"), "`attention`", bool(self.attention)),
            _Requirement(("encoder",), "`attention='sentence'` or `ranker='hybrid'`", self.uses_sentences),
            _Requirement(("vectors",), "`attention='numberbatch'` or `attention='retrofit'`", uses_word_vectors),
            _Requirement(("keep_best", "early_stopping"), "`eval_every`", bool(self.eval_every)),
            _Requirement(("best_metric",), "`keep_best` or `early_stopping`", self.selects_checkpoint),
            _Requirement(("logging_directory",), "`report_to`", bool(self.report_to)),
        ]

    @property
    def uses_sentences(self) -> bool:
        """Whether the run needs a sentence encoder."""
        return self.attention == "sentence" or self.ranker == "hybrid"

    @property
    def selects_checkpoint(self) -> bool:
        """Whether the evaluations during training determine which weights are saved."""
        return self.keep_best or bool(self.early_stopping)

    @property
    def method(self) -> str:
        """A short description of the training method, such as `choice loss` or `transe attention`."""
        return f"{self.attention} attention" if self.attention else f"{self.loss} loss"

    def remove_tracker_settings(self) -> Settings:
        """Return a copy without `report_to` and `logging_directory`, which are not saved with a model."""
        return msgspec.structs.replace(self, **dict.fromkeys(_TRACKER_FIELDS))

    def get_identity_fields(self) -> dict[str, Any]:
        """Return the values, by field name, that are hashed into a model's ID.

        `unfiltered` is omitted because the hash of the stored facts covers it. The evaluation fields are omitted unless
        `eval_every` is set, so that the IDs of models saved by earlier releases remain valid.
        """
        omitted = {"unfiltered", *_TRACKER_FIELDS, *(() if self.eval_every else _EVALUATION_FIELDS)}
        return {name: value for name, value in msgspec.structs.asdict(self).items() if name not in omitted}
