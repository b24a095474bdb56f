//! OUT appears whole or not at all.

use std::fs;
use std::io::Write;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::{Child, Stdio};

use crate::support::{Run, Scratch, halves, model, singles, tensor};

#[test]
fn an_existing_file_needs_force() {
    let scratch = Scratch::with("in", [1, 2]);
    scratch.write("out", "old");
    scratch.fails("swap in out --width 2", 1, "--force");
    assert_eq!(scratch.read("out"), b"old");
    scratch.succeeds("swap in out --width 2 --force");
    assert_eq!(scratch.read("out"), [2, 1]);
}

#[test]
fn in_may_be_out_and_a_link_is_replaced_not_followed() {
    let original = model(&[("a", "F32", &[200_000], &singles(&vec![1.0; 200_000]))]);
    let scratch = Scratch::with("blob.safetensors", &original);
    symlink("blob.safetensors", scratch.path("link.safetensors")).unwrap();
    scratch.succeeds("convert link.safetensors link.safetensors --to f16 --force");
    assert!(scratch.read("blob.safetensors") == original);
    scratch.succeeds("convert blob.safetensors blob.safetensors --to f16 --force");
    for name in ["blob.safetensors", "link.safetensors"] {
        assert!(tensor(&scratch.read(name), "a").1 == halves(&vec![0x3C00; 200_000]));
    }
}

#[test]
fn only_a_regular_file_is_replaced() {
    let scratch = Scratch::with("folder/in", [1, 2]);
    assert_eq!(scratch.shell("mkfifo pipe").status, Some(0));
    scratch.fails("swap folder/in pipe --width 2 --force", 1, "not a regular file");
    scratch.fails("swap folder/in folder --width 2 --force", 1, "is a folder");
    scratch.fails("swap folder/in absent/out --width 2", 1, "cannot write absent/out");
}

#[test]
fn permissions_come_from_the_umask() {
    let scratch = Scratch::with("in/a.safetensors", model(&[]));
    let script = "umask 027; $0 convert in out --to f16 && $0 convert in/a.safetensors b.safetensors --to f16";
    assert_eq!(scratch.shell(script).status, Some(0));
    let mode = |name| fs::metadata(scratch.path(name)).unwrap().permissions().mode() & 0o777;
    assert_eq!(["out", "out/a.safetensors", "b.safetensors"].map(mode), [0o750, 0o640, 0o640]);
}

/// The command has written some of OUT and waits for more input.
fn in_mid_run(scratch: &Scratch, flags: &str) -> Child {
    let mut child =
        scratch.command(&format!("swap - out {flags}")).stdin(Stdio::piped()).spawn().unwrap();
    child.stdin.as_mut().unwrap().write_all(&vec![0; 4 << 20]).unwrap();
    child
}

#[test]
fn a_kill_leaves_the_old_file() {
    let scratch = Scratch::with("out", "old");
    let mut child = in_mid_run(&scratch, "--width 2 --force");
    child.kill().unwrap();
    child.wait().unwrap();
    assert_eq!(scratch.read("out"), b"old");
}

#[test]
#[expect(unsafe_code)]
fn a_request_to_end_removes_the_unfinished_file() {
    use std::os::unix::process::CommandExt;
    let scratch = Scratch::new();
    let mut command = scratch.command("swap - out --width 2");
    // SAFETY: `signal` may be called after a fork. A test runner may have left these ignored.
    unsafe {
        command.pre_exec(|| {
            for signal in [libc::SIGINT, libc::SIGHUP] {
                libc::signal(signal, libc::SIG_DFL);
            }
            Ok(())
        });
    }
    let mut child = command.stdin(Stdio::piped()).spawn().unwrap();
    let mut pipe = child.stdin.take().unwrap();
    pipe.write_all(&vec![0; 4 << 20]).unwrap();
    assert_eq!(scratch.names().len(), 1);
    scratch.shell(&format!("kill -TERM {}", child.id()));
    assert_eq!(child.wait().unwrap().code(), Some(130));
    assert_eq!(scratch.names(), [""; 0]);
}

#[test]
fn a_file_that_appears_meanwhile_is_not_replaced() {
    let scratch = Scratch::new();
    let child = in_mid_run(&scratch, "--width 2");
    scratch.write("out", "theirs");
    Run::from(child.wait_with_output().unwrap()).assert_failed(1, "cannot write out");
    assert_eq!((scratch.read("out"), scratch.names().len()), (b"theirs".to_vec(), 1));
}

#[test]
fn a_failing_write_leaves_the_old_file() {
    let scratch = Scratch::with("in", vec![0; 1 << 20]);
    scratch.write("out", "old");
    scratch
        .shell("trap '' XFSZ; ulimit -f 100; $0 swap in out --width 2 --force")
        .assert_failed(1, "cannot write out");
    assert_eq!((scratch.read("out"), scratch.names().len()), (b"old".to_vec(), 2));
    #[cfg(target_os = "linux")]
    scratch
        .shell("head -c 2 in | $0 swap - - --width 2 >/dev/full")
        .assert_failed(1, "No space left");
}

#[test]
fn a_closed_pipe_is_a_plain_failure() {
    let scratch = Scratch::with("in", vec![0; 1 << 20]);
    let closed = || std::io::pipe().unwrap().1;
    for arguments in ["swap in - --width 2", "verify"] {
        let run = Run::from(scratch.command(arguments).stdout(closed()).output().unwrap());
        run.assert_failed(1, "cannot write standard output");
    }
    assert!(scratch.command("swap in out --width 2").stderr(closed()).status().unwrap().success());
}
