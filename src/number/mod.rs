//! The methods and traits of the number types. Each file defines one part of their surface for all
//! that have it.

/// A doc example in which `T` is the type at hand.
macro_rules! example {
    ($type:ident: $($line:literal)+) => {
        concat!("\n```\nuse lanecast::", stringify!($type), " as T;\n", $($line, "\n",)+ "```")
    };
}

/// Calls a macro with each float type and the integer that holds its bits.
macro_rules! for_each_float {
    ($macro:ident) => {
        $macro!(F16, u16);
        $macro!(Bf16, u16);
        $macro!(F8E4M3, u8);
        $macro!(F8E5M2, u8);
        $macro!(F8E4M3Fnuz, u8);
        $macro!(F8E5M2Fnuz, u8);
    };
}

/// Calls a macro with the names of the constants of mathematics, and what each stands for.
macro_rules! for_each_constant {
    ($macro:ident) => {
        $macro! {
            E "Euler's number" PI "π" TAU "2π" SQRT_2 "√2" FRAC_1_SQRT_2 "1/√2"
            FRAC_1_PI "1/π" FRAC_2_PI "2/π" FRAC_2_SQRT_PI "2/√π"
            FRAC_PI_2 "π/2" FRAC_PI_3 "π/3" FRAC_PI_4 "π/4" FRAC_PI_6 "π/6" FRAC_PI_8 "π/8"
            LN_2 "ln 2" LN_10 "ln 10" LOG2_E "log₂ e" LOG2_10 "log₂ 10" LOG10_E "log₁₀ e" LOG10_2 "log₁₀ 2"
        }
    };
}

/// Short methods of a trait.
#[cfg(feature = "num-traits")]
macro_rules! methods {
    ($($name:ident($($parameter:tt)*) -> $output:ty = $body:expr;)*) => {$(
        #[inline]
        fn $name($($parameter)*) -> $output {
            $body
        }
    )*};
}

mod arithmetic;
mod bits;
mod compare;
mod constants;
mod convert;
mod integer;
mod math;
#[cfg(feature = "num-traits")]
mod num_float;
#[cfg(feature = "num-traits")]
mod num_traits;
#[cfg(feature = "num-traits")]
mod radix;
#[cfg(feature = "rand_distr")]
mod random;
#[cfg(feature = "serde")]
mod serde;
mod text;

use crate::types::numbers::{Bf16, E8M0, F4x2, F8E4M3, F8E4M3Fnuz, F8E5M2, F8E5M2Fnuz, F16};
pub use text::ParseFloatError;
