//! `--part K/N`.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::{Value, json};

use crate::checkpoints::{file, folder, parse};

fn files(root: &Path) -> BTreeMap<String, Vec<u8>> {
    let entries = std::fs::read_dir(root).unwrap().map(Result::unwrap);
    let each = entries.flat_map(|entry| {
        let name = entry.file_name().into_string().unwrap();
        match std::fs::read(entry.path()) {
            Ok(bytes) => vec![(name, bytes)],
            Err(_) => files(&entry.path())
                .into_iter()
                .map(|(inner, bytes)| (format!("{name}/{inner}"), bytes))
                .collect(),
        }
    });
    each.collect()
}

#[test]
fn the_parts_are_balanced_and_make_up_the_whole() {
    let scratch = folder(&Value::Null, &parse("a:F32:1"));
    let mut weight_map = json!({});
    for (shard, rows) in [10, 60, 10, 20, 30, 50].into_iter().enumerate() {
        let (name, path) = (format!("{shard}.w1.weight"), format!("{shard}.safetensors"));
        scratch.write(&format!("in/{path}"), file(&parse(&format!("{name}:F32:{rows}x1024"))));
        weight_map[name] = path.into();
    }
    scratch.write(
        "in/model.safetensors.index.json",
        json!({"metadata": {"total_size": 0}, "weight_map": weight_map}).to_string(),
    );
    scratch.write("in/docs/README.md", "text");
    for (command, input, options) in [
        ("convert", "in", "--to f16"),
        ("quantize", "in", "--scheme mxfp4"),
        ("dequantize", "quantize", "-q"),
    ] {
        scratch.succeeds(&format!("{command} {input} {command} {options}"));
        let whole = files(&scratch.path(command));
        for count in [1, 3, 12] {
            let (mut joined, mut sizes) = (Vec::new(), Vec::new());
            for part in 1..=count {
                let out = format!("{command}-{part}-{count}");
                let run = scratch.succeeds(&format!(
                    "{command} {input} {out} {options} --part {part}/{count} --json"
                ));
                let files = files(&scratch.path(&out));
                sizes.push(files.values().map(Vec::len).sum::<usize>());
                assert_eq!(run.json()["output_bytes"], sizes[part - 1]);
                joined.extend(files);
            }
            joined.sort();
            assert!(joined == Vec::from_iter(whole.clone()), "{command} in {count}");
            sizes.sort();
            assert!(count != 3 || sizes[2] * 10 < sizes[0] * 11, "{sizes:?}");
        }
    }
    scratch.succeeds(&format!("convert in none --to f16 --part {0}/{0}", usize::MAX));
    scratch.fails(
        "convert in/0.safetensors out.safetensors --to f16 --part 1/2",
        2,
        "IN is not one",
    );
    for part in ["0/2", "3/2", "1", "1/0", "a/b"] {
        let run = scratch.run(&format!("convert in out --to f16 --part {part}"));
        assert!(run.status == Some(2) && run.stderr.contains("K from 1 to N"), "{}", run.stderr);
    }
}

#[test]
fn no_part_and_no_draft_counts_as_input() {
    let scratch = folder(&Value::Null, &parse("a:F32:100"));
    scratch.write("in/other.safetensors", file(&parse("b:F32:100")));
    scratch.succeeds("convert in whole --to f16");
    for out in ["in/part-1", "./in/../in/part-1/"] {
        scratch.fails(&format!("convert in {out} --to f16 --part 1/2"), 2, "OUT lies inside IN");
    }
    scratch.write("in/.lanecast-a1B2c3.tmp/model.safetensors", "half of it");
    scratch.write("in/.lanecast-d4E5f6.tmp", "half of it");
    let mut joined = BTreeMap::new();
    for part in 1..=2 {
        scratch.succeeds(&format!(
            "convert in in/part-{part} --to f16 --part {part}/2 --exclude part-*"
        ));
        joined.extend(files(&scratch.path(&format!("in/part-{part}"))));
    }
    assert!(joined == files(&scratch.path("whole")));
}
