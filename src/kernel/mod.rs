//! The vector algorithms, each written once over the lane operations of `arch`.
//!
//! Everything that touches a vector is inlined and uses no closure: code that is left outside the
//! function with the CPU features turns each intrinsic into a call.

/// Runs `$body` for each `$index` below `$count`, with no loop for the compiler to unroll.
#[cfg(hand_written)]
macro_rules! unrolled {
    ($index:ident < $count:expr => $body:expr) => {
        unrolled!($index, $count, $body, 0 1 2 3)
    };
    ($index:ident, $count:expr, $body:expr, $($value:literal)*) => {{$(
        if const { $value < $count } {
            let $index: usize = $value;
            $body;
        }
    )*}};
}

pub(crate) mod blocks;
mod counts;
#[cfg(hand_written)]
pub(crate) mod driver;
mod embedding;
#[cfg(hand_written)]
pub(crate) mod fields;
pub(crate) mod ieee;
#[cfg(hand_written)]
pub(crate) mod samples;
pub(crate) mod small;
pub(crate) mod swap;
pub(crate) mod transpose;
mod words;

#[cfg(hand_written)]
use crate::arch::rarely;
