//! Lets Python scripts time and check lanecast in the same process and on the same arrays as its peers.

use std::slice::{from_raw_parts, from_raw_parts_mut};

use lanecast::{Bf16, Blocks, Converter, E8M0, F4x2, F8E4M3, F8E5M2, F16};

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
    f32_to_e4m3: f32 => F8E4M3,
    bf16_to_e4m3: Bf16 => F8E4M3,
    f16_to_e4m3: F16 => F8E4M3,
    e4m3_to_f32: F8E4M3 => f32,
    e4m3_to_bf16: F8E4M3 => Bf16,
    e4m3_to_f16: F8E4M3 => F16,
}

macro_rules! export_blocks {
    ($($name:ident: $code:ty, $in_a_byte:literal, $scale:ty, $block:expr;)*) => {$(
        /// Quantises a square matrix, or else dequantises it.
        ///
        /// # Safety
        /// The pointers are to three separate arrays of the sizes that this takes.
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $name(
            values: *mut Bf16,
            codes: *mut $code,
            scales: *mut $scale,
            side: usize,
            quantize: bool,
        ) {
            let blocks = Blocks::new([side; 2], $block).unwrap();
            // SAFETY: the caller's promise.
            let (values, codes, scales) = unsafe {(
                from_raw_parts_mut(values, side * side),
                from_raw_parts_mut(codes, side * side / $in_a_byte),
                from_raw_parts_mut(scales, blocks.scale_shape().iter().product()),
            )};
            match quantize {
                true => Converter::new().quantize(values, blocks, codes, scales).unwrap(),
                false => Converter::new().dequantize(codes, scales, blocks, values).unwrap(),
            }
        }
    )*};
}
export_blocks! {
    fp8: F8E4M3, 1, f32, [128, 128];
    mxfp8_e4m3: F8E4M3, 1, E8M0, [1, 32];
    mxfp8_e5m2: F8E5M2, 1, E8M0, [1, 32];
    mxfp4: F4x2, 2, E8M0, [1, 32];
    nvfp4: F4x2, 2, f32, [1, 16];
}
