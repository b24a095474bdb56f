//! How far the values of one tensor are from those of another.

use anyhow::Result;
use indicatif::ProgressBar;
#[cfg(x86_simd)]
use multiversion::multiversion;
use serde::Serialize;

use super::operand::Operand;
use crate::Converter;
use crate::checkpoint::blocks::{Dequantizer, SINGLES};
use crate::checkpoint::input::{Inputs, block_elements};
use crate::checkpoint::layouts::Weight;
use crate::checkpoint::tensor::{ByteRange, Integer, Storage, Tensor};
use crate::checkpoint::values::{Norm, TILE, integers, widen};

/// Infinite, which is `null` in JSON, where a difference has no size. The serialised names are
/// promised to scripts: never change one.
#[derive(Clone, Copy, Serialize)]
pub(super) struct Distance {
    pub(super) max_abs_error: f64,
    pub(super) relative_rms_error: f64,
}

const BEYOND_MEASURE: Distance =
    Distance { max_abs_error: f64::INFINITY, relative_rms_error: f64::INFINITY };

pub(super) struct Meter {
    inputs: [Inputs; 2],
    sums: Sums,
}

struct Sums {
    size: Norm,
    error: Norm,
    tiles: [[f64; TILE]; 2],
}

impl Sums {
    /// Takes as many numbers of A as of B.
    fn add(&mut self, [(block_a, a), (block_b, b)]: [(&[u8], &Storage); 2]) -> Result<()> {
        let [tile_a, tile_b] = &mut self.tiles;
        for parts in block_a.chunks(TILE * a.width()).zip(block_b.chunks(TILE * b.width())) {
            let values = widen(parts.0, a, tile_a)?;
            self.size.add(values);
            subtract(values, widen(parts.1, b, tile_b)?);
            // An f64 cannot tell all 64-bit integers apart, so what it has rounded off is added.
            for (bytes, storage, sign) in [(parts.0, a, 1.0), (parts.1, b, -1.0)] {
                if let &Storage::Integer(integer @ Integer { size: 8, .. }) = storage {
                    for (value, exact) in values.iter_mut().zip(integers::<8>(bytes, integer)) {
                        *value += sign * (exact - exact as f64 as i128) as f64;
                    }
                }
            }
            self.error.add(values);
        }
        Ok(())
    }

    fn distance(&self) -> Distance {
        let Self { size, error, .. } = *self;
        let distance =
            Distance { max_abs_error: error.largest, relative_rms_error: error.relative_to(size) };
        if error.skipped_any { BEYOND_MEASURE } else { distance }
    }
}

fn is_opaque(tensor: &Tensor) -> bool {
    matches!(tensor.storage, Storage::Opaque(_))
}

impl Meter {
    pub(super) fn new(mut inputs: [Inputs; 2], progress: ProgressBar) -> Self {
        inputs.iter_mut().for_each(|inputs| inputs.progress = progress.clone());
        let (size, error) = Default::default();
        Self { inputs, sums: Sums { size, error, tiles: [[0.0; TILE]; 2] } }
    }

    /// `None` if one has more values than the other.
    pub(super) fn measure(&mut self, pair: [Operand<'_>; 2]) -> Result<Option<Distance>> {
        let [a, b] = pair.map(|operand| operand.tensor);
        if (is_opaque(a) || is_opaque(b)) && a.storage != b.storage {
            return Ok(Some(BEYOND_MEASURE));
        }
        (self.sums.size, self.sums.error) = Default::default();
        // A transposed weight can be read in one order only, so it leads.
        let weights = [0, 1].into_iter().filter_map(|side| Some((side, pair[side].weight?)));
        match weights.max_by_key(|(_, weight)| weight.transposed.is_some()) {
            Some((side, weight)) => self.measure_weight(side, weight, pair[1 - side]).map(Some),
            None => self.measure_stored(a, b),
        }
    }

    fn measure_stored(&mut self, a: &Tensor, b: &Tensor) -> Result<Option<Distance>> {
        let [inputs_a, inputs_b] = &mut self.inputs;
        let (width_a, width_b) = (a.storage.width(), b.storage.width());
        let count = block_elements(width_a.max(width_b));
        let (mut rest_a, mut rest_b) = (a.bytes, b.bytes);
        loop {
            let block_a = inputs_a.next_block(&mut rest_a, width_a, count)?.unwrap_or_default();
            let block_b = inputs_b.next_block(&mut rest_b, width_b, count)?.unwrap_or_default();
            if block_a.len() / width_a != block_b.len() / width_b {
                return Ok(None);
            } else if block_a.is_empty() {
                return Ok(Some(self.sums.distance()));
            } else if !is_opaque(a) {
                self.sums.add([(block_a, &a.storage), (block_b, &b.storage)])?;
            } else if block_a != block_b {
                return Ok(Some(BEYOND_MEASURE));
            }
        }
    }

    /// `weight` is of the model on `side`, and `other` has its shape.
    fn measure_weight(
        &mut self,
        side: usize,
        weight: &Weight<'_>,
        other: Operand<'_>,
    ) -> Result<Distance> {
        let [inputs, other_inputs] = self.inputs.get_disjoint_mut([side, 1 - side])?;
        let mut leader = Dequantizer::new(weight, SINGLES, Converter::new(), inputs)?;
        let follower = other
            .weight
            .map(|weight| Dequantizer::new(weight, SINGLES, Converter::new(), other_inputs));
        let (mut follower, mut followed) = (follower.transpose()?, Vec::new());
        let (Tensor { bytes, storage, .. }, width) = (other.tensor, other.tensor.storage.width());
        let mut compare = |start: u64, values: &[u8]| {
            let count = values.len() / size_of::<f32>();
            let others = if let Some(follower) = &mut follower {
                follower.read(other_inputs, start..start + count as u64, &mut followed)?;
                &followed[..]
            } else {
                let (offset, len) = (bytes.offset + start * width as u64, count * width);
                let mut range = ByteRange { offset, len: Some(len as u64), ..*bytes };
                &*other_inputs.next_block(&mut range, width, count)?.unwrap_or_default()
            };
            let mut blocks = [(values, &weight.result.storage), (others, storage)];
            blocks.rotate_left(side);
            self.sums.add(blocks)
        };
        // If both are transposed, neither needs to be.
        match other.weight.and_then(|weight| weight.transposed) {
            Some(_) => leader.visit_stored(inputs, &mut compare)?,
            None => leader.visit_result(inputs, &mut compare)?,
        }
        Ok(self.sums.distance())
    }

    pub(super) fn finish(mut self) -> Result<()> {
        self.inputs.iter_mut().try_for_each(Inputs::close)
    }
}

/// Equal infinities agree, and so do two NaNs.
#[cfg_attr(x86_simd, multiversion(targets("x86_64+avx512f", "x86_64+avx2")))]
fn subtract(values: &mut [f64], others: &[f64]) {
    for (value, &other) in values.iter_mut().zip(others) {
        let agree = (*value == other) | (value.is_nan() & other.is_nan());
        *value = if agree { 0.0 } else { *value - other };
    }
}
