//! Numbers of any type as f64.

use anyhow::{Result, bail};
use bytemuck::cast_slice_mut;

use crate::checkpoint::tensor::{IntegerType, Storage};
use crate::{Converter, Dtype, Endian, Format};

/// Values that are widened at a time, few enough for the L1 cache.
pub(crate) const WIDENED: usize = 1024;

/// The numbers in `bytes`, at the front of `doubles`. Only an integer beyond 2^53 is rounded.
pub(crate) fn widen<'t>(
    bytes: &[u8],
    storage: &Storage,
    doubles: &'t mut [f64; WIDENED],
) -> Result<&'t mut [f64]> {
    fn fill<const N: usize>(doubles: &mut [f64], bytes: &[u8], integer: IntegerType) {
        for (slot, value) in doubles.iter_mut().zip(integers::<N>(bytes, integer)) {
            *slot = if N < 8 || integer.signed { value as i64 as f64 } else { value as u64 as f64 };
        }
    }
    let doubles = &mut doubles[..bytes.len() / storage.width()];
    match *storage {
        Storage::Float(format) => {
            let to = Format::new(Dtype::F64, Endian::NATIVE);
            Converter::new().convert_bytes(bytes, format, cast_slice_mut(doubles), to)?;
        }
        Storage::Integer(integer @ IntegerType { size: 1, .. }) => {
            fill::<1>(doubles, bytes, integer)
        }
        Storage::Integer(integer @ IntegerType { size: 2, .. }) => {
            fill::<2>(doubles, bytes, integer)
        }
        Storage::Integer(integer @ IntegerType { size: 4, .. }) => {
            fill::<4>(doubles, bytes, integer)
        }
        Storage::Integer(integer @ IntegerType { size: 8, .. }) => {
            fill::<8>(doubles, bytes, integer)
        }
        _ => bail!("values of {} cannot be read", storage.name()),
    }
    Ok(doubles)
}

/// `N` is the integer's size.
pub(crate) fn integers<const N: usize>(
    bytes: &[u8],
    integer: IntegerType,
) -> impl Iterator<Item = i128> {
    bytes.as_chunks::<N>().0.iter().map(move |value| {
        let mut wide = [0; 8];
        wide[..N].copy_from_slice(value);
        let unused = 64 - 8 * N;
        let top = match integer.endian {
            Endian::Big => u64::from_be_bytes(wide),
            Endian::Little => u64::from_le_bytes(wide) << unused,
        };
        if integer.signed { (top.cast_signed() >> unused).into() } else { (top >> unused).into() }
    })
}
