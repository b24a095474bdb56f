//! How far the values of one tensor are from those of another.

use anyhow::Result;
#[cfg(x86_simd)]
use multiversion::multiversion;
use serde::Serialize;

use super::compared::Compared;
use crate::Converter;
use crate::checkpoint::layouts::Weight;
use crate::checkpoint::load::{Dequantizer, Order, Portion, visit_all};
use crate::checkpoint::reader::{Reader, chunk_elements};
use crate::checkpoint::tensor::{ByteRange, IntegerType, SINGLES, Storage, Tensor};
use crate::checkpoint::values::norms::Norm;
use crate::checkpoint::values::widen::{WIDENED, integers, widen};

/// Infinite, which is `null` in JSON, where a difference has no size. The serialised names are
/// promised to scripts: never change one.
#[derive(Clone, Copy, Serialize)]
pub(crate) struct Distance {
    pub(crate) max_abs_error: f64,
    pub(crate) relative_rms_error: f64,
}

const BEYOND_MEASURE: Distance =
    Distance { max_abs_error: f64::INFINITY, relative_rms_error: f64::INFINITY };

pub(crate) struct Comparer<'m> {
    readers: [Reader<'m>; 2],
    sums: Sums,
}

struct Sums {
    size: Norm,
    error: Norm,
    doubles: [[f64; WIDENED]; 2],
}

impl Sums {
    /// Takes as many numbers of A as of B.
    fn add(&mut self, [(chunk_a, a), (chunk_b, b)]: [(&[u8], &Storage); 2]) -> Result<()> {
        let [doubles_a, doubles_b] = &mut self.doubles;
        for parts in chunk_a.chunks(WIDENED * a.width()).zip(chunk_b.chunks(WIDENED * b.width())) {
            let values = widen(parts.0, a, doubles_a)?;
            self.size.add(values);
            subtract(values, widen(parts.1, b, doubles_b)?);
            // An f64 cannot tell all 64-bit integers apart, so what it has rounded off is added.
            for (bytes, storage, sign) in [(parts.0, a, 1.0), (parts.1, b, -1.0)] {
                if let &Storage::Integer(integer @ IntegerType { size: 8, .. }) = storage {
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

impl<'m> Comparer<'m> {
    pub(crate) fn new(readers: [Reader<'m>; 2]) -> Self {
        let (size, error) = Default::default();
        Self { readers, sums: Sums { size, error, doubles: [[0.0; WIDENED]; 2] } }
    }

    /// Returns `None` if one side has more values than the other.
    pub(crate) fn measure(&mut self, pair: [Compared<'_>; 2]) -> Result<Option<Distance>> {
        let [a, b] = pair.map(|compared| compared.tensor);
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
        let [reader_a, reader_b] = &mut self.readers;
        let (width_a, width_b) = (a.storage.width(), b.storage.width());
        let count = chunk_elements(width_a.max(width_b));
        let (mut rest_a, mut rest_b) = (a.bytes, b.bytes);
        loop {
            let chunk_a = reader_a.next_chunk(&mut rest_a, width_a, count)?.unwrap_or_default();
            let chunk_b = reader_b.next_chunk(&mut rest_b, width_b, count)?.unwrap_or_default();
            if chunk_a.len() / width_a != chunk_b.len() / width_b {
                return Ok(None);
            } else if chunk_a.is_empty() {
                return Ok(Some(self.sums.distance()));
            } else if !is_opaque(a) {
                self.sums.add([(chunk_a, &a.storage), (chunk_b, &b.storage)])?;
            } else if chunk_a != chunk_b {
                return Ok(Some(BEYOND_MEASURE));
            }
        }
    }

    /// `weight` is of the model on `side`, and `other` has its shape.
    fn measure_weight(
        &mut self,
        side: usize,
        weight: &Weight,
        other: Compared<'_>,
    ) -> Result<Distance> {
        let [reader, other_reader] = self.readers.get_disjoint_mut([side, 1 - side])?;
        let mut leader = Dequantizer::new(weight, SINGLES, Converter::new(), reader)?;
        let follower = other
            .weight
            .map(|weight| Dequantizer::new(weight, SINGLES, Converter::new(), other_reader));
        let (mut follower, mut followed) = (follower.transpose()?, Vec::new());
        let (Tensor { bytes, storage, .. }, width) = (other.tensor, other.tensor.storage.width());
        let mut compare = |start: u64, values: &[u8]| {
            let count = values.len() / size_of::<f32>();
            let others = if let Some(follower) = &mut follower {
                follower.read(other_reader, start..start + count as u64, &mut followed)?;
                &followed[..]
            } else {
                let (offset, len) = (bytes.offset + start * width as u64, count * width);
                let mut range = ByteRange { offset, len: Some(len as u64), ..*bytes };
                &*other_reader.next_chunk(&mut range, width, count)?.unwrap_or_default()
            };
            let mut chunks = [(values, &weight.result.storage), (others, storage)];
            chunks.rotate_left(side);
            self.sums.add(chunks)
        };
        // If both are transposed, neither needs to be.
        let portions = match other.weight.and_then(|weight| weight.transposed) {
            Some(_) => Portion::as_stored(weight, 0..weight.count()),
            None => Portion::covering(weight, 0..weight.count(), Order::Rising),
        };
        visit_all(portions, &mut leader, reader, &mut compare)?;
        Ok(self.sums.distance())
    }

    pub(crate) fn finish(mut self) -> Result<()> {
        self.readers
            .iter_mut()
            .try_for_each(|reader| reader.close().and_then(|()| reader.model().check_whole()))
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
