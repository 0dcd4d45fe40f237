"""Saves a transformers tokenizer."""

import inspect
from typing import Any

import torch
from torch import nn

from brine.example import Call, are_close, binds
from brine.folder import Stage
from brine.preprocessing import Sample, Shapes
from brine.report import ExportError, class_name, summary_of

FIELDS = ("input_ids", "attention_mask", "token_type_ids")
WORDS_BY_FIELD = {"attention_mask": ("mask",), "token_type_ids": ("type", "segment")}
LONGEST_CHECKED_TOKENS = 1024
TEXTS = (
    "The keeper lit the lamp at dusk, and didn't sleep until 5:30.",
    "ok",
    "  Zoë's CAFÉ\tcosts €4.50\n(naïve?) 東京 Привет 🙂 ",
)


def field_of(name: str) -> str:
    """What a tokenizer would give for an argument of this name."""
    for field, words in WORDS_BY_FIELD.items():
        if any(word in name.lower() for word in words):
            return field
    return "input_ids"


class Text:
    argument = "tokenizer"

    def __init__(self, tokenizer: Any) -> None:
        self.tokenizer = getattr(tokenizer, "tokenizer", tokenizer)  # a processor holds one
        self.is_length_incidental = False  # nothing shows that the example's length was chosen
        if not hasattr(self.tokenizer, "model_input_names"):
            raise ExportError(
                f"tokenizer= is a {class_name(tokenizer)}, and Brine saves only transformers' "
                "tokenizers. Wrap one from the tokenizers library in "
                "transformers.PreTrainedTokenizerFast(tokenizer_object=...), and leave any other "
                "to the clients"
            )

    def encode(self, texts: Any, **options: Any) -> Any:
        """A call leaves its padding and truncation set in the tokenizer, so they are put back."""
        backend = getattr(self.tokenizer, "backend_tokenizer", None)
        if backend is None:
            return self.tokenizer(texts, return_tensors="pt", truncation=True, **options)
        padding, truncation = backend.padding, backend.truncation
        try:
            return self.tokenizer(texts, return_tensors="pt", truncation=True, **options)
        finally:
            backend.enable_padding(**padding) if padding else backend.no_padding()
            backend.enable_truncation(**truncation) if truncation else backend.no_truncation()

    def prepare_example(self, example: Any, model: nn.Module) -> Any:
        texts = [example] if isinstance(example, str) else example
        if not (isinstance(texts, list | tuple) and texts and isinstance(texts[0], str)):
            return example
        pads = self.tokenizer.pad_token is not None
        encoded = dict(self.encode(list(texts if pads else texts[:1]), padding=pads))
        signature = inspect.signature(model.forward)
        if binds(signature, **encoded):
            return encoded
        arguments = {
            name: encoded[field_of(name)]
            for place, (name, parameter) in enumerate(signature.parameters.items())
            if (place == 0 or field_of(name) != "input_ids")
            and field_of(name) in encoded
            and parameter.kind == parameter.POSITIONAL_OR_KEYWORD
        }
        takes_dict = next(iter(arguments), "") in ("input", "batch", "features") and any(
            parameter.kind == parameter.VAR_KEYWORD for parameter in signature.parameters.values()
        )
        return encoded if takes_dict else arguments or encoded["input_ids"]

    def save(self, call: Call, stage: Stage, notes: list[str]) -> None:
        """Brine knows a text model's inputs by their names, so they get the tokenizer's."""
        renamed = {field_of(name): x for name, x in call.tensors.items()}
        ids = renamed.get("input_ids")
        if (
            len(renamed) != len(call.tensors)
            or ids is None
            or ids.is_floating_point()
            or any(x.dim() != 2 or x.shape != ids.shape for x in renamed.values())
        ):
            raise ExportError(
                f"a tokenizer gives only {', '.join(FIELDS)}, each [batch, tokens], but the "
                f"example has {', '.join(f'{k} {list(x.shape)}' for k, x in call.tensors.items())}"
            )
        notes += [
            f"The argument {name} gets the tokenizer's {field_of(name)}, and takes that name"
            for name in call.tensors
            if name not in FIELDS
        ]
        call.tensors = renamed
        self.tokenizer.save_pretrained(stage.new)

    def why_length_is_fixed(self, call: Call, model: nn.Module) -> str | None:
        """An example whose every row is padded shows that the model was trained so. That matters
        if the padding changes its answers."""
        ids, padding_id = call.tensors["input_ids"], self.tokenizer.pad_token_id
        is_token = ids != (-1 if padding_id is None else padding_id)
        is_padded = ~is_token.all(1)
        self.is_length_incidental = not is_padded.any()
        kept = is_token.any(0) if is_padded.all() else torch.arange(ids.size(1)) != 1
        if kept.sum() < 2:
            return None
        try:
            shorter = call.run(model, {name: x[:, kept] for name, x in call.tensors.items()})[0]
        except Exception as failure:
            return f"the model fails on a shorter text ({summary_of(failure)})"
        whole = call.run(model, call.tensors)[0]
        if whole.shape != shorter.shape and whole.shape[:2] == ids.shape:  # an answer a token
            whole = whole[:, kept]
        if is_padded.all() and whole.shape == shorter.shape and not are_close(shorter, whole):
            return "the example's padding changes the answers"
        return None

    def fix_length(self, call: Call, model: nn.Module, notes: list[str]) -> bool:
        """Returns whether it must stay the example's. Brine pads only for a model with a mask."""
        reason = self.why_length_is_fixed(call, model)
        if reason:
            self.is_length_incidental = False
            notes.append(f"Could not free the length: {reason}")
        if reason and "attention_mask" not in call.tensors:
            call.tensors["attention_mask"] = torch.ones_like(call.tensors["input_ids"])
            notes.append("Added the input attention_mask, unused, which lets Brine pad texts")
        return reason is not None

    def samples(self, call: Call, shapes: Shapes) -> list[Sample]:
        length = shapes["input_ids"][1]
        if length > 0 and self.is_length_incidental:
            raise ExportError(
                f"this model's length cannot be freed, so every text would be cut to the example's "
                f'{length} tokens. Tokenize the example with padding="max_length" and the '
                "max_length that you trained with"
            )
        options = {"padding": "max_length", "max_length": length} if length > 0 else {}
        texts = {f"the text {text!r}": text for text in TEXTS}
        if length > 0 or self.tokenizer.model_max_length <= LONGEST_CHECKED_TOKENS:
            texts["a text that is too long"] = " ".join([TEXTS[0]] * (LONGEST_CHECKED_TOKENS // 8))
        samples = []
        for description, text in texts.items():
            encoded = self.encode([text], return_attention_mask=True, **options)
            zeros = torch.zeros_like(encoded["input_ids"])
            expected = {name: encoded.get(name, zeros)[0] for name in call.tensors}
            samples.append(Sample(description, {"inputs": text}, expected))
        return samples
