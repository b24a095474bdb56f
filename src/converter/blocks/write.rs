//! From values to maxima and codes.

use core::ops::Range;

use super::{Engine, SINGLES, times};
use crate::dispatch::blocks::write::Write;
use crate::reference::scales::Scaling;
use crate::types::block_encoding::Numbers;
use crate::types::dtype::{Dtype, Endian, Format};
use crate::types::options::ScaleRule;
use crate::types::piece::Piece;
use crate::types::tile::{
    ABREAST, BLOCKS, BUFFERED, Extremes, Factors, ORDINARY, Rows, Tile, Values,
};
use crate::types::view::{self, Scratch, Sink};

const BF16: Format = Format::new(Dtype::Bf16, Endian::NATIVE);

/// A piece's plain values. Those of a type that no kernel takes go through f32, a run at a time.
struct PlainValues<'a> {
    engine: &'a Engine<'a>,
    src: &'a [u8],
    singles: &'a mut Scratch<u32, BUFFERED>,
    held: Range<usize>,
}

impl PlainValues<'_> {
    /// Gives `visit` a tile as it is, or else its runs. A row of several blocks must fit in one.
    #[cfg_attr(not(unoptimised), inline(always))]
    fn for_each_run(&mut self, tile: &Tile, mut visit: impl FnMut(Values<'_>, &Tile)) {
        let Self { engine, src, singles, held } = self;
        let of = |tile: &Tile| Values {
            bytes: &src[times(&tile.values(), engine.plain.dtype().size())],
            is_bf16: engine.plain == BF16,
        };
        if engine.takes_directly() {
            return visit(of(tile), tile);
        }
        for run in tile.runs(BUFFERED) {
            let singles = singles.first(run.rows.span());
            if *held != run.values() {
                engine.convert(of(&run).bytes, engine.plain, Sink::of(singles), SINGLES);
                *held = run.values();
            }
            visit(Values { bytes: view::slice_as(singles), is_bf16: false }, &run);
        }
    }

    fn raise_maxima(&mut self, tile: &Tile, maxima: &mut [u32]) {
        let backend = self.engine.backend;
        self.for_each_run(tile, |values, run| {
            backend.raise_maxima(values, (run.rows, run.width), maxima)
        });
    }

    fn encode(&mut self, tile: &Tile, divisors: Divisors<'_>, codes: &mut [Sink]) {
        let (engine, Divisors { numbers, scales, reciprocals, extremes }) = (self.engine, divisors);
        // The next tile lies below a tall one, and beside any other. One too large to cache is fetched itself.
        let [stride, next] =
            [1, tile.rows.count].map(|rows| rows * tile.rows.stride * engine.plain.dtype().size());
        let ahead = if next <= 2 << 20 { next } else { (8 * stride.min(1 << 20)).max(4096) };
        self.for_each_run(tile, |values, run| {
            let factors =
                Factors { rows: run.rows, width: run.width, scales, partners: reciprocals };
            let ([_, own], are_powers) = (engine.bytes_of(&run.values()), extremes.are_powers());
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

    /// Tiles that split no block, and whose rows have no more values than that unless they are one block.
    fn cached_tiles(&self, piece: &Piece) -> impl Iterator<Item = Tile> + use<> {
        let (most, searches) = (self.cached_values(), self.encoding.rule == ScaleRule::Search);
        piece.tiles(u64::MAX).flat_map(move |tile| {
            let most =
                if searches { most - most % tile.width.saturating_mul(ABREAST) } else { most };
            tile.cut(most.max(tile.width))
        })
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
        let mut plain = PlainValues { engine: self, src, singles: &mut Scratch::new(), held: 0..0 };
        for tile in self.cached_tiles(piece) {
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
        let mut plain = PlainValues { engine: self, src, singles: &mut Scratch::new(), held: 0..0 };
        for tile in piece.tiles(16).flat_map(|tile| tile.cut(self.cached_values())) {
            let (scales, mut largest) = (scales.first(tile.scales.len()), [0]);
            self.widen(&stored[times(&tile.scales, self.encoding.scale.size())], scales);
            let divisors = self.divisors(numbers, scales, &mut reciprocals);
            // Scales from elsewhere say nothing of the values.
            plain.raise_maxima(&Tile { width: tile.rows.len, ..tile.clone() }, &mut largest);
            plain.encode(
                &tile,
                divisors.unless(is_too_large(largest[0], divisors.extremes.least)),
                codes,
            );
        }
    }

    /// One short row would take longer to cut into tiles than to quantise. Returns whether the piece is
    /// one block, and an ordinary one.
    #[cfg_attr(not(unoptimised), inline(always))]
    pub(super) fn quantize_one_block(
        &self,
        scaling: Scaling,
        src: &[u8],
        [codes, stored]: [&mut [Sink]; 2],
    ) -> bool {
        if stored.len() != self.encoding.scale.size()
            || !self.takes_directly()
            || scaling.global.is_some()
        {
            return false;
        }
        let (values, numbers, mut largest) =
            (Values { bytes: src, is_bf16: self.plain == BF16 }, scaling.numbers, [0]);
        let rows = Rows::one(codes.len() * numbers.values_in_a_byte());
        self.backend.raise_maxima(values, (rows, rows.len), &mut largest);
        let scales = &[scaling.stored(scaling.wanted(largest[0]))];
        let extremes = Extremes::of(scales);
        if scaling.is_large(largest[0])
            || !extremes.lie_within(ORDINARY)
            || is_too_large(largest[0], scales[0])
        {
            return false;
        }
        self.store(scales, stored);
        let factors = Factors {
            rows,
            width: rows.len,
            scales,
            partners: &[(1.0 / f32::from_bits(scales[0])).to_bits()],
        };
        Write { numbers, factors, are_powers: extremes.are_powers(), values, codes, ahead: 0 }
            .run(self.backend);
        true
    }

    /// The piece has whole blocks. Each tile is read twice: for its scales, and for its codes.
    #[inline(never)]
    pub(super) fn quantize(
        &self,
        scaling: Scaling,
        piece: &Piece,
        src: &[u8],
        [codes, stored]: [&mut [Sink]; 2],
    ) {
        let (maxima, scales) =
            (&mut Scratch::<u32, BLOCKS>::new(), &mut Scratch::<u32, BLOCKS>::new());
        let reciprocals = &mut Scratch::new();
        let mut plain = PlainValues { engine: self, src, singles: &mut Scratch::new(), held: 0..0 };
        let mut transposed = Scratch::new();
        for tile in self.cached_tiles(piece) {
            let blocks = tile.scales.len();
            let (maxima, scales) =
                (maxima.first(blocks), scales.first(blocks.next_multiple_of(ABREAST)));
            maxima.fill(0);
            plain.raise_maxima(&tile, maxima);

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
            self.store(scales, &mut stored[times(&tile.scales, self.encoding.scale.size())]);
            self.apply_global(scales);

            let any_too_large = self.spare_blocks_of_zeros(maxima, scales);
            let divisors = self.divisors(scaling.numbers, scales, reciprocals);
            plain.encode(&tile, divisors.unless(any_too_large), codes);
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
