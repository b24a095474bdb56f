//! The memory that the benchmarks run on.

use bytemuck::Pod;
use lanecast::{Converter, Float};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Data {
    /// Bell-shaped with a standard deviation of 0.02, as trained weights are.
    Weights,
    Nans,
    /// Subnormal in whichever type of the pair has the smaller range.
    Subnormals,
    /// Weights, in slices that start one and three elements after a cache line.
    Misaligned,
    /// Weights, in slices that start 16 and 48 bytes after a cache line, as `malloc` may leave them.
    Malloc,
}

impl Data {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Weights => "weights",
            Self::Nans => "NaNs",
            Self::Subnormals => "subnormals",
            Self::Misaligned => "misaligned",
            Self::Malloc => "malloc",
        }
    }

    /// Too many values for a branch predictor to learn. Longer slices repeat them.
    pub(crate) fn pattern<S: Float + Pod>(self, min_normal: f64) -> Vec<u8> {
        let mut random = fastrand::Rng::with_seed(1);
        let mut uniform = || f64::from(random.u32(..)) / f64::from(u32::MAX);
        let value = |_| match self {
            Self::Weights | Self::Misaligned | Self::Malloc => {
                ((0..12).map(|_| uniform()).sum::<f64>() - 6.0) * 0.02
            }
            Self::Nans => f64::NAN,
            Self::Subnormals => min_normal * (0.05 + 0.9 * uniform()),
        };
        let values: Vec<S> =
            (0..1 << 18).map(value).map(|x| Converter::new().convert_one(x)).collect();
        bytemuck::cast_slice(&values).to_vec()
    }
}

const PAGE: usize = 4096;

/// Bytes that start at a chosen offset into a page, all of them touched.
pub(crate) struct Buffer {
    storage: Vec<u8>,
    start: usize,
    len: usize,
}

impl Buffer {
    pub(crate) fn new(pattern: &[u8], len: usize, offset: usize) -> Self {
        let storage = vec![0; len + 2 * PAGE];
        let start = storage.as_ptr().align_offset(PAGE) + offset;
        let mut buffer = Self { storage, start, len };
        for part in buffer.bytes().chunks_mut(pattern.len()) {
            part.copy_from_slice(&pattern[..part.len()]);
        }
        buffer
    }

    pub(crate) fn bytes(&mut self) -> &mut [u8] {
        &mut self.storage[self.start..][..self.len]
    }

    pub(crate) fn first<T: Pod>(&mut self, count: usize) -> &mut [T] {
        bytemuck::cast_slice_mut(&mut self.bytes()[..count * size_of::<T>()])
    }
}

pub(crate) struct Buffers {
    pub(crate) src: Buffer,
    pub(crate) dst: Buffer,
}
