//! The two 16-bit number types. Each file defines one part of their surface for both.

/// A doc example in which `T` is the type at hand.
macro_rules! example {
    ($type:ident: $($line:literal)+) => {
        concat!("\n```\nuse lanecast::", stringify!($type), " as T;\n", $($line, "\n",)+ "```")
    };
}

mod arithmetic;
mod compare;
mod constants;
mod convert;
mod integer;
#[cfg(feature = "num-traits")]
mod num_traits;
#[cfg(feature = "num-traits")]
mod radix;
#[cfg(feature = "serde")]
mod serde;
mod text;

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
#[repr(transparent)]
pub struct Bf16(u16);

const SIGN: u16 = 0x8000;
