//! From codes to values. A kernel reads an ordinary tile in one pass. Whatever is rare takes the exact
//! path, which makes the products as f32s and then converts those under any options.

use core::ops::Range;

use super::{Engine, SINGLES, times};
use crate::converter::Infinity;
use crate::dispatch::blocks::read::{Read, Shared, Tabling, has_tables};
use crate::reference::blocks::INFINITY;
use crate::types::block_encoding::{Code, Meaning, Numbers, Quantized};
use crate::types::dtype::{Dtype, Endian};
use crate::types::options::{Overflow, Rounding};
use crate::types::piece::Piece;
use crate::types::report::Report;
use crate::types::tile::{BLOCKS, BUFFERED, Extremes, Factors, ORDINARY, Rows, SharedTables, Tile};
use crate::types::view::{self, Scratch, Sink, Streaming};
use crate::{F16, reference};

/// The magnitudes that codes may stand for, so that ordinary scales are safe. Only a table can have others.
const TAME: [u32; 2] = [(127 - 20) << 23, (127 + 20) << 23];
/// The most rows that are read side by side. Longer strips would not be prefetched as well.
const ROWS: u64 = 32;
/// With so many scales of one byte, most come up again and again.
const SHARES_FROM: usize = 512;
/// The scalar backend looks nothing up, and a debug build has no stack for the tables.
const CAN_SHARE: bool = cfg!(all(vector, not(unoptimised)));

/// One thread's work on a piece.
pub(super) struct Decoder<'a> {
    pub(super) engine: &'a Engine<'a>,
    pub(super) stored: &'a Quantized<'a>,
    pub(super) counts: bool,
    /// The bytes that all threads of the call read and write.
    pub(super) moved: usize,
}

impl<'a> Decoder<'a> {
    #[cfg_attr(not(unoptimised), inline(always))]
    pub(super) fn read(&self, piece: &Piece, dst: &mut [Sink]) -> Report {
        let (Engine { encoding, backend, plain, tuning, .. }, Quantized { codes, scales, zeros }) =
            (self.engine, *self.stored);
        let (code, to) = (&encoding.code, plain.dtype());
        // One short row would take longer to cut into tiles than to read.
        if let Some(scale) = self
            .engine
            .widen_one(scales)
            .filter(|_| zeros.is_none() && self.moved < tuning.streaming_from)
            && self.is_direct(Extremes::of(&[scale]), false)
        {
            let width = codes.len() * code.values_in_a_byte();
            let factors =
                Factors { rows: Rows::one(width), width, scales: &[scale], partners: &[] };
            if (Read { code, to, factors, tables: Tabling::Own, codes, dst, streaming: None })
                .run(*backend)
            {
                return Report::default();
            }
        }
        let shares = scales.len() >= SHARES_FROM && encoding.scale.size() == 1 && zeros.is_none();
        match CAN_SHARE && shares && has_tables(code, to) && matches!(piece.grid.width, 16 | 32) {
            true => self.with_shared_tables(piece, dst),
            false => self.tiles(piece, dst, None),
        }
    }

    /// Bounds for the magnitudes other than zero that a finite code stands for, if those are tame.
    #[inline(always)]
    fn tame_magnitudes(&self) -> Option<[f32; 2]> {
        let bits = match self.engine.encoding.code.meaning() {
            Meaning::Table(values) => {
                let all @ Extremes { least, greatest, .. } =
                    self.engine.extremes(view::slice_as(values));
                all.lie_within(TAME).then_some([least, greatest])?
            }
            Meaning::Numbers(Numbers::Integer(_)) => return Some([1.0, 255.0]),
            Meaning::Numbers(Numbers::Float(small)) => [1, small.layout().largest() as u8]
                .map(|code| reference::small::widen(code, small.layout())),
        };
        Some(bits.map(f32::from_bits))
    }

    /// Whether the kernel to the plain type does what the call asks, under scales with these `extremes`.
    /// No result is a NaN or out of range then, so a report needs exact ones unless the kernel `can_count`.
    #[cfg_attr(not(unoptimised), inline(always))]
    fn is_direct(&self, extremes: Extremes, can_count: bool) -> bool {
        let (Engine { converter, encoding, plain, .. }, counts) = (self.engine, self.counts);
        let (code, to, options) = (&encoding.code, plain.dtype(), converter.options);
        let Some([least, greatest]) = self.tame_magnitudes() else { return false };
        let is_counted =
            || can_count || extremes.are_powers() && !matches!(code, Code::Table { .. });
        let fits_f16 = || {
            let least = if counts { F16::MIN_POSITIVE.to_f32() / least } else { 0.0 };
            extremes.lie_within([least, F16::MAX.to_f32() / greatest].map(f32::to_bits))
        };
        options.rounding == Rounding::NearestEven
            && plain.endian() == Endian::NATIVE
            && extremes.lie_within(ORDINARY)
            && match to {
                Dtype::F32 => true,
                Dtype::F16 if counts => is_counted() && fits_f16(),
                Dtype::F16 => options.overflow != Overflow::Saturate || fits_f16(),
                // A table of 8-bit floats adds to the exponent of a result, which a zero lacks.
                Dtype::Bf16
                    if extremes.has_zero
                        && code.values_in_a_byte() == 1
                        && has_tables(code, to) =>
                {
                    false
                }
                Dtype::Bf16 => !counts || is_counted(),
                _ => false,
            }
    }

    #[inline(never)]
    fn with_shared_tables(&self, piece: &Piece, dst: &mut [Sink]) -> Report {
        self.tiles(piece, dst, Some(&mut [[[0; _]; _]; _]))
    }

    #[inline(never)]
    fn tiles(
        &self,
        piece: &Piece,
        dst: &mut [Sink],
        mut tables: Option<&mut SharedTables>,
    ) -> Report {
        let (engine @ Engine { encoding, backend, plain, tuning, .. }, stored) =
            (self.engine, self.stored);
        let (code, to) = (&encoding.code, plain.dtype());
        // Dropping one is a fence, so none is made in vain.
        let streaming = if self.moved >= tuning.streaming_from { Some(Streaming) } else { None };
        let read = |tile: &Tile, factors: Factors<'_>, tables: Tabling<'_>, dst: &mut [Sink]| {
            let [values, codes] = engine.bytes_of(&tile.values());
            let (codes, dst, streaming) =
                (&stored.codes[codes], &mut dst[values], streaming.as_ref());
            let is_done = Read { code, to, factors, tables, codes, dst, streaming }.run(*backend);
            if !is_done && streaming.is_some() {
                // The tile will be written again.
                let _fence = Streaming;
            }
            is_done
        };
        let (scales, offsets) = (&mut Scratch::new(), &mut Scratch::<u32, BLOCKS>::new());
        let (mut report, mut made, mut products) = (Report::default(), 0..0, Scratch::new());
        for tile in piece.tiles(ROWS) {
            if let Some((shared, factors)) = tables
                .as_deref_mut()
                .and_then(|tables| self.share(&tile, tables, &mut made, scales))
                && read(&tile, factors, Tabling::Shared(shared), dst)
            {
                continue;
            }
            let zeros = stored.zeros.map_or(&[][..], |zeros| &zeros[tile.scales.clone()]);
            let (scales, offsets) = (scales.first(tile.scales.len()), offsets.first(zeros.len()));
            let extremes =
                engine.widen(&stored.scales[times(&tile.scales, encoding.scale.size())], scales);
            if let Some(integers) = code.integers().filter(|_| !zeros.is_empty()) {
                let offsets = Sink::of(offsets);
                vectorised!(backend, view::map(zeros, offsets, |zero| integers.offset(zero)));
            }
            let factors = Factors { rows: tile.rows, width: tile.width, scales, partners: offsets };
            let can_count = self.counts
                && !self.is_direct(extremes, false)
                && has_tables(code, to)
                && tile.is_even(8 / code.values_in_a_byte());
            let tables =
                if can_count { Tabling::Counted(&mut report.inexact) } else { Tabling::Own };
            // Only the loops to f32 take a scale for each value.
            let is_direct =
                self.is_direct(extremes, can_count) && (tile.width > 1 || to == Dtype::F32);
            if !(is_direct && read(&tile, factors, tables, dst)) {
                report += self.exactly(&tile, (factors, zeros, extremes), dst, &mut products);
            }
        }
        report
    }

    /// Has the `made` tables extended to a tile's scales, unless one on the way is not direct.
    fn share<'t>(
        &'t self,
        tile: &Tile,
        tables: &'t mut SharedTables,
        made: &mut Range<usize>,
        scales: &'t mut Scratch<u32, BLOCKS>,
    ) -> Option<(Shared<'t>, Factors<'t>)> {
        let stored = &self.stored.scales[tile.scales.clone()];
        let bounds =
            |(least, greatest): (u8, u8), &bits: &u8| (bits.min(least), bits.max(greatest));
        let (least, greatest) =
            vectorised!(self.engine.backend, stored.iter().fold((u8::MAX, 0), bounds));
        let (least, greatest) = (usize::from(least), usize::from(greatest));
        let wanted =
            if made.end == 0 { least } else { least.min(made.start) }..made.end.max(greatest + 1);
        let scales = scales.first(if wanted == *made { 0 } else { wanted.len() });
        if !scales.is_empty() {
            let all: [u8; 256] = core::array::from_fn(|bits| bits as u8);
            self.is_direct(self.engine.widen(&all[wanted.clone()], scales), false).then_some(())?;
            *made = wanted;
        }
        let factors = Factors { rows: tile.rows, width: tile.width, scales, partners: &[] };
        Some((Shared { tables, first_missing: made.start, scales: stored }, factors))
    }

    #[inline(never)]
    fn exactly(
        &self,
        tile: &Tile,
        (factors, zeros, extremes): (Factors<'_>, &[u8], Extremes),
        dst: &mut [Sink],
        products: &mut Scratch<u32, BUFFERED>,
    ) -> Report {
        let (Engine { converter, backend, encoding, plain, .. }, mut report) =
            (*self.engine, Report::default());
        let (code, is_ordinary) =
            (&encoding.code, extremes.lie_within(ORDINARY) && self.tame_magnitudes().is_some());
        for run in (Tile { scales: 0..tile.scales.len(), ..*tile }).runs(BUFFERED) {
            let ([values, codes], products) =
                (self.engine.bytes_of(&run.values()), products.first(run.rows.span()));
            let [scales, partners] = [factors.scales, factors.partners]
                .map(|all| all.get(run.scales.clone()).unwrap_or_default());
            let factors = Factors { rows: run.rows, width: run.width, scales, partners };
            let (codes, to) = (&self.stored.codes[codes], Dtype::F32);
            // Only the reference survives flushing, gives each NaN its bits, and counts what overflows.
            let is_done = (is_ordinary || !backend.needs_reference())
                && Read {
                    code,
                    to,
                    factors,
                    tables: Tabling::Own,
                    codes,
                    dst: Sink::of(products),
                    streaming: None,
                }
                .run(backend)
                && (is_ordinary || self.engine.extremes(products).greatest < INFINITY);
            let zeros = zeros.get(run.scales).unwrap_or_default();
            let overflowed = if is_done {
                0
            } else {
                reference::blocks::read(code, (factors, zeros), codes, products)
            };

            let (products, dst) = (view::slice_as(products), &mut dst[values]);
            if !self.counts {
                _ = converter.cast_bytes(products, SINGLES, dst, plain);
                continue;
            }
            // The conversion counts each infinity that it changes.
            let keeps_infinity =
                converter.infinity_after(Dtype::F32, plain.dtype()) == Infinity::Kept;
            let inexact = if keeps_infinity { overflowed } else { 0 };
            report += converter.count_bytes(products, SINGLES, dst, plain).unwrap_or_default()
                + Report { overflowed, inexact, ..Report::default() };
        }
        report
    }
}
