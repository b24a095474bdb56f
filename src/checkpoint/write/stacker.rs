//! Puts some rows of one expert's matrix into their places in its stack.

use std::ops::Range;

use anyhow::Result;

use super::output::Writer;
use super::recipe::stacks::Stack;
use super::source::StepSource;
use crate::Converter;
use crate::checkpoint::losses::Losses;
use crate::checkpoint::memory::{make_room, resize};
use crate::checkpoint::ranges::{PIECE, cut, len};
use crate::checkpoint::reader::Reader;

/// The more values are transposed at a time, the longer is each write.
const BAND_VALUES: u64 = 4 << 20;
/// The columns that are turned into rows at a time.
const STRIP: u64 = 64;

/// Consecutive rows of the member with this index.
pub(super) struct Band {
    pub(super) member: usize,
    pub(super) rows: Range<u64>,
}

pub(super) fn bands(stack: &Stack<'_>) -> impl Iterator<Item = Band> + use<> {
    let [rows, columns] = stack.shape;
    let (rows, height) =
        (if columns == 0 { 0 } else { rows }, (BAND_VALUES / columns.max(1)).max(1));
    (0..stack.members.len())
        .flat_map(move |member| cut(0..rows, height).map(move |rows| Band { member, rows }))
}

/// Holds one thread's buffers.
#[derive(Default)]
pub(super) struct Stacker {
    piece: Vec<u8>,
    band: Vec<u8>,
}

impl Stacker {
    /// `start` is where the stack's first value goes.
    pub(super) fn run(
        &mut self,
        (stack, Band { member, rows }): (&Stack<'_>, Band),
        mut source: StepSource<'_>,
        reader: &mut Reader<'_>,
        (writer, start): (&mut Writer<'_>, u64),
    ) -> Result<Losses> {
        let ([height, width], member, size) = (stack.shape, member as u64, stack.to.dtype().size());
        let (values, mut losses) = (rows.start * width..rows.end * width, Losses::default());
        let place = |index: u64| start + index * size as u64;
        source.stop_at(values.end);
        let Some(abreast) = stack.abreast else {
            writer.seek(place(member * height * width + values.start))?;
            for piece in cut(values, PIECE) {
                losses.add(source.read(reader, piece, &mut self.piece)?);
                writer.write(&self.piece)?;
            }
            return Ok(losses);
        };
        make_room(&mut self.band, len(&values) * size)?;
        self.band.clear();
        for piece in cut(values, PIECE) {
            losses.add(source.read(reader, piece, &mut self.piece)?);
            self.band.extend(&self.piece);
        }
        let corner =
            member / abreast * abreast * height * width + member % abreast * height + rows.start;
        for columns in cut(0..width, STRIP) {
            let (shape, strides) = ([len(&rows), len(&columns)], [width as usize, len(&rows)]);
            resize(&mut self.piece, shape[0] * shape[1] * size)?;
            let strip = &self.band[columns.start as usize * size..];
            Converter::new().convert_bytes_transposed(
                strip,
                stack.to,
                &mut self.piece,
                stack.to,
                shape,
                strides,
            )?;
            for (column, run) in columns.zip(self.piece.chunks(shape[0] * size)) {
                writer.seek(place(corner + column * abreast * height))?;
                writer.write(run)?;
            }
        }
        Ok(losses)
    }
}
