//! Matrices in scaled blocks: random cases, and every call on typed slices behind one signature.

use fastrand::Rng;
use lanecast::{
    Backend, Bf16, BlockCode, BlockScale, Blocks, Converter, Dtype, E8M0, F4x2, F8E4M3, F8E4M3Fnuz,
    F8E5M2, F8E5M2Fnuz, F16, Report, ScaleRule, ScaleType,
};

use super::calls::{Bits, typed};
use super::small::{E2M1, E4M3, E4M3_FNUZ, E5M2, E5M2_FNUZ, Small};
use super::tensor::{Tensor, every_code, float, small};
use super::{Options, oracle};

const NAN: u32 = 0x7FC0_0000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Call {
    Quantize,
    WithScales,
    Dequantize,
    WithReport,
}

pub(crate) const CALLS: [Call; 4] =
    [Call::Quantize, Call::WithScales, Call::Dequantize, Call::WithReport];

/// The values, the codes and the scales, as bytes.
pub(crate) type Slices<'a> = [&'a mut [u8]; 3];

#[derive(Clone, Copy, Debug)]
pub(crate) struct Types {
    pub(crate) values: Dtype,
    pub(crate) code: Small,
    pub(crate) has_e8m0: bool,
    pub(crate) run: fn(Call, Converter, Blocks, Slices<'_>) -> Option<Report>,
}

fn run<V: Bits, Q: BlockCode, C: BlockScale>(
    call: Call,
    converter: Converter,
    blocks: Blocks,
    [values, codes, scales]: Slices<'_>,
) -> Option<Report> {
    let (values, codes, scales) = (typed::<V>(values), typed::<Q>(codes), typed::<C>(scales));
    match call {
        Call::Quantize => converter.quantize(values, blocks, codes, scales).unwrap(),
        Call::WithScales => converter.quantize_with_scales(values, blocks, scales, codes).unwrap(),
        Call::Dequantize => converter.dequantize(codes, scales, blocks, values).unwrap(),
        Call::WithReport => {
            return Some(converter.dequantize_with_report(codes, scales, blocks, values).unwrap());
        }
    }
    None
}

impl Types {
    /// Every code and scale with the two types that the kernels take, and some with the others.
    pub(crate) fn all() -> Vec<Self> {
        fn of<V: Bits, Q: BlockCode>(code: Small) -> [Types; 2] {
            let types = Types { values: V::DTYPE, code, has_e8m0: false, run: run::<V, Q, f32> };
            [types, Types { has_e8m0: true, run: run::<V, Q, E8M0>, ..types }]
        }
        macro_rules! list {
            ($($values:ident $code:ident $small:ident,)*) => { [$(of::<$values, $code>($small)),*].concat() };
        }
        list! {
            f32 F8E4M3 E4M3, f32 F8E5M2 E5M2, f32 F8E4M3Fnuz E4M3_FNUZ, f32 F8E5M2Fnuz E5M2_FNUZ, f32 F4x2 E2M1,
            Bf16 F8E4M3 E4M3, Bf16 F8E5M2 E5M2, Bf16 F8E4M3Fnuz E4M3_FNUZ, Bf16 F8E5M2Fnuz E5M2_FNUZ, Bf16 F4x2 E2M1,
            F16 F8E4M3 E4M3, F16 F4x2 E2M1, f64 F8E5M2 E5M2, F8E4M3 F4x2 E2M1, F8E5M2 F8E4M3 E4M3,
        }
    }
}

/// Inputs for all four calls. Each value and each code has an element of its own.
#[derive(Clone)]
pub(crate) struct Matrix {
    pub(crate) types: Types,
    pub(crate) shape: [usize; 2],
    pub(crate) block: [usize; 2],
    pub(crate) rule: ScaleRule,
    pub(crate) options: Options,
    pub(crate) values: Vec<u64>,
    pub(crate) codes: Vec<u64>,
    pub(crate) scales: Vec<u64>,
}

/// Of a tame matrix, nothing is near a limit. A wild one has every kind of value and of scale.
pub(crate) fn random_single(random: &mut Rng, exponent: u32, wild: bool) -> u32 {
    const ODD_ONES: [u32; 9] =
        [0, 1, 0x7F_FFFF, 0x80_0000, 0x7F7F_FFFF, 0x7F80_0000, 0x7F80_0001, NAN, 0x43E0_0000];
    // Short fractions make ties.
    let fraction = random.u32(..1 << 23) & !0 << random.choice([0, 16, 19, 21]).unwrap();
    let magnitude = match wild && random.u8(..) < 4 {
        true => random.choice(ODD_ONES).unwrap(),
        false => exponent.saturating_sub(random.u32(..12)) << 23 | fraction,
    };
    u32::from(random.bool()) << 31 | magnitude
}

impl Matrix {
    pub(crate) fn random(
        types: Types,
        shape: [usize; 2],
        block: [usize; 2],
        random: &mut Rng,
    ) -> Self {
        let wild = random.bool();
        let mut matrix = Self {
            types,
            shape,
            block,
            rule: if random.bool() { ScaleRule::Ocp } else { ScaleRule::RoundUp },
            options: Options::all()
                .nth(if random.bool() { 0 } else { random.usize(..48) })
                .unwrap(),
            values: Vec::new(),
            codes: Vec::new(),
            scales: Vec::new(),
        };
        let mut exponents = Vec::new();
        for _ in 0..matrix.blocks().scale_shape().iter().product() {
            let extremes = [random.u32(..40), random.u32(220..255), random.u32(..255)];
            let exponent = if wild && random.bool() {
                extremes[random.usize(..3)]
            } else {
                random.u32(120..135)
            };
            let single = random_single(random, exponent, wild);
            matrix.scales.push(if types.has_e8m0 { single << 1 >> 24 } else { single }.into());
            exponents.push((exponent, wild && random.u8(..) < 20));
        }
        for index in 0..shape[0] * shape[1] {
            let (exponent, is_zero) = exponents[matrix.block_of(index)];
            let single = random_single(random, exponent, wild) & if is_zero { 1 << 31 } else { !0 };
            matrix.values.push(
                oracle::convert_types(Dtype::F32, types.values, Options::default(), single.into())
                    .0,
            );
            let (code, is_kept) = (random.u64(..2 * types.code.sign), wild && random.u8(..) < 60);
            matrix.codes.push(if is_kept || types.code.value(code).is_finite() { code } else { 1 });
        }
        matrix
    }

    pub(crate) fn blocks(&self) -> Blocks {
        Blocks::new(self.shape, self.block).unwrap().with_scale_rule(self.rule)
    }

    fn block_of(&self, index: usize) -> usize {
        let (row, column) = (index / self.shape[1], index % self.shape[1]);
        row / self.block[0] * self.shape[1].div_ceil(self.block[1]) + column / self.block[1]
    }

    fn tensor(&self) -> Tensor {
        let Self { types, shape: [rows, columns], block, rule, options, values, codes, scales } =
            self.clone();
        let code = every_code().into_iter().find(|&code| small(code) == Some(types.code)).unwrap();
        let scale = if types.has_e8m0 { ScaleType::E8M0 } else { float(Dtype::F32) };
        let empty =
            Tensor::new(code, scale, types.values, [0; 3], block.map(|extent| extent as u64));
        Tensor { shape: [1, rows, columns], rule, options, values, codes, scales, ..empty }
    }

    pub(crate) fn bytes(&self) -> [Vec<u8>; 3] {
        let tensor = self.tensor();
        tensor.bytes(&tensor.piece())
    }

    /// Lends aligned slices of the right sizes.
    pub(crate) fn with_slices(&self, work: impl FnOnce(Slices<'_>)) {
        let mut memory =
            self.bytes().map(|bytes| (vec![0u64; bytes.len().div_ceil(8)], bytes.len()));
        work(memory.each_mut().map(|(words, len)| &mut bytemuck::cast_slice_mut(words)[..*len]));
    }

    pub(crate) fn check_in(&self, call: Call, converters: &[Converter], slices: Slices<'_>) {
        let tensor = self.tensor();
        tensor.check_in((call, &tensor.piece()), converters, slices, |converter, slices| {
            (self.types.run)(call, converter, self.blocks(), slices)
        });
    }

    pub(crate) fn on_every_backend(&self) -> Vec<Converter> {
        Backend::available().map(|backend| self.options.on(backend)).collect()
    }

    pub(crate) fn check(&self) {
        for call in CALLS {
            self.with_slices(|slices| self.check_in(call, &self.on_every_backend(), slices));
        }
    }
}
