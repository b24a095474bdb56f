//! Large headers and long command lines work under a cap on memory.

use crate::support::{Scratch, tensor, vectors, with_header};

const CAPPED: &str = "ulimit -v 262144; set -f; $0 convert in.sft out.sft --to f16 --quiet";

#[test]
fn thousands_of_globs() {
    let names = Vec::from_iter((0..2000).map(|i| format!("layers.{i}.weight")));
    let tensors = Vec::from_iter(names.iter().map(|name| (&**name, &[1.0][..])));
    let scratch = Scratch::with("in.sft", vectors(&tensors));
    let globs: String = (0..3000).map(|i| format!(" --keep *.{}.*", 2 * i)).collect();
    let run = scratch.shell(&format!("{CAPPED}{globs}"));
    assert_eq!((run.status, run.warnings().len()), (Some(0), 2000));
    let out = scratch.read("out.sft");
    assert_eq!([1998, 1999].map(|i| tensor(&out, &names[i]).0), ["F32", "F16"]);
}

#[test]
fn a_huge_unknown_field() {
    let header = |field: &str| {
        format!(r#"{{"a":{{"dtype":"U8","shape":[0],"data_offsets":[0,0],"x":[{field}1]}}}}"#)
    };
    let scratch = Scratch::with("in.sft", with_header(&header(&"0, ".repeat(4_000_000)), &[]));
    assert_eq!(scratch.shell(CAPPED).status, Some(0));
    assert!(
        scratch.read("out.sft")[8..].trim_ascii_end() == header(&"0,".repeat(4_000_000)).as_bytes()
    );
}
