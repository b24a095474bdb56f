//! OUT appears whole or not at all.

use std::io::Write;
use std::process::{Child, Stdio};

use crate::support::{Run, Scratch, halves, model, singles, tensor, vectors};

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
    scratch.link("blob.safetensors", "link.safetensors");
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
    #[cfg(unix)]
    {
        assert_eq!(scratch.shell("mkfifo pipe").status, Some(0));
        scratch.fails("swap folder/in pipe --width 2 --force", 1, "not a regular file");
    }
    scratch.fails("swap folder/in folder --width 2 --force", 1, "is a folder");
    scratch.fails("swap folder/in absent/out --width 2", 1, "cannot write absent/out");
}

#[test]
#[cfg(unix)]
fn permissions_come_from_the_umask() {
    use std::fs;
    use std::os::unix::fs::PermissionsExt;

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
fn a_file_that_appears_meanwhile_is_not_replaced() {
    let scratch = Scratch::new();
    let child = in_mid_run(&scratch, "--width 2");
    scratch.write("out", "theirs");
    let run = Run::from(child.wait_with_output().unwrap());
    let [draft, _] = &scratch.names()[..] else { panic!("{:?}", scratch.names()) };
    run.assert_failed(1, "cannot write out, so the finished output is kept as");
    run.assert_failed(1, draft);
    assert_eq!(scratch.read("out"), b"theirs");
}

#[test]
#[cfg(unix)]
fn a_failing_write_leaves_the_old_file() {
    let scratch = Scratch::with("in", vec![0; 1 << 20]);
    scratch.write("out", "old");
    for trap in ["trap '' XFSZ;", ""] {
        scratch
            .shell(&format!("{trap} ulimit -f 100; $0 swap in out --width 2 --force"))
            .assert_failed(1, "cannot write out");
        assert_eq!((scratch.read("out"), scratch.names().len()), (b"old".to_vec(), 2));
    }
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

#[test]
fn a_name_that_cannot_be_written_is_refused_before_the_input_is_read() {
    let scratch = Scratch::with("in/a.safetensors", model(&[]));
    let long = "x".repeat(300);
    let mut names = vec![("out/", "must name a file"), ("out/.", "must name a file")];
    // Windows calls such a name absent, so only the last rename fails there.
    if cfg!(unix) {
        names.push((&long, "too long"));
        scratch.fails(&format!("convert in {long} --to f16 --dry-run"), 1, "too long");
    }
    for (out, cause) in names {
        // The input stays open and sends nothing, so only a refusal at the start ends the run.
        let mut command = scratch.command(&format!("swap - {out} --width 2 --format raw"));
        let mut child = command.stdin(Stdio::piped()).spawn().unwrap();
        let _open = child.stdin.take();
        Run::from(child.wait_with_output().unwrap()).assert_failed(1, cause);
    }
    scratch.fails("convert in out/. --to f16 --dry-run", 1, "name a new folder");
    scratch.fails("convert in absent/out --to f16 --dry-run", 1, "cannot write absent/out");
}

#[test]
fn a_dry_run_gives_the_same_summary_and_creates_nothing() {
    let scratch = Scratch::with("in/sub/a.safetensors", vectors(&[("a", &[1e9, 0.1, 1e-9])]));
    scratch.write("in/notes.txt", "notes");
    scratch.write("raw", singles(&[1e9, 0.1]));
    for arguments in ["in out", "in/sub/a.safetensors a.safetensors", "raw halves --from f32"] {
        let (command, before) =
            (format!("convert {arguments} --to f16 --json --saturate"), scratch.names());
        let mut dry = scratch.succeeds(&format!("{command} --dry-run")).json();
        assert_eq!(scratch.run(&format!("{command} --dry-run --strict")).status, Some(1));
        assert_eq!(scratch.names(), before);
        let mut real = scratch.succeeds(&command).json();
        assert_eq!((dry["written"].take(), real["written"].take()), (false.into(), true.into()));
        dry["seconds"] = real["seconds"].clone();
        assert_eq!((&dry, &dry["overflowed"]), (&real, &1.into()));
    }
    scratch.fails("convert raw halves --from f32 --to f16 --dry-run", 1, "--force");
    assert_eq!(
        scratch.succeeds("convert raw - --from f32 --to f16 --dry-run --saturate").stdout,
        b""
    );
}

/// Each of the command's system `calls` fails with its `errno`.
#[cfg(target_os = "linux")]
#[expect(unsafe_code)]
fn with_failing(calls: &[(libc::c_long, i32)], scratch: &Scratch, arguments: &str) -> Run {
    use std::os::unix::process::CommandExt;

    use libc::*;

    let rule = |code: u32, jf, k| sock_filter { code: code as u16, jt: 0, jf, k };
    let mut rules = vec![rule(BPF_LD | BPF_W | BPF_ABS, 0, 0)];
    for &(call, errno) in calls {
        rules.push(rule(BPF_JMP | BPF_JEQ | BPF_K, 1, call as u32));
        rules.push(rule(BPF_RET | BPF_K, 0, SECCOMP_RET_ERRNO | errno as u32));
    }
    rules.push(rule(BPF_RET | BPF_K, 0, SECCOMP_RET_ALLOW));
    let mut command = scratch.command(arguments);
    // SAFETY: `prctl` may be called after a fork, and the program outlives the call.
    unsafe {
        command.pre_exec(move || {
            let program = sock_fprog { len: rules.len() as u16, filter: rules.as_mut_ptr() };
            let failed = prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0
                || prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &raw const program) != 0;
            if failed { Err(std::io::Error::last_os_error()) } else { Ok(()) }
        });
    }
    command.output().unwrap().into()
}

#[test]
#[cfg(target_os = "linux")]
fn a_file_system_that_cannot_sync_is_no_failure_but_a_failed_sync_is() {
    for errno in [libc::ENOTSUP, libc::EINVAL, libc::ENOSYS, libc::ENOTTY] {
        let scratch = Scratch::with("in", [1, 2]);
        assert_eq!(
            with_failing(&[(libc::SYS_fsync, errno)], &scratch, "swap in out --width 2").status,
            Some(0)
        );
        assert_eq!(scratch.read("out"), [2, 1]);
    }
    for errno in [libc::EIO, libc::ENOSPC] {
        let scratch = Scratch::with("in", [1, 2]);
        with_failing(&[(libc::SYS_fsync, errno)], &scratch, "swap in out --width 2")
            .assert_failed(1, "cannot write out");
        assert_eq!(scratch.names(), ["in"]);
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_file_system_needs_only_a_plain_rename() {
    let scratch = Scratch::with("in", [1, 2]);
    let calls = [(libc::SYS_renameat2, libc::EINVAL), (libc::SYS_linkat, libc::EPERM)];
    assert_eq!(with_failing(&calls, &scratch, "swap in out --width 2").status, Some(0));
    assert_eq!((scratch.read("out"), scratch.names().len()), (vec![2, 1], 2));
}

#[test]
#[cfg(target_os = "linux")]
fn a_dry_run_refuses_a_place_that_cannot_be_written() {
    let scratch = Scratch::with("in/a.safetensors", model(&[]));
    for paths in ["in /proc/out", "in/a.safetensors /proc/out.safetensors"] {
        scratch.fails(&format!("convert {paths} --to f16 --dry-run"), 1, "cannot write /proc/out");
    }
}

#[test]
#[cfg(unix)]
fn no_draft_stays_when_files_cannot_be_opened() {
    let scratch = Scratch::with("in/sub/a.safetensors", vectors(&[("a", &[1.0])]));
    let statuses = Vec::from_iter((4..12).map(|limit| {
        let run = scratch
            .shell(&format!("(ulimit -n {limit}; exec $0 convert in out --to f16) && rm -r out"));
        assert_eq!(scratch.names(), ["in"], "{limit}: {}", run.stderr);
        run.status
    }));
    assert!(statuses.contains(&Some(0)) && statuses.contains(&Some(1)), "{statuses:?}");
}
