"""sentence-transformers folders, with that library's own embeddings."""

from typing import Any

import torch
from fixture import SERVED, randomise, record, write_json
from sentence_transformers import models
from sentence_transformers.sparse_encoder.modules import SpladePooling
from text import make, sentences
from torch import Tensor, nn


class Pipeline(nn.Module):
    def __init__(self, encoder: Any, modules: list[Any]) -> None:
        super().__init__()
        self.encoder = encoder
        self.after = nn.Sequential(*modules)

    def forward(self, **request: Tensor) -> dict[str, Tensor]:
        outputs = self.encoder.base_model(**request)
        has_head = self.encoder is not self.encoder.base_model
        tokens = self.encoder(**request).logits if has_head else outputs.last_hidden_state
        mask = request.get("attention_mask", torch.ones_like(request["input_ids"]))
        features = {"token_embeddings": tokens, "attention_mask": mask}
        last_input = self.after[:-1](features).get("sentence_embedding")
        results = {"sentence_embedding": self.after[-1](features)["sentence_embedding"]}
        if isinstance(self.after[-1], models.Normalize):
            results["unnormalized_embedding"] = last_input
        return {**outputs, **results}


def save(name: str, class_name: str, *modules: Any, pads_on_left: bool = True) -> None:
    encoder = make(class_name)
    requests = sentences(encoder.config)
    if not pads_on_left:
        requests[1]["attention_mask"][:, 0] = 1
    folder = record(name, Pipeline(encoder, list(modules)), requests)
    encoder.save_pretrained(folder)
    listed = [{"path": "", "type": "sentence_transformers.models.Transformer"}]
    for number, module in enumerate(modules, 1):
        kind = type(module).__name__
        listed.append({"path": f"{number}_{kind}", "type": f"{type(module).__module__}.{kind}"})
        if kind != "Normalize":
            (folder / listed[-1]["path"]).mkdir()
            module.save(str(folder / listed[-1]["path"]))
    write_json(folder / "modules.json", listed)
    write_json(folder / "sentence_bert_config.json", {"max_seq_length": 20, "do_lower_case": False})


def pipelines() -> None:
    save("embedding_mean", "MPNetModel", models.Pooling(16, "mean"), models.Normalize())
    dense = randomise(models.Dense(16, 12))
    save("embedding_dense", "BertModel", models.Pooling(16, "cls"), dense, pads_on_left=False)

    # As the library's earlier versions wrote it, and most published folders have it.
    pooling = models.Pooling(
        16, pooling_mode_mean_tokens=True, pooling_mode_mean_sqrt_len_tokens=True
    )
    dense = randomise(models.Dense(32, 10, bias=False, activation_function=nn.Identity()))
    save("embedding_joined", "DistilBertModel", pooling, dense, models.Normalize())
    switches = {"cls_token": False, "mean_tokens": True, "mean_sqrt_len_tokens": True}
    write_json(
        SERVED / "embedding_joined" / "1_Pooling" / "config.json",
        {f"pooling_mode_{mode}": is_on for mode, is_on in switches.items()},
    )


def poolings() -> None:
    pooling = models.Pooling(16, ("max", "weightedmean", "lasttoken"))
    save("embedding_poolings", "BertModel", pooling, randomise(models.LayerNorm(48)))


def sparse_vectors() -> None:
    for name, class_name, pooling in (
        ("embedding_splade", "DistilBertForMaskedLM", SpladePooling("max")),
        ("embedding_splade_sum", "RobertaForMaskedLM", SpladePooling("sum", "log1p_relu")),
    ):
        save(name, class_name, pooling)
        write_json(SERVED / name / "sentence_bert_config.json", {"transformer_task": "fill-mask"})


GROUPS = [pipelines, poolings, sparse_vectors]
