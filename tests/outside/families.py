"""A tiny random model of each family that `quantize --all-linear` knows."""

from typing import Any

import torch
import transformers
from harness import SIZES
from packers import Tensors

ENCODER = {
    "vocab_size": 256,
    "hidden_size": 128,
    "intermediate_size": 256,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
}
IMAGES = ENCODER | {"image_size": 16, "patch_size": 8}
TOKENS = {"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2, "decoder_start_token_id": 0}
TWO_SIDES = (
    TOKENS
    | {"vocab_size": 256, "d_model": 128}
    | {
        f"{side}_{key}": size
        for side in ("encoder", "decoder")
        for key, size in (("layers", 2), ("attention_heads", 2), ("ffn_dim", 256))
    }
)
T5 = TOKENS | {"vocab_size": 256, "d_model": 128, "d_ff": 128, "num_layers": 2, "num_heads": 2}
LLAVA = {
    "text_config": SIZES | {"model_type": "llama"},
    "vision_config": ENCODER
    | {"model_type": "clip_vision_model", "image_size": 16, "patch_size": 16},
    "image_token_index": 5,
}
TEXT, BOTH, IMAGE = ["input_ids"], ["input_ids", "decoder_input_ids"], ["pixel_values"]

# What follows `AutoModel` in the name of its class, its sizes, and its inputs.
FAMILIES: dict[str, tuple[str, dict[str, Any], list[str]]] = {
    "bert": ("ForMaskedLM", ENCODER, TEXT),
    "roberta": ("ForMaskedLM", ENCODER, TEXT),
    "electra": ("ForMaskedLM", ENCODER, TEXT),
    "albert": ("ForMaskedLM", ENCODER | {"inner_group_num": 2}, TEXT),
    "deberta-v2": (
        "ForSequenceClassification",
        ENCODER | {"pooler_hidden_size": 128, "num_labels": 64},
        TEXT,
    ),
    "distilbert": ("ForMaskedLM", ENCODER | {"hidden_dim": 256}, TEXT),
    "modernbert": ("ForMaskedLM", ENCODER | TOKENS, TEXT),
    "mpnet": ("ForMaskedLM", ENCODER, TEXT),
    "t5": ("ForSeq2SeqLM", T5, BOTH),
    "mt5": ("ForSeq2SeqLM", T5, BOTH),
    "bart": ("ForSeq2SeqLM", TWO_SIDES, BOTH),
    "whisper": (
        "ForSpeechSeq2Seq",
        TWO_SIDES | {"max_source_positions": 8, "begin_suppress_tokens": None},
        ["input_features", "decoder_input_ids"],
    ),
    "vit": ("ForImageClassification", IMAGES | {"num_labels": 64}, IMAGE),
    "swin": (
        "",
        {
            "image_size": 16,
            "patch_size": 4,
            "embed_dim": 32,
            "depths": [2],
            "num_heads": [2],
            "window_size": 2,
        },
        IMAGE,
    ),
    "clip": ("", {"text_config": ENCODER | TOKENS, "vision_config": IMAGES}, TEXT + IMAGE),
    "llava": ("ForImageTextToText", LLAVA, TEXT + IMAGE),
    "xlm-roberta": ("ForMaskedLM", ENCODER, TEXT),
    "xlm": ("ForMaskedLM", ENCODER, TEXT),
    "falcon": ("ForCausalLM", ENCODER, TEXT),
    "gpt_neox": ("ForCausalLM", ENCODER, TEXT),
}


def make_family(kind: str) -> tuple[Any, Any, Tensors]:
    """Returns its class, the model, and inputs for it."""
    head, sizes, names = FAMILIES[kind]
    auto = getattr(transformers, f"AutoModel{head}")
    model = auto.from_config(transformers.AutoConfig.for_model(kind, **sizes), dtype=torch.bfloat16)
    # CLIP has one output for each text and image, and LLaVA wants one place for each image.
    rows = 8 if kind == "clip" else 1
    tokens = torch.arange(32 * rows).view(rows, 32)
    inputs = {
        "input_ids": tokens,
        "decoder_input_ids": tokens,
        "input_features": torch.randn(rows, 80, 16).bfloat16(),
        "pixel_values": torch.randn(rows, 3, 16, 16).bfloat16(),
    }
    return auto, model, {name: inputs[name] for name in names}
