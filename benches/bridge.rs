//! Lets `perf/peers.py` time lanecast in the same process and on the same arrays as its Python peers.

use std::slice::{from_raw_parts, from_raw_parts_mut};

use lanecast::{Bf16, F16};

macro_rules! export {
    ($($name:ident: $source:ty => $target:ty,)*) => {$(
        /// # Safety
        /// The pointers are to two separate arrays of `count` elements.
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $name(src: *const $source, dst: *mut $target, count: usize) {
            // SAFETY: the caller's promise.
            let (src, dst) = unsafe { (from_raw_parts(src, count), from_raw_parts_mut(dst, count)) };
            lanecast::convert(src, dst).unwrap();
        }
    )*};
}
export! {
    f32_to_bf16: f32 => Bf16,
    f32_to_f16: f32 => F16,
    bf16_to_f32: Bf16 => f32,
    f16_to_f32: F16 => f32,
}
