"""Checks `dequantize` on integer and 4-bit layouts, bit for bit, against the tools that write them.

Usage: check_integer_layouts.py LANECAST GROUP...

A group is compressed-tensors, old-compressed-tensors, bitsandbytes, gptq, awq, or the folder of a
published model.
"""

import contextlib
import sys
from itertools import product
from pathlib import Path
from typing import Any

import packers
import torch
import transformers
from harness import (
    SIZES,
    TYPES,
    Checks,
    assert_same,
    compare_loaded,
    compare_packed,
    compress,
    lanecast,
    load,
    make_model,
    refusal,
    run,
)
from torch import Tensor
from transformers import BitsAndBytesConfig, CompressedTensorsConfig

Shape = tuple[int, ...]
Options = dict[str, Any]
# The command converts a weight of this size in several pieces.
LARGE = (1056, 2176)


def make_weight(shape: Shape, dtype: str = "f16") -> Tensor:
    """Rows of one sign push zero points to the ends of their range, and a row of zeros has no scale."""
    weight = torch.randn(shape) * torch.randn(*shape[:-1], 1).exp() / 50
    weight[..., 0, :].abs_()
    weight[..., 1, :].abs_().neg_()
    weight[..., 2, :] = 0
    return weight.to(TYPES[dtype])


def compressed_weight(folder: Path, shape: Shape, dtype: str, options: Options) -> None:
    packed = packers.compressed_tensors(make_weight(shape, dtype), **options)
    assert ("weight_g_idx" in packed.tensors) == ("actorder" in options)
    assert not compare_packed(folder, packed)


def compressed_model(folder: Path, preset: str, changes: Options) -> None:
    compress(folder, make_model("dense"), preset, **changes)
    compare_loaded(folder, CompressedTensorsConfig(dequantize=True))


def compressed_tensors_checks() -> Checks:
    strategies: list[Options] = [
        {"strategy": "tensor"},
        {"strategy": "channel"},
        {"strategy": "group", "group_size": 25},
    ]
    checks: Checks = []
    for symmetric in (True, False):
        # No width fills its last word here. Much shorter rows are refused at some widths, since the
        # tool's older packing gives them the same shape.
        for bits, strategy in product(range(1, 9), strategies):
            options = strategy | {"num_bits": bits, "symmetric": symmetric}
            checks += [(compressed_weight, (37, 325), "bf16", options)]
        for layout, strategy in product(("int-quantized", "naive-quantized"), strategies):
            options = strategy | {"layout": layout, "symmetric": symmetric}
            checks += [(compressed_weight, (37, 325), "bf16", options)]
        for bits in (3, 4, 8):
            options = {"num_bits": bits, "group_size": 32, "symmetric": symmetric}
            checks += [(compressed_weight, (64, 128), dtype, options) for dtype in TYPES]
            checks += [(compressed_weight, (3, 37, 96), "bf16", options)]
        options = {"strategy": "block", "block_structure": [32, 64], "symmetric": symmetric}
        checks += [(compressed_weight, (96, 256), "bf16", options | {"num_bits": 4})]
        options = {"num_bits": 4, "group_size": 128, "symmetric": symmetric}
        checks += [(compressed_weight, LARGE, "bf16", options)]
        checks += [(compressed_weight, LARGE, "bf16", options | {"layout": "naive-quantized"})]
    presets = ("W4A16", "W4A16_ASYM", "W8A16", "W8A8", "W4A8", "W4AFP8")
    checks += [(compressed_model, preset, {}) for preset in presets]
    return checks + [(compressed_model, "W8A8", {"symmetric": False})]


def old_compressed_tensors_checks() -> Checks:
    checks: Checks = []
    layouts = (("pack-quantized", 4), ("pack-quantized", 8), ("int-quantized", 8))
    for (layout, bits), symmetric, shape in product(layouts, (True, False), ((37, 96), LARGE)):
        options = {"layout": layout, "num_bits": bits, "symmetric": symmetric}
        options |= {"group_size": 32, "actorder": "group"}
        checks += [(compressed_weight, shape, "bf16", options)]
    return checks


def bitsandbytes_weight(folder: Path, shape: Shape, dtype: str, options: Options) -> None:
    packed = packers.bitsandbytes_4bit(make_weight(shape, dtype), **options)
    # The tool's kernels disagree on the sign of FP4's zero. Odd rows take the same one on every CPU.
    signed_zeros = options["kind"] == "nf4" or shape[-1] % 2 == 1
    assert not compare_packed(folder, packed, signed_zeros)


def llm_int8_weight(folder: Path, shape: Shape) -> None:
    assert not compare_packed(folder, packers.bitsandbytes_int8(make_weight(shape)))


def save_by_bitsandbytes(folder: Path, original: Path, options: Options) -> Any:
    """Returns the saved model, as transformers dequantises it."""
    config = BitsAndBytesConfig(**options)
    load(original, quantization_config=config, device_map="cpu").save_pretrained(folder)
    return load(folder, device_map="cpu").dequantize()


def load_ours(folder: Path) -> Any:
    summary = lanecast("dequantize", folder, folder.with_name("plain"))
    assert not summary["warnings"], summary["warnings"]
    return load(folder.with_name("plain"))


def bitsandbytes_model(folder: Path, name: str, options: Options) -> None:
    make_model(name).save_pretrained(folder.with_name("original"))
    theirs = save_by_bitsandbytes(folder, folder.with_name("original"), options)
    assert_same(load_ours(folder).state_dict(), theirs.state_dict())


def bitsandbytes_checks() -> Checks:
    checks: Checks = []
    for kind, nested in product(("nf4", "fp4"), (False, True)):
        options = {"kind": kind, "nested": nested}
        checks += [(bitsandbytes_weight, (96, 256), dtype, options) for dtype in TYPES]
        checks += [(bitsandbytes_weight, shape, "f32", options) for shape in ((3, 5, 64), LARGE)]
        # This many values fill neither the last byte, nor the last block, nor a wider storage type.
        for storage in (torch.uint8, torch.bfloat16, torch.float32):
            changes = {"quant_storage": storage}
            checks += [(bitsandbytes_weight, (131, 131), "f32", options | changes)]
        for size in (32, 128, 4096):
            checks += [(bitsandbytes_weight, (96, 200), "f32", options | {"blocksize": size})]
    checks += [(llm_int8_weight, shape) for shape in ((37, 75), LARGE)]
    nf4 = {"load_in_4bit": True, "bnb_4bit_quant_type": "nf4"}
    sharded = {"bnb_4bit_use_double_quant": True, "bnb_4bit_quant_storage": "bfloat16"}
    models = (("tied", nf4), ("ragged", nf4 | sharded), ("dense", {"load_in_8bit": True}))
    return checks + [(bitsandbytes_model, *model) for model in models]


def gptq_weight(folder: Path, shape: Shape, options: Options, writer: str = "gptqmodel") -> None:
    packed = packers.gptq(make_weight(shape), **options)
    if writer == "transformers":
        packed.config, packed.files = transformers.GPTQConfig(**options).to_dict(), {}
    elif writer == "quantize_config.json alone":
        packed.config = {}
    # The first version stores a zero point of 0 as all ones, on which readers disagree.
    is_doubtful = (
        options["format"] == "gptq" and not options["sym"] and "gptqmodel" not in str(packed)
    )
    assert (
        bool(compare_packed(folder, packed, options=["--assume-layout"] * is_doubtful))
        == is_doubtful
    )


def gptqmodel_fp8(folder: Path, options: Options) -> None:
    assert not compare_packed(folder, packers.gptqmodel_fp8(make_weight((256, 384)), **options))


def gptq_lookalike(folder: Path, options: Options, reason: str) -> None:
    """These have GPTQ's names, but would be misread."""
    packers.gptq(make_weight((96, 256)), **options).save(folder, "model.layers.0.mlp.down_proj")
    assert reason in refusal("dequantize", folder, folder.with_name("plain"))


def gptq_model(folder: Path) -> None:
    """Calibrated, saved and loaded by gptqmodel, with modules of other widths and one that is left."""
    from gptqmodel import BACKEND, GPTQModel, QuantizeConfig
    from gptqmodel.nn_modules.qlinear.torch import dequantize_model
    from tokenizers import Tokenizer, models

    original, words = folder.with_name("original"), SIZES["vocab_size"]
    make_model("dense", torch.float16).save_pretrained(original)
    tokenizer = Tokenizer(models.WordLevel({str(word): word for word in range(words)}, "0"))
    transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, pad_token="0", eos_token="2"
    ).save_pretrained(original)
    dynamic = {
        ".*up_proj": {"bits": 8, "group_size": 32},
        ".*k_proj": {"bits": 3},
        "-:.*o_proj": {},
    }
    config = QuantizeConfig(
        desc_act=True, dynamic=dynamic, device="cpu", pack_impl="original", offload_to_disk=False
    )
    model = GPTQModel.load(str(original), config)
    samples = torch.randint(3, words, (8, 1, 64))
    inputs = [{"input_ids": each, "attention_mask": torch.ones_like(each)} for each in samples]
    # It leaves logs in the working folder.
    with contextlib.chdir(folder.parent):
        model.quantize(inputs, backend=BACKEND.GPTQ_TORCH)
    model.save(str(folder))
    model = GPTQModel.load(
        str(folder), backend=BACKEND.GPTQ_TORCH, device="cpu", dtype=torch.float16
    )
    summary = lanecast("dequantize", folder, folder.with_name("plain"), "--to", "f16")
    assert not summary["warnings"], summary["warnings"]
    theirs = dequantize_model(model.model).state_dict()
    assert_same(load(folder.with_name("plain")).state_dict(), theirs)


def gptq_checks() -> Checks:
    checks: Checks = []
    for bits, version, sym in product((2, 3, 4, 8), ("gptq", "gptq_v2"), (True, False)):
        options = {"bits": bits, "format": version, "sym": sym}
        # The last group of 64 is short.
        for size, desc_act in ((32, False), (32, True), (64, False), (64, True), (-1, False)):
            changes = {"group_size": size, "desc_act": desc_act}
            checks += [(gptq_weight, (96, 160), options | changes)]
        # gptqmodel can leave the last word part empty at the other widths.
        if bits != 3:
            checks += [(gptq_weight, (37, 75), options | {"group_size": 32})]
        if bits == 4:
            writers = ("transformers", "quantize_config.json alone")
            checks += [(gptq_weight, (96, 256), options, writer) for writer in writers]
        if not sym:
            checks += [(gptq_weight, LARGE, options | {"desc_act": version == "gptq"})]
    checks += [(gptqmodel_fp8, {"weight_scale_method": method}) for method in ("tensor", "row")]
    return checks + [
        (gptqmodel_fp8, {"weight_scale_method": "block", "weight_block_size": (128, 128)}),
        (gptq_lookalike, {"bits": 3, "format": "gptq_p"}, "gptq_p"),
        (gptq_lookalike, {"rotation": "hadamard"}, "rotation"),
        (gptq_lookalike, {"pack_dtype": torch.int16, "format": "gptq_v2"}, "pack_dtype"),
        (gptq_model,),
    ]


def awq_weight(folder: Path, shape: Shape, size: int, writer: str = "autoawq") -> None:
    from gptqmodel import AWQConfig

    packed = packers.awq(make_weight(shape), size)
    if writer == "transformers":
        packed.config = transformers.AwqConfig(group_size=size).to_dict()
    elif writer == "gptqmodel":
        packed.config = AWQConfig(group_size=size, offload_to_disk=False).to_dict()
        packed.files = {"quantize_config.json": packed.config}
    assert not compare_packed(folder, packed)


def awq_checks() -> Checks:
    checks: Checks = [(awq_weight, (96, 384), size) for size in (32, 64, 128, -1)]
    checks += [(awq_weight, (96, 384), 128, writer) for writer in ("transformers", "gptqmodel")]
    return checks + [(awq_weight, LARGE, 128)]


def published_model(folder: Path, original: Path, tool: str) -> None:
    if tool == "bitsandbytes":
        options = {"bnb_4bit_quant_type": "nf4", "bnb_4bit_use_double_quant": True}
        theirs = save_by_bitsandbytes(folder, original, options | {"load_in_4bit": True})
    else:
        # The preset's groups of 128 do not divide SmolLM2's 576 columns.
        compress(folder, load(original), "W4A16", group_size=64)
        theirs = load(folder, quantization_config=CompressedTensorsConfig(dequantize=True))
    ours = load_ours(folder)
    assert_same(ours.state_dict(), theirs.state_dict())
    with torch.no_grad():
        got, want = (model(torch.arange(1000, 1032)[None]).logits for model in (ours, theirs))
    assert got.isfinite().all()
    assert_same({"logits": got}, {"logits": want})


def main() -> None:
    groups = {
        "compressed-tensors": compressed_tensors_checks,
        "old-compressed-tensors": old_compressed_tensors_checks,
        "bitsandbytes": bitsandbytes_checks,
        "gptq": gptq_checks,
        "awq": awq_checks,
    }
    for group in sys.argv[2:] or sys.exit(__doc__):
        if group in groups:
            run(groups[group]())
        else:
            run([(published_model, Path(group), tool) for tool in ("bitsandbytes", "W4A16")])


if __name__ == "__main__":
    main()
