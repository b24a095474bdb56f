//! Takes a matrix in scaled blocks through the L1 cache, tile by tile. All lengths have been checked.

mod grid;
mod scales;
#[cfg(feature = "rayon")]
mod threads;
mod tile;

use core::marker::PhantomData;
use core::ops::Range;

use super::backend::Backend;
use crate::Bf16;
use crate::reference::blocks::Scaling;
use crate::types::blocks::{Blocks, ScalesMut, ScalesRef};
use crate::types::layout::Small;
use crate::types::report::Report;
use crate::types::tile::{ScaleKind, TILE, Tile, TileScales};
use crate::types::view::{self, Sink};
use grid::Grid;
use tile::{Dequantize, DequantizePairs, Quantize};

/// No code overflows f32 under a smaller scale.
const LARGE_SCALE: f32 = f32::MAX / 65536.0;

pub(crate) type Conversion<'a> = &'a (dyn Fn(&[u8], &mut [Sink]) -> Report + Sync);

/// The matrix's plain side. The kernels take f32 and bf16.
#[derive(Clone, Copy)]
pub(crate) enum Values<'a> {
    F32,
    Bf16,
    /// The bytes in a value, and the way from or to f32.
    Other(usize, Conversion<'a>),
}

/// All that stays the same throughout a call.
#[derive(Clone, Copy)]
pub(crate) struct Matrix<'a> {
    grid: Grid,
    scaling: Scaling,
    small: Small,
    values: Values<'a>,
    backend: Backend,
}

/// One thread's buffers for a tile.
struct Scratch<'a> {
    scales: &'a mut TileScales,
    singles: &'a mut [u32; TILE],
    codes: &'a mut [u8; TILE],
    flushes: bool,
}

impl Scratch<'_> {
    #[inline(never)]
    fn lend<R>(work: &mut dyn FnMut(&mut Scratch<'_>) -> R) -> R {
        #[cfg(vector)]
        let flushes = crate::kernel::ieee::portable::cpu_flushes();
        #[cfg(not(vector))]
        let flushes = false;
        work(&mut Scratch {
            scales: &mut [0; _],
            singles: &mut [0; _],
            codes: &mut [0; _],
            flushes,
        })
    }
}

impl<'a> Matrix<'a> {
    /// `None` if it is empty.
    pub(crate) fn new(
        blocks: Blocks,
        small: Small,
        values: Values<'a>,
        backend: Backend,
    ) -> Option<Self> {
        let scaling = Scaling::new(small.layout(), blocks.rule);
        (!blocks.shape.contains(&0)).then(|| Self {
            grid: Grid::new(blocks),
            scaling,
            small,
            values,
            backend,
        })
    }

    /// The bytes that `count` values take, plain and as codes.
    fn bytes(self, count: usize) -> (usize, usize) {
        let width = match self.values {
            Values::F32 => 4,
            Values::Bf16 => 2,
            Values::Other(width, _) => width,
        };
        (count * width, count / self.small.values_in_a_byte())
    }

    /// Loads a tile's scales, and picks the backend that can be trusted with them.
    fn prepare<'s>(
        self,
        scales: ScalesRef<'_>,
        values: Range<usize>,
        buffer: &'s mut TileScales,
        flushes: bool,
        counts: bool,
    ) -> (Tile<'s>, Backend) {
        let shift = self.grid.shift;
        let granules = &mut buffer[..values.len().div_ceil(1 << shift)];
        scales.spread(self.grid, values, granules);
        let kind = ScaleKind::of(granules);
        let may_overflow = |&scale: &u32| f32::from_bits(scale).abs() >= LARGE_SCALE;
        let is_delicate =
            kind == ScaleKind::Any && (flushes || counts && granules.iter().any(may_overflow));
        let backend = if is_delicate { Backend::SCALAR } else { self.backend };
        (Tile { small: self.small, scales: buffer, shift, kind }, backend)
    }

    /// The slices start at the value `start`, a multiple of a tile. Also returns how many products
    /// overflowed, if it `counts`.
    pub(crate) fn dequantize(
        self,
        start: usize,
        (codes, scales): (&[u8], ScalesRef<'_>),
        dst: &mut [Sink],
        counts: bool,
    ) -> (Report, usize) {
        let (in_a_byte, (value_bytes, code_bytes)) =
            (self.small.values_in_a_byte(), self.bytes(TILE));
        Scratch::lend(&mut |scratch| {
            let (mut report, mut overflowed) = (Report::default(), 0);
            let tiles = codes.chunks(code_bytes).zip(dst.chunks_mut(value_bytes));
            for ((mut codes, dst), start) in tiles.zip((start..).step_by(TILE)) {
                let count = codes.len() * in_a_byte;
                let (tile, backend) = self.prepare(
                    scales,
                    start..start + count,
                    scratch.scales,
                    scratch.flushes,
                    counts,
                );
                if in_a_byte == 2 {
                    if matches!(self.values, Values::Bf16)
                        && backend.run(DequantizePairs { pairs: codes, dst, tile })
                    {
                        continue;
                    }
                    tile::unpack(backend, codes, scratch.codes);
                    codes = &scratch.codes[..count];
                }
                let to_singles = |dst: &mut [Sink]| {
                    backend.run(Dequantize::<f32> { codes, dst, tile, target: PhantomData })
                };
                overflowed += match self.values {
                    Values::F32 => to_singles(dst),
                    Values::Bf16 => {
                        backend.run(Dequantize::<Bf16> { codes, dst, tile, target: PhantomData })
                    }
                    Values::Other(_, convert) => {
                        let singles = &mut scratch.singles[..count];
                        let overflowed = to_singles(Sink::of(singles));
                        report += convert(view::slice_as(singles), dst);
                        overflowed
                    }
                };
            }
            (report, overflowed)
        })
    }

    /// The slices start at the value `start`, a multiple of a tile.
    pub(crate) fn quantize_with_scales(
        self,
        start: usize,
        (src, scales): (&[u8], ScalesRef<'_>),
        codes: &mut [u8],
    ) {
        Scratch::lend(&mut |scratch| self.write_codes(start, (src, scales), codes, scratch));
    }

    /// The slices hold whole stripes. Each is read twice while it is in the cache.
    pub(crate) fn quantize(self, src: &[u8], codes: &mut [u8], scales: ScalesMut<'_>) {
        let ((values, scale_count), mut rest) = (self.grid.stripe(), Some(scales));
        let (value_bytes, code_bytes) = self.bytes(values);
        Scratch::lend(&mut |scratch| {
            for (src, codes) in src.chunks(value_bytes).zip(codes.chunks_mut(code_bytes)) {
                let Some((mut scales, later)) = rest.take().map(|all| all.split_at(scale_count))
                else {
                    return;
                };
                rest = Some(later);
                self.note_maxima(src, &mut scales, scratch);
                self.write_codes(0, (src, scales.finish(self.scaling)), codes, scratch);
            }
        });
    }

    #[cfg(any(feature = "cli", feature = "rayon"))]
    pub(crate) fn largest_magnitudes(self, src: &[u8], maxima: &mut [u32]) {
        Scratch::lend(&mut |scratch| {
            self.note_maxima(src, &mut ScalesMut::Singles(maxima), scratch)
        });
    }

    fn note_maxima(self, src: &[u8], scales: &mut ScalesMut<'_>, scratch: &mut Scratch<'_>) {
        let (Self { grid, backend, .. }, (width, _)) = (self, self.bytes(1));
        scales.clear();
        for (src, start) in src.chunks(TILE * width).zip((0..).step_by(TILE)) {
            let maxima = &mut *scratch.scales;
            match self.as_kernels_take(src, scratch.singles) {
                (src, true) => tile::find_maxima::<i16>(backend, src, grid.shift, maxima),
                (src, false) => tile::find_maxima::<i32>(backend, src, grid.shift, maxima),
            }
            grid.for_each_run(start..start + src.len() / width, |granules, indices| {
                scales.raise(indices, &maxima[granules], self.scaling);
            });
        }
    }

    fn write_codes(
        self,
        start: usize,
        (src, scales): (&[u8], ScalesRef<'_>),
        codes: &mut [u8],
        scratch: &mut Scratch<'_>,
    ) {
        let (in_a_byte, (value_bytes, code_bytes)) =
            (self.small.values_in_a_byte(), self.bytes(TILE));
        let tiles = src.chunks(value_bytes).zip(codes.chunks_mut(code_bytes));
        for ((src, packed), start) in tiles.zip((start..).step_by(TILE)) {
            let count = packed.len() * in_a_byte;
            let (tile, backend) =
                self.prepare(scales, start..start + count, scratch.scales, scratch.flushes, false);
            let codes =
                Sink::of(if in_a_byte == 2 { &mut scratch.codes[..count] } else { &mut *packed });
            match self.as_kernels_take(src, scratch.singles) {
                (src, true) => {
                    backend.run(Quantize::<Bf16> { src, codes, tile, source: PhantomData })
                }
                (src, false) => {
                    backend.run(Quantize::<f32> { src, codes, tile, source: PhantomData })
                }
            }
            if in_a_byte == 2 {
                tile::pack(backend, &scratch.codes[..count], packed);
            }
        }
    }

    /// A tile's values, and whether they are bf16 and not f32.
    fn as_kernels_take<'s>(self, src: &'s [u8], singles: &'s mut [u32; TILE]) -> (&'s [u8], bool) {
        let Values::Other(width, convert) = self.values else {
            return (src, matches!(self.values, Values::Bf16));
        };
        let singles = &mut singles[..src.len() / width];
        convert(src, Sink::of(singles));
        (view::slice_as(singles), false)
    }
}
