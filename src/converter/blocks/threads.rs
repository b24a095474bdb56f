//! A piece, shared between threads. Each function returns `None`, and has done nothing, unless the
//! converter has threads and the piece is large.

use core::ops::Range;
use std::sync::Mutex;
use std::vec::Vec;

use super::passes::zeros;
use super::read::Decoder;
use super::{Engine, times, within};
use crate::converter::parallel::tally;
use crate::reference::scales::Scaling;
use crate::threads::{Team, lock};
use crate::types::block_encoding::{Numbers, Quantized};
use crate::types::options::ScaleRule;
use crate::types::piece::Piece;
use crate::types::report::Report;
use crate::types::view::Sink;

/// How many times as long as a plain conversion it takes to quantise, and to search for scales.
const QUANTISING: usize = 2;
const SEARCHING: usize = 16;

/// A part, and the bytes of its plain values, its codes and its scales among those of the whole piece.
struct Parcel {
    piece: Piece,
    values: Range<usize>,
    codes: Range<usize>,
    scales: Range<usize>,
}

/// Takes the bytes of the next part from the front of an `output`.
fn next<'a>(output: &mut &'a mut [Sink], bytes: &Range<usize>) -> &'a mut [Sink] {
    output.split_off_mut(..bytes.len()).unwrap_or_default()
}

impl Engine<'_> {
    /// Also returns the values in a part.
    #[inline(always)]
    fn team(&self, piece: &Piece, slowness: usize) -> Option<(Team, u64)> {
        let all = within(piece.values(), piece.values());
        let [values, codes] = self.bytes_of(&all);
        let bytes = (values.len() + codes.len()).saturating_mul(slowness);
        self.converter.threads.team(bytes).map(|team| (team, team.part_len(all.len()) as u64))
    }

    fn part(&self, piece: Piece, whole: &Piece) -> Parcel {
        let [values, codes] = self.bytes_of(&within(piece.values(), whole.values()));
        let scales = times(&within(piece.scales(), whole.scales()), self.encoding.scale.size());
        Parcel { piece, values, codes, scales }
    }

    fn alone(&self) -> Self {
        Self { converter: self.converter.alone(), ..*self }
    }

    pub(super) fn raise_maxima_in_shares(
        &self,
        piece: &Piece,
        src: &[u8],
        maxima: &mut [u32],
    ) -> Option<()> {
        let ((team, len), maxima) = (self.team(piece, 1)?, Mutex::new(maxima));
        let raise = |parts: &mut dyn Iterator<Item = Piece>| {
            let mut found = Vec::new();
            for part in parts {
                let own = within(part.scales(), piece.scales());
                found.clear();
                found.resize(own.len(), 0);
                self.alone().raise_maxima(&part, &src[self.part(part, piece).values], &mut found);
                let all = &mut lock(&maxima)[own];
                all.iter_mut().zip(&found).for_each(|(old, &new)| *old = new.max(*old));
            }
        };
        team.run(piece.cut(len), raise, |(), ()| ());
        Some(())
    }

    pub(super) fn encode_in_shares(
        &self,
        numbers: Numbers,
        piece: &Piece,
        (src, stored): (&[u8], &[u8]),
        mut codes: &mut [Sink],
    ) -> Option<()> {
        let (team, len) = self.team(piece, QUANTISING)?;
        let parts = piece.cut(len).map(|part| self.part(part, piece));
        let parts = parts.map(|part| (next(&mut codes, &part.codes), part));
        tally(team, parts, |(codes, Parcel { piece, values, scales, .. })| {
            self.alone().encode(numbers, &piece, (&src[values], &stored[scales]), codes)
        });
        Some(())
    }

    /// Threads take whole blocks if there are enough, and else share each of two passes.
    #[inline(always)]
    pub(super) fn quantize_in_shares(
        &self,
        scaling: Scaling,
        piece: &Piece,
        src: &[u8],
        [mut codes, mut scales]: [&mut [Sink]; 2],
    ) -> Option<()> {
        let searches = self.encoding.rule == ScaleRule::Search;
        let (team, len) = self.team(piece, if searches { SEARCHING } else { QUANTISING })?;
        if !searches && piece.cut_between_blocks(len).nth(team.threads / 2).is_none() {
            return self.quantize_in_two_passes(piece, src, [codes, scales]);
        }
        let parts = piece.cut_between_blocks(len).map(|part| self.part(part, piece));
        let parts = parts
            .map(|part| ([next(&mut codes, &part.codes), next(&mut scales, &part.scales)], part));
        tally(team, parts, |(outputs, part)| {
            self.alone().quantize(scaling, &part.piece, &src[part.values], outputs)
        });
        Some(())
    }

    /// Returns `None` if there is no memory for the scales.
    fn quantize_in_two_passes(
        &self,
        piece: &Piece,
        src: &[u8],
        [codes, scales]: [&mut [Sink]; 2],
    ) -> Option<()> {
        let Self { converter, encoding, plain, .. } = *self;
        let mut maxima = zeros(scales.len() / encoding.scale.size()).ok()?;
        let mut stored = zeros::<u8>(scales.len()).ok()?;
        converter.raise_block_maxima(piece, src, plain, &mut maxima).ok()?;
        converter.choose_scales(encoding, &maxima, plain.dtype(), &mut stored).ok()?;
        Sink::copy(&stored, scales);
        converter.write_codes(piece, (src, &stored), plain, codes).ok()
    }
}

impl Decoder<'_> {
    #[inline(always)]
    pub(super) fn read_in_shares(&self, piece: &Piece, mut dst: &mut [Sink]) -> Option<Report> {
        let &Self { engine, stored: &Quantized { codes, scales, zeros }, .. } = self;
        let (team, len) = engine.team(piece, 1)?;
        let parts = piece.cut(len).map(|part| engine.part(part, piece));
        let parts = parts.map(|part| (next(&mut dst, &part.values), part));
        Some(tally(team, parts, |(dst, part)| {
            let zeros = zeros.map(|zeros| &zeros[within(part.piece.scales(), piece.scales())]);
            let stored =
                &Quantized { codes: &codes[part.codes], scales: &scales[part.scales], zeros };
            Decoder { engine: &engine.alone(), stored, ..*self }.read(&part.piece, dst)
        }))
    }
}
