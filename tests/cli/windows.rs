//! Windows's devices, named pipes and long paths.
#![expect(unsafe_code, reason = "makes a named pipe")]

use std::fs::File;
use std::io::Write;
use std::os::windows::io::FromRawHandle;
use std::ptr::{null, null_mut};

use windows_sys::Win32::Foundation::INVALID_HANDLE_VALUE;
use windows_sys::Win32::Storage::FileSystem::PIPE_ACCESS_OUTBOUND;
use windows_sys::Win32::System::Pipes::{ConnectNamedPipe, CreateNamedPipeA};

use crate::support::{Run, Scratch, halves, singles, tensor, vectors};

#[test]
fn nul_is_an_empty_input_and_no_output() {
    let scratch = Scratch::with("in", [1, 2]);
    for name in ["NUL", "nul", r"\\.\NUL"] {
        assert_eq!(scratch.succeeds(&format!("convert {name} - --from f32 --to f16")).stdout, b"");
        scratch.fails(&format!("swap in {name} --width 2 --force"), 1, "not a regular file");
    }
}

/// The pipe takes one connection, so the command must open it exactly once.
#[test]
fn a_named_pipe_is_a_stream() {
    let name = format!(r"\\.\pipe\lanecast-{}", std::process::id());
    let terminated = format!("{name}\0");
    // SAFETY: the name ends with a zero, and the attributes may be null.
    let pipe = unsafe {
        CreateNamedPipeA(terminated.as_ptr(), PIPE_ACCESS_OUTBOUND, 0, 1, 1024, 1024, 0, null())
    };
    assert_ne!(pipe, INVALID_HANDLE_VALUE);
    let scratch = Scratch::new();
    let child =
        scratch.command(&format!("convert {name} out --from f32 --to f16")).spawn().unwrap();
    // SAFETY: the handle is open, and only the file owns it from here on.
    let mut pipe = unsafe {
        ConnectNamedPipe(pipe, null_mut());
        File::from_raw_handle(pipe)
    };
    // A refusal closes the pipe early. Syncing waits until the command has read everything.
    _ = pipe.write_all(&singles(&[1.0; 1000])).and_then(|()| pipe.sync_all());
    drop(pipe);
    let run = Run::from(child.wait_with_output().unwrap());
    assert_eq!(run.status, Some(0), "{}", run.stderr);
    assert_eq!(scratch.read("out"), halves(&[0x3C00; 1000]));
}

#[test]
fn a_path_may_have_more_than_260_characters() {
    let folder = vec!["x".repeat(100); 3].join("/");
    let scratch = Scratch::with(&format!("{folder}/in.sft"), vectors(&[("a", &[1.0])]));
    for (flags, dtype) in [("--to f16", "F16"), ("--to bf16 --force", "BF16")] {
        scratch.succeeds(&format!("convert {folder}/in.sft {folder}/out.sft {flags}"));
        assert_eq!(tensor(&scratch.read(&format!("{folder}/out.sft")), "a").0, dtype);
    }
}
