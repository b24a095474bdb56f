//! A piece, shared between the threads of a rayon pool. Each function does nothing unless the
//! converter is parallel and the piece is large.

use std::sync::{Mutex, PoisonError};

use super::read::Decoder;
use super::{Engine, times, within};
use crate::reference::scales::Scaling;
use crate::types::block_encoding::{Numbers, Quantized};
use crate::types::piece::Piece;
use crate::types::report::Report;
use crate::types::tile::BLOCKS;
use crate::types::view::Sink;

/// Gives `work` each part with its shares of the two `outputs`, whose lengths `lens` tells.
fn fork<R: Send>(
    (part, mut later): (Piece, impl Iterator<Item = Piece> + Send),
    outputs: [&mut [Sink]; 2],
    lens: &(impl Fn(&Piece) -> [usize; 2] + Sync),
    (work, merge): (&(impl Fn(&Piece, [&mut [Sink]; 2]) -> R + Sync), fn(R, R) -> R),
) -> R {
    let Some(next) = later.next() else { return work(&part, outputs) };
    let ([first, second], [first_len, second_len]) = (outputs, lens(&part));
    let (first, second) = (first.split_at_mut(first_len), second.split_at_mut(second_len));
    let (own, others) = rayon::join(
        || work(&part, [first.0, second.0]),
        || fork((next, later), [first.1, second.1], lens, (work, merge)),
    );
    merge(own, others)
}

impl Engine<'_> {
    fn share(&self, piece: &Piece) -> Option<u64> {
        let all = within(piece.values(), piece.values());
        let [values, codes] = self.bytes_of(&all);
        Some(self.converter.share(all.len(), values.len() + codes.len())? as u64)
    }

    /// Cuts the piece into as many equal parts as there are threads.
    fn parts(&self, piece: &Piece) -> Option<(Piece, impl Iterator<Item = Piece> + Send)> {
        let (share, all) = (self.share(piece)?.next_multiple_of(128), piece.values());
        let starts = (all.start..all.end).step_by(share as usize);
        let mut parts =
            starts.map(move |start| piece.with_values(start..all.end.min(start + share)));
        Some((parts.next()?, parts))
    }

    /// The bytes of a part's plain values, its codes and its scales, among those of the `whole`.
    fn places(&self, part: &Piece, whole: &Piece) -> [core::ops::Range<usize>; 3] {
        let [values, codes] = self.bytes_of(&within(part.values(), whole.values()));
        [values, codes, times(&within(part.scales(), whole.scales()), self.encoding.scale.size())]
    }

    fn on_this_thread(&self) -> Self {
        Self::new(self.converter.with_parallel(false), self.encoding, self.plain)
    }

    /// Shares each of the two passes over one large band, unless it has too many blocks.
    #[inline(never)]
    fn quantize_band(
        &self,
        scaling: Scaling,
        band: &Piece,
        src: &[u8],
        [codes, scales]: [&mut [Sink]; 2],
    ) -> bool {
        let blocks = within(band.scales(), band.scales()).len();
        let Some(parts) = self
            .parts(band)
            .filter(|_| blocks <= BLOCKS && band.cut_between_blocks(0).nth(1).is_none())
        else {
            return false;
        };
        let maxima = Mutex::new([0; BLOCKS]);
        let work = |part: &Piece, _: [&mut [Sink]; 2]| {
            let ([values, ..], own) =
                (self.places(part, band), within(part.scales(), band.scales()));
            let found = &mut [0; BLOCKS][own.clone()];
            self.on_this_thread().raise_maxima(part, &src[values], found);
            let mut all = maxima.lock().unwrap_or_else(PoisonError::into_inner);
            all[own].iter_mut().zip(found).for_each(|(old, new)| *old = (*old).max(*new));
        };
        fork(parts, [&mut [], &mut []], &|_| [0, 0], (&work, |(), ()| ()));
        let maxima = maxima.into_inner().unwrap_or_else(PoisonError::into_inner);
        let (chosen, stored) = (&mut [0; BLOCKS][..blocks], &mut [0u8; 8 * BLOCKS][..scales.len()]);
        self.choose(scaling, &maxima[..blocks], chosen);
        self.store(chosen, Sink::of(stored));
        Sink::copy(stored, scales);
        self.encode_in_shares(scaling.numbers, band, (src, stored), codes)
    }

    pub(super) fn encode_in_shares(
        &self,
        numbers: Numbers,
        piece: &Piece,
        (src, stored): (&[u8], &[u8]),
        codes: &mut [Sink],
    ) -> bool {
        let work = |part: &Piece, [codes, _]: [&mut [Sink]; 2]| {
            let [values, _, scales] = self.places(part, piece);
            self.on_this_thread().encode(numbers, part, (&src[values], &stored[scales]), codes);
        };
        let lens = |part: &Piece| [self.places(part, piece)[1].len(), 0];
        self.parts(piece)
            .map(|parts| fork(parts, [codes, &mut []], &lens, (&work, |(), ()| ())))
            .is_some()
    }

    /// A part that is one large band is shared again, in each of its two passes.
    pub(super) fn quantize_in_shares(
        &self,
        scaling: Scaling,
        piece: &Piece,
        src: &[u8],
        outputs: [&mut [Sink]; 2],
    ) -> bool {
        let Some(share) = self.share(piece) else { return false };
        let work = |part: &Piece, [codes, scales]: [&mut [Sink]; 2]| {
            let [values, ..] = self.places(part, piece);
            if !self.quantize_band(scaling, part, &src[values.clone()], [codes, scales]) {
                self.on_this_thread().quantize(scaling, part, &src[values], [codes, scales]);
            }
        };
        let lens = |part: &Piece| {
            let [_, codes, scales] = self.places(part, piece);
            [codes.len(), scales.len()]
        };
        let mut parts = piece.cut_between_blocks(share);
        parts
            .next()
            .map(|first| fork((first, parts), outputs, &lens, (&work, |(), ()| ())))
            .is_some()
    }
}

impl Decoder<'_> {
    pub(super) fn read_in_shares(&self, piece: &Piece, dst: &mut [Sink]) -> Option<Report> {
        let &Self { engine, stored: &Quantized { codes, scales, zeros }, .. } = self;
        let work = |part: &Piece, [dst, _]: [&mut [Sink]; 2]| {
            let [_, own_codes, own_scales] = engine.places(part, piece);
            let zeros = zeros.map(|zeros| &zeros[within(part.scales(), piece.scales())]);
            let stored =
                &Quantized { codes: &codes[own_codes], scales: &scales[own_scales], zeros };
            Decoder { engine: &engine.on_this_thread(), stored, ..*self }.read(part, dst)
        };
        let lens = |part: &Piece| [engine.places(part, piece)[0].len(), 0];
        Some(fork(engine.parts(piece)?, [dst, &mut []], &lens, (&work, |a, b| a + b)))
    }
}
