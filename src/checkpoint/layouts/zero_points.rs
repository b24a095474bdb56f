//! GPTQ's zero points, about which its writers and its loaders disagree.

use anyhow::{Result, ensure};

use super::claims::Claims;
use super::layout::Purpose;
use super::weight::Weight;
use crate::checkpoint::reader::{Reader, chunk_elements};
use crate::checkpoint::tensor::Tensor;

/// Refuses those that contradict the config. Returns whether one is stored as all ones under a writer
/// that is not known, which may have meant 0, or the highest code plus one, or nothing at all.
pub(super) fn are_disputed(
    weight: &Weight,
    claims: &Claims,
    reader: &mut Reader<'_>,
) -> Result<bool> {
    let (Some(integers), Some(zeros)) = (&weight.integers, weight.part(Purpose::Zeros)) else {
        return Ok(false);
    };
    let (bits, are_lowered) = (integers.codes.bits, integers.lowers_zeros);
    let may_be_disputed = are_lowered && !claims.is_from_gptqmodel;
    if !may_be_disputed && !claims.is_symmetric {
        return Ok(false);
    }
    let zeros = &reader.model().tensors[zeros];
    if claims.is_symmetric {
        check_version(zeros, bits, are_lowered, reader)?;
    }
    let [has_no_bit, has_all_bits] = extremes(zeros, bits, integers.codes.shape[0], reader)?;
    ensure!(
        !(claims.is_symmetric && (has_no_bit || has_all_bits && are_lowered)),
        "the config says that it is symmetric, but {} has zero points of 0",
        zeros.quoted()
    );
    Ok(may_be_disputed && has_all_bits)
}

/// Refuses symmetric GPTQ whose zero points start as those of its other version would.
fn check_version(
    zeros: &Tensor,
    bits: u32,
    are_lowered: bool,
    reader: &mut Reader<'_>,
) -> Result<()> {
    let mut word = [0; 4];
    if zeros.bytes.len >= Some(4) {
        reader.read_at(zeros.bytes, 0, &mut word)?;
    }
    let other = (1u32 << (bits - 1)) - u32::from(!are_lowered);
    let repeated = (0..32).step_by(bits as usize).fold(0, |word, shift| word | other << shift);
    ensure!(
        u32::from_le_bytes(word) != repeated,
        "the config says that it is symmetric, but {} has the zero points of GPTQ's other version; \
         set checkpoint_format to \"{}\" if the model is that",
        zeros.quoted(),
        if are_lowered { "gptq_v2" } else { "gptq" }
    );
    Ok(())
}

/// Whether a field has no bit set, and whether one has all. Each row starts with `count` fields.
fn extremes(zeros: &Tensor, bits: u32, count: u64, reader: &mut Reader<'_>) -> Result<[bool; 2]> {
    // So many bytes hold whole fields of any width, which one subtraction then tests.
    const STEP: usize = 6;
    let (lowest, in_a_step) =
        ((0..48).step_by(bits as usize).fold(0u64, |all, at| all | 1 << at), 48 / u64::from(bits));
    let (mut rest, mut found) = (zeros.bytes, [0; 2]);
    let row = ((count * u64::from(bits)).div_ceil(32) as usize * 4).max(1);
    while let Some(rows) = reader.next_chunk(&mut rest, row, chunk_elements(row))? {
        for row in rows.chunks(row) {
            let (steps, last) = row.as_chunks::<STEP>();
            let last = std::array::from_fn(|at| last.get(at).copied().unwrap_or(0));
            for ([a, b, c, d, e, f], step) in steps.iter().copied().chain([last]).zip(0..) {
                let word = u64::from_le_bytes([a, b, c, d, e, f, 0, 0]);
                let present = count.saturating_sub(step * in_a_step).min(in_a_step);
                let highest = lowest << (bits - 1) & ((1 << (present * u64::from(bits))) - 1);
                found[0] |= word.wrapping_sub(lowest) & !word & highest;
                found[1] |= (!word).wrapping_sub(lowest) & word & highest;
            }
        }
    }
    Ok(found.map(|found| found != 0))
}
