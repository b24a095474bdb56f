//! Exact parsing in any radix. That of num-traits rounds at every digit and can panic.

use super::integer::scale_to_f64_odd;
use super::text::{Cause, ParseFloatError};

/// Parses `[+-]digits[.digits]`, `inf`, `infinity` or `nan` to an f64 that rounds as the text does.
pub(super) fn parse(text: &str, radix: u32) -> Result<f64, ParseFloatError> {
    if !(2..=36).contains(&radix) {
        return Err(ParseFloatError(Cause::Radix(radix)));
    }
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let mut all_digits = whole.chars().chain(fraction.chars()).peekable();
    if all_digits.peek().is_none() || !all_digits.all(|c| c.is_digit(radix)) {
        let named = unsigned.chars().all(char::is_alphabetic);
        return text.parse().ok().filter(|_| named).ok_or(ParseFloatError::of(text));
    }

    let negative = text.starts_with('-');
    let mut whole_digits = whole.chars().filter_map(|c| c.to_digit(radix));
    let Some(whole) = whole_digits
        .try_fold(0u128, |sum, digit| sum.checked_mul(radix.into())?.checked_add(digit.into()))
    else {
        return Ok(if negative { f64::NEG_INFINITY } else { f64::INFINITY });
    };

    // The fraction in fixed point, from its last digit to its first. 192 bits reach well below the
    // smallest bf16, and the last one is set if anything lies further down.
    let mut limbs = [0u64; 3];
    for digit in fraction.chars().rev().filter_map(|c| c.to_digit(radix)) {
        let (mut remainder, sticky) = (u128::from(digit), limbs[2] & 1);
        for limb in &mut limbs {
            let dividend = remainder << 64 | u128::from(*limb);
            (*limb, remainder) =
                ((dividend / u128::from(radix)) as u64, dividend % u128::from(radix));
        }
        limbs[2] |= sticky | u64::from(remainder != 0);
    }

    // Take in limbs while there is room; the rest only count as zero or not.
    let (mut magnitude, mut power) = (whole, 0);
    for limb in limbs {
        if magnitude >> 64 == 0 {
            (magnitude, power) = (magnitude << 64 | u128::from(limb), power - 64);
        } else {
            magnitude |= u128::from(limb != 0);
        }
    }
    Ok(scale_to_f64_odd(negative, magnitude, power))
}
