//! How far the values of one tensor are from those of another.

use anyhow::Result;
use indicatif::ProgressBar;
#[cfg(x86_simd)]
use multiversion::multiversion;
use serde::Serialize;

use crate::cli::input::{Inputs, block_elements};
use crate::cli::tensor::{Storage, Tensor};
use crate::cli::values::{Norm, TILE, integers, widen};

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
    tiles: [[f64; TILE]; 2],
}

impl Meter {
    pub(super) fn new(mut inputs: [Inputs; 2], progress: ProgressBar) -> Self {
        inputs.iter_mut().for_each(|inputs| inputs.progress = progress.clone());
        Self { inputs, tiles: [[0.0; TILE]; 2] }
    }

    /// `None` if one has more values than the other.
    pub(super) fn measure(&mut self, [a, b]: [&Tensor; 2]) -> Result<Option<Distance>> {
        let is_opaque = |tensor: &Tensor| matches!(tensor.storage, Storage::Opaque(_));
        if (is_opaque(a) || is_opaque(b)) && a.storage != b.storage {
            return Ok(Some(BEYOND_MEASURE));
        }
        let ([inputs_a, inputs_b], [tile_a, tile_b]) = (&mut self.inputs, &mut self.tiles);
        let (width_a, width_b) = (a.storage.width(), b.storage.width());
        let count = block_elements(width_a.max(width_b));
        let (mut rest_a, mut rest_b) = (a.bytes, b.bytes);
        let (mut size, mut error) = (Norm::default(), Norm::default());
        loop {
            let block_a = inputs_a.next_block(&mut rest_a, width_a, count)?.unwrap_or_default();
            let block_b = inputs_b.next_block(&mut rest_b, width_b, count)?.unwrap_or_default();
            if block_a.len() / width_a != block_b.len() / width_b {
                return Ok(None);
            } else if block_a.is_empty() {
                break;
            } else if is_opaque(a) {
                if block_a != block_b {
                    return Ok(Some(BEYOND_MEASURE));
                }
                continue;
            }
            for parts in block_a.chunks(TILE * width_a).zip(block_b.chunks(TILE * width_b)) {
                let values = widen(parts.0, &a.storage, tile_a)?;
                size.add(values);
                match (&a.storage, &b.storage) {
                    // An f64 cannot tell all 64-bit integers apart.
                    (&Storage::Integer(x), &Storage::Integer(y)) if (x.size, y.size) == (8, 8) => {
                        let pairs = integers::<8>(parts.0, x).zip(integers::<8>(parts.1, y));
                        values
                            .iter_mut()
                            .zip(pairs)
                            .for_each(|(slot, (x, y))| *slot = (x - y) as f64);
                    }
                    _ => subtract(values, widen(parts.1, &b.storage, tile_b)?),
                }
                error.add(values);
            }
        }
        let distance =
            Distance { max_abs_error: error.largest, relative_rms_error: error.relative_to(size) };
        Ok(Some(if error.skipped_any { BEYOND_MEASURE } else { distance }))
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
