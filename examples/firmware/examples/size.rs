//! Calls what the package's features name and nothing else, to measure the flash that it takes.
#![no_std]
#![no_main]

use core::hint::black_box;

use lanecast::{Bf16, F8E4M3, F16};

/// A slice of which the compiler knows nothing.
fn unknown<T>() -> &'static mut [T] {
    black_box(&mut [])
}

#[cortex_m_rt::entry]
fn main() -> ! {
    loop {
        if cfg!(feature = "f32-to-bf16") {
            black_box(lanecast::convert::<f32, Bf16>(unknown(), unknown()).is_ok());
        }
        if cfg!(feature = "f32-to-f16") {
            black_box(lanecast::convert::<f32, F16>(unknown(), unknown()).is_ok());
        }
        if cfg!(feature = "f32-to-e4m3") {
            black_box(lanecast::convert::<f32, F8E4M3>(unknown(), unknown()).is_ok());
        }
        if cfg!(feature = "bf16-to-f32") {
            black_box(lanecast::convert::<Bf16, f32>(unknown(), unknown()).is_ok());
        }
        if cfg!(feature = "f16-to-f32") {
            black_box(lanecast::convert::<F16, f32>(unknown(), unknown()).is_ok());
        }
        if cfg!(feature = "swaps") {
            swap::<u16>();
            swap::<u32>();
            swap::<u64>();
            swap::<u128>();
        }
    }
}

fn swap<T: lanecast::Element>() {
    black_box(lanecast::swap_bytes::<T>(unknown(), unknown()).is_ok());
    lanecast::swap_bytes_in_place::<T>(unknown());
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    unsafe extern "Rust" {
        /// Defined nowhere, so the image links only if nothing in it can panic.
        safe fn something_can_panic() -> !;
    }
    something_can_panic()
}
