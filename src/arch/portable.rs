//! A single lane with no branches, which the compiler widens to whatever the target has.

use super::lanes::{Lanes, operations};

#[derive(Clone, Copy)]
pub(crate) struct Portable;

impl Lanes for Portable {
    type Vector = u32;
    type Mask = bool;

    operations! {
        fn splat(self, value: u32) -> u32 = value;
        fn add(self, a: u32, b: u32) -> u32 = a.wrapping_add(b);
        fn sub(self, a: u32, b: u32) -> u32 = a.wrapping_sub(b);
        fn and(self, a: u32, b: u32) -> u32 = a & b;
        fn or(self, a: u32, b: u32) -> u32 = a | b;
        fn min(self, a: u32, b: u32) -> u32 = (a as i32).min(b as i32) as u32;
        fn max(self, a: u32, b: u32) -> u32 = (a as i32).max(b as i32) as u32;
        fn min_unsigned(self, a: u32, b: u32) -> u32 = a.min(b);
        fn shl(self, a: u32, bits: u32) -> u32 = a.wrapping_shl(bits);
        fn shr(self, a: u32, bits: u32) -> u32 = a.wrapping_shr(bits);
        fn shl_each(self, a: u32, bits: u32) -> u32 = a.wrapping_shl(bits);
        fn shr_each(self, a: u32, bits: u32) -> u32 = a.wrapping_shr(bits);
        fn int_to_float(self, a: u32) -> u32 = (a as i32 as f32).to_bits();
        fn add_floats(self, a: u32, b: u32) -> u32 = (f32::from_bits(a) + f32::from_bits(b)).to_bits();
        fn eq(self, a: u32, b: u32) -> bool = a == b;
        fn gt(self, a: u32, b: u32) -> bool = a as i32 > b as i32;
        fn select(self, mask: bool, set: u32, clear: u32) -> u32 = if mask { set } else { clear };
        fn either(self, a: bool, b: bool) -> bool = a | b;
        fn both(self, a: bool, b: bool) -> bool = a & b;
        fn count(self, mask: bool) -> u32 = mask.into();
    }
}
