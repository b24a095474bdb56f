//! Runs the logger on a Cortex-M, and exits with 1 unless its digests are the host's.
#![no_std]
#![no_main]

// Its critical section guards the semihosting output.
use cortex_m as _;
use cortex_m_semihosting::{debug, hprintln};
use lanecast_firmware::{HOST_DIGESTS, digests};

#[cortex_m_rt::entry]
fn main() -> ! {
    let same = digests() == Ok(HOST_DIGESTS);
    hprintln!("the digests are the host's: {}", same);
    exit(same)
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    exit(false)
}

fn exit(success: bool) -> ! {
    loop {
        debug::exit(if success { debug::EXIT_SUCCESS } else { debug::EXIT_FAILURE });
    }
}
