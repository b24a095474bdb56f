//! `dequantize` on integers and on bitsandbytes' tables.

use serde_json::{Value, json};

use crate::checkpoints::{ALL, Case, Stored, by_name, file, folder, parse, plain, tensors};
use crate::dequantize::assert_plain;
use crate::packed::Groups::{Natural, Random, Shuffled, Unstated};
use crate::packed::{
    Integers, bitsandbytes, integer_cases, llm_int8, numbers, renamed_cases, state,
};
use crate::support::{Scratch, singles, tensor, with_header};

fn gptq() -> Case {
    Integers::random(4, [16, 64], 32, Shuffled).gptq("gptq")
}

fn awq() -> Case {
    Integers::random(4, [16, 64], 32, Unstated).awq()
}

fn packed() -> Case {
    Integers::random(4, [16, 64], 32, Shuffled).compressed("I32", Some("I32"))
}

fn nf4() -> Case {
    bitsandbytes("nf4", "U8", &[4, 64], true)
}

impl Case {
    fn with(mut self, tensor: Stored) -> Self {
        self = self.without(&tensor.name);
        self.tensors.push(tensor);
        self
    }

    fn without(mut self, name: &str) -> Self {
        self.tensors.retain(|tensor| tensor.name != name);
        self
    }

    /// `path` has slashes between its keys.
    fn set(mut self, path: &str, value: Value) -> Self {
        *path.split('/').fold(&mut self.config, |config, key| &mut config[key]) = value;
        self
    }

    fn folder(&self) -> Scratch {
        folder(&self.config, &self.tensors)
    }

    #[track_caller]
    fn assert_read(&self, scratch: &Scratch) {
        scratch.succeeds("dequantize in out --to f32").assert_no_warning();
        assert!(
            tensors(&scratch.read("out/model.safetensors")) == by_name([self.result("F32")]),
            "{}",
            self.config
        );
    }
}

#[test]
fn every_layout_gives_its_values_and_nothing_else() {
    for case in integer_cases().into_iter().chain(renamed_cases()) {
        let scratch = folder(&case.config, &[case.tensors.clone(), plain()].concat());
        for to in ["BF16", "F16", "F32"] {
            scratch
                .succeeds(&format!("dequantize in {to} --to {}", to.to_lowercase()))
                .assert_no_warning();
            assert_plain(&scratch, &case, to);
        }
        let inspected = scratch.succeeds("inspect in --json").json();
        assert!(
            inspected["layouts"].to_string().contains(&format!("\"{}, ", case.layout)),
            "{inspected}"
        );
        let largest =
            case.result("F32").values().into_iter().fold(0.0, |most, x| x.abs().max(most));
        assert_eq!(
            inspected["tensors"][0]["dequantized"]["max_abs"].as_f64().map(|x| x as f32),
            Some(largest)
        );
        for sides in ["in F32", "F32 in", "in in"] {
            scratch.succeeds(&format!("diff {sides} --tolerance 0")).assert_no_warning();
        }
    }
}

/// Each has several pieces, and the transposed ones several panels of scales and of zero points.
#[test]
fn large_weights_are_right_across_their_pieces() {
    let weight = Integers::random;
    for case in [
        weight(3, [3, 70_001], 7, Unstated).compressed("I32", Some("I32")),
        weight(4, [300, 1001], ALL, Unstated).compressed("I32", None),
        weight(3, [1088, 1024], 1, Unstated).gptq("gptq"),
        weight(4, [136, 1056], 64, Shuffled).gptq("gptq_v2"),
        weight(2, [16, 70_000], 128, Random).gptq("gptq"),
        // These have too many groups for a table of their products.
        weight(4, [3, 9000], 2, Shuffled).compressed("I32", None),
        weight(8, [300, 40], 4, Shuffled).gptq("gptq"),
        weight(4, [200, 1001], 7, Unstated).awq(),
        bitsandbytes("nf4", "U8", &[301, 1001], true),
        llm_int8([3, 70_001]),
    ] {
        let scratch = case.folder();
        case.assert_read(&scratch);
        scratch.succeeds("diff out in --tolerance 0");
        scratch.succeeds("diff in in --tolerance 0");
    }
}

#[test]
fn an_infinite_scale_ruins_only_its_own_shuffled_group() {
    let case = Integers::random(4, [8, 64], 32, Shuffled).gptq("gptq");
    let mut scales = case.tensors.iter().find(|tensor| tensor.name == "m.scales").unwrap().clone();
    scales.bytes[..2].copy_from_slice(&[0x00, 0x7C]);
    let report = case.with(scales).folder().run("dequantize in out --strict --json").json();
    assert_eq!(report["overflowed"].as_u64().unwrap() + report["nan"].as_u64().unwrap(), 32);
}

#[test]
fn transposed_codes_can_have_several_panels() {
    // A panel has 128 of these rows. They are made of 16 short ones, which are quick to pack.
    let (mut case, [rows, columns]) =
        (Integers::random(8, [12, 64], ALL, Unstated).gptq("gptq_v2"), [132, 65_536]);
    let repeated = |tensor: &Stored, [down, across]: [usize; 2]| {
        let rows = tensor.bytes.chunks(tensor.bytes.len() / tensor.shape[0]);
        let bytes = Vec::from_iter(rows.flat_map(|row| row.repeat(across))).repeat(down);
        Stored {
            shape: vec![tensor.shape[0] * down, tensor.shape[1] * across],
            bytes,
            ..tensor.clone()
        }
    };
    let want = repeated(&case.result("F16"), [rows / 12, columns / 64]);
    for (tensor, down) in case.tensors.iter_mut().zip([columns / 64, 1, 1]) {
        *tensor = repeated(tensor, [down, rows / 12]);
    }
    let scratch = Scratch::with("in/quantize_config.json", case.config.to_string());
    scratch.write("in/model.safetensors", file(&case.tensors));
    scratch.succeeds("dequantize in out");
    assert!(tensors(&scratch.read("out/model.safetensors")) == by_name([want]));
}

#[test]
fn diff_compares_two_packings_of_one_weight() {
    let weight = || Integers::random(4, [72, 1056], 32, Unstated);
    let scratch = weight().awq().folder();
    for (name, case) in
        [("gptq", weight().gptq("gptq")), ("packed", weight().compressed("I32", Some("I32")))]
    {
        scratch.write(
            &format!("{name}/config.json"),
            json!({"quantization_config": case.config}).to_string(),
        );
        scratch.write(&format!("{name}/model.safetensors"), file(&case.tensors));
        scratch.succeeds(&format!("diff in {name} --tolerance 0"));
        scratch.succeeds(&format!("diff {name} in --tolerance 0"));
    }
}

#[test]
fn parts_that_disagree_are_refused() {
    let weights = |key: &str| format!("config_groups/group_0/weights/{key}");
    let groups = |name, last| numbers(name, &[[0; 63].as_slice(), &[last]].concat());
    let with_state = |key: &str, value: Value| {
        let mut json: Value = serde_json::from_slice(&nf4().tensors.last().unwrap().bytes).unwrap();
        json[key] = value;
        nf4().with(state("nf4", &json))
    };
    let symmetric = |case: Case, byte| {
        case.set("sym", json!(true)).with(Stored::new("m.qzeros", "I32", &[2, 2], vec![byte; 16]))
    };
    let signed_zeros = Integers::random(4, [1, 8], ALL, Unstated).compressed("I32", Some("I8"));
    for (case, cause) in [
        (gptq().set("bits", json!(8)), "with codes of 8 bits"),
        (gptq().set("bits", json!(5)), "bits: its weights have 5 bits"),
        (gptq().set("group_size", json!(16)), "blocks of 1x16 needs [4, 16]"),
        (gptq().set("group_size", Value::Null), "the size of its groups is missing"),
        (gptq().set("checkpoint_format", json!("marlin")), "format \"marlin\""),
        (gptq().set("checkpoint_format", json!("gptq_p")), "format \"gptq_p\""),
        (gptq().set("format", json!("gptq_v2")), "two formats"),
        (gptq().set("is_marlin_format", json!(true)), "format \"marlin\""),
        (gptq().set("pack_dtype", json!("int16")), "pack_dtype"),
        (gptq().set("rotation", json!("hadamard")), "rotation \"hadamard\""),
        (Case { config: Value::Null, ..gptq() }, "no config says which"),
        (gptq().without("m.g_idx"), "\"m.g_idx\" is missing"),
        (gptq().without("m.qzeros"), "\"m.qzeros\" is missing"),
        (gptq().without("m.scales"), "\"m.scales\", is missing"),
        (gptq().with(groups("m.g_idx", 2)), "names the group 2, but there are 2"),
        (gptq().with(groups("m.g_idx", -1)), "names the group -1"),
        (gptq().with(Stored::parse("m.g_idx:F32:64")), "holds no integers"),
        (gptq().with(Stored::parse("m.qzeros:I32:2x4")), "[2, 4], not [2, 2]"),
        (gptq().with(Stored::parse("n.scales:F16:2x16")), "\"n.scales\""),
        (gptq().with(groups("n.g_idx", 0)), "\"n.g_idx\""),
        (packed().with(numbers("n.weight_shape", &[16, 64])), "\"n.weight_shape\""),
        (symmetric(gptq(), 0x88), "set checkpoint_format to \"gptq_v2\""),
        (symmetric(gptq().set("checkpoint_format", json!("gptq_v2")), 0x77), "to \"gptq\""),
        (
            Integers::random(8, [2, 64], ALL, Unstated)
                .compressed("I32", None)
                .set("config_groups/other", json!({"weights": {"type": "int", "num_bits": 7}})),
            "codes of 7 bits cross words",
        ),
        (awq().set("version", json!("gemv")), "format \"gemv\""),
        (awq().set("backend", json!("llm-awq")), "format \"llm-awq\""),
        (awq().set("pack_method", json!("order")), "pack_method"),
        (awq().set("bits", json!(8)), "8 bits"),
        (awq().with(Stored::parse("mlp.act.scales:F16:16")), "\"mlp.act.scales\""),
        (awq().with(groups("m.g_idx", 0)), "\"m.g_idx\""),
        (packed().set(&weights("symmetric"), json!(true)), "holds zero points"),
        (packed().set(&weights("num_bits"), json!(8)), "with codes of 8 bits"),
        (packed().set(&weights("type"), json!("float")), "its floats have zero points"),
        (packed().set("format", json!("marlin-24")), "format \"marlin-24\""),
        (packed().set("sparsity_config/format", json!("sparse-bitmask")), "sparse-bitmask"),
        (packed().without("m.weight_zero_point"), "\"m.weight_zero_point\" is missing"),
        (packed().without("m.weight_g_idx"), "\"m.weight_g_idx\" is missing"),
        (packed().without("m.weight_shape"), "\"m.weight_shape\" is missing"),
        (packed().with(numbers("m.weight_shape", &[17, 64])), "beside tensor \"m.weight_shape\""),
        (packed().with(numbers("m.weight_shape", &[16, i64::MAX])), "cannot have the shape"),
        (packed().with(numbers("m.weight_shape", &[16, -64])), "holds no shape"),
        (packed().with(numbers("m.weight_shape", &[1; 20_000])), "over the limit"),
        (Integers::random(3, [2, 75], ALL, Unstated).compressed("I32", None), "cross words"),
        (
            signed_zeros.with(Stored::new("m.weight_zero_point", "I8", &[1, 1], vec![8])),
            "does not fit in 4 bits",
        ),
        (with_state("shape", json!([4, 65])), "does not fit the size of the codes"),
        (with_state("shape", json!([u64::MAX, 2])), "does not fit the size of the codes"),
        (with_state("blocksize", json!(32)), "[4], not [8]"),
        (with_state("blocksize", json!(0)), "cannot be read"),
        (with_state("blocksize", json!(65)), "odd block size"),
        (with_state("quant_type", json!("fp4")), "another table"),
        (with_state("nested_offset", Value::Null), "lacks nested_blocksize or nested_offset"),
        (with_state("swizzled", json!(true)), "unknown field"),
        (with_state("dtype", json!("x".repeat(64_000))), "over the limit"),
        (nf4().without("m.weight.quant_map"), "\"m.weight.quant_map\" is missing"),
        (nf4().without("m.weight.nested_absmax"), "\"m.weight.nested_absmax\" is missing"),
        (nf4().set("load_in_8bit", json!(true)), "no weights to 4 bits"),
        (llm_int8([2, 4]).with(Stored::new("m.weight_format", "U8", &[], vec![2])), "in tiles"),
    ] {
        let scratch = case.folder();
        scratch.fails("dequantize in out", 1, cause);
        assert_eq!(scratch.names(), ["in"]);
    }
}

#[test]
fn a_weight_whose_axes_are_not_known_is_refused() {
    for case in [gptq(), awq(), nf4(), llm_int8([2, 4])] {
        let scratch = case.folder();
        let config = json!({"decoder": {"model_type": "gpt2"}, "quantization_config": case.config});
        scratch.write("in/config.json", config.to_string());
        scratch.fails("dequantize in out", 1, "\"gpt2\" has Conv1D layers");
    }
    for mut case in [gptq(), nf4()] {
        case.tensors.iter_mut().for_each(|it| it.name = it.name.replace("m.", "h.c_proj."));
        let scratch = case.folder();
        scratch.succeeds("dequantize in linear");
        scratch.write("in/config.json", json!({"quantization_config": case.config}).to_string());
        scratch.fails("dequantize in out", 1, "may be a Conv1D layer");
    }
    let mut case = gptq();
    case.tensors
        .iter_mut()
        .for_each(|tensor| tensor.name = tensor.name.replace("m.", "embed_tokens."));
    case.folder().fails("dequantize in out", 1, "seems to be an embedding");
}

#[test]
fn rows_that_are_unpacked_have_a_limit() {
    let entry =
        |dtype, shape: [u64; 2]| json!({"dtype": dtype, "shape": shape, "data_offsets": [0, 0]});
    for (columns, status) in [(1 << 19, 0), (1 << 20, 1), (u64::MAX, 1)] {
        let header = json!({"m.qweight": entry("I32", [columns, 0]), "m.qzeros": entry("I32", [1, 0]),
            "m.scales": entry("F16", [1, 0])});
        let scratch = awq().set("group_size", json!(-1)).folder();
        scratch.write("in/model.safetensors", with_header(&header.to_string(), &[]));
        let run = scratch.run("dequantize in out");
        assert_eq!(
            (run.status, run.stderr.contains("over the limit of 524288")),
            (Some(status), status == 1),
            "{}",
            run.stderr
        );
    }
}

#[test]
fn settings_are_read_as_their_tools_read_them() {
    let dynamic = json!({"-:head": {}, "-:gate": false, "+:m": {"bits": 8, "group_size": 16}});
    let wide = Integers::random(8, [16, 64], 16, Unstated).gptq("gptq");
    let old_awq = json!({"quant_method": "awq", "w_bit": 4, "q_group_size": 32});
    let unused = Integers::random(4, [2, 64], 32, Natural).compressed("I32", None);
    for case in [
        Case { config: gptq().config, ..wide }
            .set("desc_act", json!(false))
            .set("dynamic", dynamic),
        gptq().set("desc_act", json!(false)).set("checkpoint_format", Value::Null),
        Case { config: old_awq, ..awq() },
        unused.clone().with(numbers("m.weight_g_idx", &[-1; 64])),
        unused.with(Stored::new("m.weight_zero_point", "I8", &[2, 2], vec![0; 4])),
        packed().set("config_groups/group_0/weights/type", json!("INT")),
        packed().with(Stored::parse("attn.k_zero_point:I8:1")),
        llm_int8([2, 4]).with(Stored::new("n.weight_format", "U8", &[], vec![0])),
        packed()
            .with(Stored::parse("m.input_scale:F32:1"))
            .with(Stored::parse("m.input_zero_point:I8:1")),
        nf4().set("quant_method", Value::Null),
        Case { config: Value::Null, ..nf4() },
        Case { config: Value::Null, ..llm_int8([2, 4]).without("m.weight_format") },
    ] {
        case.assert_read(&case.folder());
    }
}

#[test]
fn an_unknown_key_of_one_module_is_refused() {
    let case = gptq().set("dynamic", json!({"+:m": {"checkpoint_format": "gptq_v2"}}));
    case.folder().fails("dequantize in out", 1, "+:m.checkpoint_format");
}

#[test]
fn a_lone_packed_file_needs_its_block() {
    let case = Integers::random(4, [16, 64], 32, Unstated).compressed("I32", None);
    let scratch = Scratch::with("in.sft", file(&case.tensors));
    scratch.fails("dequantize in.sft -", 1, "--block");
    let run = scratch.succeeds("dequantize in.sft - --block 1x32 --assume-layout --to bf16");
    run.assert_warned(&["symmetric", "m.weight"]);
    assert_eq!(tensors(&run.stdout), by_name([case.result("BF16")]));
    scratch
        .piped("dequantize - - --block 1x32 --assume-layout", &file(&case.tensors))
        .assert_failed(1, "save it to a file first");
}

#[test]
fn no_trace_of_the_quantisation_stays() {
    for (case, sidecar, record) in [
        (gptq(), Some("quantize_config.json"), "quant_log.csv"),
        (awq(), Some("quant_config.json"), "quant_log.csv"),
        (packed(), None, "recipe.yaml"),
        (nf4(), None, "quantization_config.json"),
    ] {
        let scratch =
            folder(if sidecar.is_some() { &Value::Null } else { &case.config }, &case.tensors);
        if let Some(sidecar) = sidecar {
            scratch.write(
                &format!("in/{sidecar}"),
                case.clone().set("quant_method", Value::Null).config.to_string(),
            );
        }
        scratch.write(&format!("in/{record}"), "how it was made");
        case.assert_read(&scratch);
        assert_eq!(scratch.files_in("out").len(), 2, "{record}");
        scratch.succeeds(&format!("dequantize in kept --keep-file {record}"));
        assert_eq!(scratch.read(&format!("kept/{record}")), b"how it was made");
    }

    let scratch = gptq().folder();
    let stored = file(&gptq().tensors);
    let (header, data) =
        stored[8..].split_at(u64::from_le_bytes(stored[..8].try_into().unwrap()) as usize);
    let mut header: Value = serde_json::from_slice(header).unwrap();
    header["__metadata__"] = json!({"format": "pt", "gptq_bits": "4", "auto_gptq_version": "0.7"});
    scratch.write("in/model.safetensors", with_header(&header.to_string(), data));
    scratch.succeeds("dequantize in out");
    assert!(!String::from_utf8_lossy(&scratch.read("out/model.safetensors")).contains("gptq"));
    scratch.write(
        "in/quantize_config.json",
        gptq().set("checkpoint_format", json!("gptq_v2")).config.to_string(),
    );
    scratch.fails("dequantize in other", 1, "two versions of one");
}

#[test]
fn a_file_with_the_name_of_gptqs_config_is_any_file_beside_other_weights() {
    let scratch = folder(&Value::Null, &parse("m.weight:F8_E4M3:2x2 m.weight_scale:F32:"));
    scratch.write("in/quant_config.json", "notes");
    scratch.succeeds("dequantize in out").assert_no_warning();
    assert_eq!(scratch.read("out/quant_config.json"), b"notes");
}

#[test]
fn a_zero_point_of_all_ones_carries_into_the_next_and_is_doubted() {
    for (bits, zeros) in [(4, [0.0, 2.0, 1.0]), (3, [0.0, 1.0, 1.0])] {
        let mut stored = vec![0; 4 * bits];
        stored[0] = (1 << bits) - 1;
        let case = Integers::random(bits, [32, 32], ALL, Unstated)
            .gptq("gptq")
            .with(Stored::random("m.qweight", "I32", &[bits, 32]))
            .with(Stored::floats("m.scales", "F16", &[1, 32], &[-1.0; 32]))
            .with(Stored::new("m.qzeros", "I32", &[1, bits], stored));
        let scratch = case.folder();
        for command in ["dequantize in out", "inspect in", "diff in out"] {
            scratch
                .succeeds(&format!("{command} --assume-layout"))
                .assert_warned(&["all ones", "m.qweight"]);
        }
        let values = tensors(&scratch.read("out/model.safetensors"))["m.weight"].values();
        assert_eq!([values[0], values[32], values[64]], zeros);
    }
}

#[test]
fn losses_are_counted_once() {
    let mut padded = bitsandbytes("nf4", "U8", &[1, 3], false);
    padded.tensors[0].bytes = vec![0x01, 0x10];
    let table = [[1e5, 1e-9], [0.0; 2]].concat().repeat(4);
    let padded = padded
        .with(Stored::floats("m.weight.quant_map", "F32", &[16], &table))
        .with(Stored::floats("m.weight.absmax", "F32", &[1], &[1.0]));
    let int8 = llm_int8([3, 1])
        .with(Stored::new("m.weight", "I8", &[3, 1], vec![127; 3]))
        .with(Stored::floats("m.SCB", "F32", &[3], &[1e38, 1e5, f32::NAN]));
    for (case, counts) in [(padded, [3, 0, 1, 2]), (int8, [3, 1, 2, 0])] {
        let json =
            case.folder().succeeds("dequantize in out --to f16 --json --allow-overflow").json();
        assert_eq!(
            ["values", "nan", "overflowed", "underflowed"]
                .map(|key| json["tensors"][0][key].clone()),
            counts
        );
    }
}

#[test]
fn a_vector_named_like_a_cache_scale_stays_where_only_weights_are_quantised() {
    for case in [bitsandbytes("nf4", "U8", &[4, 64], false), llm_int8([4, 8])] {
        let mut tensors = case.tensors.clone();
        tensors.iter_mut().for_each(|tensor| tensor.name.insert_str(0, "attn."));
        tensors.push(Stored::floats("attn.q_scale", "F32", &[2], &[1.0, 2.0]));
        let scratch = folder(&case.config, &tensors);
        scratch.succeeds("dequantize in out").assert_no_warning();
        let kept = tensor(&scratch.read("out/model.safetensors"), "attn.q_scale");
        assert_eq!(kept.1, singles(&[1.0, 2.0]));
    }
}

#[test]
fn a_damaged_group_index_is_refused() {
    let groups = |case: &Case| {
        Vec::from_iter(
            case.tensors.last().unwrap().bytes.chunks(4).map(|bytes| i64::from(bytes[0])),
        )
    };
    let mut holed = groups(&packed());
    holed[5] = -1;
    for (case, cause) in [
        (gptq().with(numbers("m.g_idx", &groups(&gptq())[..60])), "is short"),
        (gptq().with(numbers("m.g_idx", &[0; 64])), "all 64 columns in one group"),
        (packed().with(numbers("m.weight_g_idx", &[0; 64])), "all 64 columns in one group"),
        (packed().with(numbers("m.weight_g_idx", &holed)), "names the group -1"),
    ] {
        case.folder().fails("dequantize in out", 1, cause);
    }
}

#[test]
fn the_zero_points_of_symmetric_gptq_are_the_middle_or_absent_but_never_0() {
    let with_zeros = |shape: &[usize], bytes| {
        gptq()
            .set("sym", json!(true))
            .set("meta", json!({"quantizer": "gptqmodel"}))
            .with(Stored::new("m.qzeros", "I32", shape, bytes))
    };
    let read = |case: Case| {
        let scratch = case.folder();
        scratch.succeeds("dequantize in out").assert_no_warning();
        scratch.read("out/model.safetensors")
    };
    assert_eq!(read(with_zeros(&[2, 0], vec![])), read(with_zeros(&[2, 2], vec![0x77; 16])));
    for last in [0x07, 0xF7] {
        let bytes = [vec![0x77; 15], vec![last]].concat();
        with_zeros(&[2, 2], bytes).folder().fails("dequantize in out", 1, "zero points of 0");
    }
    with_zeros(&[2, 0], vec![]).set("sym", json!(false)).folder().fails(
        "dequantize in out",
        1,
        "m.qzeros",
    );
}

#[test]
fn auto_round_has_the_packing_of_gptq_or_of_awq() {
    let weight = || Integers::random(4, [16, 64], 32, Unstated);
    let config = json!({"quant_method": "auto-round", "bits": 4, "group_size": 32, "sym": false, "data_type": "int",
        "autoround_version": "0.16.1", "iters": 0, "block_name_to_quantize": "model.layers",
        "extra_config": {"gate": {"bits": 16, "data_type": "fp"}, "lm_head": {"bits": 8, "act_bits": 16}}});
    for (case, packing) in
        [(weight().gptq("gptq"), "auto_round:auto_gptq"), (weight().gptq("gptq_v2"), "auto_round")]
    {
        let case = Case { config: config.clone(), ..case }.set("packing_format", json!(packing));
        case.assert_read(&case.folder());
    }
    let case = Case { config, ..awq() }
        .set("extra_config", json!({}))
        .set("packing_format", json!("auto_round:auto_awq"));
    case.assert_read(&case.folder());
    case.clone().set("data_type", json!("mx_fp")).folder().fails(
        "dequantize in out",
        1,
        "no integers",
    );
    case.set("packing_format", json!("auto_round:llm_compressor")).folder().fails(
        "dequantize in out",
        1,
        "packing",
    );
    let exported = gptq()
        .set("provider", json!("auto-round"))
        .set("iters", json!(200))
        .set("data_type", json!("int"));
    exported.assert_read(&exported.folder());
}
