//! Quantised modules keep their bytes, whatever tool made them.

use crate::support::{Scratch, matrices, tensor};

const REST: &str = "norm.weight:F32 norm.scale:F32 mm.weight:F32";

#[track_caller]
fn assert_split(before: &[u8], after: &[u8], kept: &str, converted: &str) {
    let names = |list: &str| {
        Vec::from_iter(
            list.split_whitespace().map(|entry| entry.split(':').next().unwrap().to_owned()),
        )
    };
    for name in names(kept) {
        assert_eq!(tensor(after, &name), tensor(before, &name), "{name}");
    }
    for name in names(converted) {
        assert_eq!(tensor(after, &name).0, "F16", "{name}");
    }
}

#[test]
fn a_module_stays_whole_but_for_its_bias() {
    let nf4 = "m.weight.absmax:U8 m.weight.nested_absmax:F32 m.weight.quant_map:F32 \
        m.weight.nested_quant_map:F32 m.weight.quant_state.bitsandbytes__nf4:U8";
    for (method, kept) in [
        ("bitsandbytes", &*format!("m.weight:U8 {nf4}")),
        ("bitsandbytes", &format!("m.weight:BF16 {nf4}")),
        ("bitsandbytes", "m.weight:I8 m.SCB:F32 m.weight_format:U8"),
        (
            "bitsandbytes",
            "m.experts:BF16 m.experts.absmax:F32 m.experts.quant_state.bitsandbytes__fp4:U8",
        ),
        (
            "fp8",
            "m.weight:F8_E4M3 m.weight_scale_inv:F32 m.input_scale:F32 attn.k_scale:F32 attn.v_scale:BF16",
        ),
        ("fp8", "m.weight:F8_E5M2 m.scale_weight:F32 m.scale_input:F32 scaled_fp8:F8_E4M3"),
        ("fp8", "m.gate_up_proj:F8_E4M3 m.gate_up_proj_scale_inv:F32"),
        (
            "fp8",
            "m.weight:U8 m.weight_scale:F8_E4M3 m.weight_scale_2:F32 m.input_quantizer._amax:F32",
        ),
        ("gptq or awq", "m.qweight:I32 m.qzeros:I32 m.scales:BF16 m.g_idx:I32"),
        (
            "compressed-tensors",
            "m.weight_packed:U8 m.weight_scale:F8_E4M3 m.weight_global_scale:F32",
        ),
        ("mxfp4", "m.down_proj_blocks:U8 m.down_proj_scales:BF16"),
        ("f4", "m.weight:F4 m.scale:F32"),
        ("MLX", "m.weight:U32 m.scales:BF16 m.biases:BF16"),
        ("unknown", "m.W_q:U8 m.scale:F32 m.zero:F32"),
        ("unknown", "m.codes:I16 m.codebooks:BF16 m.scales:BF16"),
        ("unknown", "m.weight._data:I8 m.weight._scale:F32 m.output_scale:F32"),
        // A shard by itself, whose weight lies in another.
        ("unknown", "m.weight_scale_inv:F32"),
    ] {
        let converted = format!("m.bias:F32 m.down_proj_bias:F32 {REST}");
        let before = matrices(&format!("{kept} {converted}"));
        let scratch = Scratch::with("in.safetensors", &before);
        let run = scratch.succeeds("convert in.safetensors out.safetensors --to f16 --strict");
        assert_split(&before, &scratch.read("out.safetensors"), kept, &converted);
        let count = kept.split_whitespace().count();
        let start = format!("the model is quantised ({method}): {count} quantised tensor");
        assert!(run.warnings()[0].starts_with(&start), "{kept}: {}", run.stderr);
    }
}

#[test]
fn integers_beside_plain_weights_are_no_quantisation() {
    for (kept, converted) in [
        ("bn.num_batches_tracked:I64", "bn.weight:F32 bn.running_var:F32"),
        ("attn.relative_position_index:I64", "attn.logit_scale:F32"),
        ("attn.bias:U8 attn.mask:BOOL", "attn.scale_attn:F32 attn.masked_bias:F32"),
        ("m.ids:I32", "m.weight:F32 m.scale:F32"),
        ("", "conv.parametrizations.weight.original0:F32 conv.weight_g:F32 attn.k_scale:F32"),
    ] {
        let before = matrices(&format!("{kept} {converted}"));
        let scratch = Scratch::with("in.safetensors", &before);
        scratch.succeeds("convert in.safetensors out.safetensors --to f16").assert_no_warning();
        assert_split(&before, &scratch.read("out.safetensors"), kept, converted);
    }
}

#[test]
fn a_module_spans_shards_but_not_subfolders_or_copies() {
    let files = [
        ("1.safetensors", "m.scales:F32 n.weight:BF16", "m.bias:F32"),
        ("2.safetensors", "m.weight:U8 n.weight.quant_state.bitsandbytes__nf4:U8", ""),
        ("plain.safetensors", "", "m.weight:F32"),
        ("vae/1.safetensors", "", "m.scales:F32 n.weight:BF16 attn.k_scale:F32"),
        ("cache/1.safetensors", "attn.k_scale:F32", "attn.k_proj.weight:F32"),
    ];
    let config = r#"{"dtype": "float32", "text_config": {"quantization_config":
        {"quant_method": "kv", "dtype": "float32"}, "dtype": "float32"}}"#;
    let scratch = Scratch::with("in/cache/config.json", config);
    for (file, kept, converted) in files {
        scratch.write(&format!("in/{file}"), matrices(&format!("{kept} {converted}")));
    }
    scratch.succeeds("convert in out --to f16").assert_warned(&["(kv): 5 quantised tensors left"]);
    for (file, kept, converted) in files {
        let [before, after] = ["in", "out"].map(|folder| scratch.read(&format!("{folder}/{file}")));
        assert_split(&before, &after, kept, converted);
    }
    let want = config
        .replace("float32", "float16")
        .replace(r#""kv", "dtype": "float16"#, r#""kv", "dtype": "float32"#);
    assert_eq!(scratch.read("out/cache/config.json"), want.as_bytes());
}
