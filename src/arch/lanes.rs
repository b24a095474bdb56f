//! The arithmetic that the conversions are written in.

/// Operations on 32-bit lanes. A value of the type proves that the CPU has them.
///
/// Additions wrap, comparisons are signed unless named otherwise, and shifts are logical and by
/// less than 32.
pub(crate) trait Lanes: Copy {
    type Vector: Copy;
    /// One flag for each lane.
    type Mask: Copy;

    fn splat(self, value: u32) -> Self::Vector;
    fn add(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn sub(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn and(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn or(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn min(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn max(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn min_unsigned(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn shl(self, a: Self::Vector, bits: u32) -> Self::Vector;
    fn shr(self, a: Self::Vector, bits: u32) -> Self::Vector;
    fn shl_each(self, a: Self::Vector, bits: Self::Vector) -> Self::Vector;
    fn shr_each(self, a: Self::Vector, bits: Self::Vector) -> Self::Vector;
    /// The f32 bits of each signed integer. Results that are used are exact, so no CPU mode
    /// changes them.
    fn int_to_float(self, a: Self::Vector) -> Self::Vector;
    /// Adds as f32, to nearest even. No result that is used is a NaN, or changes if the CPU flushes.
    fn add_floats(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;

    fn eq(self, a: Self::Vector, b: Self::Vector) -> Self::Mask;
    fn gt(self, a: Self::Vector, b: Self::Vector) -> Self::Mask;
    fn select(self, mask: Self::Mask, set: Self::Vector, clear: Self::Vector) -> Self::Vector;
    fn either(self, a: Self::Mask, b: Self::Mask) -> Self::Mask;
    fn both(self, a: Self::Mask, b: Self::Mask) -> Self::Mask;
    fn count(self, mask: Self::Mask) -> u32;
}

/// Defines methods that are one expression each. They must inline: a call out of a function that
/// has the CPU features costs more than a whole batch. After `unsafe:`, the expressions may use
/// intrinsics of the token's features that touch no memory.
macro_rules! operations {
    (unsafe: $(fn $name:ident($self:ident $(, $arg:tt: $type:ty)*) -> $output:ty = $body:expr;)*) => {
        operations! {$(
            // SAFETY: `self` proves the features.
            fn $name($self $(, $arg: $type)*) -> $output = unsafe { $body };
        )*}
    };
    ($(fn $name:ident($self:ident $(, $arg:tt: $type:ty)*) -> $output:ty = $body:expr;)*) => {$(
        #[cfg_attr(not(unoptimised), inline(always))]
        fn $name($self $(, $arg: $type)*) -> $output {
            $body
        }
    )*};
}
pub(super) use operations;
