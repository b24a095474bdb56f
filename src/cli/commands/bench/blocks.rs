//! The operations on quantised blocks that are timed.

use std::hint::black_box;

use super::workload::{Family, PATTERN, Trial, Workload, native, repeated, weights};
use crate::Dtype::{Bf16, F8E4M3, F16, F32};
use crate::ggml::{self, BlockType};
use crate::{
    BlockEncoding, Code, Converter, Dtype, Error, GlobalScale, Piece, Quantized, ScaleRule,
    ScaleType,
};

const WHOLE: u64 = u64::MAX;
/// The columns of a matrix, unless it has fewer values.
const COLUMNS: usize = 4096;

/// Matrices in scaled blocks.
#[derive(Clone, Copy)]
struct Matrices {
    name: &'static str,
    code: Code,
    scale: ScaleType,
    block: [u64; 2],
    columns: usize,
    rule: ScaleRule,
    global: Option<GlobalScale>,
}

impl Matrices {
    fn new(name: &'static str, code: Code, scale: Option<Dtype>, block: [u64; 2]) -> Self {
        let scale = scale.map_or(ScaleType::E8M0, |dtype| ScaleType::Float(native(dtype)));
        Self { name, code, scale, block, columns: COLUMNS, rule: ScaleRule::Ocp, global: None }
    }

    /// Whole rows with at least that many values, and the bytes of their codes and of their scales.
    fn piece(self, values: usize) -> Result<(Piece, [usize; 2]), Error> {
        let encoding =
            BlockEncoding::new(self.code, self.scale, self.block).with_scale_rule(self.rule);
        let encoding = self.global.map_or(encoding, |global| encoding.with_global_scale(global));
        let columns = self.columns.min(values.next_multiple_of(32));
        let piece = Piece::new(encoding, &[values.div_ceil(columns) as u64, columns as u64])?;
        let lens = [piece.codes().end as usize, piece.scales().end as usize * self.scale.size()];
        Ok((piece, lens))
    }

    /// So many bytes of the codes of weights, of their scales and of zero points. A table gets the codes of integers.
    fn stored(self, [codes, scales, zeros]: [usize; 3]) -> Result<Vec<u8>, Error> {
        let code = if let Code::Table { .. } = self.code { Code::U4x2 } else { self.code };
        let (piece, lens) = Self { code, ..self }.piece(PATTERN - self.columns)?;
        let ([mut some_codes, mut some_scales], weights) =
            (lens.map(|len| vec![0u8; len]), weights(Bf16)?);
        let weights = &weights[..2 * piece.values().end as usize];
        Converter::new().quantize_bytes(
            &piece,
            weights,
            native(Bf16),
            &mut some_codes,
            &mut some_scales,
        )?;
        let parts = [(some_codes, codes), (some_scales, scales), (vec![6, 7, 8, 9, 10], zeros)];
        Ok(parts.into_iter().flat_map(|(some, len)| some.into_iter().cycle().take(len)).collect())
    }

    /// Integers of four bits get zero points.
    fn reading(self, to: Dtype, counts: bool) -> Workload {
        let (zeros, report) = (
            if self.code == Code::U4x2 { " with zeros" } else { "" },
            if counts { " with a report" } else { "" },
        );
        Workload::new(
            format!("blocks, {}{zeros} to {to}{report}", self.name),
            Family::Blocks,
            move |values| {
                let (piece, [codes, scales]) = self.piece(values)?;
                let (values, zeros) = (
                    piece.values().end as usize,
                    if zeros.is_empty() { 0 } else { piece.scales().end as usize },
                );
                let repeat = repeated(move |converter, src: &[u8], dst: &mut [u8]| {
                    let stored = Quantized::new(&src[..codes], &src[codes..codes + scales]);
                    let stored =
                        if zeros > 0 { stored.with_zeros(&src[codes + scales..]) } else { stored };
                    match counts {
                        true => converter
                            .dequantize_bytes_with_report(&piece, stored, dst, native(to))
                            .map(|report| _ = black_box(report)),
                        false => converter.dequantize_bytes(&piece, stored, dst, native(to)),
                    }
                });
                let pattern = Box::new(move || self.stored([codes, scales, zeros]));
                Ok(Trial {
                    values,
                    lens: [codes + scales + zeros, values * to.size()],
                    pattern,
                    repeat,
                })
            },
        )
    }

    fn writing(self) -> Workload {
        let (family, search) = if self.rule == ScaleRule::Search {
            (Family::Search, " with the search")
        } else {
            (Family::Blocks, "")
        };
        Workload::new(format!("blocks, bf16 to {}{search}", self.name), family, move |values| {
            let (piece, [codes, scales]) = self.piece(values)?;
            let values = piece.values().end as usize;
            let repeat = repeated(move |converter, src: &[u8], dst: &mut [u8]| {
                let (codes, scales) = dst.split_at_mut(codes);
                converter.quantize_bytes(&piece, src, native(Bf16), codes, scales)
            });
            Ok(Trial {
                values,
                lens: [2 * values, codes + scales],
                pattern: Box::new(|| weights(Bf16)),
                repeat,
            })
        })
    }
}

fn scaled() -> impl Iterator<Item = Workload> {
    let table = Code::Table {
        values: std::array::from_fn(|at| (at as f32 / 5.0 - 1.5).sin()),
        high_first: true,
    };
    let fp8 = Matrices::new("128 × 128 FP8", Code::F8E4M3, Some(F32), [128, 128]);
    let mxfp4 = Matrices::new("MXFP4", Code::F4x2, None, [1, 32]);
    let nvfp4 = Matrices {
        global: Some(GlobalScale::Multiply(1e-4)),
        ..Matrices::new("NVFP4", Code::F4x2, Some(F8E4M3), [1, 16])
    };
    let int8 = Matrices::new("INT8", Code::I8, Some(Bf16), [1, WHOLE]);
    let int4 = Matrices::new("INT4 in 32s", Code::U4x2, Some(Bf16), [1, 32]);
    let long_int4 = Matrices { name: "INT4 in 128s", block: [1, 128], ..int4 };
    let of_width = |name, columns, block| Matrices {
        columns,
        ..Matrices::new(name, Code::I8, Some(F32), block)
    };
    let both_ways = [
        mxfp4,
        nvfp4,
        int8,
        int4,
        of_width("INT8 in rows of 100", 100, [1, WHOLE]),
        of_width("INT8 in rows of 300", 300, [1, WHOLE]),
        of_width("INT8 in rows of 1000", 1000, [1, WHOLE]),
        of_width("INT8 by column", 384, [WHOLE, 1]),
    ];
    let only_read = [
        Matrices { name: "INT8 in 32s", block: [1, 32], ..int8 },
        long_int4,
        Matrices::new("a table in 64s", table, Some(F32), [1, 64]),
    ];
    let usual = [fp8.reading(Bf16, false), fp8.writing()].map(Workload::usual);
    (usual.into_iter())
        .chain(
            both_ways
                .into_iter()
                .flat_map(|matrices| [matrices.reading(Bf16, false), matrices.writing()]),
        )
        .chain(only_read.map(|matrices| matrices.reading(Bf16, false)))
        .chain(
            [fp8, mxfp4, long_int4]
                .into_iter()
                .flat_map(|matrices| [F16, F32].map(|to| matrices.reading(to, false))),
        )
        .chain([fp8, mxfp4, nvfp4, long_int4].map(|matrices| matrices.reading(Bf16, true)))
        .chain(
            [mxfp4, nvfp4, int4]
                .map(|matrices| Matrices { rule: ScaleRule::Search, ..matrices }.writing()),
        )
}

/// The values that are whole blocks, and the bytes of those as f32 and as blocks.
fn whole(block_type: BlockType, values: usize) -> (usize, [usize; 2]) {
    let blocks = values.div_ceil(block_type.values());
    (
        blocks * block_type.values(),
        [blocks * block_type.values() * size_of::<f32>(), blocks * block_type.bytes()],
    )
}

fn of_ggml(block_type: BlockType) -> impl Iterator<Item = Workload> {
    let is_written = ggml::quantize::<f32>(&[], block_type, None, &mut [0u8; 0]).is_ok();
    let quantize = move |converter, src: &[u8], dst: &mut [u8]| {
        ggml::quantize_bytes(converter, src, native(F32), block_type, None, dst)
    };
    let reading =
        Workload::new(format!("ggml, {block_type} to f32"), Family::Blocks, move |values| {
            let (values, [singles, blocks]) = whole(block_type, values);
            let pattern = Box::new(move || {
                // These bytes are ordinary scales in the types that are only read.
                let mut bytes =
                    Vec::from_iter((0x60..0x7F).cycle().take(whole(block_type, PATTERN).1[1]));
                if is_written {
                    quantize(Converter::new(), &weights(F32)?, &mut bytes)?;
                }
                Ok(bytes)
            });
            let repeat = repeated(move |converter, src: &[u8], dst: &mut [u8]| {
                ggml::dequantize_bytes(converter, src, block_type, dst, native(F32))
            });
            Ok(Trial { values, lens: [blocks, singles], pattern, repeat })
        });
    let writing =
        Workload::new(format!("ggml, f32 to {block_type}"), Family::Search, move |values| {
            let (values, lens) = whole(block_type, values);
            Ok(Trial {
                values,
                lens,
                pattern: Box::new(|| weights(F32)),
                repeat: repeated(quantize),
            })
        });
    let both = [reading].into_iter().chain(is_written.then_some(writing));
    both.map(move |workload| if block_type == BlockType::Q4K { workload.usual() } else { workload })
}

pub(super) fn all() -> impl Iterator<Item = Workload> {
    scaled().chain(BlockType::ALL.iter().copied().flat_map(of_ggml))
}
