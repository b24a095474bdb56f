//! Lane operations for each instruction set. No loop and no algorithm lives here.

mod lanes;
#[cfg(neon_simd)]
mod neon;
#[cfg(neon_simd)]
mod neonbf16;
mod portable;
#[cfg(hand_written)]
mod simd;
#[cfg(hand_written)]
mod token;
#[cfg(x86_simd)]
mod x86;

pub(crate) use lanes::Lanes;
pub(crate) use portable::Portable;
#[cfg(x86_simd)]
pub(crate) use x86::*;
#[cfg(neon_simd)]
pub(crate) use {neon::Neon, neon::fence, neonbf16::NeonBf16};
#[cfg(hand_written)]
pub(crate) use {simd::*, token::Detect, token::Token};
