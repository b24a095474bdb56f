//! What `half`'s own tests, which `.ci/compat` runs, leave out.
#![cfg(feature = "alloc")]

use lanecast_half::prelude::*;

#[test]
fn a_vector_keeps_its_memory() {
    let bits = vec![0x3F80u16, 0x7F81];
    let address = bits.as_ptr();
    let values: Vec<bf16> = bits.reinterpret_into();
    assert_eq!(values[0], bf16::ONE);
    let bits = values.reinterpret_into();
    assert_eq!((bits.as_ptr(), &bits[..]), (address, &[0x3F80, 0x7F81][..]));
}

#[test]
fn f64_is_rounded_once() {
    let above_a_tie = 1.0 + 2f64.powi(-11) + 2f64.powi(-40);
    assert_eq!(
        Vec::<f16>::from_f64_slice(&[above_a_tie; 100]).to_f64_vec(),
        [1.0 + 2f64.powi(-10); 100]
    );
}

#[test]
#[should_panic = "destination and source slices have different lengths"]
fn unequal_lengths_panic() {
    [bf16::ZERO; 2].convert_from_f32_slice(&[1.0]);
}
