//! A signal leaves no draft behind.
#![expect(unsafe_code, reason = "sets and sends signals")]

use std::io::Write;
use std::os::unix::process::CommandExt;
use std::process::{Child, ChildStdin, Command, Stdio};

use libc::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGXCPU, c_int};

use crate::support::{Scratch, vectors};

const ENDING: [c_int; 6] = [SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGXCPU, SIGUSR1];

/// Whatever the test runner ignores, the command ignores only `ignored`.
fn spawn(mut command: Command, ignored: &'static [c_int]) -> Child {
    // SAFETY: `signal` may be called after a fork.
    unsafe {
        command.pre_exec(move || {
            for signal in ENDING {
                libc::signal(
                    signal,
                    if ignored.contains(&signal) { libc::SIG_IGN } else { libc::SIG_DFL },
                );
            }
            Ok(())
        });
    }
    command.stdin(Stdio::piped()).spawn().unwrap()
}

fn send(child: &Child, signal: c_int) {
    // SAFETY: the child has not been waited for, so the id is still its own.
    assert_eq!(unsafe { libc::kill(child.id().cast_signed(), signal) }, 0);
}

/// The command has written some of OUT and waits for more input.
fn in_mid_run(scratch: &Scratch, ignored: &'static [c_int]) -> (Child, ChildStdin) {
    let mut child = spawn(scratch.command("swap - out --width 2"), ignored);
    let mut pipe = child.stdin.take().unwrap();
    pipe.write_all(&vec![0; 4 << 20]).unwrap();
    assert_eq!(scratch.names().len(), 1);
    (child, pipe)
}

#[test]
fn a_request_to_end_removes_the_unfinished_file() {
    let scratch = Scratch::new();
    for signal in ENDING {
        let (mut child, _pipe) = in_mid_run(&scratch, &[]);
        send(&child, signal);
        assert_eq!((child.wait().unwrap().code(), scratch.names()), (Some(130), vec![]));
    }
}

#[test]
fn an_input_that_ends_with_the_signal_is_not_taken_for_whole() {
    let scratch = Scratch::new();
    for _ in 0..20 {
        let (mut child, pipe) = in_mid_run(&scratch, &[]);
        send(&child, SIGINT);
        drop(pipe);
        assert_eq!((child.wait().unwrap().code(), scratch.names()), (Some(130), vec![]));
    }
}

/// A script's `&` ignores the first two, and `nohup` the third.
#[test]
fn ignored_signals_stay_ignored_and_the_others_still_clean_up() {
    const IGNORED: &[c_int] = &[SIGINT, SIGQUIT, SIGHUP];
    let scratch = Scratch::new();
    let (mut child, _pipe) = in_mid_run(&scratch, IGNORED);
    send(&child, SIGTERM);
    assert_eq!((child.wait().unwrap().code(), scratch.names()), (Some(130), vec![]));

    let (mut child, pipe) = in_mid_run(&scratch, IGNORED);
    IGNORED.iter().for_each(|&signal| send(&child, signal));
    drop(pipe);
    assert_eq!((child.wait().unwrap().code(), scratch.read("out").len()), (Some(0), 4 << 20));
}

#[test]
fn the_clean_up_of_a_folder_does_not_race_the_writer() {
    let scratch = Scratch::new();
    for shard in 0..300 {
        scratch.write(&format!("in/{shard:03}.safetensors"), vectors(&[("a", &[1.0])]));
    }
    for _ in 0..10 {
        let mut child = spawn(scratch.command("convert in out --to f16"), &[]);
        let has_begun =
            |name: &String| name != "in" && scratch.path(name).join("060.safetensors").exists();
        while !scratch.names().iter().any(has_begun) {
            std::thread::yield_now();
        }
        send(&child, SIGINT);
        child.wait().unwrap();
        // The run may have won.
        if let Ok(entries) = scratch.path("out").read_dir() {
            assert_eq!(entries.count(), 300);
            std::fs::remove_dir_all(scratch.path("out")).unwrap();
        }
        assert_eq!(scratch.names(), ["in"]);
    }
}
