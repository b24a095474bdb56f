//! The 8-bit floats, in every format and subcommand.

use serde_json::json;

use crate::support::{Scratch, halves, matrices, model, npy, singles, tensor, vectors};

/// Its name, its name in safetensors, and the bits of 1 and of −2.
const TYPES: [(&str, &str, [u8; 2]); 4] = [
    ("f8e4m3", "F8_E4M3", [0x38, 0xC0]),
    ("f8e5m2", "F8_E5M2", [0x3C, 0xC0]),
    ("f8e4m3fnuz", "F8_E4M3FNUZ", [0x40, 0xC8]),
    ("f8e5m2fnuz", "F8_E5M2FNUZ", [0x40, 0xC4]),
];

#[test]
fn raw_data_and_arrays_go_both_ways() {
    let values = singles(&[1.0, -2.0]);
    for (name, _, bits) in TYPES {
        let there = Scratch::new().piped(&format!("convert - - --from f32 --to {name}"), &values);
        there.assert_no_warning();
        assert_eq!(there.stdout, bits);
        let back = Scratch::new().piped(&format!("convert - - --from {name} --to f32"), &bits);
        back.assert_no_warning();
        assert_eq!(back.stdout, values);

        let scratch = Scratch::with("in.npy", npy("'<f4'", "False", "(2,)", &values));
        scratch.succeeds(&format!("convert in.npy small.npy --to {name}")).assert_no_warning();
        assert_eq!(scratch.read("small.npy"), npy("'<V1'", "False", "(2,)", &bits));
        scratch.write("saved.npy", npy("'|V1'", "False", "(2,)", &bits));
        for input in ["small", "saved"] {
            scratch
                .succeeds(&format!("convert {input}.npy back.npy --from {name} --to f32 --force"));
            assert_eq!(scratch.read("back.npy"), scratch.read("in.npy"));
        }
    }
}

#[test]
fn the_names_that_other_tools_use() {
    for (name, bits) in [("torch.float8_e4m3fn", 0x38), ("F8_E5M2", 0x3C), ("E4M3FNUZ", 0x40)] {
        let run =
            Scratch::new().piped(&format!("convert - - --from f32 --to {name}"), &singles(&[1.0]));
        assert_eq!(run.stdout, [bits]);
    }
    assert_eq!(Scratch::new().run("convert - - --from f32 --to fp8").status, Some(2));
}

#[test]
fn an_array_of_bytes_needs_its_type_unless_it_is_e5m2() {
    let scratch = Scratch::with("void.npy", npy("'<V1'", "False", "(1,)", &[0x3C]));
    for from in ["", " --from bf16"] {
        scratch.fails(&format!("convert void.npy out.npy --to f16{from}"), 1, "--from f8e4m3");
    }
    scratch.write("e5m2.npy", npy("'<f1'", "False", "(1,)", &[0x3C]));
    scratch.fails("convert e5m2.npy out.npy --to f16 --from f8e4m3", 1, "the header says '<f1'");
    scratch.succeeds("convert e5m2.npy out.npy --to f16");
    assert_eq!(scratch.read("out.npy"), npy("'<f2'", "False", "(1,)", &halves(&[0x3C00])));
}

#[test]
fn a_model_is_cast_with_a_warning_and_keeps_its_config() {
    for (name, stored, bits) in TYPES {
        for config in [r#"{"model_type": "x", "dtype": "float32"}"#, r#"{"model_type": "x"}"#] {
            let scratch = Scratch::with("in/model.safetensors", vectors(&[("w", &[1.0, -2.0])]));
            scratch.write("in/config.json", config);
            let run = scratch.succeeds(&format!("convert in out --to {name} --convert-all"));
            run.assert_warned(&[name, "no scales"]);
            assert!(!run.stderr.contains("quantize"), "it would be refused");
            assert_eq!(
                tensor(&scratch.read("out/model.safetensors"), "w"),
                (stored.into(), bits.into())
            );
            assert_eq!(scratch.read("out/config.json"), config.as_bytes());
        }
    }
}

#[test]
fn those_in_a_model_pass_through() {
    for ((_, stored, _), to) in TYPES.into_iter().zip(["f32", "f8e4m3", "bf16", "f8e5m2"]) {
        let before = matrices(&format!("w:{stored}"));
        let scratch = Scratch::with("in.safetensors", &before);
        scratch
            .succeeds(&format!("convert in.safetensors out.safetensors --to {to}"))
            .assert_warned(&["quantised (fp8)"]);
        assert_eq!(tensor(&scratch.read("out.safetensors"), "w"), tensor(&before, "w"));
    }
}

#[test]
fn an_infinity_that_becomes_a_nan_is_told_or_refused() {
    let scratch = Scratch::with(
        "in.safetensors",
        vectors(&[("mask", &[0.0, f32::NEG_INFINITY, f32::INFINITY]), ("w", &[1.0])]),
    );
    let convert = |flags: &str| {
        scratch.run(&format!(
            "convert in.safetensors out.safetensors --force --json --convert-all {flags}"
        ))
    };
    let message = "2 values overflowed f8e4m3 in mask; use --to bf16";

    let refused = convert("--to f8e4m3 --strict");
    assert!(refused.status == Some(1) && refused.stderr.contains(message), "{}", refused.stderr);
    assert_eq!(scratch.names(), ["in.safetensors"]);
    for flags in
        ["--to f8e4m3 --allow-overflow", "--to f8e4m3 --allow-overflow --rounding toward-zero"]
    {
        let run = convert(flags);
        assert!(run.status == Some(0) && run.warnings()[0].starts_with(message), "{}", run.stderr);
        assert_eq!(run.json()["tensors"][0]["infinity_to_nan"], 2);
    }
    for flags in ["--to f8e4m3 --strict --saturate", "--to f8e5m2 --strict"] {
        let run = convert(flags);
        assert_eq!((run.status, run.warnings().len()), (Some(0), 1), "{}", run.stderr);
    }

    let big_endian = f64::NEG_INFINITY.to_be_bytes();
    let run = Scratch::new().piped(
        "convert - - --from f64 --input-endian big --to f8e5m2fnuz --allow-overflow",
        &big_endian,
    );
    assert!(run.stderr.contains("1 infinite became NaN") && run.stdout == [0x80]);
}

#[test]
fn an_allowed_overflow_is_a_nan_which_is_no_zero() {
    let run = Scratch::new().piped(
        "convert - - --from f32 --to f8e4m3fnuz --allow-overflow",
        &singles(&[1e3, 1e3, 1e-9]),
    );
    run.assert_warned(&["2 values overflowed f8e4m3fnuz"]);
    assert_eq!(run.stdout, [0x80, 0x80, 0]);
}

#[test]
fn inspect_and_diff_read_the_values() {
    let scratch =
        Scratch::with("small.safetensors", model(&[("w", "F8_E4M3", &[3], &[0x38, 0xFE, 0x7F])]));
    let row = &scratch.succeeds("inspect small.safetensors --json").json()["tensors"][0];
    assert_eq!(
        [&row["dtype"], &row["max_abs"], &row["nan"]],
        [&json!("f8e4m3"), &json!(448.0), &json!(1)]
    );

    scratch.write("wide.safetensors", vectors(&[("w", &[1.25, -448.0, f32::NAN])]));
    let json = scratch.succeeds("diff wide.safetensors small.safetensors --json").json();
    assert_eq!(json["tensors"][0]["max_abs_error"], 0.25);
}
