//! Stacks of matrices in any encoding: their right results by the oracle, and the calls on bytes.

use std::ops::Range;

use fastrand::Rng;
use lanecast::{
    Backend, BlockEncoding, Code, Converter, Dtype, Endian, Format, GlobalScale, Overflow, Piece,
    Quantized, Report, Rounding, ScaleRule, ScaleType,
};
use rustc_apfloat::Float;
use rustc_apfloat::ieee::Single;

use super::blocks::{CALLS, Call, Slices, random_single};
use super::calls::FOREIGN;
use super::small::{E2M1, E4M3, E4M3_FNUZ, E5M2, E5M2_FNUZ, Small};
use super::{Options, oracle};

const NAN: u64 = 0x7FC0_0000;

/// The second table has values for which no fast path is made.
pub(crate) fn every_code() -> [Code; 11] {
    let curve: [f32; 16] = std::array::from_fn(|at| (at as f32 - 7.0).powi(3) / 511.0);
    let mut odd = curve;
    odd[..6].copy_from_slice(&[f32::NAN, f32::INFINITY, -0.0, 1e-40, f32::MAX, 1e-30]);
    [
        Code::F8E4M3,
        Code::F8E5M2,
        Code::F8E4M3Fnuz,
        Code::F8E5M2Fnuz,
        Code::F4x2,
        Code::I8,
        Code::U8,
        Code::U4x2,
        Code::Table { values: curve, high_first: false },
        Code::Table { values: curve, high_first: true },
        Code::Table { values: odd, high_first: true },
    ]
}

pub(crate) const fn native(dtype: Dtype) -> Format {
    Format::new(dtype, Endian::NATIVE)
}

pub(crate) const fn float(dtype: Dtype) -> ScaleType {
    ScaleType::Float(native(dtype))
}

pub(crate) fn small(code: Code) -> Option<Small> {
    let floats = every_code().into_iter().zip([E4M3, E5M2, E4M3_FNUZ, E5M2_FNUZ, E2M1]);
    floats.filter(|&(other, _)| other == code).map(|(_, small)| small).next()
}

/// `MAX`, and the default zero point.
fn integers(code: Code) -> Option<(i32, u8)> {
    match code {
        Code::I8 => Some((127, 0)),
        Code::U8 => Some((127, 128)),
        Code::U4x2 => Some((7, 8)),
        _ => None,
    }
}

pub(crate) fn single(value: f32) -> Single {
    Single::from_bits(value.to_bits().into())
}

fn widened(dtype: Dtype, bits: u64) -> Single {
    Single::from_bits(oracle::convert_types(dtype, Dtype::F32, Options::default(), bits).0.into())
}

pub(crate) fn narrowed(dtype: Dtype, bits: u32) -> u64 {
    oracle::convert_types(Dtype::F32, dtype, Options::default(), bits.into()).0
}

/// To nearest even, but upward where the result is subnormal, and saturating.
pub(crate) fn rounded_scale(wanted: Single, dtype: Dtype) -> u64 {
    let wanted = wanted.max(Single::SMALLEST).min(Single::largest());
    let chosen = if dtype == Dtype::F64 { Dtype::F32 } else { dtype };
    let fraction_bits = Small::of(chosen)
        .map_or_else(|| oracle::infinity(chosen).trailing_zeros(), |small| small.fraction_bits);
    let rounding = if wanted < widened(chosen, 1 << fraction_bits) {
        Rounding::TowardPositive
    } else {
        Rounding::NearestEven
    };
    let options = Options { rounding, overflow: Overflow::Saturate, ..Options::default() };
    oracle::convert_types(Dtype::F32, dtype, options, wanted.to_bits() as u64).0
}

fn as_bytes(elements: &[u64], width: usize, endian: Endian) -> Vec<u8> {
    let shift = |byte| 8 * if endian == Endian::Big { width - 1 - byte } else { byte };
    elements
        .iter()
        .flat_map(|bits| (0..width).map(move |byte| (bits >> shift(byte)) as u8))
        .collect()
}

/// Inputs for all calls. Each value and each code has an element of its own.
#[derive(Clone)]
pub(crate) struct Tensor {
    pub(crate) code: Code,
    pub(crate) scale: ScaleType,
    pub(crate) block: [u64; 2],
    pub(crate) rule: ScaleRule,
    pub(crate) global: Option<GlobalScale>,
    pub(crate) shape: [usize; 3],
    pub(crate) plain: Format,
    pub(crate) options: Options,
    pub(crate) values: Vec<u64>,
    pub(crate) codes: Vec<u64>,
    pub(crate) scales: Vec<u64>,
    pub(crate) zeros: Option<Vec<u8>>,
}

impl Tensor {
    /// All bits are zero.
    pub(crate) fn new(
        code: Code,
        scale: ScaleType,
        plain: Dtype,
        shape: [usize; 3],
        block: [u64; 2],
    ) -> Self {
        let values = vec![0; shape.iter().product()];
        let mut tensor = Self {
            code,
            scale,
            block,
            rule: ScaleRule::Ocp,
            global: None,
            shape,
            plain: native(plain),
            options: Options::default(),
            codes: values.clone(),
            values,
            scales: Vec::new(),
            zeros: None,
        };
        tensor.scales =
            vec![0; tensor.values.len().checked_sub(1).map_or(0, |last| tensor.block_of(last) + 1)];
        tensor
    }

    /// Most have the types and options of the fast paths.
    pub(crate) fn random(code: Code, shape: [usize; 3], block: [u64; 2], random: &mut Rng) -> Self {
        use Dtype::*;
        let mut format = |dtypes: &[Dtype]| {
            Format::new(
                *random.choice(dtypes).unwrap(),
                if random.u8(..8) == 0 { FOREIGN } else { Endian::NATIVE },
            )
        };
        let plain = format(&[Bf16, Bf16, Bf16, Bf16, F16, F16, F32, F32, F64, F8E4M3]);
        let scale = ScaleType::Float(format(&[F32, Bf16, Bf16, F16, F8E4M3, F8E4M3, F64, F8E5M2]));
        let scale = if random.u8(..5) == 0 { ScaleType::E8M0 } else { scale };
        let (wild, factor) =
            (random.u8(..3) == 0, random.choice([0.25, 0.37, 2688.0, 3e-4]).unwrap());
        let factor = if wild && random.bool() {
            random.choice([1e-30, 1e30, 1e-41]).unwrap()
        } else {
            factor
        };
        let mut tensor = Self {
            plain,
            rule: if random.bool() { ScaleRule::Ocp } else { ScaleRule::RoundUp },
            global: [
                None,
                None,
                Some(GlobalScale::Multiply(factor)),
                Some(GlobalScale::Divide(factor)),
            ][random.usize(..4)],
            options: Options::all()
                .nth(if random.u8(..4) > 0 { 0 } else { random.usize(..48) })
                .unwrap(),
            ..Self::new(code, scale, plain.dtype(), shape, block)
        };
        let exponents = Vec::from_iter(tensor.scales.iter().map(|_| match wild && random.bool() {
            true => {
                [random.u32(..40), random.u32(220..255), random.u32(..255), random.u32(98..146)]
                    [random.usize(..4)]
            }
            false => random.u32(120..135),
        }));
        tensor.scales = exponents
            .iter()
            .map(|&exponent| tensor.stored(random_single(random, exponent, wild)))
            .collect();
        let count = 1 << (8 / code.values_in_a_byte());
        for index in 0..tensor.values.len() {
            tensor.values[index] = narrowed(
                plain.dtype(),
                random_single(random, exponents[tensor.block_of(index)], wild),
            );
            let bits = random.u64(..count);
            tensor.codes[index] =
                if wild || tensor.value_of(bits, None).is_finite() { bits } else { 1 };
        }
        let greatest = if wild { u8::MAX } else { (count - 1) as u8 };
        tensor.zeros = (integers(code).is_some() && random.bool())
            .then(|| exponents.iter().map(|_| random.u8(..=greatest)).collect());
        tensor
    }

    /// A scale near this f32.
    pub(crate) fn stored(&self, bits: u32) -> u64 {
        self.scale_format()
            .map_or((bits << 1 >> 24).into(), |format| narrowed(format.dtype(), bits))
    }

    fn scale_format(&self) -> Option<Format> {
        if let ScaleType::Float(format) = self.scale { Some(format) } else { None }
    }

    pub(crate) fn encoding(&self) -> BlockEncoding {
        let encoding =
            BlockEncoding::new(self.code, self.scale, self.block).with_scale_rule(self.rule);
        self.global.map_or(encoding, |global| encoding.with_global_scale(global))
    }

    pub(crate) fn piece(&self) -> Piece {
        Piece::new(self.encoding(), &self.shape.map(|extent| extent as u64)).unwrap()
    }

    pub(crate) fn block_of(&self, index: usize) -> usize {
        let ([_, rows, columns], [height, width]) =
            (self.shape.map(|extent| extent as u64), self.block);
        let (row, column) = (index as u64 / columns, index as u64 % columns);
        let band = row / rows * rows.div_ceil(height) + row % rows / height;
        (band * columns.div_ceil(width) + column / width) as usize
    }

    pub(crate) fn value_of(&self, code: u64, zero: Option<u8>) -> Single {
        let number =
            |byte: u8| if self.code == Code::I8 { i32::from(byte as i8) } else { byte.into() };
        single(match (self.code, integers(self.code)) {
            (Code::Table { values, .. }, _) => values[code as usize],
            (_, Some((_, middle))) => (number(code as u8) - number(zero.unwrap_or(middle))) as f32,
            _ => small(self.code).unwrap().value(code) as f32,
        })
    }

    fn with_global(&self, scale: Single, undoes: bool) -> Single {
        match (self.global, undoes) {
            (Some(GlobalScale::Multiply(by)), false) | (Some(GlobalScale::Divide(by)), true) => {
                (scale * single(by)).value
            }
            (Some(GlobalScale::Multiply(by) | GlobalScale::Divide(by)), _) => {
                (scale / single(by)).value
            }
            _ => scale,
        }
    }

    pub(crate) fn scale_of(&self, stored: u64) -> Single {
        let scale = match self.scale_format() {
            Some(format) => widened(format.dtype(), stored),
            None if stored == 255 => Single::NAN,
            None => single(1.0).scalbn(stored as i32 - 127),
        };
        self.with_global(scale, false)
    }

    pub(crate) fn code_for(&self, value: Single, scale: Single) -> u64 {
        let quotient = (value / scale).value;
        if let Some((max, middle)) = integers(self.code) {
            let whole = f32::from_bits(quotient.to_bits() as u32).round_ties_even() as i32;
            return ((whole.clamp(-max - 1, max) + i32::from(middle)) as u8).into();
        }
        let (small, saturating) = (
            small(self.code).unwrap(),
            Options { overflow: Overflow::Saturate, ..Options::default() },
        );
        let double = oracle::round(
            oracle::value(Dtype::F32, quotient.to_bits() as u64),
            Dtype::F64,
            Rounding::NearestEven,
        );
        if quotient.is_nan() { small.nan } else { small.round(double, saturating).0 }
    }

    fn product(&self, factor: Single, scale: Single, options: Options) -> (u64, Report) {
        let product = (factor * scale).value;
        let bits = if product.is_nan() { NAN } else { product.to_bits() as u64 };
        let (value, mut report) =
            oracle::convert_types(Dtype::F32, self.plain.dtype(), options, bits);
        if product.is_infinite() && factor.is_finite() && scale.is_finite() {
            (report.overflowed, report.inexact) = (1, 1);
        }
        (value, report)
    }

    pub(crate) fn overflows(&self, value: Single, stored: u64) -> bool {
        let scale = self.scale_of(stored);
        self.product(self.value_of(self.code_for(value, scale), None), scale, Options::default())
            .1
            .overflowed
            > 0
    }

    /// The codes' `MAX`.
    pub(crate) fn limit(&self) -> Single {
        let limit = integers(self.code).map(|(max, _)| max as f32);
        single(limit.unwrap_or_else(|| {
            small(self.code).map(|small| small.magnitude(small.largest) as f32).unwrap()
        }))
    }

    /// By the plain rule.
    fn scale_for(&self, largest: Single) -> u64 {
        let limit = self.limit();
        if !largest.is_finite() {
            return self.stored(NAN as u32);
        }
        let Some(dtype) = self.scale_format().map(Format::dtype) else {
            let largest = self.with_global(largest, true);
            let floor = (largest.ilogb().clamp(-200, 128) - limit.ilogb()).max(-127);
            let clips = self.rule == ScaleRule::RoundUp
                && largest.is_finite()
                && largest.scalbn(-floor) > limit;
            return (127 + floor + i32::from(clips)) as u64;
        };
        let wanted = if largest.is_zero() {
            single(1.0)
        } else {
            (largest / limit).value.max(Single::smallest_normalized())
        };

        let mut stored = rounded_scale(self.with_global(wanted, true), dtype);
        // An f64 holds a scale that was chosen as an f32.
        let step = if dtype == Dtype::F64 { 1 << 29 } else { 1 };
        while stored > step && self.overflows(-largest, stored) {
            stored -= step;
        }
        stored
    }

    pub(crate) fn single_at(&self, index: usize) -> Single {
        widened(self.plain.dtype(), self.values[index])
    }

    /// As the bits of f32s.
    pub(crate) fn maxima(&self, values: Range<usize>) -> Vec<u32> {
        let mut maxima = vec![0; self.scales.len()];
        for index in values {
            let largest = &mut maxima[self.block_of(index)];
            *largest = (self.single_at(index).abs().to_bits() as u32).max(*largest);
        }
        maxima
    }

    /// The tensor after a call on these `values`, and the report of one that dequantises.
    pub(crate) fn after(&self, call: Call, values: Range<usize>) -> (Self, Report) {
        let (mut after, mut total) = (self.clone(), Report::default());
        if call == Call::Quantize {
            let maxima = self.maxima(values.clone()).into_iter();
            after.scales =
                maxima.map(|bits| self.scale_for(Single::from_bits(bits.into()))).collect();
        }
        let scales = Vec::from_iter(after.scales.iter().map(|&stored| self.scale_of(stored)));
        for index in values {
            let block = self.block_of(index);
            if let Call::Quantize | Call::WithScales = call {
                after.codes[index] = self.code_for(self.single_at(index), scales[block]);
            } else {
                let factor =
                    self.value_of(self.codes[index], self.zeros.as_ref().map(|zeros| zeros[block]));
                let (value, report) = self.product(factor, scales[block], self.options);
                (after.values[index], total) = (value, total + report);
            }
        }
        (after, total)
    }

    /// The values, the codes and the scales of a piece.
    pub(crate) fn bytes(&self, piece: &Piece) -> [Vec<u8>; 3] {
        let (values, scales) = (indices(piece.values()), indices(piece.scales()));
        let pairs = self.codes[values.clone()].chunks(self.code.values_in_a_byte());
        let codes = pairs.map(|codes| match (codes, self.code) {
            ([first, second], Code::Table { high_first: true, .. }) => first << 4 | second,
            ([first, second], _) => first | second << 4,
            _ => codes[0],
        } as u8);
        [
            as_bytes(&self.values[values], self.plain.dtype().size(), self.plain.endian()),
            codes.collect(),
            as_bytes(
                &self.scales[scales],
                self.scale.size(),
                self.scale_format().map_or(Endian::NATIVE, Format::endian),
            ),
        ]
    }

    pub(crate) fn run(
        &self,
        call: Call,
        converter: Converter,
        piece: &Piece,
        [values, codes, scales]: Slices<'_>,
    ) -> Option<Report> {
        let stored = Quantized::new(codes, scales);
        let stored = self
            .zeros
            .as_ref()
            .map_or(stored, |zeros| stored.with_zeros(&zeros[indices(piece.scales())]));
        match call {
            Call::Quantize => {
                converter.quantize_bytes(piece, values, self.plain, codes, scales).unwrap()
            }
            Call::WithScales => converter
                .quantize_bytes_with_scales(piece, values, self.plain, scales, codes)
                .unwrap(),
            Call::Dequantize => {
                converter.dequantize_bytes(piece, stored, values, self.plain).unwrap()
            }
            Call::WithReport => {
                return Some(
                    converter
                        .dequantize_bytes_with_report(piece, stored, values, self.plain)
                        .unwrap(),
                );
            }
        }
        None
    }

    pub(crate) fn calls(&self) -> &'static [Call] {
        &CALLS[if let Code::Table { .. } = self.code { 2.. } else { 0.. }]
    }

    /// The best backend comes again with stores that pass the caches.
    pub(crate) fn on_every_backend(&self) -> Vec<Converter> {
        let each = Backend::available().map(|backend| self.options.on(backend));
        #[cfg(feature = "__tuning")]
        let each = each.chain([self.options.on(Backend::best()).with_tuning(&super::EAGER)]);
        each.collect()
    }

    /// Holds `run` to the oracle, in slices of the piece's sizes.
    pub(crate) fn check_in(
        &self,
        (call, piece): (Call, &Piece),
        converters: &[Converter],
        mut slices: Slices<'_>,
        run: impl Fn(Converter, Slices<'_>) -> Option<Report>,
    ) {
        let (before, (after, report)) =
            (self.bytes(piece), self.after(call, indices(piece.values())));
        let after = after.bytes(piece);
        for &converter in converters {
            slices.iter_mut().zip(&before).for_each(|(slice, bytes)| slice.copy_from_slice(bytes));
            let counted = run(converter, slices.each_mut().map(|slice| &mut **slice));
            let context = || format!("{call:?}, {:?}, {piece:?}, {converter:?}", self.plain);
            for (side, name) in [(2, "scales"), (1, "codes"), (0, "values")] {
                if let Some(at) = slices[side].iter().zip(&after[side]).position(|(a, b)| a != b) {
                    panic!(
                        "{}: byte {at} of the {name} is {:02X}, not {:02X}",
                        context(),
                        slices[side][at],
                        after[side][at]
                    );
                }
            }
            assert_eq!(counted.unwrap_or(report), report, "{}", context());
        }
    }

    pub(crate) fn check_piece(&self, call: Call, piece: &Piece) {
        let mut bytes = self.bytes(piece);
        self.check_in(
            (call, piece),
            &self.on_every_backend(),
            bytes.each_mut().map(Vec::as_mut_slice),
            |converter, slices| self.run(call, converter, piece, slices),
        );
    }

    pub(crate) fn check(&self) {
        self.calls().iter().for_each(|&call| self.check_piece(call, &self.piece()));
    }
}

pub(crate) fn indices(range: Range<u64>) -> Range<usize> {
    range.start as usize..range.end as usize
}
