//! From values to maxima, scales and codes.

use super::choose::{Abreast, Chosen, searched_tile};
use super::{Engine, SINGLES, times, within};
use crate::reference;
use crate::reference::scales::Scaling;
use crate::types::dtype::{Dtype, Endian, Format};
use crate::types::options::ScaleRule;
use crate::types::piece::Piece;
use crate::types::tile::{BLOCKS, BUFFERED, Granules, PerBlock, Tiling};
use crate::types::view::{self, Sink};
#[cfg(vector)]
use crate::{
    Bf16,
    converter::blocks::scales::{Extremes, SAFE},
    dispatch::blocks::{Known, encode},
    kernel::blocks::loops::raise_maxima,
    kernel::small::Narrowing,
    reference::blocks::INFINITY,
    types::block_encoding::Numbers,
    types::layout::Small,
};

/// A tile's values in one of the two types that the kernels take.
#[derive(Clone, Copy)]
struct Values<'a> {
    bytes: &'a [u8],
    is_bf16: bool,
}

impl Values<'_> {
    /// Gives each value as the bits of an f32.
    fn singles(self) -> impl Iterator<Item = u32> {
        let (halves, singles) =
            if self.is_bf16 { (self.bytes, &[][..]) } else { (&[][..], self.bytes) };
        view::each::<u16>(halves).map(|bits| u32::from(bits) << 16).chain(view::each(singles))
    }
}

/// One thread's work on one tensor's plain values.
pub(super) struct Encoder<'a> {
    engine: Engine<'a>,
    tiling: Tiling,
}

/// How values become codes.
pub(super) struct Coder {
    scaling: Scaling,
    #[cfg(vector)]
    rules: Narrowing,
}

impl Coder {
    pub(super) fn new(scaling: Scaling) -> Self {
        Self {
            scaling,
            #[cfg(vector)]
            rules: Narrowing::for_blocks(match scaling.numbers {
                Numbers::Float(small) => small,
                // Integers use no such rules.
                Numbers::Integer(_) => Small::E4M3,
            }),
        }
    }
}

impl<'a> Engine<'a> {
    pub(super) fn writer(self, piece: &Piece) -> Encoder<'a> {
        Encoder { engine: self, tiling: Tiling::new(&piece.grid, BUFFERED) }
    }

    /// The piece has whole blocks. Each way is a function of its own, so that the stack holds only
    /// the buffers of one.
    pub(super) fn quantize(
        self,
        coder: &Coder,
        piece: &Piece,
        src: &[u8],
        outputs: [&mut [Sink]; 2],
    ) {
        if self.encoding.rule == ScaleRule::Search {
            self.search_tiles(coder, piece, src, outputs);
        } else if piece.grid.height == 1 && piece.grid.width <= BUFFERED as u64 {
            self.writer(piece).quantize_tiles(coder, piece, src, outputs, None);
        } else {
            self.writer(piece).quantize_bands(coder, piece, src, outputs);
        }
    }

    #[inline(never)]
    fn search_tiles(self, coder: &Coder, piece: &Piece, src: &[u8], outputs: [&mut [Sink]; 2]) {
        let tiling = Tiling::new(&piece.grid, searched_tile(piece.grid.width as usize));
        let writer = Encoder { engine: self, tiling };
        writer.quantize_tiles(coder, piece, src, outputs, Some(&mut [[0.0; _]; _]));
    }

    fn singles<'s>(&self, src: &[u8], buffer: &'s mut Option<[u32; BUFFERED]>) -> &'s [u32] {
        let singles =
            &mut buffer.get_or_insert([0; BUFFERED])[..src.len() / self.plain.dtype().size()];
        self.convert(src, self.plain, Sink::of(singles), SINGLES);
        singles
    }

    fn values<'s>(&self, src: &'s [u8], buffer: &'s mut Option<[u32; BUFFERED]>) -> Values<'s> {
        let is_bf16 = self.plain == Format::new(Dtype::Bf16, Endian::NATIVE);
        let bytes = if is_bf16 || self.plain == SINGLES {
            src
        } else {
            view::slice_as(self.singles(src, buffer))
        };
        Values { bytes, is_bf16 }
    }

    /// Gives the largest magnitude in each of a tile's `blocks`.
    fn maxima<'m>(
        &self,
        values: Values<'_>,
        granules: Granules<'_>,
        blocks: usize,
        maxima: &'m mut PerBlock,
    ) -> &'m [u32] {
        maxima[..blocks].fill(0);
        #[cfg(vector)]
        if !self.is_scalar() {
            self.backend.vectorised(
                #[inline(always)]
                || match values.is_bf16 {
                    true => raise_maxima::<i16>(values.bytes, granules, maxima),
                    false => raise_maxima::<i32>(values.bytes, granules, maxima),
                },
            );
            return &maxima[..blocks];
        }
        for (index, bits) in values.singles().enumerate() {
            let largest = &mut maxima[granules.block_of(index)];
            *largest = (bits << 1 >> 1).max(*largest);
        }
        &maxima[..blocks]
    }

    /// `may_hide_nan` says that a NaN among the values need not have given a NaN scale.
    #[cfg_attr(not(vector), expect(unused_variables))]
    fn encode(
        &self,
        coder: &Coder,
        (values, may_hide_nan): (Values<'_>, bool),
        (chosen, granules): (&Chosen, Granules<'_>),
        codes: &mut [Sink],
        ahead: usize,
    ) {
        let numbers = coder.scaling.numbers;
        #[cfg(vector)]
        if !self.is_scalar() {
            let extremes: Extremes = self.extremes(&chosen.scales[..chosen.len]);
            let is_safe = extremes.lie_within(SAFE) && !extremes.has_zero;
            if is_safe || !self.flushes {
                let whole = Granules { shift: crate::types::tile::LONGEST, ..granules };
                let has_no_nan = extremes.greatest < INFINITY
                    && !extremes.has_zero
                    && !(may_hide_nan
                        && self.maxima(values, whole, 1, &mut [0; BLOCKS])[0] > INFINITY);
                let known = Known { has_no_nan, has_powers: is_safe && extremes.are_powers, ahead };
                let encode = if values.is_bf16 { encode::<Bf16> } else { encode::<f32> };
                return encode(
                    self.backend,
                    (numbers, &coder.rules),
                    &chosen.scales,
                    granules,
                    (values.bytes, codes),
                    known,
                );
            }
        }
        let mut each = values.singles().enumerate().map(|(index, bits)| {
            reference::blocks::quantize(bits, numbers, chosen.scales[granules.block_of(index)])
        });
        for byte in codes.chunks_mut(1) {
            let nibbles = each.by_ref().take(numbers.values_in_a_byte()).zip([0, 4]);
            Sink::copy(&[nibbles.fold(0, |byte, (code, shift)| byte | code << shift)], byte);
        }
    }
}

impl Encoder<'_> {
    /// `maxima` has one for each of the piece's scales.
    #[inline(never)]
    pub(super) fn raise_maxima(&self, piece: &Piece, src: &[u8], maxima: &mut [u32]) {
        let (Self { engine, tiling }, singles, found) = (self, &mut None, &mut [0; BLOCKS]);
        for tile in tiling.tiles(piece) {
            let [values, _] = engine.bytes_of(&tile.values);
            let found = engine.maxima(
                engine.values(&src[values], singles),
                tile.granules,
                tile.scales.len(),
                found,
            );
            maxima[tile.scales]
                .iter_mut()
                .zip(found)
                .for_each(|(old, &new)| *old = (*old << 1 >> 1).max(new));
        }
    }

    /// `are_own` says that the scales were chosen from these values.
    #[inline(never)]
    pub(super) fn encode(
        &self,
        coder: &Coder,
        piece: &Piece,
        (src, scales): (&[u8], &[u8]),
        codes: &mut [Sink],
        are_own: bool,
    ) {
        let (Self { engine, tiling }, singles, mut loaded) = (self, &mut None, 0..0);
        let mut chosen = Chosen::EMPTY;
        for tile in tiling.tiles(piece) {
            if loaded != tile.scales {
                (chosen.len, loaded) = (tile.scales.len(), tile.scales);
                engine.widen(
                    &scales[times(&loaded, engine.encoding.scale.size())],
                    &mut chosen.scales[..chosen.len],
                );
            }
            let [values, bytes] = engine.bytes_of(&tile.values);
            // After a second pass, the next band is read for its maxima.
            let ahead = if are_own { src.len() } else { values.len() };
            let values = engine.values(&src[values], singles);
            engine.encode(
                coder,
                (values, !are_own),
                (&chosen, tile.granules),
                &mut codes[bytes],
                ahead,
            );
        }
    }

    /// Reads each run of whole blocks twice: for its scales, and for its codes.
    #[inline(never)]
    fn quantize_bands(
        &self,
        coder: &Coder,
        piece: &Piece,
        src: &[u8],
        [codes, scales]: [&mut [Sink]; 2],
    ) {
        let (grid, size) = (piece.grid, self.engine.encoding.scale.size());
        let mut maxima = [0; BLOCKS];
        let mut chosen = Chosen::EMPTY;
        let mut stored = [0u8; 8 * BLOCKS];
        for band in piece.cut_between_blocks(0) {
            let (values, all) = (band.values(), band.scales());
            // A band with more blocks than a tile is cut into strips, each with a part of every row.
            let (stride, width) = match all.end - all.start > BLOCKS as u64 {
                true => (grid.columns, BLOCKS as u64 * grid.width),
                false => (values.end - values.start, values.end - values.start),
            };
            for strip in 0..stride.div_ceil(width) {
                let rows = (0..(values.end - values.start) / stride).map(|row| {
                    let start = values.start + row * stride;
                    let part = band.with_values(
                        start + strip * width..start + stride.min((strip + 1) * width),
                    );
                    (part, within(part.values(), piece.values()))
                });
                let first = all.start + strip * BLOCKS as u64;
                let own = within(first..all.end.min(first + BLOCKS as u64), piece.scales());
                let (maxima, stored) = (&mut maxima[..own.len()], &mut stored[..own.len() * size]);
                maxima.fill(0);
                for (part, values) in rows.clone() {
                    let [values, _] = self.engine.bytes_of(&values);
                    self.raise_maxima_in_shares(&part, &src[values], maxima);
                }
                self.engine.choose(coder.scaling, maxima, &mut chosen);
                self.engine.store(&chosen.stored[..own.len()], Sink::of(stored));
                Sink::copy(stored, &mut scales[times(&own, size)]);
                for (part, values) in rows {
                    let [values, bytes] = self.engine.bytes_of(&values);
                    self.encode_in_shares(
                        coder,
                        &part,
                        (&src[values], stored),
                        &mut codes[bytes],
                        true,
                    );
                }
            }
        }
    }

    /// Where a tile has whole blocks, all steps take it from the L1 cache.
    #[inline(never)]
    fn quantize_tiles(
        &self,
        coder: &Coder,
        piece: &Piece,
        src: &[u8],
        [codes, scales]: [&mut [Sink]; 2],
        mut abreast: Option<&mut Abreast>,
    ) {
        let (Self { engine, tiling }, scaling) = (self, coder.scaling);
        let (singles, maxima) = (&mut None, &mut [0; BLOCKS]);
        let mut chosen = Chosen::EMPTY;
        for tile in tiling.tiles(piece) {
            let [values, bytes] = engine.bytes_of(&tile.values);
            let (src, searches) = (&src[values], abreast.is_some());
            let (values, searched) = match searches {
                true => {
                    let singles = engine.singles(src, singles);
                    (Values { bytes: view::slice_as(singles), is_bf16: false }, Some(singles))
                }
                false => (engine.values(src, singles), None),
            };
            let maxima = engine.maxima(values, tile.granules, tile.scales.len(), maxima);
            engine.choose(scaling, maxima, &mut chosen);
            if let Some((singles, abreast)) = searched.zip(abreast.as_deref_mut()) {
                engine.search(
                    scaling,
                    (singles, piece.grid.width as usize),
                    maxima,
                    &mut chosen,
                    abreast,
                );
            }
            engine.store(
                &chosen.stored[..chosen.len],
                &mut scales[times(&tile.scales, engine.encoding.scale.size())],
            );
            engine.encode(
                coder,
                (values, false),
                (&chosen, tile.granules),
                &mut codes[bytes],
                src.len(),
            );
        }
    }

    fn raise_maxima_in_shares(&self, piece: &Piece, src: &[u8], maxima: &mut [u32]) {
        #[cfg(feature = "rayon")]
        if let [largest] = maxima
            && let Some(found) = self.engine.largest_in_shares(piece, src)
        {
            return *largest = found.max(*largest);
        }
        self.raise_maxima(piece, src, maxima);
    }

    pub(super) fn encode_in_shares(
        &self,
        coder: &Coder,
        piece: &Piece,
        inputs: (&[u8], &[u8]),
        codes: &mut [Sink],
        are_own: bool,
    ) {
        #[cfg(feature = "rayon")]
        if self.engine.encode_in_shares(coder, piece, inputs, codes, are_own) {
            return;
        }
        self.encode(coder, piece, inputs, codes, are_own);
    }
}
