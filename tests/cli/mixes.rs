//! `quantize` for a GGUF. `.ci/gguf` holds each mix's types against `llama-quantize`.

use lanecast::ggml::BlockType::{self, Q4_0, Q4K, Q8_0};
use serde_json::{Value, json};

use crate::ggufs::{Entry, blocks, floats, gguf, number, plain, quantized, string, typed, values};
use crate::support::{Scratch, vectors};

const QUANTIZE: &str = "quantize in.gguf out.gguf --force --scheme";
const UP: &str = "blk.0.ffn_up.weight";

fn model_of(tensors: &[Entry]) -> Scratch {
    let sizes = [("llama.block_count", number(1)), ("llama.attention.head_count", number(4))];
    let metadata = [&[("general.architecture", typed(8, &string("llama")))][..], &sizes].concat();
    Scratch::with("in.gguf", gguf(&metadata, tensors))
}

fn types(scratch: &Scratch) -> Value {
    let json = scratch.succeeds("inspect out.gguf --json").json();
    json["tensors"].as_array().unwrap().iter().map(|tensor| tensor["dtype"].clone()).collect()
}

fn has(scratch: &Scratch, bytes: &[u8]) -> bool {
    scratch.read("out.gguf").windows(bytes.len()).any(|window| window == bytes)
}

#[test]
fn each_weight_gets_its_type_and_the_rest_is_named() {
    let scratch = model_of(&[
        plain("token_embd.weight", &[2, 256]),
        plain(UP, &[2, 256]),
        plain("blk.0.attn_q.weight", &[2, 96]),
        plain("blk.0.attn_k.weight", &[2, 40]),
        plain("blk.0.ffn_gate_inp.weight", &[2, 256]),
        blocks("blk.0.ffn_gate.weight", &[2, 256], Q4_0),
        blocks("blk.0.attn_output.weight", &[2, 256], Q8_0),
    ]);
    let json = scratch.succeeds(&format!("{QUANTIZE} q4_k_m --json")).json();
    assert_eq!(types(&scratch), json!(["q6_k", "q4_k", "q5_0", "f16", "f32", "q4_0", "q4_k"]));
    assert!(has(&scratch, &quantized(&values(UP, &[512]), Q4K, None)));
    let left = json!([{"name": "blk.0.ffn_gate_inp.weight", "reason": "no_known_weight"}, {"name": "blk.0.ffn_gate.weight", "reason": "small_enough"}]);
    assert_eq!((&json["left"], &json["types"]["q4_k"]), (&left, &json!(2)));
    assert_eq!(
        scratch.succeeds("inspect out.gguf --json").json()["gguf"]["metadata"]["general.file_type"],
        15
    );

    let wishes = "--keep token_embd --tensor-type *.ffn_up=bf16 --tensor-type *.attn_?=q6_k --tensor-type *_inp=q8_0";
    scratch
        .succeeds(&format!("{QUANTIZE} q4_k_m {wishes}"))
        .assert_warned(&["--tensor-type '*_inp' matches no weight"]);
    assert_eq!(types(&scratch), json!(["f32", "bf16", "q8_0", "f16", "f32", "q4_0", "q4_k"]));
}

#[test]
fn importances_are_estimated_from_the_weights_before() {
    // Each row of the values has one entry, so that its importance is that entry times the norm's, squared.
    let (norm, entries) = (values("norm", &[64]), values("entries", &[32]));
    let diagonal = Vec::from_iter(
        (0..32 * 64).map(|at| if at % 64 == at / 64 { entries[at / 64] } else { 0.0 }),
    );
    let (query, output) = ("blk.0.attn_q.weight", "blk.0.attn_output.weight");
    let scratch = model_of(&[
        floats("blk.0.attn_norm.weight", &[64], &norm),
        floats("blk.0.attn_v.weight", &[32, 64], &diagonal),
        plain(query, &[8, 64]),
        plain(output, &[8, 64]),
    ]);
    scratch.succeeds(&format!("{QUANTIZE} q4_0"));
    let of_norm = Vec::from_iter(norm.iter().map(|value| value * value));
    // Four heads of 16 share two.
    let of_values = (0..64)
        .map(|at| at / 32 * 16 + at % 16)
        .map(|row| entries[row] * entries[row] * of_norm[row]);
    for (name, squares) in [(query, of_norm.clone()), (output, of_values.collect())] {
        let mean = squares.iter().map(|&square| f64::from(square)).sum::<f64>() / 64.0;
        let importance =
            Vec::from_iter(squares.iter().map(|&square| (f64::from(square) / mean + 0.1) as f32));
        let with = |importance| has(&scratch, &quantized(&values(name, &[512]), Q4_0, importance));
        assert!(with(Some(&importance)) && !with(None), "{name}");
    }
}

#[test]
fn an_imatrix_weighs_each_expert_by_itself() {
    let (name, sums) = ("blk.0.ffn_up_exps.weight", "blk.0.ffn_up_exps.weight.in_sum2");
    let scratch = model_of(&[plain(name, &[2, 4, 64])]);
    let measured = Vec::from_iter(values("sums", &[128]).into_iter().map(|value| value.powi(4)));
    let command = format!("{QUANTIZE} q4_0 --imatrix private/i.gguf");
    scratch.write("private/i.gguf", gguf(&[], &[floats(sums, &[2, 64], &measured)]));
    scratch.succeeds(&command);
    for (expert, importance) in values(name, &[512]).chunks(256).zip(measured.chunks(64)) {
        assert!(has(&scratch, &quantized(expert, Q4_0, Some(importance))));
    }
    assert!(has(&scratch, b"i.gguf") && !has(&scratch, b"private"));
    for (entry, cause) in [
        (floats(sums, &[64], &measured[..64]), "another model"),
        (floats("blk.1.ffn_up_exps.weight.in_sum2", &[2, 64], &measured), "another model"),
        (plain(sums, &[2, 64]), "negative"),
        (plain("a", &[1]), "no imatrix"),
    ] {
        scratch.write("private/i.gguf", gguf(&[], &[entry]));
        scratch.fails(&command, 1, cause);
    }
    let deeper = model_of(&[plain(name, &[2, 4, 64]), plain("blk.1.attn_q.weight", &[2, 32])]);
    deeper.write("private/i.gguf", gguf(&[], &[floats(sums, &[2, 64], &measured)]));
    deeper.fails(&command, 1, "nothing for layer 1");
}

#[test]
fn the_bytes_depend_on_neither_threads_nor_byte_order_nor_shards() {
    let long = 3 * 32768;
    let scratch = model_of(&[plain(UP, &[3, long]), plain("blk.0.attn_q.weight", &[3000, 768])]);
    scratch.succeeds(&format!("{QUANTIZE} q8_0 --threads 1"));
    assert!(has(&scratch, &quantized(&values(UP, &[3, long]), BlockType::Q8_0, None)));
    scratch.succeeds("swap in.gguf big.gguf");
    scratch.succeeds("quantize big.gguf set.gguf --scheme q8_0 --threads 3 --max-shard-size 1MB");
    assert!(scratch.succeeds("swap set-00001-of-00002.gguf -").stdout == scratch.read("out.gguf"));
}

#[test]
fn what_would_be_ruined_or_cannot_apply_is_refused() {
    for (value, cause) in [
        (f32::NAN, "holds a NaN; --keep"),
        (1e9, "which Q4_0 cannot reach"),
        (1e-20, "mostly zeros"),
    ] {
        model_of(&[floats(UP, &[2, 32], &[value; 64])]).fails(
            &format!("{QUANTIZE} q4_0"),
            1,
            cause,
        );
    }
    let scratch = model_of(&[blocks(UP, &[2, 32], Q4_0)]);
    scratch.write("model/model.safetensors", vectors(&[("a", &[1.0])]));
    for (arguments, status, cause) in [
        ("in.gguf out.gguf --scheme q8_0", 1, "no weight is chosen: left 1 tensor (no larger"),
        ("in.gguf out.safetensors --scheme q8_0", 2, "must end in .gguf"),
        ("in.gguf out.gguf --scheme q8_0 --group 32", 2, "--group does not go"),
        ("in.gguf out.gguf --scheme int4", 2, "such as q4_k_m"),
        ("model out --scheme int4 --imatrix in.gguf", 2, "such as q4_k_m"),
        ("model out --scheme q4_k_m", 2, "convert_hf_to_gguf.py model --outtype"),
    ] {
        scratch.fails(&format!("quantize {arguments}"), status, cause);
    }
}
