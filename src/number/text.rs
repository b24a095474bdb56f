//! Printing and parsing, built on those of `f64`.

use core::cmp::Ordering;
use core::fmt::{self, Write};
use core::str::FromStr;

use super::{Bf16, F8E4M3, F8E4M3Fnuz, F8E5M2, F8E5M2Fnuz, F16};

/// Text that is not a number: the error of parsing an [`F16`] or another of the float types.
///
/// ```
/// let error = "1,5".parse::<lanecast::F16>().unwrap_err();
/// assert_eq!(error.to_string(), "invalid float literal");
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ParseFloatError(pub(super) Cause);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Cause {
    Empty,
    Invalid,
    #[cfg(feature = "num-traits")]
    Radix(u32),
}

impl ParseFloatError {
    pub(super) fn of(text: &str) -> Self {
        Self(if text.is_empty() { Cause::Empty } else { Cause::Invalid })
    }
}

impl fmt::Display for ParseFloatError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Cause::Empty => f.write_str("cannot parse float from empty string"),
            Cause::Invalid => f.write_str("invalid float literal"),
            #[cfg(feature = "num-traits")]
            Cause::Radix(radix) => write!(f, "the radix is {radix}; it must be from 2 to 36"),
        }
    }
}

impl core::error::Error for ParseFloatError {}

/// So that `?` works where the error of `half` or of `f32` is expected.
impl From<ParseFloatError> for core::num::ParseFloatError {
    fn from(error: ParseFloatError) -> Self {
        // Only a failed parse makes one, and neither text is a number.
        match if error.0 == Cause::Empty { "" } else { "x" }.parse::<f32>() {
            Err(error) => error,
            Ok(_) => unreachable!(),
        }
    }
}

/// Rounds to one of the types, and returns the bits.
type Round = fn(f64) -> u16;

/// The significant digits of the longest midpoint, which is near the smallest normal bf16.
const MIDPOINT_DIGITS: usize = 100;

/// Formatted text on the stack.
struct Text {
    bytes: [u8; MIDPOINT_DIGITS + 16],
    len: usize,
}

impl Text {
    fn new(content: fmt::Arguments<'_>) -> Self {
        let mut text = Self { bytes: [0; _], len: 0 };
        // Everything that this file formats fits.
        _ = text.write_fmt(content);
        text
    }

    fn as_str(&self) -> &str {
        str::from_utf8(&self.bytes[..self.len]).unwrap_or_default()
    }
}

impl Write for Text {
    fn write_str(&mut self, part: &str) -> fmt::Result {
        let room = self.bytes[self.len..].get_mut(..part.len()).ok_or(fmt::Error)?;
        room.copy_from_slice(part.as_bytes());
        self.len += part.len();
        Ok(())
    }
}

/// The f64 nearest to the shortest decimal that reads back as `value`. It prints as that decimal.
fn shortest(value: f64, round: Round) -> f64 {
    let magnitude = value.abs();
    let reads_back = |digits: u32, exponent: i32| {
        let text = Text::new(format_args!("{digits}e{exponent}"));
        let same = round(parse(text.as_str(), round).ok()?) == round(magnitude);
        text.as_str().parse::<f64>().ok().filter(|_| same)
    };
    let with_decimals = |decimals: usize| {
        let nearest = Text::new(format_args!("{magnitude:.decimals$e}"));
        let (_, exponent) = nearest.as_str().split_once('e')?;
        let exponent = exponent.parse::<i32>().ok()? - decimals as i32;
        let digits = significant_digits(nearest.as_str()).fold(0, |sum, digit| sum * 10 + digit);
        // Above a power of two the values lie twice as far apart as below it, so the next decimal
        // up can read back where the nearest does not.
        reads_back(digits, exponent).or_else(|| reads_back(digits + 1, exponent))
    };
    (0..5).find_map(with_decimals).map_or(value, |short| short.copysign(value))
}

/// An f64 that rounds as the number in `text` does.
fn parse(text: &str, round: Round) -> Result<f64, ParseFloatError> {
    let nearest: f64 = text.parse().map_err(|_| ParseFloatError::of(text))?;
    let magnitude = nearest.abs();
    if !magnitude.is_normal() || round(magnitude.next_down()) == round(magnitude.next_up()) {
        return Ok(nearest);
    }
    // This f64 is a midpoint or its neighbour, and the text may lie to either side of it.
    let exact = Text::new(format_args!("{magnitude:.MIDPOINT_DIGITS$e}"));
    let on_midpoint = magnitude.to_bits().is_multiple_of(2);
    Ok(match compare_digits(text, exact.as_str()) {
        Ordering::Less if on_midpoint => magnitude.next_down().copysign(nearest),
        Ordering::Greater if on_midpoint => magnitude.next_up().copysign(nearest),
        _ => nearest,
    })
}

fn significant_digits(number: &str) -> impl Iterator<Item = u32> {
    let mantissa = number.chars().take_while(|c| !matches!(c, 'e' | 'E'));
    mantissa.filter_map(|c| c.to_digit(10)).skip_while(|&digit| digit == 0)
}

/// Of two numbers that are very close, so that their digits decide without their exponents.
fn compare_digits(a: &str, b: &str) -> Ordering {
    let padded = |number| significant_digits(number).chain(core::iter::repeat(0));
    let len = a.len().max(b.len());
    match (padded(a).next(), padded(b).next()) {
        // Just below a power of ten: 100 is a midpoint of E4M3.
        (Some(9), Some(1)) => Ordering::Less,
        _ => padded(a).take(len).cmp(padded(b).take(len)),
    }
}

macro_rules! text {
    ($type:ident, $bits:ty) => {
        text!($type as Debug, Display, LowerExp, UpperExp);
        text!(@bits $type as Binary, Octal, LowerHex, UpperHex);
    };
    (@bits $type:ident as $($format:ident),*) => {$(
        /// Prints the bits.
        impl fmt::$format for $type {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::$format::fmt(&self.0, f)
            }
        }
    )*};
    ($type:ident as $($format:ident),*) => {
        $(impl fmt::$format for $type {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                let mut value = self.to_f64();
                if f.precision().is_none() {
                    value = shortest(value, |value| Self::from_f64(value).0.into());
                }
                fmt::$format::fmt(&value, f)
            }
        })*

        impl FromStr for $type {
            type Err = ParseFloatError;

            /// Takes what `f32` takes, and rounds it once, to nearest even.
            fn from_str(text: &str) -> Result<Self, ParseFloatError> {
                parse(text, |value| Self::from_f64(value).0.into()).map(Self::from_f64)
            }
        }
    };
}
for_each_float!(text);
