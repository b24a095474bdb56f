//! Finds the values that `quantize` cannot store. Only the blocks whose scales show a sign are read again.

use bytemuck::cast_slice_mut;
use lanecast::{
    BlockEncoding, Code, Converter, Dtype, Endian, F8E4M3, F8E4M3Fnuz, F8E5M2, F16, Format, Piece,
    ScaleType,
};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::options::refused;

/// The floats that are looked at in one go.
const BUFFERED: usize = 1024;

pub(crate) struct Reach {
    converter: Converter,
    /// It has no global scale, so it gives the scales as they are stored.
    stored: BlockEncoding,
    scale_size: usize,
    from: Format,
    largest_scale: f32,
    /// From this magnitude on, a block's scale would round to more than its type holds.
    limit: f64,
}

fn largest_code(code: Code) -> f32 {
    match code {
        Code::F8E4M3 => F8E4M3::MAX.to_f32(),
        Code::F8E4M3Fnuz => F8E4M3Fnuz::MAX.to_f32(),
        Code::F4x2 => 6.0,
        Code::U4x2 => 7.0,
        Code::I8 | Code::U8 => 127.0,
        _ => F8E5M2::MAX.to_f32(),
    }
}

/// The largest scale, and the least number that does not round to it.
fn largest_scale(scale: ScaleType) -> (f32, f64) {
    let ScaleType::Float(format) = scale else { return (2f32.powi(127), 2f64.powi(128)) };
    match format.dtype() {
        Dtype::F8E4M3 => (F8E4M3::MAX.to_f32(), 464.0),
        Dtype::F16 => (F16::MAX.to_f32(), 65520.0),
        Dtype::Bf16 => (lanecast::Bf16::MAX.to_f32(), f32::MAX.into()),
        _ => (f32::MAX, f32::MAX.into()),
    }
}

impl Reach {
    pub(crate) fn new(
        converter: Converter,
        (code, scale, global): (Code, ScaleType, Option<f32>),
        from: Format,
    ) -> Self {
        let (largest_scale, beyond) = largest_scale(scale);
        let limit = beyond * f64::from(largest_code(code)) * f64::from(global.unwrap_or(1.0));
        let stored = BlockEncoding::new(code, scale, [1, 2]);
        Self { converter, stored, scale_size: scale.size(), from, largest_scale, limit }
    }

    /// Takes a piece that has been quantised, with its values and its scales.
    pub(crate) fn check(&self, piece: &Piece, values: &[u8], scales: &[u8]) -> PyResult<()> {
        if !self.has_sign(scales)? {
            return Ok(());
        }
        let (first_value, first_scale) = (piece.values().start, piece.scales().start);
        for run in piece.cut(16 * BUFFERED as u64) {
            let [start, end] = [run.scales().start, run.scales().end]
                .map(|at| (at - first_scale) as usize * self.scale_size);
            if self.has_sign(&scales[start..end])? {
                let width = self.from.dtype().size();
                let [start, end] = [run.values().start, run.values().end]
                    .map(|at| (at - first_value) as usize * width);
                self.check_values(&values[start..end])?;
            }
        }
        Ok(())
    }

    /// Whether a scale is a NaN, or the largest of its type.
    fn has_sign(&self, scales: &[u8]) -> PyResult<bool> {
        let (mut buffer, mut has_sign) = ([0.0; BUFFERED], false);
        for scales in scales.chunks(BUFFERED * self.scale_size) {
            let singles = &mut buffer[..scales.len() / self.scale_size];
            self.converter.widen_scales(&self.stored, scales, singles).map_err(refused)?;
            let largest =
                singles.iter().fold(0, |largest, scale| scale.abs().to_bits().max(largest));
            has_sign |= largest >= self.largest_scale.to_bits();
        }
        Ok(has_sign)
    }

    fn check_values(&self, values: &[u8]) -> PyResult<()> {
        let (mut buffer, width) = ([0f64; BUFFERED], self.from.dtype().size());
        for values in values.chunks(BUFFERED * width) {
            let (doubles, to) =
                (&mut buffer[..values.len() / width], Format::new(Dtype::F64, Endian::NATIVE));
            self.converter
                .convert_bytes(values, self.from, cast_slice_mut(doubles), to)
                .map_err(refused)?;
            let is_lost = |value: &&f64| !(**value as f32).is_finite() || value.abs() > self.limit;
            let Some(&value) = doubles.iter().find(is_lost) else { continue };
            return Err(PyValueError::new_err(match value as f32 {
                single if single.is_nan() => "x holds a NaN, which no scale can hold".into(),
                single if single.is_infinite() => {
                    "x holds an infinity or a value beyond f32, which no scale can hold".into()
                }
                _ => format!(
                    "x holds {value:e}, whose scale is too large for scale_dtype; name a wider type, or a greater global_scale"
                ),
            }));
        }
        Ok(())
    }
}
