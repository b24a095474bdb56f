//! Swaps of records whose fields have mixed widths.

use super::Operation;
use super::backend::Backend;
use crate::reference;
use crate::types::record::Record;
use crate::types::view::Sink;
#[cfg(hand_written)]
use {
    crate::arch::Simd,
    crate::kernel::fields::{self, margin},
    crate::types::tile::LONGEST_STEP,
    crate::types::view::Scratch,
    core::ops::Range,
};

/// The slices hold equally many whole records.
pub(crate) fn swap(src: &[u8], dst: &mut [Sink], record: Record<'_>, backend: Backend) {
    backend.run(SwapFields(Sides::Apart(src, dst), record));
}

pub(crate) fn swap_in_place(bytes: &mut [u8], record: Record<'_>, backend: Backend) {
    backend.run(SwapFields(Sides::Same(bytes), record));
}

enum Sides<'a> {
    Apart(&'a [u8], &'a mut [Sink]),
    Same(&'a mut [u8]),
}

struct SwapFields<'a>(Sides<'a>, Record<'a>);

impl Operation for SwapFields<'_> {
    type Output = ();

    #[inline(always)]
    fn scalar(self) {
        match self.0 {
            Sides::Apart(src, dst) => reference::fields::swap(src, dst, self.1.widths),
            Sides::Same(bytes) => reference::fields::swap_in_place(bytes, self.1.widths),
        }
    }

    #[cfg(vector)]
    #[inline(always)]
    fn portable(self) {
        self.scalar();
    }

    #[cfg(hand_written)]
    #[inline(always)]
    fn simd<L: Simd>(self, lanes: L) {
        fn in_windows<L: Simd, const WINDOWS: usize>(
            lanes: L,
            SwapFields(sides, record): SwapFields<'_>,
        ) {
            in_runs(sides, record, margin(WINDOWS), &|src, dst, distances| {
                enter!(lanes, dst, |dst| fields::swap::<L, WINDOWS>(lanes, src, dst, distances))
            });
        }
        // A few records are done before their table would be.
        match self.1.widest {
            _ if self.0.source().len() / 2 < self.1.bytes.max(2 * LONGEST_STEP) => self.scalar(),
            ..=8 => in_windows::<L, 2>(lanes, self),
            9..=16 => in_windows::<L, 3>(lanes, self),
            _ => self.scalar(),
        }
    }
}

/// The most bytes that a kernel takes at a time.
#[cfg(hand_written)]
const RUN: usize = 4096;

/// Takes the source with its margins, the destination, and how far each byte moves.
#[cfg(hand_written)]
type Shuffle<'a> = &'a dyn Fn(&[u8], &mut [Sink], &[u8]);

/// A run is some records. A larger record is cut into strips of fields, which each get a pass.
#[cfg(hand_written)]
fn in_runs(mut sides: Sides<'_>, record: Record<'_>, margin: usize, kernel: Shuffle<'_>) {
    let mut table = Scratch::<u8, RUN>::new();
    let mut stage = Scratch::<u8, { RUN + 32 }>::new();
    let (len, mut first, mut rest) = (sides.source().len(), 0, record.widths);
    while !rest.is_empty() {
        let ends = rest.iter().scan(0, |end, width| Some(*end + width).inspect(|&new| *end = new));
        let (count, bytes) =
            (1..).zip(ends).take_while(|&(_, end)| end <= RUN).last().unwrap_or_default();
        let strip = rest.split_off(..count).unwrap_or_default();
        let together = if bytes == record.bytes { RUN.min(len) / bytes } else { 1 };
        let distances = table.first(together * bytes);
        list_distances(distances, strip, margin);
        for start in (first..len).step_by(together * record.bytes) {
            let run = start..len.min(start + distances.len());
            let with_margins = start.wrapping_sub(margin)..run.end + margin;
            match sides.part(run.clone(), with_margins) {
                (short, _) if run.len() < LONGEST_STEP => {
                    SwapFields(short, Record { widths: strip, ..record }).scalar()
                }
                (Sides::Apart(_, dst), Some(src)) => kernel(src, dst, distances),
                (mut part, _) => {
                    let stage = stage.first(run.len() + 2 * margin);
                    stage[margin..][..run.len()].copy_from_slice(part.source());
                    kernel(stage, part.destination(), distances);
                }
            }
        }
        first += bytes;
    }
}

/// Fills the table that the kernel takes, for whole records.
#[cfg(hand_written)]
fn list_distances(table: &mut [u8], widths: &[usize], margin: usize) {
    let mut filled = 0;
    for &width in widths {
        (0..width).for_each(|at| table[filled + at] = (margin + width - 1 - 2 * at) as u8);
        filled += width;
    }
    while filled < table.len() {
        table.copy_within(..filled.min(table.len() - filled), filled);
        filled *= 2;
    }
}

#[cfg(hand_written)]
impl Sides<'_> {
    fn source(&self) -> &[u8] {
        match self {
            Self::Apart(src, _) => src,
            Self::Same(bytes) => bytes,
        }
    }

    fn destination(&mut self) -> &mut [Sink] {
        match self {
            Self::Apart(_, dst) => dst,
            Self::Same(bytes) => Sink::of(bytes),
        }
    }

    /// Also returns the `wider` part of the source, if it is there and will not be written.
    fn part(&mut self, part: Range<usize>, wider: Range<usize>) -> (Sides<'_>, Option<&[u8]>) {
        match self {
            Self::Apart(src, dst) => {
                (Sides::Apart(&src[part.clone()], &mut dst[part]), src.get(wider))
            }
            Self::Same(bytes) => (Sides::Same(&mut bytes[part]), None),
        }
    }
}
