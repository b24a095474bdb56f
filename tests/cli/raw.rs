use crate::support::{Run, Scratch, halves, singles};

#[test]
fn each_option_reaches_the_conversion() {
    let scratch =
        Scratch::with("in", singles(&[1.0001, -1.0001, 1e9, f32::from_bits(0xFF81_0000)]));
    for (flags, want) in [
        ("--to f16", [0x3C00, 0xBC00, 0x7C00, 0xFE08]),
        ("--to f16 --saturate --nan canonical", [0x3C00, 0xBC00, 0x7BFF, 0x7E00]),
        ("--to f16 --rounding toward-zero --nan eigen", [0x3C00, 0xBC00, 0x7BFF, 0xFE00]),
        ("--to f16 --rounding toward-positive --nan cuda", [0x3C01, 0xBC00, 0x7C00, 0x7FFF]),
        ("--to bf16 --rounding toward-negative --nan paddle", [0x3F80, 0xBF81, 0x4E6E, 0x7FFF]),
        ("--to bf16 --nan onnx-runtime --output-endian big", [0x803F, 0x80BF, 0x6E4E, 0xC17F]),
    ] {
        assert_eq!(
            scratch.succeeds(&format!("convert in - --from f32 --allow-overflow {flags}")).stdout,
            halves(&want),
            "{flags}"
        );
    }
}

fn through_pipes(arguments: &str, input: Vec<u8>) -> Run {
    Scratch::new().piped(arguments, &input)
}

#[test]
fn pipes_may_deliver_any_pieces() {
    let run = through_pipes(
        "convert - - --from f32 --input-endian big --to bf16",
        1.5f32.to_be_bytes().repeat(200_001),
    );
    assert!(
        run.status == Some(0) && run.stdout == halves(&vec![0x3FC0; 200_001]),
        "{}",
        run.stderr
    );
    let run = through_pipes("swap - - --width 3", [1, 2, 3].repeat(200_001));
    assert!(run.status == Some(0) && run.stdout == [3, 2, 1].repeat(200_001), "{}", run.stderr);
    let run = through_pipes("swap - - --width 3", Vec::new());
    assert!(run.status == Some(0) && run.stdout.is_empty(), "{}", run.stderr);
}

#[test]
fn an_element_may_be_wider_than_a_block() {
    let bytes: Vec<u8> = (0..300_007).map(|i| (i % 251) as u8).collect();
    let run = Scratch::with("in", &bytes).succeeds("swap in - --width 300007");
    assert!(run.stdout.iter().eq(bytes.iter().rev()));
}

#[test]
fn a_partial_value_is_refused() {
    let scratch = Scratch::with("in", [0; 7]);
    scratch.fails(
        "convert in out --from f32 --to f16",
        1,
        "7 bytes are not a whole number of 4-byte",
    );
    scratch.fails("swap in out --width 4000000000", 1, "7 bytes are not a whole number");
    scratch.piped("swap - out --width 2", &[0; 7]).assert_failed(1, "standard input: 7 bytes");
    assert_eq!(scratch.names(), ["in"]);
}

#[test]
fn wrong_usage_has_status_2() {
    let scratch = Scratch::with("in", [0; 8]);
    scratch.fails("convert in out --to f16", 2, "needs --from");
    scratch.fails("swap in out", 2, "needs --width");
    scratch.fails("convert in - --from f32 --to f16 --strict", 2, "--strict");
    scratch.fails("convert in - --from f32 --to f16 --json", 2, "--json");
    for arguments in [
        "convert in out",
        "convert in out --to f8",
        "swap in out --width 0",
        "convert in out --to f16 --keep [",
        "convert in out --to f16 --backend mmx",
    ] {
        assert_eq!(scratch.run(arguments).status, Some(2), "{arguments}");
    }
    scratch.fails("convert absent out --from f32 --to f16", 1, "absent: cannot open");
}
