//! The memory that the benchmarks run on.

use bytemuck::Pod;
use lanecast::cli::{Buffer, weights};
use lanecast::{Converter, Dtype, Endian, Format};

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

    /// Values of the first type of a pair. Longer slices repeat them.
    pub(crate) fn pattern(self, pair @ [from, _]: [Dtype; 2]) -> Vec<u8> {
        let exponents = pair.map(|dtype| match dtype {
            Dtype::F16 => -14,
            Dtype::F8E4M3 => -6,
            _ => -126,
        });
        let (mut random, min_normal) =
            (fastrand::Rng::with_seed(1), 2f64.powi(exponents[0].max(exponents[1])));
        let values = match self {
            Self::Nans => vec![f64::NAN; 2048],
            Self::Subnormals => {
                (0..2048).map(|_| min_normal * (0.05 + 0.9 * random.f64())).collect()
            }
            _ => return weights(from).unwrap(),
        };
        let [doubles, to] = [Dtype::F64, from].map(|dtype| Format::new(dtype, Endian::NATIVE));
        let mut bytes = vec![0; values.len() * from.size()];
        Converter::new()
            .convert_bytes(bytemuck::cast_slice(&values), doubles, &mut bytes, to)
            .unwrap();
        bytes
    }
}

pub(crate) struct Buffers {
    pub(crate) src: Buffer,
    pub(crate) dst: Buffer,
}

pub(crate) fn first<T: Pod>(buffer: &mut Buffer, count: usize) -> &mut [T] {
    bytemuck::cast_slice_mut(&mut buffer.bytes()[..count * size_of::<T>()])
}
