//! GGUF as a container.

use lanecast::F16;
use lanecast::checkpoint::{Checkpoint, ReadErrorKind};
use lanecast::ggml::BlockType::{self, Q4_0, Q4K, Q5_0, Q8_0};
use serde_json::json;

use crate::ggufs::{Entry, array, blocks, floats, gguf, number, plain, restored, string, typed};
use crate::support::{Scratch, singles, tensor, vectors};

const UP: &str = "blk.0.ffn_up.weight";

fn metadata(file_type: u32) -> Vec<(&'static str, Vec<u8>)> {
    let nested = [array(2, 2, &[1, 0, 2, 0]), array(8, 1, &string("x"))].concat();
    vec![
        ("general.architecture", typed(8, &string("llama"))),
        ("general.file_type", number(file_type)),
        ("general.alignment", number(64)),
        ("tokens", typed(9, &array(8, 20, &string(b"\xFF").repeat(20)))),
        ("nested", typed(9, &array(9, 2, &nested))),
        ("signed", typed(11, &(-2i64).to_le_bytes())),
        ("rate", typed(6, &0.5f32.to_le_bytes())),
    ]
}

fn every_type() -> Vec<Entry> {
    let each = BlockType::ALL.iter().map(|&kind| blocks(&kind.to_string(), &[3, 512], kind));
    each.chain([plain("norm", &[5]), ("ids".into(), 26, vec![1], vec![1, 2, 3, 4])]).collect()
}

fn as_f16((name, _, shape, _): &Entry, values: &[f32]) -> Entry {
    let bytes = values.iter().flat_map(|&value| F16::from_f32(value).to_le_bytes());
    (name.clone(), 1, shape.clone(), bytes.collect())
}

#[test]
fn every_type_has_the_engines_values_in_either_byte_order() {
    let scratch = Scratch::with("little", gguf(&metadata(15), &every_type()));
    scratch.succeeds("swap little big.gguf");
    scratch.succeeds("swap big.gguf back.gguf");
    assert!(scratch.read("back.gguf") == scratch.read("little"));
    for name in ["little", "big.gguf"] {
        scratch
            .succeeds(&format!("dequantize {name} out.safetensors --to f32 --force"))
            .assert_no_warning();
        scratch.succeeds(&format!("diff {name} out.safetensors --tolerance 0"));
        let (out, model) =
            (scratch.read("out.safetensors"), Checkpoint::open(scratch.path(name)).unwrap());
        for (name, kind, _, bytes) in every_type() {
            let Some(kind) = BlockType::from_number(kind) else {
                assert_eq!(tensor(&out, &name).1, bytes);
                continue;
            };
            let (want, view, mut part) =
                (singles(&restored(&bytes, kind)), model.tensor(&name).unwrap(), [0u8; 4 * 301]);
            view.read_values(
                7,
                &mut part,
                lanecast::Format::new(lanecast::Dtype::F32, lanecast::Endian::Little),
            )
            .unwrap();
            assert!(tensor(&out, &name).1 == want && want[28..].starts_with(&part), "{name}");
            assert_eq!((view.dtype(), view.shape()), ("F16", &[3, 512][..]));
        }
        assert_eq!(model.metadata().unwrap()["signed"], "-2");
    }
}

#[test]
fn a_swap_reverses_each_number_in_a_block() {
    let counting = |kind: BlockType| {
        (
            kind.to_string(),
            kind.number(),
            vec![kind.values() as u64],
            (0..kind.bytes() as u8).collect(),
        )
    };
    for (kind, start) in [
        (Q5_0, [1, 0, 5, 4, 3, 2, 6, 7]),
        (BlockType::IQ4XS, [1, 0, 3, 2, 4, 5, 6, 7]),
        (BlockType::Q5_1, [1, 0, 3, 2, 7, 6, 5, 4]),
    ] {
        let swapped = Scratch::with("in.gguf", gguf(&[], &[counting(kind)]))
            .succeeds("swap in.gguf -")
            .stdout;
        assert_eq!(
            (&swapped[4..8], &swapped[64..72], swapped[72]),
            (&[0, 0, 0, 3][..], &start[..], 8)
        );
    }
}

#[test]
fn the_metadata_passes_through_but_for_the_file_type() {
    let (weight, norm) = (blocks(UP, &[3, 256], Q4K), plain("blk.0.ffn_norm.weight", &[5]));
    let with_imatrix = [metadata(15), vec![("quantize.imatrix.entries_count", number(1))]].concat();
    let scratch = Scratch::with("in.gguf", gguf(&with_imatrix, &[weight.clone(), norm.clone()]));
    assert!(scratch.succeeds("convert in.gguf -").stdout == scratch.read("in.gguf"));
    scratch.succeeds("dequantize in.gguf out.gguf").assert_no_warning();
    assert!(
        scratch.read("out.gguf")
            == gguf(&metadata(1), &[as_f16(&weight, &restored(&weight.3, Q4K)), norm])
    );
    // A big-endian file stays so.
    for step in
        ["swap in.gguf big.gguf", "dequantize big.gguf plain.gguf", "swap plain.gguf little.gguf"]
    {
        scratch.succeeds(step);
    }
    assert!(scratch.read("little.gguf") == scratch.read("out.gguf"));
    scratch
        .succeeds("dequantize in.gguf out.safetensors")
        .assert_warned(&["no model for transformers"]);
    scratch.fails("convert in.gguf x.safetensors", 1, "only a GGUF can hold its type q4_k");
}

#[test]
fn only_known_weights_are_converted() {
    let others = ["blk.0.ffn_gate_inp.weight", "blk.0.ssm_conv1d.weight", "blk.0.ffn_up.bias"]
        .map(|name| plain(name, &[2, 3]));
    let with = |file_type, weight| gguf(&metadata(file_type), &[&[weight][..], &others].concat());
    let scratch = Scratch::with("in.gguf", with(0, floats(UP, &[2, 1], &[0.1, 3.0])));
    assert!(
        scratch
            .succeeds("convert in.gguf out.gguf --to f16")
            .stderr
            .contains("left 3 tensors wide")
    );
    assert!(scratch.read("out.gguf") == with(1, as_f16(&plain(UP, &[2, 1]), &[0.1, 3.0])));
    scratch.fails("convert in.gguf x.gguf --to f8e4m3", 2, "f16, bf16 or f32");
    scratch.write("large.gguf", with(0, floats(UP, &[2, 1], &[1e5, 3.0])));
    scratch.fails("convert large.gguf x.gguf --to f16", 1, "overflowed f16");
    scratch.write("in.safetensors", vectors(&[("a", &[1.0])]));
    scratch.fails("convert in.safetensors x.gguf", 2, "convert_hf_to_gguf.py");
}

#[test]
fn inspect_shows_the_architecture_and_the_bits() {
    let scratch = Scratch::with(
        "in.gguf",
        gguf(&metadata(2), &[blocks("a", &[2, 32], Q4_0), blocks("b", &[64], Q8_0)]),
    );
    assert!(
        scratch.succeeds("inspect in.gguf").text().contains("architecture: llama, at 6.50 bits")
    );
    let json = scratch.succeeds("inspect in.gguf --json").json();
    assert_eq!(json["types"]["q4_0"], json!({"tensors": 1, "bytes": 36}));
    let metadata = &json["gguf"]["metadata"];
    assert_eq!([&metadata["nested"], &metadata["rate"]], [&json!([[1, 2], ["x"]]), &json!(0.5)]);
    assert_eq!(metadata["tokens"], json!({"length": 20, "first": vec!["\u{FFFD}"; 16]}));
}

#[test]
fn a_type_that_is_not_read_is_listed_and_copied() {
    let file = gguf(&[], &[("odd".into(), 16, vec![256], vec![7; 66]), blocks("b", &[32], Q8_0)]);
    let scratch = Scratch::with("in.gguf", &file);
    assert!(scratch.succeeds("inspect in.gguf").text().contains("iq2_xxs"));
    assert!(scratch.succeeds("convert in.gguf -").stdout == file);
    scratch.fails(
        "dequantize in.gguf out.gguf",
        1,
        "\"odd\": the values of ggml's type IQ2_XXS are not read",
    );
    scratch.fails("swap in.gguf out.gguf", 1, "iq2_xxs");
    let model = Checkpoint::open(scratch.path("in.gguf")).unwrap();
    assert_eq!(model.tensor("odd").unwrap().to_bytes().unwrap_err().kind(), ReadErrorKind::Refused);
    assert_eq!(model.tensor("b").unwrap().to_vec::<f32>().unwrap().len(), 32);
}

#[test]
fn a_reshaped_tensor_gets_its_true_shape() {
    let shaped = |axes: [i32; 3]| {
        let shape = typed(9, &array(5, 3, axes.map(i32::to_le_bytes).as_flattened()));
        Scratch::with(
            "in.gguf",
            gguf(&[("comfy.gguf.orig_shape.w", shape)], &[blocks("w", &[3, 32], Q8_0)]),
        )
    };
    let scratch = shaped([8, 4, 3]);
    scratch.succeeds("dequantize in.gguf out.gguf");
    scratch.succeeds("convert out.gguf out.safetensors");
    assert_eq!(
        Checkpoint::open(scratch.path("out.safetensors")).unwrap().tensor("w").unwrap().shape(),
        [8, 4, 3]
    );
    shaped([8, 4, 2]).fails("inspect in.gguf", 1, "another number of values");
}

#[test]
fn a_set_is_cut_and_joined() {
    let whole = gguf(&metadata(15), &every_type());
    let scratch = Scratch::with("in.gguf", &whole);
    scratch.succeeds("convert in.gguf set.gguf --max-shard-size 5kB");
    let [_, first, second, third] = &scratch.names()[..] else { panic!("{:?}", scratch.names()) };
    assert_eq!(first, "set-00001-of-00003.gguf");
    assert!(scratch.succeeds(&format!("convert {first} -")).stdout == whole);
    scratch.fails("convert in.gguf set.gguf --max-shard-size 5kB", 1, "already exists");
    scratch.fails(&format!("inspect {second}"), 1, "give the first");
    scratch.write(third, scratch.read(second));
    scratch.fails(&format!("inspect {first}"), 1, "does not give it this place");
    std::fs::remove_file(scratch.path(third)).unwrap();
    scratch.fails(&format!("inspect {first}"), 1, &format!("its part {third} is missing"));
}

#[test]
fn a_damaged_file_is_refused_at_once() {
    let refused = |file: &[u8], cause| {
        Scratch::with("in.gguf", file).fails("dequantize in.gguf out.gguf", 1, cause)
    };
    let whole = gguf(&metadata(15), &[blocks("a", &[16, 32], Q4_0), plain("b", &[16])]);
    (4..whole.len()).step_by(29).for_each(|len| refused(&whole[..len], "truncated"));
    let changed = |at: usize, bytes: &[u8]| {
        let mut file = gguf(&[], &[plain("a", &[8]), plain("b", &[8])]);
        file[at..at + bytes.len()].copy_from_slice(bytes);
        file
    };
    let deep = [typed(9, &array(9, 1, &[]).repeat(9)), array(0, 0, &[])].concat();
    for (file, cause) in [
        (changed(4, &[1]), "version 1"),
        (changed(8, &[255; 8]), "claims more than the file holds"),
        (changed(16, &[255; 8]), "claims more than the file holds"),
        (changed(24, &[255; 8]), "claims more than the file holds"),
        (changed(33, &[9]), "9 axes"),
        (changed(37, &[255; 8]), "overflows"),
        (changed(45, &[99]), "type 99 is unknown"),
        (changed(45, &[2]), "rows of 8 values are not whole blocks"),
        (changed(49, &[4]), "multiple of 32"),
        (changed(49, &[32]), "overlap"),
        (changed(65, b"a"), "\"a\" twice"),
        (gguf(&[("k", number(1)), ("k", number(1))], &[]), "\"k\" twice"),
        (
            gguf(&[("k", typed(9, &array(10, 1 << 61, &[])))], &[]),
            "claims more than the file holds",
        ),
        (gguf(&[("k", deep)], &[]), "levels deep"),
        (gguf(&[("general.alignment", number(48))], &[]), "power of two"),
    ] {
        refused(&file, cause);
    }
}
