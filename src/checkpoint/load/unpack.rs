//! From the cells of a tensor to the fields of its matrix, in row-major order.

use std::ops::Range;

use anyhow::Result;
#[cfg(x86_simd)]
use multiversion::multiversion;

use super::panel::Rectangle;
use crate::checkpoint::layouts::{Packing, Streams};
use crate::checkpoint::memory::make_room;
use crate::checkpoint::ranges::len;
use crate::checkpoint::reader::Reader;
use crate::checkpoint::tensor::Tensor;

/// The bytes that are held of a tensor that is not transposed, unless one row needs more.
const HELD_BYTES: u64 = 128 << 10;
/// The nibble of a cell that holds each of its eight rows, where those are dealt.
const DEALT: [u64; 8] = [0, 4, 1, 5, 2, 6, 3, 7];

/// It holds some whole rows of cells, and so is fastest if the fields are read in order.
pub(super) struct Unpacker<'a> {
    tensor: &'a Tensor,
    packing: Packing,
    /// Each field is stored as one less than it is.
    is_lowered: bool,
    /// The rows of cells that are held at a time.
    capacity: u64,
    /// The rows of cells that are held now, counted through the whole stack.
    held: Range<u64>,
    cells: Vec<u8>,
}

/// The rows of cells that fit in `bytes`. It is at least the two that one row of fields can touch.
fn rows_in(bytes: u64, packing: Packing) -> u64 {
    let cell = if packing.streams == Streams::None { packing.bits / 8 } else { 4 };
    (bytes / (packing.cells()[1] * u64::from(cell)).max(1)).max(2)
}

/// The rows of fields in a panel of so many `bytes`.
pub(super) fn panel_rows(bytes: u64, packing: Packing) -> u64 {
    match packing.streams {
        Streams::None | Streams::Rows => rows_in(bytes, packing),
        Streams::Columns | Streams::DealtColumns => {
            rows_in(bytes, packing) * 32 / u64::from(packing.bits)
        }
    }
}

impl<'a> Unpacker<'a> {
    /// A transposed tensor is read in panels of `panel_bytes`.
    pub(super) fn new(tensor: &'a Tensor, packing: Packing, panel_bytes: u64) -> Self {
        let capacity =
            rows_in(if packing.is_transposed { panel_bytes } else { HELD_BYTES }, packing);
        Self { tensor, packing, is_lowered: false, capacity, held: 0..0, cells: Vec::new() }
    }

    pub(super) fn with_lowered_fields(self, is_lowered: bool) -> Self {
        Self { is_lowered, ..self }
    }

    /// Replaces `bytes` by some `fields`. Each takes a byte at least, unless they are `paired`, which
    /// they can be if they have four bits at most. Nothing is read ahead past the row `end`.
    pub(super) fn read(
        &mut self,
        reader: &mut Reader<'_>,
        fields: Range<u64>,
        (paired, end): (bool, u64),
        bytes: &mut Vec<u8>,
    ) -> Result<()> {
        let Packing { shape: [_, columns], bits, streams, .. } = self.packing;
        let wanted_bits = if paired { 4 } else { bits.max(8) };
        let in_bytes = |fields: u64| (fields * u64::from(bits) / 8) as usize;
        let row_bytes = self.packing.cells()[1] as usize * self.tensor.storage.width();
        let is_copy = bits == wanted_bits && matches!(streams, Streams::None | Streams::Rows);
        bytes.clear();
        make_room(bytes, len(&fields) * (bits as usize).div_ceil(8))?;
        for row in fields.start / columns..fields.end.div_ceil(columns) {
            let part =
                fields.start.saturating_sub(row * columns)..columns.min(fields.end - row * columns);
            let (cell_rows, shift) = self.place_of(row);
            self.hold(reader, &cell_rows, self.place_of(end.max(row + 1) - 1).0.end)?;
            let cells = &self.cells[(cell_rows.start - self.held.start) as usize * row_bytes..];
            if is_copy {
                bytes.extend_from_slice(&cells[in_bytes(part.start)..in_bytes(part.end)]);
                continue;
            }
            let start = bytes.len();
            bytes.resize(start + len(&part), 0);
            if streams == Streams::Rows {
                along_row(&cells[..row_bytes], bits, part.start as usize, &mut bytes[start..]);
            } else {
                let words =
                    |row: usize| cells[row * row_bytes + 4 * part.start as usize..].as_chunks().0;
                let (low, high) = (words(0), words(len(&cell_rows) - 1));
                across_columns([low, high], shift, (bits, self.is_lowered), &mut bytes[start..]);
            }
        }
        if paired && !is_copy {
            pair_up(bytes);
        }
        Ok(())
    }

    /// The rows of cells that hold a row of fields, and the bit at which that starts in the first.
    fn place_of(&self, row: u64) -> (Range<u64>, u32) {
        let Packing { shape: [rows, _], bits, streams, .. } = self.packing;
        let (top, inside) = (row / rows * self.packing.cells()[0], row % rows);
        let first_bit = match streams {
            Streams::None | Streams::Rows => return (row..row + 1, 0),
            Streams::Columns => inside * u64::from(bits),
            Streams::DealtColumns => inside / 8 * 32 + 4 * DEALT[inside as usize % 8],
        };
        (
            top + first_bit / 32..top + (first_bit + u64::from(bits)).div_ceil(32),
            (first_bit % 32) as u32,
        )
    }

    fn hold(&mut self, reader: &mut Reader<'_>, rows: &Range<u64>, end: u64) -> Result<()> {
        if self.held.start <= rows.start && rows.end <= self.held.end {
            return Ok(());
        }
        let (size, [height, width]) = (self.tensor.storage.width(), self.packing.cells());
        let all = self.tensor.count().unwrap_or(0) / width;
        let held = rows.start..end.min(all).min(rows.start + self.capacity);
        self.held = 0..0;
        if self.packing.is_transposed {
            let rectangle = Rectangle { stride: height, rows: 0..width, columns: held.clone() };
            rectangle.read_transposed(reader, self.tensor.bytes, size, &mut self.cells)?;
        } else {
            reader.read_elements(
                self.tensor,
                held.start * width..held.end * width,
                &mut self.cells,
            )?;
        }
        self.held = held;
        Ok(())
    }
}

/// Fills `fields` from one bit `stream`, starting at its field `first`.
fn along_row(stream: &[u8], bits: u32, first: usize, fields: &mut [u8]) {
    // Eight fields take whole bytes. Their halves move apart three times, until each is in a byte:
    // hgfedcba becomes ....hgfe....dcba, then ..hg..fe..dc..ba, and then .h.g.f.e.d.c.b.a.
    let low = |fields: u32, lanes: u64| ((1u64 << (fields * bits)) - 1) * lanes;
    let masks = [low(4, 1), low(2, 0x1_0000_0001), low(1, 0x1_0001_0001_0001)];
    let spread = |mut x: u64| {
        x = x & masks[0] | (x >> (4 * bits) & masks[0]) << 32;
        x = x & masks[1] | (x >> (2 * bits) & masks[1]) << 16;
        (x & masks[2] | (x >> bits & masks[2]) << 8).to_le_bytes()
    };
    let eight_from = |eighth: usize| {
        let rest = &stream[eighth * bits as usize..];
        let padded = || std::array::from_fn(|at| rest.get(at).copied().unwrap_or(0));
        spread(u64::from_le_bytes(rest.first_chunk().copied().unwrap_or_else(padded)))
    };
    let (head, body) = fields.split_at_mut((first.next_multiple_of(8) - first).min(fields.len()));
    head.copy_from_slice(&eight_from(first / 8)[first % 8..][..head.len()]);
    let (eights, tail) = body.as_chunks_mut();
    (first.div_ceil(8)..).zip(&mut *eights).for_each(|(eighth, eight)| *eight = eight_from(eighth));
    if !tail.is_empty() {
        tail.copy_from_slice(&eight_from(first.div_ceil(8) + eights.len())[..tail.len()]);
    }
}

/// Fills `fields` with one field of each stream. It starts at the bit `shift` of a `low` word, and
/// may end in the `high` one.
#[cfg_attr(x86_simd, multiversion(targets("x86_64+avx512bw", "x86_64+avx2")))]
fn across_columns(words: [&[[u8; 4]]; 2], shift: u32, form: (u32, bool), fields: &mut [u8]) {
    let ([low, high], (bits, is_lowered)) = (words, form);
    let mask = (1 << bits) - 1;
    // GPTQModel raises all fields of a word in one addition, so one that overflows carries into the
    // next. Where fields cross words, it raises each by itself.
    let [to_word, to_field] = match is_lowered {
        true if 32 % bits == 0 => [u32::MAX / mask, 0],
        _ => [0, is_lowered.into()],
    };
    for (field, (&low, &high)) in fields.iter_mut().zip(low.iter().zip(high)) {
        let (low, high) = (u32::from_le_bytes(low).wrapping_add(to_word), u32::from_le_bytes(high));
        *field = ((low >> shift | high << 1 << (31 - shift)).wrapping_add(to_field) & mask) as u8;
    }
}

/// Puts an even number of fields of four bits at most two in a byte, the first in the low nibble.
#[cfg_attr(x86_simd, multiversion(targets("x86_64+avx512bw", "x86_64+avx2")))]
fn pair_up(fields: &mut Vec<u8>) {
    const RUN: usize = 256;
    let (half, mut pairs) = (fields.len() / 2, [0; RUN]);
    for start in (0..half).step_by(RUN) {
        let pairs = &mut pairs[..RUN.min(half - start)];
        for (pair, &both) in pairs.iter_mut().zip(fields[2 * start..].as_chunks().0) {
            let both = u16::from_le_bytes(both);
            *pair = (both | both >> 4) as u8;
        }
        fields[start..][..pairs.len()].copy_from_slice(pairs);
    }
    fields.truncate(half);
}
