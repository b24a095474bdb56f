//! Each error has its kind, and names its file and its tensor.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::ops::Bound;
use std::path::Path;
use std::time::{Duration, SystemTime};

use lanecast::checkpoint::ReadErrorKind::{
    BadArgument, Changed, Damaged, Io, NoSuchTensor, WrongType,
};
use lanecast::checkpoint::{Checkpoint, ReadError, ReadErrorKind};
use lanecast::{Dtype, Endian, Format};
use serde_json::Value;

use crate::checkpoints::{cases, file, folder, fp8, parse};
use crate::support::Scratch;

#[track_caller]
fn assert_fails<T: std::fmt::Debug>(
    result: Result<T, ReadError>,
    kind: ReadErrorKind,
    cause: &str,
) -> ReadError {
    let error = result.unwrap_err();
    assert!(error.kind() == kind && error.to_string().contains(cause), "{error:?}");
    error
}

#[test]
fn what_cannot_be_opened() {
    let scratch = Scratch::with("empty/notes.txt", "");
    let error = assert_fails(Checkpoint::open(scratch.path("absent")), Io, "cannot open");
    assert_eq!(error.io_error().unwrap().kind(), ErrorKind::NotFound);
    assert_eq!(error.file().map(Path::new), Some(&*scratch.path("absent")));
    assert_fails(Checkpoint::open("-"), Io, "cannot open");
    assert_fails(Checkpoint::open(""), Io, "cannot open");
    assert_fails(Checkpoint::open(scratch.path("empty")), Damaged, "no .safetensors file");
    #[cfg(unix)]
    assert_fails(Checkpoint::open("/dev/zero"), Damaged, "neither a file nor a folder");
    #[cfg(windows)]
    assert_fails(Checkpoint::open("NUL"), Damaged, "neither a file nor a folder");

    let whole = file(&parse("a:F32:4"));
    for len in 0..whole.len() {
        scratch.write("cut.safetensors", &whole[..len]);
        let error = assert_fails(Checkpoint::open(scratch.path("cut.safetensors")), Damaged, "");
        assert_eq!(error.file().map(Path::new), Some(&*scratch.path("cut.safetensors")));
    }
    let path = scratch.path("empty");
    assert_fails(Checkpoint::options().exclude("[").open(&path), BadArgument, "glob");
    assert_fails(Checkpoint::options().block(0, 1).open(&path), BadArgument, "block");
}

#[test]
fn what_cannot_be_read() {
    let list = "m.weight:F8_E4M3:8x16 m.weight_scale_inv:F32:2x2 ids:I32:2 one:F32:";
    let scratch = folder(&fp8([4, 8]), &parse(list));
    let model = Checkpoint::open(scratch.path("in")).unwrap();
    let error = assert_fails(model.tensor("a\x1b[2J"), NoSuchTensor, "no such tensor");
    assert_eq!(error.tensor(), Some("a\x1b[2J"));
    assert!(!error.to_string().contains('\x1b'));
    assert_fails(model.tensor("m.weight_scale_inv"), NoSuchTensor, "belongs to the quantisation");

    let [weight, ids, one] = ["m.weight", "ids", "one"].map(|name| model.tensor(name).unwrap());
    let error = assert_fails(ids.to_vec::<f32>(), WrongType, "I32 can only be read as bytes");
    assert_eq!(error.tensor(), Some("ids"));
    assert_eq!(error.file().map(Path::new), Some(&*scratch.path("in/model.safetensors")));
    let (row, singles) = (&mut [0f32; 16], Format::new(Dtype::F32, Endian::Little));
    assert_fails(weight.read(row), BadArgument, "room for 16 values, but 128");
    assert_fails(weight.read_rows(0..2, row), BadArgument, "room for 16 values, but 32");
    assert_fails(weight.read_rows(8..9, row), BadArgument, "8..9 is no range of its 8 rows");
    assert_fails(
        weight.read_rows((Bound::Excluded(3), Bound::Excluded(3)), row),
        BadArgument,
        "4..3",
    );
    assert_fails(weight.read_rows(..=usize::MAX, row), BadArgument, "no range");
    assert_fails(one.read_rows(.., &mut [0f32]), BadArgument, "scalar");
    assert_fails(weight.read_values(0, &mut [0; 5], singles), BadArgument, "no whole number");
    assert_fails(weight.read_values(u64::MAX, &mut [0; 4], singles), BadArgument, "128 values");
    assert_fails(weight.read_bytes(1, &mut [0; 2]), BadArgument, "no whole number");
    assert_fails(ids.read_bytes(7, &mut [0; 2]), BadArgument, "it has 8 bytes");
}

#[test]
fn a_file_that_changes_is_an_error() {
    let changes: [fn(&Path); 4] = [
        |path| File::options().write(true).open(path).unwrap().set_len(9).unwrap(),
        |path| {
            let file = File::options().write(true).open(path).unwrap();
            file.set_modified(SystemTime::now() + Duration::from_secs(5)).unwrap();
        },
        |path| {
            let copy = path.with_extension("new");
            fs::write(&copy, [fs::read(path).unwrap(), vec![0]].concat()).unwrap();
            fs::rename(copy, path).unwrap();
        },
        |path| fs::remove_file(path).unwrap(),
    ];
    let case = cases().swap_remove(0);
    for change in changes {
        // Only the scales change, so values from both states would be mixed.
        let scratch = folder(&case.config, &case.tensors[..1]);
        scratch.write("in/scales.safetensors", file(&case.tensors[1..2]));
        let model = Checkpoint::open(scratch.path("in")).unwrap();
        let tensor = model.tensor("m.weight").unwrap();
        tensor.to_bytes().unwrap();
        change(&scratch.path("in/scales.safetensors"));
        let error = assert_fails(tensor.to_bytes(), Changed, "the file changed");
        assert_eq!(error.file().map(Path::new), Some(&*scratch.path("in/scales.safetensors")));
        assert_eq!(error.tensor(), Some("m.weight"));

        let scratch = folder(&Value::Null, &parse("a:F32:4"));
        let model = Checkpoint::open(scratch.path("in")).unwrap();
        change(&scratch.path("in/model.safetensors"));
        assert_fails(model.tensor("a").unwrap().to_vec::<f32>(), Changed, "open it again");
    }
}
