//! A container is never read as raw floats, unless `--format raw` says so.

use crate::support::{Scratch, halves, matrices, npy, singles, tensor, vectors, with_header};

fn at(offset: usize, mark: &[u8]) -> Vec<u8> {
    [&vec![0; offset], mark].concat()
}

#[test]
fn a_container_is_refused_by_name_in_a_file_and_in_a_pipe() {
    for (mut content, name) in [
        (vectors(&[("a", &[1.0])]), "safetensors"),
        (with_header("{}      ", &[]), "safetensors"),
        (
            with_header(&format!("{:640}", r#" { "__metadata__": {"numpy": ""}}"#), &[]),
            "safetensors",
        ),
        (npy("'<f4'", "False", "(1,)", &[0; 4]), ".npy"),
        (at(0, b"PK\x03\x04\x2D\0\0\0arr_0.npy"), ".npz"),
        (at(0, b"tjgg\x01\0\0\0"), "GGML"),
        (at(0, b"\x08\x07\x12\x07pytorch"), "ONNX"),
        (at(4, b"TFL3"), "TensorFlow Lite"),
        (at(0, b"\x80\x04\x95\x9A\0\0\0\0\0\0\0\x8C"), "pickle"),
        (at(0, b"\x80\x02cnumpy.core.multiarray\n"), "pickle"),
        (at(0, b"\x89HDF\r\n\x1A\n"), "HDF5"),
        (at(512, b"\x89HDF\r\n\x1A\n"), "HDF5"),
        (at(0, b"MATLAB 5.0 MAT-file"), "MATLAB"),
        (at(0, b"CDF\x01"), "NetCDF"),
        (at(0, b"SIMPLE  =    T"), "FITS"),
        (at(0, b"PAR1"), "Parquet"),
        (at(0, b"ARROW1"), "Arrow"),
        (at(344, b"n+1\0"), "NIfTI"),
        (at(0, b"II*\0"), "TIFF"),
        (at(0, b"RIFF\x24\n\0\0WAVE"), "WAV"),
        (at(257, b"ustar"), "tar"),
        (at(0, b"\x1F\x8B\x08\0\0\0\0\0\0\x03"), "gzip"),
    ] {
        content.resize(content.len().next_multiple_of(4), b' ');
        let scratch = Scratch::with("in", &content);
        for command in [
            "convert IN out --to f16",
            "convert IN out --to f16 --from f32",
            "swap IN out --width 4",
        ] {
            scratch.fails(&command.replace("IN", "in"), 1, name);
            let run = scratch.piped(&command.replace("IN", "-"), &content);
            run.assert_failed(1, name);
            assert!(!run.stderr.contains("--from"), "{}", run.stderr);
        }
        let same = scratch.succeeds("convert in - --from f32 --to f32 --format raw");
        assert_eq!(same.stdout, content);
    }
}

#[test]
fn raw_values_that_come_close_are_read() {
    for start in [
        &[5u64, 0x7B, 9].map(u64::to_le_bytes).concat()[..],
        &[5u64, 0x227B, 9].map(u64::to_le_bytes).concat(),
        b"\0\0\0\0\0\0\0\0{\"abcdefg\":1",
        b"\x80\x02\x80\x3F\0\0\0\0",
        b"\x80\x04\x95\x3F\0\0\0\0\0\0\0\0",
        b"\x1F\x8B\x08\x3F\0\0\0\0\0\0\0\0",
        b"\x08\x07\x12\x3F\0\0\x80\x3F",
        &[0; 2048],
    ] {
        assert_eq!(Scratch::with("in", start).succeeds("swap in - --width 1").stdout, start);
    }
}

#[test]
fn sft_is_safetensors() {
    let scratch = Scratch::with("in/w.SFT", vectors(&[("a", &[1.0])]));
    scratch.succeeds("convert in/w.SFT x.sft --to f16");
    scratch.succeeds("convert in/w.SFT x.safetensors --to f16");
    scratch.succeeds("convert in out --to f16");
    for name in ["x.sft", "x.safetensors", "out/w.SFT"] {
        assert_eq!(tensor(&scratch.read(name), "a"), ("F16".into(), halves(&[0x3C00])));
    }
}

#[test]
fn format_overrides_the_extension() {
    let scratch = Scratch::with("w.bin", vectors(&[("a", &[1.0])]));
    scratch.succeeds("convert w.bin x.bin --to f16 --format safetensors");
    scratch.succeeds("convert w.bin x.safetensors --to f16 --format safetensors");
    assert_eq!(tensor(&scratch.read("x.bin"), "a").1, halves(&[0x3C00]));
    scratch.succeeds("convert w.bin x.npy --to f16 --format safetensors");
    assert!(scratch.read("x.npy").starts_with(b"\x93NUMPY"));
    scratch.fails("convert . out --to f16 --format raw", 2, "folder");

    scratch.write("misnamed.npy", singles(&[1.0]));
    scratch.succeeds("convert misnamed.npy y.npy --from f32 --to f16 --format raw");
    assert_eq!(scratch.read("y.npy"), halves(&[0x3C00]));
}

#[test]
fn a_container_in_a_pipe_gives_the_bytes_of_a_file() {
    let many = [1.5; 100_000];
    for (format, content) in [
        ("npy", npy("'<f4'", "False", "(100000,)", &singles(&many))),
        ("safetensors", vectors(&[("a", &many), ("b", &[2.0])])),
    ] {
        let scratch = Scratch::with("in", &content);
        let want = scratch.succeeds(&format!("convert in - --to f16 --format {format}")).stdout;
        let command = format!("convert - out --to f16 --format {format}");
        scratch.piped(&command, &content[..content.len() - 1]).assert_failed(1, "truncated");
        scratch
            .piped(&command, &[&content[..], &[0; 3]].concat())
            .assert_failed(1, "3 bytes follow");
        assert_eq!(scratch.names(), ["in"]);
        assert_eq!(scratch.piped(&command, &content).status, Some(0));
        assert!(scratch.read("out") == want && want.len() > 200_000);
    }
    let must_move = matrices("a:F16 b:U8 c:F16");
    let run = Scratch::new().piped("convert - out --to f64 --format safetensors", &must_move);
    run.assert_failed(1, "save it to a file first");
}
