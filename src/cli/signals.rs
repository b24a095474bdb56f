//! The signals that would end the process with its draft left behind.
#![expect(unsafe_code, reason = "asks the system about signals")]

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};

use crate::checkpoint::write::output::Signals;

pub(super) const SIGNALS: Signals = Signals { watch, arrived };

static ARRIVED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

/// True from the moment of a signal, before its thread has woken.
fn arrived() -> bool {
    ARRIVED.load(Ordering::SeqCst)
}

/// Calls `end` on a thread of its own. A signal that is ignored, as by `nohup`, or that the calling
/// program handles, stays so.
#[cfg(unix)]
fn watch(end: fn()) -> io::Result<()> {
    use libc::{SIGALRM, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGXCPU, SIGXFSZ};
    use signal_hook::{flag, iterator};

    fn is_fatal(&signal: &libc::c_int) -> bool {
        // SAFETY: zeros are a valid `sigaction`, and with no new action the call only fills it in.
        unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            libc::sigaction(signal, std::ptr::null(), &mut action) == 0
                && action.sa_sigaction == libc::SIG_DFL
        }
    }

    // With any handler, a write beyond `ulimit -f` is an ordinary error.
    if is_fatal(&SIGXFSZ) {
        flag::register(SIGXFSZ, Arc::default())?;
    }
    let ending = [SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGXCPU, SIGALRM, SIGUSR1, SIGUSR2];
    let ending: Vec<_> = ending.into_iter().filter(is_fatal).collect();
    for &signal in &ending {
        flag::register(signal, Arc::clone(&ARRIVED))?;
    }
    let mut signals = iterator::Signals::new(ending)?;
    std::thread::Builder::new().spawn(move || signals.forever().for_each(|_| end()))?;
    Ok(())
}

/// Calls `end` on Ctrl-C, on Ctrl-Break, and when the console's window is closed.
#[cfg(windows)]
fn watch(end: fn()) -> io::Result<()> {
    use std::sync::OnceLock;

    use windows_sys::Win32::System::Console::SetConsoleCtrlHandler;

    static END: OnceLock<fn()> = OnceLock::new();

    /// Windows runs this on a new thread. After a window has closed, the process ends as soon as
    /// this returns, so the work cannot be handed to another thread.
    extern "system" fn handle(_event: u32) -> i32 {
        ARRIVED.store(true, Ordering::SeqCst);
        END.get().inspect(|end| end());
        0
    }

    END.get_or_init(|| end);
    // SAFETY: `handle` has the signature that Windows calls, and may run on any thread.
    match unsafe { SetConsoleCtrlHandler(Some(handle), 1) } {
        0 => Err(io::Error::last_os_error()),
        _ => Ok(()),
    }
}
