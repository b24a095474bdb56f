//! What codes stand for, in the form that the loops add a zero point to.

use crate::reference::small::widen;
use crate::types::block_encoding::{Code, Integers, Meaning, Numbers};
use crate::types::layout::Small;
use crate::types::tile::LONGEST_STEP;
use crate::types::view::slice_as;

/// The bits of an f32 for each code of a float or a table, or for each of 16 lifted integers. A code
/// that is not finite gets a NaN.
#[inline]
pub(super) fn values(code: &Code) -> &[u32] {
    const fn all(small: Option<Small>) -> [u32; 256] {
        let (mut values, mut code) = ([u32::MAX; 256], 0);
        while code < 256 {
            if let Some(small) = small {
                let (layout, bits) = (small.layout(), code as u64 % (2 * small.layout().sign()));
                if !layout.is_nan(bits) && bits % layout.sign() <= layout.largest() {
                    values[code] = widen(bits as u8, layout);
                }
            } else {
                values[code] = Integers::LIFT | code as u32;
            }
            code += 1;
        }
        values
    }
    macro_rules! tables {
        ($($small:ident)*) => {
            match code.meaning() {
                $(Meaning::Numbers(Numbers::Float(Small::$small)) => &const { all(Some(Small::$small)) },)*
                Meaning::Numbers(Numbers::Integer(_)) => &const { all(None) },
                Meaning::Table(values) => slice_as(values),
            }
        };
    }
    tables!(E4M3 E5M2 E4M3Fnuz E5M2Fnuz E2M1)
}

/// What to add to those values where no zero point is stored, once for each block that a step can have.
#[inline(always)]
pub(super) fn default_offsets(code: &Code) -> &'static [u32; LONGEST_STEP] {
    const fn of(code: Code) -> [u32; LONGEST_STEP] {
        match code.integers() {
            Some(integers) => [integers.offset(integers.middle); _],
            None => [(-0f32).to_bits(); _],
        }
    }
    match code {
        Code::I8 | Code::U8 => &const { of(Code::U8) },
        Code::U4x2 => &const { of(Code::U4x2) },
        _ => &const { of(Code::F4x2) },
    }
}
