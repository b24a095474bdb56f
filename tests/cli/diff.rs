use serde_json::{Value, json};

use crate::support::{Scratch, halves, matrices, model, npy, singles, vectors};

/// The largest and the relative error between two vectors of the given types.
fn errors(count: u64, a: (&str, &[u8]), b: (&str, &[u8])) -> [Value; 2] {
    let scratch = Scratch::with("a.sft", model(&[("t", a.0, &[count], a.1)]));
    scratch.write("b.sft", model(&[("t", b.0, &[count], b.1)]));
    let mut row = scratch.succeeds("diff a.sft b.sft --json").json()["tensors"][0].take();
    let exact = row["max_abs_error"] == 0.0;
    assert_eq!(scratch.run("diff a.sft b.sft --tolerance 0").status, Some((!exact).into()));
    [row["max_abs_error"].take(), row["relative_rms_error"].take()]
}

fn doubles(values: &[f64]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_le_bytes()).collect()
}

#[test]
fn errors_are_measured_against_a_across_types_and_magnitudes() {
    let (a, b) = (singles(&[3.0, -4.0]), halves(&[0x4080, 0xC080]));
    assert_eq!(errors(2, ("F32", &a), ("BF16", &b)), [1.0, 0.2]);
    assert_eq!(errors(2, ("F32", &a), ("I8", &[4, 0xFC])), [1.0, 0.2]);
    assert_eq!(errors(2, ("U16", &[3, 0, 4, 0]), ("I32", &[3, 0, 0, 0, 3, 0, 0, 0])), [1.0, 0.2]);
    for scale in [2f64.powi(-900), 2f64.powi(900)] {
        let (a, b) = (doubles(&[3.0 * scale, 4.0 * scale]), doubles(&[4.0 * scale, 4.0 * scale]));
        let [max, relative] =
            errors(2, ("F64", &a), ("F64", &b)).map(|error| error.as_f64().unwrap());
        assert!((max / scale - 1.0).abs() < 1e-15 && relative == 0.2, "{max} {relative}");
    }
    let [a, b] = [u64::MAX, u64::MAX - 1].map(u64::to_le_bytes);
    assert_eq!(errors(1, ("U64", &a), ("U64", &b))[0], 1.0);
}

#[test]
fn errors_add_up_over_blocks() {
    let a = Vec::from_iter((0..200_001).map(|i| f64::from(i % 1000) * f64::from(i / 50_000 % 3)));
    let b = Vec::from_iter(a.iter().enumerate().map(|(i, a)| (a + (i / 70_000) as f64) as f32));
    let squares =
        |values: &mut dyn Iterator<Item = f64>| values.map(|value| value * value).sum::<f64>();
    let want = squares(&mut a.iter().zip(&b).map(|(a, &b)| a - f64::from(b)))
        / squares(&mut a.iter().copied());
    let [max, relative] = errors(200_001, ("F64", &doubles(&a)), ("F32", &singles(&b)));
    assert!(max == 2.0 && (relative.as_f64().unwrap() / want.sqrt() - 1.0).abs() < 1e-12);
}

#[test]
fn equal_infinities_and_paired_nans_agree_and_nothing_else_does() {
    const INF: f32 = f32::INFINITY;
    const NAN: f32 = f32::NAN;
    let between =
        |a: &[f32], b: &[f32]| errors(a.len() as u64, ("F32", &singles(a)), ("F32", &singles(b)));
    assert_eq!(between(&[INF, -INF, NAN, 0.0], &[INF, -INF, -NAN, -0.0]), [0.0, 0.0]);
    assert_eq!(between(&[INF, NAN, 3.0, 4.0], &[INF, NAN, 3.0, 5.0]), [1.0, 0.2]);
    assert_eq!(between(&[], &[]), [0.0, 0.0]);
    assert_eq!(between(&[0.0], &[1.0]), [json!(1.0), json!(null)]);
    for (a, b) in [(INF, -INF), (1.0, INF), (INF, 1.0), (NAN, 1.0), (1.0, NAN), (NAN, INF)] {
        assert_eq!(between(&[1.0, a], &[1.0, b]), [Value::Null, Value::Null], "{a} {b}");
    }
}

#[test]
fn types_that_are_not_read_are_compared_by_their_bytes() {
    assert_eq!(errors(1, ("C64", &[1; 8]), ("C64", &[1; 8])), [0.0, 0.0]);
    assert_eq!(errors(1, ("C64", &[1; 8]), ("C64", &[2; 8])), [Value::Null, Value::Null]);
    assert_eq!(errors(1, ("C64", &[1; 8]), ("F64", &[1; 8])), [Value::Null, Value::Null]);
}

/// Scripts rely on these keys. New ones may be added; none of these may change.
#[test]
fn names_and_shapes_must_agree_however_each_side_is_sharded() {
    let scratch = Scratch::with(
        "a.sft",
        vectors(&[("same", &[1.0]), ("off", &[2.0]), ("gone", &[]), ("grown", &[])]),
    );
    scratch.write("b/1.safetensors", vectors(&[("new", &[]), ("off", &[3.0])]));
    scratch.write("b/2.safetensors", vectors(&[("grown", &[1.0]), ("same", &[1.0])]));
    let run = scratch.run("diff a.sft b --json");
    run.assert_failed(1, "1 only in A, 1 only in B, 1 in another shape");
    let row = |name, file, max, relative| {
        json!({
            "name": name, "file_in_a": "a.sft", "file_in_b": file, "max_abs_error": max, "relative_rms_error": relative,
        })
    };
    let want = json!({
        "only_in_a": ["gone"], "only_in_b": ["new"], "warnings": [],
        "other_shape": [{"name": "grown", "shape_in_a": [0], "shape_in_b": [1]}],
        "tensors": [row("off", "b/1.safetensors", 1.0, 0.5), row("same", "b/2.safetensors", 0.0, 0.0)],
    });
    assert_eq!(run.json(), want);
    let want = "\
2 tensors compared, 1 with other values
  relative RMS  max abs  worst tensors
      5.000e-1    1.000  off
only in A: gone
only in B: b/1.safetensors: new
another shape: grown: [0] in A, [1] in B
";
    assert_eq!(scratch.run("diff a.sft b").text(), want);
}

#[test]
fn the_tolerance_is_the_most_that_passes() {
    let scratch = Scratch::with("a.sft", vectors(&[("t", &[2.0])]));
    scratch.write("b.sft", vectors(&[("t", &[3.0])]));
    assert_eq!(scratch.succeeds("diff a.sft b.sft --tolerance 0.5 --quiet").stdout, b"");
    scratch.fails("diff a.sft b.sft --tolerance 0.49", 1, "exceeds 0.49 in 1 tensor");
    for bad in ["=-1", "=NaN", "=x"] {
        assert_eq!(scratch.run(&format!("diff a.sft b.sft --tolerance{bad}")).status, Some(2));
    }
}

#[test]
fn a_name_that_stands_twice_goes_by_its_subfolder_and_its_file() {
    let scratch = Scratch::new();
    for (a, b, value) in [
        ("unet/model.safetensors", "unet/other.safetensors", 1.0),
        ("vae/model.safetensors", "vae/model-00001-of-00002.safetensors", 2.0),
        ("vae/model.ema.safetensors", "vae/model.ema-00002-of-00002.safetensors", 3.0),
        ("vae/old.safetensors", "vae/old.safetensors", 4.0),
    ] {
        scratch.write(&format!("a/{a}"), vectors(&[("w", &[value])]));
        scratch.write(&format!("b/{b}"), vectors(&[("w", &[value])]));
    }
    assert_eq!(
        scratch.succeeds("diff a b --tolerance 0").text(),
        "4 tensors compared, 0 with other values\n"
    );
    scratch.write("a/extra.safetensors", matrices("x:F32"));
    assert!(!scratch.succeeds("diff a b --exclude extra*").stderr.contains("matches no file"));
}

#[test]
fn it_takes_whatever_convert_takes() {
    let values = singles(&[1.0, 2.0, 3.0, 4.0]);
    let scratch = Scratch::with("a.npy", npy("'<f4'", "False", "(2, 2)", &values));
    scratch.write("raw", &values);
    scratch.succeeds("convert a.npy b.npy --to bf16");
    scratch.succeeds("convert raw big --from f32 --to f16 --output-endian big");
    for arguments in [
        "a.npy b.npy --from bf16",
        "raw a.npy --from f32",
        "raw big --from f32,f16 --input-endian little,big",
    ] {
        scratch.succeeds(&format!("diff {arguments} --tolerance 0"));
    }
    assert_eq!(scratch.piped("diff a.npy - --from f32 --tolerance 0", &values).status, Some(0));
    scratch.piped("diff a.npy - --from f32", &values[..12]).assert_failed(1, "1 in another shape");
    scratch.fails("diff a.npy b.npy", 1, "--from bf16");
    scratch.fails("diff - - --from f32", 2, "standard input");
    scratch.write("fortran.npy", npy("'<f4'", "True", "(2, 2)", &values));
    scratch.fails("diff a.npy fortran.npy", 1, "fortran.npy is in Fortran order");
}

#[test]
fn a_tolerance_of_zero_sees_every_difference() {
    let double = |value: f64| ("F64", value.to_le_bytes());
    for (a, b, error) in [
        (("I64", ((1i64 << 53) + 1).to_le_bytes()), double(2f64.powi(53)), 1.0),
        (("I64", (-(1i64 << 53) - 2).to_le_bytes()), double(-2f64.powi(53) - 2.0), 0.0),
        (("U64", u64::MAX.to_le_bytes()), double(2f64.powi(64)), 1.0),
        (double(0.0), double(1e-300), 1e-300),
    ] {
        let scratch = Scratch::new();
        for (name, (dtype, bytes)) in [("a.sft", a), ("b.sft", b)] {
            // Beside a huge value, a tiny error is less than the least relative one.
            let first = if a.0 == "F64" { 1e300f64.to_le_bytes() } else { [0; 8] };
            scratch.write(name, model(&[("x", dtype, &[2], &[first, bytes].concat())]));
        }
        for sides in ["a.sft b.sft", "b.sft a.sft"] {
            let run = scratch.run(&format!("diff {sides} --tolerance 0 --json"));
            assert_eq!(run.json()["tensors"][0]["max_abs_error"], error);
            assert_eq!(run.status, Some((error > 0.0).into()));
        }
    }
}
