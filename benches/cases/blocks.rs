//! Matrices in scaled blocks, from and to bf16 or f16.

use std::cell::RefCell;
use std::hint::black_box;
use std::rc::Rc;

use lanecast::{
    Backend, Bf16, BlockEncoding, Code, Converter, Dtype, Endian, Format, GlobalScale, Piece,
    Quantized, ScaleRule, ScaleType,
};

use super::{Buffers, Case, Contender, Data, HUGE};

const BF16: Format = Format::new(Dtype::Bf16, Endian::NATIVE);
const F16: Format = Format::new(Dtype::F16, Endian::NATIVE);
const F32: Format = Format::new(Dtype::F32, Endian::NATIVE);

#[derive(Clone, Copy)]
struct Scheme {
    code: Code,
    scale: ScaleType,
    columns: usize,
    block: [u64; 2],
    rule: ScaleRule,
    global: Option<GlobalScale>,
}

impl Scheme {
    fn new(code: Code, scale: Option<Dtype>, block: [u64; 2]) -> Self {
        let scale = scale
            .map_or(ScaleType::E8M0, |dtype| ScaleType::Float(Format::new(dtype, Endian::NATIVE)));
        Self { code, scale, columns: 4096, block, rule: ScaleRule::Ocp, global: None }
    }

    fn piece(self, values: usize) -> Piece {
        let encoding =
            BlockEncoding::new(self.code, self.scale, self.block).with_scale_rule(self.rule);
        let encoding = self.global.map_or(encoding, |global| encoding.with_global_scale(global));
        Piece::new(encoding, &[(values / self.columns) as u64, self.columns as u64]).unwrap()
    }

    /// The bytes of the codes, and of the scales.
    fn sizes(self, values: usize) -> [usize; 2] {
        let piece = self.piece(values);
        [piece.codes().end as usize, piece.scales().end as usize * self.scale.size()]
    }

    /// The codes and the scales of `Data::Weights`. A table gets those of 4-bit integers.
    fn quantized(self) -> [Vec<u8>; 2] {
        let code = if let Code::Table { .. } = self.code { Code::U4x2 } else { self.code };
        let mut weights = Data::Weights.pattern::<Bf16>(0.0);
        weights.truncate(weights.len() - weights.len() % (2 * self.columns));
        let [mut codes, mut scales] = self.sizes(weights.len() / 2).map(|len| vec![0u8; len]);
        let piece = Self { code, ..self }.piece(weights.len() / 2);
        Converter::new().quantize_bytes(&piece, &weights, BF16, &mut codes, &mut scales).unwrap();
        [codes, scales]
    }

    /// The scalar backend would take minutes. `call` takes the scales.
    fn add_backends(
        self,
        case: &mut Case,
        width: usize,
        call: impl Fn(Converter, &mut Buffers, &mut [u8]) + Clone + 'static,
    ) {
        let ([codes, scales], [_, pattern]) = (self.sizes(case.values), self.quantized());
        let bytes = width * case.values + codes + scales;
        let scales =
            Rc::new(RefCell::new(Vec::from_iter(pattern.into_iter().cycle().take(scales))));
        let named = Backend::available().skip(1).map(|backend| (backend.name(), backend));
        for (name, backend) in [("lanecast", Backend::best())].into_iter().chain(named) {
            let (scales, call) = (Rc::clone(&scales), call.clone());
            let repeat = Box::new(move |buffers: &mut Buffers, times: u64| {
                for _ in 0..times {
                    call(
                        Converter::new().with_backend(backend),
                        black_box(buffers),
                        &mut scales.borrow_mut(),
                    );
                }
            });
            case.contenders.push(Contender { name: name.to_owned(), bytes, repeat });
        }
    }

    /// 4-bit integers get zero points.
    fn dequantize(self, name: &'static str, values: usize, to: Format, counts: bool) -> Case {
        let codes = move || self.quantized().into_iter().next().unwrap();
        let mut case = match to.dtype().size() {
            2 => Case::new::<u8, u16>(name, values, Data::Weights, codes),
            _ => Case::new::<u8, u32>(name, values, Data::Weights, codes),
        };
        let (piece, [codes, _], width) =
            (self.piece(values), self.sizes(values), to.dtype().size());
        let zeros: Option<Rc<[u8]>> =
            (self.code == Code::U4x2).then(|| piece.scales().map(|at| 6 + at as u8 % 5).collect());
        self.add_backends(&mut case, width, move |converter, buffers, scales| {
            let (stored, dst) = (
                Quantized::new(buffers.src.first(codes), scales),
                buffers.dst.first::<u8>(width * values),
            );
            let stored = zeros.as_deref().map_or(stored, |zeros| stored.with_zeros(zeros));
            match counts {
                true => {
                    _ = black_box(
                        converter.dequantize_bytes_with_report(&piece, stored, dst, to).unwrap(),
                    )
                }
                false => converter.dequantize_bytes(&piece, stored, dst, to).unwrap(),
            }
        });
        case
    }

    fn quantize(self, name: &'static str, values: usize) -> Case {
        let mut case = Case::new::<Bf16, u8>(name, values, Data::Weights, || {
            Data::Weights.pattern::<Bf16>(0.0)
        });
        let (piece, [codes, _]) = (self.piece(values), self.sizes(values));
        self.add_backends(&mut case, 2, move |converter, buffers, scales| {
            let (src, codes) = (buffers.src.first(2 * values), buffers.dst.first::<u8>(codes));
            converter.quantize_bytes(&piece, src, BF16, codes, scales).unwrap();
        });
        case
    }
}

pub(super) fn all() -> impl Iterator<Item = Case> {
    let table = Code::Table {
        values: std::array::from_fn(|at| (at as f32 / 5.0 - 1.5).sin()),
        high_first: true,
    };
    let fp8 = Scheme::new(Code::F8E4M3, Some(Dtype::F32), [128, 128]);
    let mxfp4 = Scheme::new(Code::F4x2, None, [1, 32]);
    let global = Some(GlobalScale::Multiply(1e-4));
    let nvfp4 = Scheme { global, ..Scheme::new(Code::F4x2, Some(Dtype::F8E4M3), [1, 16]) };
    let int8 = Scheme::new(Code::I8, Some(Dtype::Bf16), [1, u64::MAX]);
    let int8_in_32s = Scheme { block: [1, 32], ..int8 };
    let int4 = |group| Scheme::new(Code::U4x2, Some(Dtype::Bf16), [1, group]);
    let table = Scheme::new(table, Some(Dtype::F32), [1, 64]);
    let searched = |scheme| Scheme { rule: ScaleRule::Search, ..scheme };

    let (cached, huge) = (1 << 16, HUGE / 2);
    let at_both_sizes = [cached, huge].into_iter().flat_map(move |values| {
        [
            fp8.dequantize("blocks, 128 × 128 FP8 to bf16", values, BF16, false),
            mxfp4.dequantize("blocks, MXFP4 to bf16", values, BF16, false),
            nvfp4.dequantize("blocks, NVFP4 to bf16", values, BF16, false),
            int8.dequantize("blocks, INT8 to bf16", values, BF16, false),
            int8_in_32s.dequantize("blocks, INT8 in 32s to bf16", values, BF16, false),
            int4(32).dequantize("blocks, INT4 in 32s with zeros to bf16", values, BF16, false),
            int4(128).dequantize("blocks, INT4 in 128s with zeros to bf16", values, BF16, false),
            table.dequantize("blocks, a table in 64s to bf16", values, BF16, false),
            fp8.quantize("blocks, bf16 to 128 × 128 FP8", values),
            mxfp4.quantize("blocks, bf16 to MXFP4", values),
            nvfp4.quantize("blocks, bf16 to NVFP4", values),
            int8.quantize("blocks, bf16 to INT8", values),
            int4(32).quantize("blocks, bf16 to INT4 in 32s", values),
        ]
    });
    let of_rows =
        |columns, block| Scheme { columns, ..Scheme::new(Code::I8, Some(Dtype::F32), block) };
    let (row, column) = ([1, u64::MAX], [u64::MAX, 1]);
    let other_widths = [
        (
            "blocks, INT8 in rows of 100 to bf16",
            "blocks, bf16 to INT8 in rows of 100",
            of_rows(100, row),
        ),
        (
            "blocks, INT8 in rows of 300 to bf16",
            "blocks, bf16 to INT8 in rows of 300",
            of_rows(300, row),
        ),
        (
            "blocks, INT8 in rows of 384 to bf16",
            "blocks, bf16 to INT8 in rows of 384",
            of_rows(384, row),
        ),
        (
            "blocks, INT8 in rows of 1000 to bf16",
            "blocks, bf16 to INT8 in rows of 1000",
            of_rows(1000, row),
        ),
        ("blocks, INT8 by column to bf16", "blocks, bf16 to INT8 by column", of_rows(384, column)),
    ]
    .into_iter()
    .flat_map(move |(reading, writing, scheme)| {
        let values = cached - cached % scheme.columns;
        [scheme.dequantize(reading, values, BF16, false), scheme.quantize(writing, values)]
    });
    at_both_sizes.chain(other_widths).chain([
        fp8.dequantize("blocks, 128 × 128 FP8 to f16", cached, F16, false),
        fp8.dequantize("blocks, 128 × 128 FP8 to f32", cached, F32, false),
        fp8.dequantize("blocks, 128 × 128 FP8 to bf16 with a report", cached, BF16, true),
        nvfp4.dequantize("blocks, NVFP4 to bf16 with a report", cached, BF16, true),
        mxfp4.dequantize("blocks, MXFP4 to f16", cached, F16, false),
        mxfp4.dequantize("blocks, MXFP4 to f32", cached, F32, false),
        mxfp4.dequantize("blocks, MXFP4 to bf16 with a report", cached, BF16, true),
        int4(128).dequantize("blocks, INT4 in 128s with zeros to f16", cached, F16, false),
        int4(128).dequantize(
            "blocks, INT4 in 128s with zeros to bf16 with a report",
            cached,
            BF16,
            true,
        ),
        searched(mxfp4).quantize("blocks, bf16 to MXFP4 with the search", cached),
        searched(nvfp4).quantize("blocks, bf16 to NVFP4 with the search", cached),
        searched(int4(32)).quantize("blocks, bf16 to INT4 in 32s with the search", cached),
    ])
}
