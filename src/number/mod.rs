//! The number types. Each file defines one part of their surface for all that have it.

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
mod block_parts;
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
#[cfg(feature = "serde")]
mod serde;
mod text;

#[cfg(feature = "zerocopy")]
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

pub use block_parts::{E8M0, F4x2};
pub use text::ParseFloatError;

/// IEEE 754 half precision: a sign, 5 bits of exponent and 10 of fraction.
///
/// It has about three decimal digits and reaches 65504. Its methods and constants are named after
/// those of `f32`. Each binary operator is correctly rounded, and a NaN that comes out of one is
/// [`NAN`](Self::NAN); negation only flips the sign bit. `Sum` and `Product` accumulate in `f64`
/// and round once. Without a precision, it prints as the shortest decimal that reads back the same.
///
/// ```
/// use lanecast::F16;
///
/// let tenth = F16::from_f32(0.1);
/// assert_eq!(tenth.to_string(), "0.1");
/// assert_eq!(format!("{tenth:.6}"), "0.099976");
/// assert_eq!("0.2".parse(), Ok(tenth + tenth));
/// ```
#[derive(Clone, Copy, Default)]
#[cfg_attr(feature = "zerocopy", derive(FromBytes, IntoBytes, Immutable, KnownLayout))]
#[doc(alias("f16", "half", "float16"))]
#[repr(transparent)]
pub struct F16(u16);

/// bfloat16: a sign, 8 bits of exponent and 7 of fraction, the top half of an `f32`.
///
/// It has about two decimal digits and the range of `f32`. Its arithmetic and its text follow the
/// same rules as those of [`F16`].
///
/// ```
/// use lanecast::Bf16;
///
/// let pi = Bf16::from_f32(core::f32::consts::PI);
/// assert_eq!((pi.to_bits(), pi.to_f32()), (0x4049, 3.140625));
/// assert_eq!((pi * pi).to_string(), "9.9");
/// ```
#[derive(Clone, Copy, Default)]
#[cfg_attr(feature = "zerocopy", derive(FromBytes, IntoBytes, Immutable, KnownLayout))]
#[doc(alias("bf16", "bfloat16"))]
#[repr(transparent)]
pub struct Bf16(u16);

/// The FP8 type of most checkpoints: a sign, 4 bits of exponent and 3 of fraction. Elsewhere it is
/// `float8_e4m3fn`.
///
/// It reaches 448 and has no infinity, so an overflow is a NaN unless it is
/// [saturated](crate::Overflow::Saturate). The 8-bit types have no arithmetic. Their text follows the
/// rules of [`F16`].
///
/// ```
/// use lanecast::{Converter, F8E4M3, Overflow};
///
/// assert_eq!(F8E4M3::from_f32(0.3).to_f32(), 0.3125);
/// assert!(F8E4M3::from_f32(500.0).is_nan());
/// let saturating = Converter::new().with_overflow(Overflow::Saturate);
/// assert_eq!(saturating.convert_one::<f32, F8E4M3>(500.0).to_f32(), 448.0);
/// ```
#[derive(Clone, Copy, Default)]
#[cfg_attr(feature = "zerocopy", derive(FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned))]
#[repr(transparent)]
pub struct F8E4M3(u8);

/// The top half of an [`F16`]: a sign, 5 bits of exponent and 2 of fraction. Elsewhere it is
/// `float8_e5m2`. It reaches 57344, and has infinities.
///
/// ```
/// use lanecast::F8E5M2;
///
/// assert_eq!(F8E5M2::from_f32(1e5), F8E5M2::INFINITY);
/// ```
#[derive(Clone, Copy, Default)]
#[cfg_attr(feature = "zerocopy", derive(FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned))]
#[repr(transparent)]
pub struct F8E5M2(u8);

/// AMD's form of [`F8E4M3`], `float8_e4m3fnuz`. It reaches 240.
///
/// It has no infinity and no −0: those bits, 80 in hex, are its only NaN. So no sign operation
/// changes a zero or the NaN.
///
/// ```
/// use lanecast::F8E4M3Fnuz;
///
/// assert_eq!((-F8E4M3Fnuz::ZERO).to_bits(), 0);
/// assert!(F8E4M3Fnuz::from_bits(0x80).abs().is_nan());
/// ```
#[derive(Clone, Copy, Default)]
#[cfg_attr(feature = "zerocopy", derive(FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned))]
#[repr(transparent)]
pub struct F8E4M3Fnuz(u8);

/// AMD's form of [`F8E5M2`], `float8_e5m2fnuz`. It reaches 57344. Its zero and its NaN are those of
/// [`F8E4M3Fnuz`], and it has no infinity.
///
/// ```
/// assert!(lanecast::F8E5M2Fnuz::from_f32(f32::INFINITY).is_nan());
/// ```
#[derive(Clone, Copy, Default)]
#[cfg_attr(feature = "zerocopy", derive(FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned))]
#[repr(transparent)]
pub struct F8E5M2Fnuz(u8);
