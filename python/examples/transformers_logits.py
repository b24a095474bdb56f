"""Runs a quantised model in transformers' plain class, with no dequantised copy on disk.

Usage: transformers_logits.py FOLDER
"""

import sys
from typing import Any

import torch
from transformers import MODEL_FOR_CAUSAL_LM_MAPPING, AutoConfig

import lanecast


def load_plain(folder: str) -> Any:
    config = AutoConfig.from_pretrained(folder)
    del config.quantization_config
    weights = lanecast.load(folder, "torch")
    plain_class = MODEL_FOR_CAUSAL_LM_MAPPING[type(config)]
    return plain_class.from_pretrained(None, config=config, state_dict=weights, dtype="bfloat16")


if __name__ == "__main__":
    with torch.no_grad():
        print(load_plain(sys.argv[1])(torch.arange(8)[None]).logits)
