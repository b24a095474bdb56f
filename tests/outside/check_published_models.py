"""Shrinks an embedding model and Whisper with one command each, and uses them in transformers.

Usage: check_published_models.py LANECAST
"""

import subprocess
import wave
from pathlib import Path
from typing import Any

import torch
import transformers
from harness import lanecast, load, run
from huggingface_hub import hf_hub_download

SENTENCES = [
    "The cat sleeps on the sofa.",
    "A kitten is napping on the couch.",
    "Interest rates rose again.",
]
SPOKEN = "the train to the airport leaves in ten minutes"


def shrink(folder: Path, name: str, files: list[str], scheme: str, auto: Any) -> tuple[Any, Any]:
    """Returns the small model and the original."""
    paths = [hf_hub_download(name, file) for file in ("config.json", "model.safetensors", *files)]
    original = Path(paths[0]).parent
    summary = lanecast(
        "quantize", original, folder, "--scheme", scheme, "--all-linear", "--to", "bf16"
    )
    before, after = summary["tensor_bytes_before"], summary["tensor_bytes_after"]
    print(f"{before / 1e6:.1f} MB became {after / 1e6:.1f}")
    assert after < 0.45 * before
    return load(folder, auto), auto.from_pretrained(original)


def embeddings(folder: Path, scheme: str, least: float) -> None:
    name = "sentence-transformers/all-MiniLM-L6-v2"
    models = shrink(folder, name, [], scheme, transformers.AutoModel)
    batch = transformers.AutoTokenizer.from_pretrained(name)(
        SENTENCES, padding=True, return_tensors="pt"
    )
    sums = (
        (model(**batch)[0].detach().float() * batch.attention_mask[..., None]).sum(1)
        for model in models
    )
    ours, original = map(torch.nn.functional.normalize, sums)
    similarity = float((ours * original).sum(1).min())
    print(f"the least cosine with the original is {similarity:.4f}")
    assert similarity > least and ours[0] @ ours[1] > ours[0] @ ours[2] + 0.3


def speech(folder: Path, scheme: str) -> None:
    name, sound = "openai/whisper-tiny", folder.with_name("spoken.wav")
    models = shrink(
        folder, name, ["generation_config.json"], scheme, transformers.AutoModelForSpeechSeq2Seq
    )
    subprocess.run(["flite", "-voice", "slt", "-t", SPOKEN, "-o", sound], check=True)
    with wave.open(str(sound)) as file:
        samples = torch.frombuffer(bytearray(file.readframes(file.getnframes())), dtype=torch.int16)
        processor = transformers.AutoProcessor.from_pretrained(name)
        inputs = processor(samples / 32768, sampling_rate=file.getframerate(), return_tensors="pt")
    for model in models:
        tokens = model.generate(inputs.input_features.to(model.dtype), language="en")
        text = processor.batch_decode(tokens, skip_special_tokens=True)[0]
        print(text)
        assert text.lower().strip(" .").replace("10", "ten") == SPOKEN


run([(embeddings, "int8", 0.999), (embeddings, "int4", 0.95), (speech, "int8"), (speech, "nvfp4")])
