//! An input that changes between the plan and its last read is an error.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::path::Path;
use std::time::SystemTime;

use crate::support::{Run, Scratch, vectors};

/// Each keeps all but one of the file's identity, size and modification time.
const CHANGES: [fn(&Path); 4] = [
    |path| {
        let twin = path.with_extension("twin");
        fs::copy(path, &twin).unwrap();
        writable(&twin).set_modified(modified(path)).unwrap();
        if cfg!(windows) {
            // An open file can be moved there, but not always replaced.
            fs::rename(path, path.with_extension("old")).unwrap();
        }
        fs::rename(twin, path).unwrap();
    },
    |path| {
        let (before, mut file) = (modified(path), File::options().append(true).open(path).unwrap());
        file.write_all(&[0; 4]).unwrap();
        file.set_modified(before).unwrap();
    },
    |path| {
        let (before, file) = (modified(path), writable(path));
        file.set_len(4).unwrap();
        file.set_modified(before).unwrap();
    },
    |path| writable(path).set_modified(SystemTime::UNIX_EPOCH).unwrap(),
];

fn writable(path: &Path) -> File {
    File::options().write(true).open(path).unwrap()
}

fn modified(path: &Path) -> SystemTime {
    path.metadata().unwrap().modified().unwrap()
}

#[test]
fn after_the_plan() {
    // The warnings come between the plan and the writing, and these are more than a pipe holds.
    let stall = format!(" --keep {}", "x".repeat(1000)).repeat(200);
    for (change, file) in
        CHANGES.iter().flat_map(|change| [(change, "in/b.safetensors"), (change, "in/notes.txt")])
    {
        let scratch = Scratch::with("in/a.safetensors", vectors(&[("a", &[1.0])]));
        scratch.write("in/b.safetensors", vectors(&[("b", &[1.0, 2.0, 3.0, 4.0])]));
        scratch.write("in/notes.txt", "some notes");
        let mut child =
            scratch.command(&format!("convert in out --to f16{stall}")).spawn().unwrap();
        child.stderr.as_mut().unwrap().read_exact(&mut [0]).unwrap();
        change(&scratch.path(file));
        let run = Run::from(child.wait_with_output().unwrap());
        let last = run.stderr.lines().last().unwrap();
        assert!(last.starts_with(&format!("error: {file}: the file changed")), "{last}");
        assert_eq!((run.status, scratch.names()), (Some(1), vec!["in".into()]));
    }
}

#[test]
fn while_it_is_read() {
    for change in CHANGES {
        let scratch = Scratch::with("in", vec![0; 4 << 20]);
        let mut child = scratch.command("swap in - --width 4").spawn().unwrap();
        child.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
        change(&scratch.path("in"));
        Run::from(child.wait_with_output().unwrap()).assert_failed(1, "in: the file changed");
    }
}
