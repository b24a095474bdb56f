//! The codes, scales and zero points of a weight's pieces, in the forms that the engine takes.

use std::ops::Range;

use anyhow::{Result, anyhow, ensure};

use super::arithmetic::PieceBytes;
use super::unpack::{Unpacker, panel_rows};
use crate::checkpoint::layouts::{Nesting, Purpose, Weight};
use crate::checkpoint::memory::resize;
use crate::checkpoint::ranges::len;
use crate::checkpoint::reader::Reader;
use crate::checkpoint::tensor::Tensor;
use crate::{Code, Piece};

/// The bytes in a panel of transposed codes. The more there are, the longer is each read.
const PANEL_BYTES: u64 = 8 << 20;

/// The rows of a weight that one panel of its codes has, if those are transposed.
pub(super) fn rows_in_a_panel(weight: &Weight) -> Option<u64> {
    let codes = weight.integers.as_ref()?.codes;
    codes.is_transposed.then(|| panel_rows(PANEL_BYTES, codes))
}

pub(super) struct PieceSource<'a> {
    weight: &'a Weight,
    tensors: &'a [Tensor],
    /// For each of the codes, the scales and the zero points that are not read as they lie.
    unpackers: [Option<Unpacker<'a>>; 3],
    /// The values past this one are not expected to be read soon.
    pub(super) horizon: u64,
    pub(super) codes: Vec<u8>,
    scales: Vec<u8>,
    zeros: Option<Vec<u8>>,
}

impl<'a> PieceSource<'a> {
    pub(super) fn new(weight: &'a Weight, tensors: &'a [Tensor]) -> Self {
        let mut unpackers = [None, None, None];
        if let Some(integers) = &weight.integers {
            let codes = Some(integers.codes).filter(|_| integers.unpacks_codes);
            let zeros = weight.part(Purpose::Zeros).zip(integers.zeros);
            unpackers = [
                codes.map(|codes| Unpacker::new(&tensors[weight.codes], codes, PANEL_BYTES)),
                integers
                    .scales
                    .map(|it| Unpacker::new(&tensors[weight.scale], it, PANEL_BYTES / 8)),
                zeros.map(|(zeros, packing)| {
                    let unpacker = Unpacker::new(&tensors[zeros], packing, PANEL_BYTES / 32);
                    unpacker.with_lowered_fields(integers.lowers_zeros)
                }),
            ];
        }
        let (codes, scales, zeros) = Default::default();
        Self { weight, tensors, unpackers, horizon: weight.count(), codes, scales, zeros }
    }

    /// The bytes of the piece that was read last.
    pub(super) fn bytes(&self) -> PieceBytes<'_> {
        PieceBytes { codes: &self.codes, scales: &self.scales, zeros: self.zeros.as_deref() }
    }

    pub(super) fn read(&mut self, reader: &mut Reader<'_>, piece: &Piece) -> Result<()> {
        let (weight, blocks) = (self.weight, piece.scales());
        let columns = weight.integers.as_ref().map_or(1, |integers| integers.codes.shape[1]);
        let end = self.horizon.max(piece.values().end).div_ceil(columns);
        let [codes, scales, _] = &mut self.unpackers;
        if let Some(unpacker) = codes {
            unpacker.read(
                reader,
                piece.values(),
                (weight.code == Code::U4x2, end),
                &mut self.codes,
            )?;
        } else {
            resize(&mut self.codes, len(&piece.codes()))?;
            reader.read_at(
                self.tensors[weight.codes].bytes,
                piece.codes().start,
                &mut self.codes,
            )?;
        }
        match scales {
            Some(unpacker) => {
                unpacker.read(reader, blocks.clone(), (false, end), &mut self.scales)?
            }
            None => reader.read_elements(
                &self.tensors[weight.scale],
                blocks.clone(),
                &mut self.scales,
            )?,
        }
        if let Some(nesting) = weight.nesting {
            self.unnest_scales(reader, nesting, &blocks)?;
        }
        self.read_zeros(reader, blocks, end)
    }

    /// Replaces the bytes that stand for the scales of these `blocks` by the f32s.
    fn unnest_scales(
        &mut self,
        reader: &mut Reader<'_>,
        nesting: Nesting,
        blocks: &Range<u64>,
    ) -> Result<()> {
        let outer = blocks.start / nesting.block..blocks.end.div_ceil(nesting.block);
        let (mut table, mut factors) = ([0.0; 256], vec![0.0; len(&outer)]);
        for (purpose, first, singles) in [
            (Purpose::NestedTable, 0, &mut table[..]),
            (Purpose::NestedScale, outer.start, &mut factors),
        ] {
            if let Some(part) = self.weight.part(purpose) {
                reader.read_singles(&self.tensors[part], first, singles)?;
            }
        }
        let scales = blocks.clone().zip(&self.scales).map(|(block, &entry)| {
            let factor = factors[(block / nesting.block - outer.start) as usize];
            (table[usize::from(entry)] * factor + nesting.offset).to_ne_bytes()
        });
        self.scales = Vec::from_iter(scales).into_flattened();
        Ok(())
    }

    fn read_zeros(&mut self, reader: &mut Reader<'_>, blocks: Range<u64>, end: u64) -> Result<()> {
        let (weight, Some(integers)) = (self.weight, &self.weight.integers) else { return Ok(()) };
        let (bits, middle) = (integers.codes.bits, 1u8 << (integers.codes.bits - 1));
        match (&mut self.unpackers[2], weight.part(Purpose::Zeros)) {
            (Some(unpacker), _) => {
                let zeros = self.zeros.get_or_insert_default();
                unpacker.read(reader, blocks, (false, end), zeros)?;
            }
            (None, Some(signed)) => {
                let (tensor, zeros) = (&self.tensors[signed], self.zeros.get_or_insert_default());
                reader.read_elements(tensor, blocks, zeros)?;
                for zero in zeros.iter_mut().filter(|_| weight.code != Code::I8) {
                    *zero = zero.wrapping_add(middle);
                    ensure!(
                        u32::from(*zero) >> bits == 0,
                        reader
                            .model()
                            .blame(tensor, anyhow!("a zero point does not fit in {bits} bits"))
                    );
                }
            }
            // The engine knows the middle of the widths that it has.
            (None, None) if bits * weight.code.values_in_a_byte() as u32 == 8 => {}
            (None, None) => self.zeros.get_or_insert_default().resize(len(&blocks), middle),
        }
        Ok(())
    }
}
