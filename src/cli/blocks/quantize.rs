//! From a weight's values to its codes and scales.

use std::ops::Range;

use anyhow::{Context, Result, ensure};

use super::SINGLES;
use super::dequantize::widen_scales;
use super::grid::{Grid, Piece, len, within};
use crate::cli::input::Inputs;
use crate::cli::output::Writer;
use crate::cli::quantised::Scheme;
use crate::cli::tensor::{Storage, Tensor};
use crate::cli::values::squares_and_errors;
use crate::reference::blocks::Scaling;
use crate::types::layout::Small;
use crate::types::view::{slice_as, slice_as_mut};
use crate::{
    Bf16, BlockCode, Converter, Dtype, F4x2, F8E4M3, F16, Float, Format, Rounding, ScaleRule,
};

/// A stripe of more bytes is read twice: for its scales, and for its codes.
const HELD_BYTES: usize = 16 << 20;
/// Scales wait until there are this many bytes of them, since they go to another place in the file.
const WAITING_BYTES: usize = 256 << 10;

#[derive(Default)]
pub(crate) struct Quantizer {
    converter: Converter,
    /// The source's bytes, and which of its values they are.
    source: Vec<u8>,
    held: Range<u64>,
    values: Vec<f32>,
    /// Of each block in a stripe, and in a piece.
    maxima: [Vec<u32>; 2],
    /// Of the whole stripe.
    largest: f32,
    scales: Vec<f32>,
    waiting_scales: Vec<u8>,
    codes: Vec<u8>,
    restored: Vec<f32>,
}

impl Quantizer {
    pub(crate) fn new(converter: Converter) -> Self {
        Self { converter, ..Self::default() }
    }

    /// Writes the codes from the writer's position on, and the scales from `scales_at`. Returns the
    /// relative RMS error.
    pub(crate) fn run(
        &mut self,
        (tensor, from): (&Tensor, Format),
        scheme: &Scheme,
        inputs: &mut Inputs,
        writer: &mut Writer,
        mut scales_at: u64,
    ) -> Result<f64> {
        let shape = tensor.extents();
        let grid = scheme.block.scale_shape(shape);
        let grid = grid.and_then(|scales| Grid::new(shape, scheme.block, &scales));
        let grid = grid.context("it is no matrix")?;
        let (source, mut sums) = ((tensor, from), [0.0; 2]);
        self.held = 0..0;
        for stripe in grid.stripes() {
            if stripe.end - stripe.start <= (HELD_BYTES / from.dtype().size()) as u64 {
                self.hold(source, stripe.clone(), inputs)?;
            }
            let first_scale = grid.scale_of(stripe.start);
            self.maxima[0].clear();
            for piece in grid.pieces(stripe.clone()) {
                let piece = &piece?;
                self.load(source, piece, inputs)?;
                self.raise_maxima(piece, first_scale);
            }
            self.choose_scales(scheme.code, &scheme.scale_storage(from))?;
            for piece in grid.pieces(stripe.clone()) {
                let piece = &piece?;
                // A stripe's only piece is still loaded.
                if piece.values != stripe {
                    self.load(source, piece, inputs)?;
                }
                let more = match scheme.code {
                    Small::E2M1 => self.encode::<F4x2>(piece, first_scale)?,
                    _ => self.encode::<F8E4M3>(piece, first_scale)?,
                };
                sums = [sums[0] + more[0], sums[1] + more[1]];
                writer.write(&self.codes)?;
            }
            if self.waiting_scales.len() >= WAITING_BYTES || stripe.end == grid.count {
                writer.write_elsewhere(scales_at, &self.waiting_scales)?;
                scales_at += self.waiting_scales.len() as u64;
                self.waiting_scales.clear();
            }
        }
        let [squares, errors] = sums;
        Ok(if errors == 0.0 { 0.0 } else { (errors / squares).sqrt() })
    }

    fn hold(
        &mut self,
        (tensor, from): (&Tensor, Format),
        range: Range<u64>,
        inputs: &mut Inputs,
    ) -> Result<()> {
        let width = from.dtype().size();
        self.source.resize(len(&range) * width, 0);
        self.held = range;
        inputs.read_at(tensor.bytes, self.held.start * width as u64, &mut self.source)
    }

    fn load(
        &mut self,
        source @ (_, from): (&Tensor, Format),
        piece: &Piece,
        inputs: &mut Inputs,
    ) -> Result<()> {
        if piece.values.start < self.held.start || self.held.end < piece.values.end {
            self.hold(source, piece.values.clone(), inputs)?;
        }
        let (values, width) = (within(&piece.values, self.held.start), from.dtype().size());
        self.values.resize(values.len(), 0.0);
        let bytes = &self.source[values.start * width..values.end * width];
        Ok(self.converter.convert_bytes(bytes, from, slice_as_mut(&mut self.values), SINGLES)?)
    }

    fn raise_maxima(&mut self, piece: &Piece, first_scale: u64) {
        let ([of_stripe, of_piece], scales) =
            (&mut self.maxima, within(&piece.scales, first_scale));
        of_piece.resize(scales.len(), 0);
        self.converter.largest_magnitudes(&self.values, piece.blocks, of_piece);
        of_stripe.resize(of_stripe.len().max(scales.end), 0);
        of_stripe[scales].iter_mut().zip(of_piece).for_each(|(a, b)| *a = (*a).max(*b));
    }

    /// The values are then divided by exactly what a reader will find.
    fn choose_scales(&mut self, code: Small, storage: &Storage) -> Result<()> {
        let (maxima, scaling) = (&self.maxima[0], Scaling::new(code.layout(), ScaleRule::Ocp));
        let largest = f32::from_bits(maxima.iter().fold(0, |a, &b| a.max(b)));
        ensure!(!largest.is_nan(), "it holds a NaN; --keep leaves it as it is");
        ensure!(
            largest.is_finite(),
            "it holds an infinity, or a value beyond f32; --keep leaves it as it is"
        );
        self.largest = largest;
        let start = self.waiting_scales.len();
        self.waiting_scales.resize(start + maxima.len() * storage.width(), 0);
        self.scales.resize(maxima.len(), 0.0);
        let stored = &mut self.waiting_scales[start..];
        if let Storage::Float(format) = *storage {
            let greatest = greatest_scale(format.dtype());
            for (scale, &largest) in self.scales.iter_mut().zip(maxima) {
                *scale = never_zero_in(format.dtype(), scaling.single(largest)).min(greatest);
            }
            self.converter.convert_bytes(slice_as(&self.scales), SINGLES, stored, format)?;
        } else {
            stored.iter_mut().zip(maxima).for_each(|(scale, &a)| *scale = scaling.power_of_two(a));
        }
        Ok(widen_scales(stored, storage, &mut self.scales)?)
    }

    /// Returns the sums of the squares of the values, and of their errors.
    fn encode<Q: BlockCode>(&mut self, piece: &Piece, first_scale: u64) -> Result<[f64; 2]> {
        let Self { converter, values, codes, restored, largest, .. } = self;
        codes.resize(values.len() / Q::SMALL_TYPE.values_in_a_byte(), 0);
        restored.resize(values.len(), 0.0);
        let (codes, scales) =
            (slice_as_mut::<u8, Q>(codes), &self.scales[within(&piece.scales, first_scale)]);
        converter.quantize_with_scales(values, piece.blocks, scales, codes)?;
        converter.dequantize(codes, scales, piece.blocks, restored)?;
        Ok(squares_and_errors(values, restored, *largest))
    }
}

/// The greatest scale of `dtype` under which E4M3's largest code reads back as finite in that type.
fn greatest_scale(dtype: Dtype) -> f32 {
    fn below<T: Float>(limit: f64) -> f32 {
        let downward = Converter::new().with_rounding(Rounding::TowardZero);
        downward.convert_one(downward.convert_one::<f64, T>(limit / F8E4M3::MAX.to_f64()))
    }
    match dtype {
        Dtype::F16 => below::<F16>(F16::MAX.to_f64()),
        Dtype::Bf16 => below::<Bf16>(Bf16::MAX.to_f64()),
        _ => below::<f32>(f32::MAX.into()),
    }
}

/// Rounds upward where `dtype` is subnormal. Of the wide types, only f16 can be at a scale.
fn never_zero_in(dtype: Dtype, scale: f32) -> f32 {
    if dtype == Dtype::F16 && scale < F16::MIN_POSITIVE.to_f32() {
        Converter::new()
            .with_rounding(Rounding::TowardPositive)
            .convert_one::<f32, F16>(scale)
            .to_f32()
    } else {
        scale
    }
}
