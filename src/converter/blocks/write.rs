//! From values to maxima and codes.

use core::ops::Range;

use super::{Engine, SINGLES, times, within};
use crate::dispatch::blocks::write::Write;
use crate::reference::scales::Scaling;
use crate::types::block_encoding::Numbers;
use crate::types::dtype::{Dtype, Endian, Format};
use crate::types::options::ScaleRule;
use crate::types::piece::Piece;
use crate::types::tile::{ABREAST, BLOCKS, BUFFERED, Extremes, Factors, ORDINARY, Tile, Values};
use crate::types::view::{self, Scratch, Sink};

const BF16: Format = Format::new(Dtype::Bf16, Endian::NATIVE);

/// A piece's plain values. Those of a type that no kernel takes go through f32, a run at a time.
struct Plain<'a> {
    engine: &'a Engine<'a>,
    src: &'a [u8],
    singles: &'a mut Scratch<u32, BUFFERED>,
    held: Range<usize>,
}

impl Plain<'_> {
    /// Gives `visit` each run of a tile. A tile of several blocks is one run.
    #[inline(always)]
    fn for_each_run(&mut self, tile: &Tile, mut visit: impl FnMut(Values<'_>, &Range<usize>)) {
        let Self { engine, src, singles, held } = self;
        if engine.takes_directly() {
            let bytes = &src[times(&tile.values, engine.plain.dtype().size())];
            return visit(Values { bytes, is_bf16: engine.plain == BF16 }, &tile.values);
        }
        for Tile { values, .. } in tile.cut(BUFFERED) {
            let singles = singles.first(values.len());
            if *held != values {
                let bytes = &src[times(&values, engine.plain.dtype().size())];
                engine.convert(bytes, engine.plain, Sink::of(singles), SINGLES);
            }
            visit(Values { bytes: view::slice_as(singles), is_bf16: false }, &values);
            *held = values;
        }
    }

    fn raise_maxima(&mut self, tile: &Tile, maxima: &mut [u32]) {
        let backend = self.engine.backend;
        self.for_each_run(tile, |values, _| backend.raise_maxima(values, tile.width, maxima));
    }

    /// `ahead` is as for `Write`.
    fn encode(&mut self, tile: &Tile, divisors: Divisors<'_>, codes: &mut [Sink], ahead: usize) {
        let (engine, Divisors { numbers, scales, reciprocals, extremes }) = (self.engine, divisors);
        let (factors, are_powers) =
            (Factors { width: tile.width, scales, partners: reciprocals }, extremes.are_powers());
        self.for_each_run(tile, |values, indices| {
            let [_, own] = engine.bytes_of(indices);
            Write { numbers, factors, are_powers, values, codes: &mut codes[own], ahead }
                .run(engine.backend);
        });
    }
}

/// A tile's scales, ready to divide by.
#[derive(Clone, Copy)]
struct Divisors<'a> {
    numbers: Numbers,
    scales: &'a [u32],
    /// There are none where the kernels cannot take the tile.
    reciprocals: &'a [u32],
    extremes: Extremes,
}

impl Divisors<'_> {
    fn unless(self, is_unfit: bool) -> Self {
        Self { reciprocals: if is_unfit { &[] } else { self.reciprocals }, ..self }
    }
}

/// Whether a quotient may be beyond the integers of 32 bits. A NaN or an infinity is, under any
/// ordinary scale.
#[inline(always)]
fn is_too_large(largest: u32, scale: u32) -> bool {
    largest > scale.wrapping_add(30 << 23)
}

impl Engine<'_> {
    fn takes_directly(&self) -> bool {
        matches!(self.plain, BF16 | SINGLES) && self.encoding.rule != ScaleRule::Search
    }

    /// How many values stay in the L1 cache between two passes.
    fn cached_values(&self) -> usize {
        if self.plain == BF16 && self.takes_directly() { 2 * BUFFERED } else { BUFFERED }
    }

    /// Cuts a tile between its blocks, into parts of no more values than that unless they are one block.
    fn cached(&self, tile: &Tile) -> impl Iterator<Item = Tile> + use<> {
        let (most, searches) = (self.cached_values(), self.encoding.rule == ScaleRule::Search);
        let most = if searches { most - most % tile.width.saturating_mul(ABREAST) } else { most };
        tile.cut(most.max(tile.width))
    }

    fn divisors<'d>(
        &self,
        numbers: Numbers,
        scales: &'d [u32],
        reciprocals: &'d mut Scratch<u32, BLOCKS>,
    ) -> Divisors<'d> {
        let reciprocals = reciprocals.first(scales.len());
        let singles = Sink::of(reciprocals);
        let extremes = vectorised!(self.backend, {
            view::map(view::slice_as(scales), singles, |scale: f32| 1.0 / scale);
            Extremes::of(scales)
        });
        let is_unfit =
            !extremes.lie_within(ORDINARY) || extremes.has_zero || extremes.has_negative();
        Divisors { numbers, scales, reciprocals, extremes }.unless(is_unfit)
    }

    /// `maxima` has one for each of the piece's scales.
    #[inline(never)]
    pub(super) fn raise_maxima(&self, piece: &Piece, src: &[u8], maxima: &mut [u32]) {
        let mut plain = Plain { engine: self, src, singles: &mut Scratch::new(), held: 0..0 };
        for tile in piece.tiles().flat_map(|tile| self.cached(&tile)) {
            plain.raise_maxima(&tile, &mut maxima[tile.scales.clone()]);
        }
    }

    /// Writes the codes under the `stored` scales.
    #[inline(never)]
    pub(super) fn encode(
        &self,
        numbers: Numbers,
        piece: &Piece,
        (src, stored): (&[u8], &[u8]),
        codes: &mut [Sink],
    ) {
        let (mut scales, mut reciprocals) = (Scratch::<_, BLOCKS>::new(), Scratch::new());
        let mut plain = Plain { engine: self, src, singles: &mut Scratch::new(), held: 0..0 };
        let mut tiles = piece.tiles().flat_map(|tile| tile.cut(self.cached_values())).peekable();
        while let Some(indices) = tiles.peek().map(|tile| tile.scales.clone()) {
            let scales = scales.first(indices.len());
            self.widen(&stored[times(&indices, self.encoding.scale.size())], scales);
            let divisors = self.divisors(numbers, scales, &mut reciprocals);
            while let Some(tile) = tiles.next_if(|tile| tile.scales == indices) {
                // Scales from elsewhere say nothing of the values.
                let (mut largest, ahead) = ([0], tile.values.len() * self.plain.dtype().size());
                plain
                    .raise_maxima(&Tile { width: tile.values.len(), ..tile.clone() }, &mut largest);
                plain.encode(
                    &tile,
                    divisors.unless(is_too_large(largest[0], divisors.extremes.least)),
                    codes,
                    ahead,
                );
            }
        }
    }

    /// The piece has whole blocks. Each tile is read twice, with the tiles below it if its blocks are
    /// tall: for its scales, and for its codes.
    #[inline(never)]
    pub(super) fn quantize(
        &self,
        scaling: Scaling,
        piece: &Piece,
        src: &[u8],
        [codes, stored]: [&mut [Sink]; 2],
    ) {
        let [maxima, scales, reciprocals] = &mut [const { Scratch::<u32, BLOCKS>::new() }; 3];
        let mut plain = Plain { engine: self, src, singles: &mut Scratch::new(), held: 0..0 };
        let mut transposed = Scratch::new();
        let mut take = |top: &Piece, values: Range<usize>, first_scale: usize| {
            let stride = (top.values().end - top.values().start) as usize;
            for tile in top.tiles().flat_map(|tile| self.cached(&tile)) {
                let moved = |by: usize| Tile {
                    values: by + tile.values.start..by + tile.values.end,
                    ..tile.clone()
                };
                let rows = core::iter::successors(Some(values.start), |row| {
                    Some(row + stride).filter(|&row| row < values.end)
                })
                .map(moved);
                let (blocks, indices) = (
                    tile.scales.len(),
                    first_scale + tile.scales.start..first_scale + tile.scales.end,
                );
                let (maxima, scales) =
                    (maxima.first(blocks), scales.first(blocks.next_multiple_of(ABREAST)));
                maxima.fill(0);
                rows.clone().for_each(|row| plain.raise_maxima(&row, maxima));

                let is_doubtful = self.choose(scaling, maxima, &mut scales[..blocks]);
                if self.encoding.rule == ScaleRule::Search {
                    self.search(
                        scaling,
                        (&tile, plain.singles, &mut transposed),
                        (maxima, is_doubtful),
                        scales,
                    );
                }
                let scales = &mut scales[..blocks];
                self.store(scales, &mut stored[times(&indices, self.encoding.scale.size())]);
                self.apply_global(scales);

                let any_too_large = self.spare_blocks_of_zeros(maxima, scales);
                let divisors =
                    self.divisors(scaling.numbers, scales, reciprocals).unless(any_too_large);
                let ahead = if stride < values.len() { values.len() } else { tile.values.len() }
                    * self.plain.dtype().size();
                rows.for_each(|row| plain.encode(&row, divisors, codes, ahead));
            }
        };
        if piece.grid.height == 1 {
            return take(piece, within(piece.values(), piece.values()), 0);
        }
        for band in piece.cut_between_blocks(0) {
            let top =
                band.with_values(band.values().start..band.values().start + piece.grid.columns);
            take(
                &top,
                within(band.values(), piece.values()),
                within(band.scales(), piece.scales()).start,
            );
        }
    }

    /// Their power of two is not ordinary, and 1 gives the same codes. Returns whether any block
    /// `is_too_large`.
    fn spare_blocks_of_zeros(&self, maxima: &[u32], scales: &mut [u32]) -> bool {
        let spared = if self.encoding.global.is_none() { 0 } else { u32::MAX };
        vectorised!(self.backend, {
            let mut any_too_large = false;
            for (scale, &largest) in scales.iter_mut().zip(maxima) {
                *scale = if largest == spared { 1f32.to_bits() } else { *scale };
                any_too_large |= is_too_large(largest, *scale);
            }
            any_too_large
        })
    }
}
