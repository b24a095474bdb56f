//! A CUDA kernel that uses the single-value API. `.ci/gpu` compiles it to PTX.
#![no_std]
#![feature(abi_ptx, stdarch_nvptx)]

use core::arch::nvptx::{_block_dim_x, _block_idx_x, _thread_idx_x};

use lanecast::{Bf16, Converter, F16, NanPolicy, bit_cast, store_swapped};

#[repr(C)]
pub struct Results {
    half: F16,
    brain: Bf16,
    widened: [u32; 2],
    swapped: f32,
}

/// # Safety
/// Both pointers are to `count` elements of device memory.
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn convert(inputs: *const u32, results: *mut Results, count: usize) {
    const CUDA: Converter = Converter::new().with_nan(NanPolicy::CUDA);
    // SAFETY: these read registers that every thread has.
    let index =
        unsafe { _block_idx_x() as usize * _block_dim_x() as usize + _thread_idx_x() as usize };
    if index >= count {
        return;
    }
    // SAFETY: the index is in bounds, and no other thread has it.
    let (input, result) = unsafe { (*inputs.add(index), &mut *results.add(index)) };
    let single: f32 = bit_cast(input);
    result.half = CUDA.convert_one(single);
    result.brain = Bf16::from_f32(single);
    result.widened = bit_cast([result.half.to_f32(), result.brain.to_f32()]);
    store_swapped(&mut result.swapped, single);
}
