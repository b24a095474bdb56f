"""Packs a weight with each outside tool, and dequantises it with the same tool.

Each function imports its own tool, so that a caller needs only the tools that it uses.
"""

import json
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch
from safetensors.torch import save_file
from torch import Tensor

Tensors = dict[str, Tensor]


@dataclass
class Packed:
    """One module's tensors as its tool stores them."""

    tensors: Tensors
    config: dict[str, Any]
    # The result is [N, K], but may be a transposed view.
    dequantize: Callable[[], Tensor]
    # The JSON files that the tool writes beside config.json.
    files: dict[str, Any] = field(default_factory=dict)

    def save(self, folder: Path, *modules: str) -> None:
        """Writes a model in which each of `modules` has these tensors."""
        folder.mkdir()
        tensors = {
            f"{module}.{name}": tensor.clone(memory_format=torch.contiguous_format)
            for module in modules
            for name, tensor in self.tensors.items()
        }
        save_file(tensors, folder / "model.safetensors", {"format": "pt"})
        config = {"quantization_config": self.config} if self.config else {}
        for name, value in {"config.json": {"model_type": "llama"} | config, **self.files}.items():
            (folder / name).write_text(json.dumps(value))


def linear(weight: Tensor) -> Any:
    layer = torch.nn.Linear(weight.shape[1], weight.shape[0], bias=False, device="meta")
    layer.weight = torch.nn.Parameter(weight, requires_grad=False)
    return layer


def shuffled_groups(columns: int, group_size: int) -> Tensor:
    return (torch.randperm(columns) // group_size).int()


def scale_and_zero(weight: Tensor, arguments: Any, overall: Tensor | None = None) -> Any:
    """compressed-tensors' parameters for the extremes of each block."""
    from compressed_tensors.quantization.utils import calculate_qparams

    block = arguments.block_structure or {
        "tensor": weight.shape,
        "channel": (1, weight.shape[-1]),
    }.get(arguments.strategy, (1, arguments.group_size))
    below, above = (
        torch.nn.functional.max_pool2d(side[None], tuple(block), ceil_mode=True)[0]
        for side in (-weight, weight)
    )
    parameters = calculate_qparams(-below, above, arguments, overall)
    return [x.flatten() if arguments.strategy == "tensor" else x for x in parameters]


def compressed_tensors(weight: Tensor, layout: str = "pack-quantized", **options: Any) -> Packed:
    """`options` are those of QuantizationArgs. `actorder="group"` needs version 0.18 or older."""
    from compressed_tensors import quantization
    from compressed_tensors.compressors import BaseCompressor, ModelCompressor

    arguments = quantization.QuantizationArgs(**options)
    scheme = quantization.QuantizationScheme(targets=["Linear"], weights=arguments, format=layout)
    state, grouped = {"weight": weight}, weight
    if arguments.actorder == "group":
        state["weight_g_idx"] = shuffled_groups(weight.shape[1], arguments.group_size)
        grouped = weight[:, state["weight_g_idx"].argsort()]
    state["weight_scale"], state["weight_zero_point"] = scale_and_zero(grouped, arguments)
    compressor = BaseCompressor.get_value_from_registry(layout)
    tensors = compressor.compress(state, scheme)
    config = quantization.QuantizationConfig(
        config_groups={"group_0": scheme}, format=layout, quantization_status="compressed"
    )
    with tempfile.TemporaryDirectory() as scratch:
        ModelCompressor(quantization_config=config).update_config(scratch)
        written = json.loads(Path(scratch, "config.json").read_text())["quantization_config"]
    return Packed(tensors, written, lambda: compressor.decompress(tensors, scheme)["weight"])


def bitsandbytes_4bit(weight: Tensor, kind: str, nested: bool = False, **options: Any) -> Packed:
    """`options` are those of quantize_4bit. The result has the weight's type."""
    from bitsandbytes import functional
    from transformers import BitsAndBytesConfig

    codes, state = functional.quantize_4bit(
        weight, quant_type=kind, compress_statistics=nested, **options
    )
    parts = state.as_dict(packed=True)
    loaded = functional.QuantState.from_dict(dict(parts), weight.device)
    config = BitsAndBytesConfig(
        load_in_4bit=True,
        bnb_4bit_quant_type=kind,
        bnb_4bit_use_double_quant=nested,
        bnb_4bit_quant_storage=codes.dtype,
    )
    return Packed(
        {"weight": codes} | {f"weight.{name}": part for name, part in parts.items()},
        config.to_dict(),
        lambda: functional.dequantize_4bit(codes, loaded),
    )


def bitsandbytes_int8(weight: Tensor) -> Packed:
    """The result is in f32."""
    from bitsandbytes import functional, nn
    from transformers import BitsAndBytesConfig

    layer = nn.Linear8bitLt(weight.shape[1], weight.shape[0], bias=False, has_fp16_weights=False)
    layer.load_state_dict({"weight": weight})
    tensors = layer.to("cpu").state_dict()
    return Packed(
        tensors,
        BitsAndBytesConfig(load_in_8bit=True).to_dict(),
        lambda: functional.int8_vectorwise_dequant(tensors["weight"], tensors["SCB"]),
    )


def gptq(weight: Tensor, **options: Any) -> Packed:
    """`options` are those of gptqmodel's QuantizeConfig. The result is in f16."""
    from gptqmodel import QuantizeConfig
    from gptqmodel.nn_modules.qlinear.torch import TorchLinear
    from gptqmodel.quantization.quantizer import Quantizer
    from gptqmodel.utils.model import convert_gptq_v1_to_v2_format_module, pack_module

    # The default packer would first compile an extension.
    config = QuantizeConfig(pack_impl="original", offload_to_disk=False, **options)
    rows, columns = weight.shape
    size = columns if config.group_size == -1 else config.group_size
    groups = shuffled_groups(columns, size)
    if not config.desc_act:
        groups = groups.sort().values
    quantizer, scales, zeros = Quantizer(config), [], []
    quantizer.configure(perchannel=True)
    for group in groups.unique():
        quantizer.find_params(weight[:, groups == group].float(), weight=True)
        scales.append(quantizer.scale)
        zeros.append(quantizer.zero)
    settings = (config.bits, config.group_size, config.sym, config.desc_act, columns, rows)
    saved, loaded = (TorchLinear(*settings, format=config.format).eval() for _ in range(2))
    parameters = torch.cat(scales, 1), torch.cat(zeros, 1), groups
    # It also converts the zeros to the first version, if the config asks for that.
    pack_module(
        "",
        {"": saved},
        *parameters,
        {"": linear(weight)},
        TorchLinear,
        None,
        quantize_config=config,
    )
    loaded.load_state_dict(saved.state_dict())
    if config.format == "gptq":
        convert_gptq_v1_to_v2_format_module(loaded, config.bits, config.pack_dtype)
    return Packed(
        saved.state_dict(),
        config.to_dict(),
        lambda: loaded.dequantize_weight().T,
        {"quantize_config.json": config.to_dict()},
    )


def gptqmodel_fp8(weight: Tensor, **options: Any) -> Packed:
    """`options` are those of gptqmodel's FP8Config. The result is in f32."""
    from gptqmodel.nn_modules.qlinear.fp8 import TorchFP8Linear
    from gptqmodel.quantization.config import FP8Config

    layer = TorchFP8Linear(8, -1, True, False, *weight.shape[::-1], **options)
    layer.pack_original(linear(weight), None, None)
    config = FP8Config(offload_to_disk=False, **options).to_dict()
    files = {"quantize_config.json": config}
    return Packed(
        layer.state_dict(), config, lambda: layer.dequantize_weight(dtype=torch.float32).T, files
    )


def awq(weight: Tensor, group_size: int = 128) -> Packed:
    """By AutoAWQ. The result is in f16."""
    from awq.models._config import AwqConfig
    from awq.modules.linear.gemm import WQLinear_GEMM
    from awq.quantize.quantizer import AwqQuantizer
    from awq.utils.packing_utils import dequantize_gemm

    size = weight.shape[1] if group_size == -1 else group_size
    # A real quantiser wants a model and a data set, but this method reads only these settings.
    settings = SimpleNamespace(group_size=size, zero_point=True, w_bit=4)
    rounded, scales, zeros = AwqQuantizer.pseudo_quantize_tensor(settings, weight.half())
    layer = WQLinear_GEMM.from_linear(
        linear(rounded), 4, size, scales=scales.T.contiguous(), zeros=zeros.T.contiguous()
    )
    return Packed(
        layer.state_dict(),
        AwqConfig(q_group_size=group_size).to_transformers_dict(),
        lambda: dequantize_gemm(layer.qweight, layer.qzeros, layer.scales, 4, size).T,
    )


def allow_modelopt() -> None:
    """ModelOpt's import still uses a function that PyTorch has dropped."""
    vars(torch.jit)["script"] = lambda function: function


def modelopt(weight: Tensor, algorithm: str) -> Packed:
    """`algorithm` is MXFP8 or FP8_PB_WO. The result is in f32."""
    allow_modelopt()
    from modelopt.torch.export.convert_hf_config import convert_hf_quant_config_format
    from modelopt.torch.quantization.qtensor import FP8QTensor, MXFP8QTensor

    blocks = {-1: 128, -2: 128}
    if algorithm == "MXFP8":
        codes, scale = MXFP8QTensor.quantize(weight.float())
        stored, size = scale, 32
    else:
        codes, scale = FP8QTensor.quantize(weight.float(), block_sizes=blocks)
        stored, size = scale[:, None, :, None], 128
    quantization = {"quant_algo": algorithm, "group_size": size}
    config = {"producer": {"name": "modelopt"}, "quantization": quantization}
    return Packed(
        {"weight": codes._quantized_data, "weight_scale": stored},
        convert_hf_quant_config_format(config),
        lambda: codes.dequantize(scale=scale, block_sizes=blocks),
        {"hf_quant_config.json": config},
    )
