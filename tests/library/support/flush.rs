//! Running code while the CPU flushes subnormals to zero.
#![cfg(any(target_arch = "x86", target_arch = "x86_64", target_arch = "aarch64"))]
#![expect(unsafe_code)]

use std::arch::asm;
use std::hint::black_box;

/// Flips FTZ and DAZ in this thread's MXCSR.
#[cfg(not(target_arch = "aarch64"))]
fn toggle() {
    let mut control = 0u32;
    // SAFETY: reads and writes a local, and changes only how subnormals are treated.
    unsafe {
        asm!("stmxcsr [{0}]", "xor dword ptr [{0}], 0x8040", "ldmxcsr [{0}]", in(reg) &raw mut control);
    }
}

/// Flips FZ and FZ16 in this thread's FPCR.
#[cfg(target_arch = "aarch64")]
fn toggle() {
    // SAFETY: changes only how subnormals are treated.
    unsafe {
        asm!("mrs {0}, fpcr", "eor {0}, {0}, {1}", "msr fpcr, {0}", out(reg) _, in(reg) 0x0108_0000u64)
    };
}

pub(crate) fn while_flushing(work: impl FnOnce()) {
    toggle();
    let halved = black_box(black_box(f32::MIN_POSITIVE) / 2.0);
    assert_eq!(halved.to_bits(), 0, "the CPU does not flush");
    work();
    toggle();
}
