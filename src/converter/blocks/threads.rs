//! A piece, shared between the threads of a rayon pool. Each function does nothing unless the
//! converter is parallel and the piece is large.

use super::write::Coder;
use super::{Engine, times, within};
use crate::types::block_encoding::Quantized;
use crate::types::piece::Piece;
use crate::types::report::Report;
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

    /// Whether a CPU flushes is a matter of each thread.
    fn on_this_thread(&self) -> Self {
        Self::new(self.converter.with_parallel(false), self.encoding, self.plain)
    }

    pub(super) fn read_in_shares(
        &self,
        piece: &Piece,
        stored: Quantized<'_>,
        dst: &mut [Sink],
        counts: bool,
        moved: usize,
    ) -> Option<Report> {
        let work = |part: &Piece, [dst, _]: [&mut [Sink]; 2]| {
            let [_, codes, scales] = self.places(part, piece);
            let zeros = stored.zeros.map(|zeros| &zeros[within(part.scales(), piece.scales())]);
            let stored =
                Quantized { codes: &stored.codes[codes], scales: &stored.scales[scales], zeros };
            self.on_this_thread().read(part, stored, dst, counts, moved)
        };
        let lens = |part: &Piece| [self.places(part, piece)[0].len(), 0];
        Some(fork(self.parts(piece)?, [dst, &mut []], &lens, (&work, |a, b| a + b)))
    }

    /// The piece must lie in one block.
    pub(super) fn largest_in_shares(&self, piece: &Piece, src: &[u8]) -> Option<u32> {
        let work = |part: &Piece, _: [&mut [Sink]; 2]| {
            let ([values, ..], mut largest) = (self.places(part, piece), [0]);
            self.on_this_thread().writer(part).raise_maxima(part, &src[values], &mut largest);
            largest[0]
        };
        Some(fork(self.parts(piece)?, [&mut [], &mut []], &|_| [0, 0], (&work, u32::max)))
    }

    pub(super) fn encode_in_shares(
        &self,
        coder: &Coder,
        piece: &Piece,
        (src, stored): (&[u8], &[u8]),
        codes: &mut [Sink],
        are_own: bool,
    ) -> bool {
        let work = |part: &Piece, [codes, _]: [&mut [Sink]; 2]| {
            let [values, _, scales] = self.places(part, piece);
            self.on_this_thread().writer(part).encode(
                coder,
                part,
                (&src[values], &stored[scales]),
                codes,
                are_own,
            );
        };
        let lens = |part: &Piece| [self.places(part, piece)[1].len(), 0];
        self.parts(piece)
            .map(|parts| fork(parts, [codes, &mut []], &lens, (&work, |(), ()| ())))
            .is_some()
    }

    /// A part that is one large band is shared again, in each of its two passes.
    pub(super) fn quantize_in_shares(
        &self,
        coder: &Coder,
        piece: &Piece,
        src: &[u8],
        outputs: [&mut [Sink]; 2],
    ) -> bool {
        let Some(share) = self.share(piece) else { return false };
        let work = |part: &Piece, outputs: [&mut [Sink]; 2]| {
            let [values, ..] = self.places(part, piece);
            Self::new(self.converter, self.encoding, self.plain).quantize(
                coder,
                part,
                &src[values],
                outputs,
            );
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
