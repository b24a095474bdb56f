//! Carries out a plan: streams an input to an output, block by block, in constant memory.

use crate::{Converter, Format, Report};
use anyhow::{Context, Result, ensure};
use indicatif::ProgressBar;

use crate::cli::input::Input;
use crate::cli::output::Writer;
use crate::cli::summary::{Losses, Summary};

/// Small enough that a block and its result stay in the L2 cache between the read and the write.
const BLOCK_BYTES: usize = 256 << 10;

/// What an output file consists of. Each format makes one from its header.
pub(crate) struct Plan {
    pub(crate) header: Vec<u8>,
    pub(crate) pieces: Vec<Piece>,
}

pub(crate) struct Piece {
    /// The tensor's name, where the format has names.
    pub(crate) name: Option<String>,
    pub(crate) offset: u64,
    /// `None` for all that a stream has.
    pub(crate) len: Option<u64>,
    pub(crate) action: Action,
}

#[derive(Clone, Copy)]
pub(crate) enum Action {
    Copy,
    Convert { from: Format, to: Format },
    Swap { width: usize },
}

impl Plan {
    /// A header, and then all the input from `offset` on.
    pub(crate) fn of_rest(
        header: Vec<u8>,
        input: &Input,
        offset: u64,
        action: Action,
    ) -> Result<Self> {
        let len = input.len().map(|len| len - offset);
        action.check_whole(len.unwrap_or(0))?;
        Ok(Self { header, pieces: vec![Piece { name: None, offset, len, action }] })
    }
}

impl Piece {
    /// Zero for a stream.
    pub(crate) fn output_len(&self) -> u64 {
        self.action.output_len(self.len.unwrap_or(0))
    }
}

impl Action {
    fn width(self) -> usize {
        match self {
            Self::Copy => 1,
            Self::Convert { from, .. } => from.dtype().size(),
            Self::Swap { width } => width,
        }
    }

    fn check_whole(self, bytes: u64) -> Result<()> {
        let width = self.width();
        ensure!(
            bytes.is_multiple_of(width as u64),
            "{bytes} bytes are not a whole number of {width}-byte elements; is it truncated?"
        );
        Ok(())
    }

    /// Bytes written for `bytes` read.
    fn output_len(self, bytes: u64) -> u64 {
        match self {
            Self::Convert { to, .. } => {
                (bytes / self.width() as u64).saturating_mul(to.dtype().size() as u64)
            }
            Self::Copy | Self::Swap { .. } => bytes,
        }
    }
}

pub(crate) struct Pump {
    converter: Converter,
    progress: ProgressBar,
    block: Vec<u8>,
    converted: Vec<u8>,
    summary: Summary,
}

impl Pump {
    /// `total` is the bytes that will be read, if known.
    pub(crate) fn new(converter: Converter, total: Option<u64>) -> Result<Self> {
        let (block, converted) = (Vec::with_capacity(BLOCK_BYTES), Vec::new());
        Ok(Self {
            converter,
            progress: crate::cli::terminal::progress(total)?,
            block,
            converted,
            summary: Summary::start(),
        })
    }

    /// `file` is what the summary and errors call the input.
    pub(crate) fn run(
        &mut self,
        file: &str,
        plan: Plan,
        input: &mut Input,
        mut writer: Writer,
    ) -> Result<()> {
        writer.write(&plan.header)?;
        self.summary.output_bytes += plan.header.len() as u64;
        let mut read = 0;
        for piece in plan.pieces {
            let (bytes, report) = self.stream(file, &piece, input, &mut writer)?;
            read += bytes;
            self.summary.output_bytes += piece.action.output_len(bytes);
            if let Action::Convert { from, .. } = piece.action {
                let losses = Losses::new(bytes / from.dtype().size() as u64, report);
                self.summary.add_tensor(file, piece.name, from.dtype(), losses);
            }
        }
        self.summary.input_bytes += input.len().unwrap_or(read);
        self.progress.set_position(self.summary.input_bytes);
        writer.finish()
    }

    fn stream(
        &mut self,
        file: &str,
        piece: &Piece,
        input: &mut Input,
        writer: &mut Writer,
    ) -> Result<(u64, Report)> {
        let (mut done, mut report) = (0, Report::default());
        let width = piece.action.width();
        let block_len = (BLOCK_BYTES - BLOCK_BYTES % width).max(width) as u64;
        input.seek(piece.offset).with_context(|| file.to_owned())?;
        while Some(done) != piece.len {
            let wanted = piece.len.map_or(block_len, |len| block_len.min(len - done));
            input.read_block(&mut self.block, wanted).with_context(|| file.to_owned())?;
            let got = self.block.len() as u64;
            done += got;
            ensure!(
                got == wanted || piece.len.is_none(),
                "{file}: it was truncated while being read"
            );
            piece.action.check_whole(done).with_context(|| file.to_owned())?;

            writer.write(match piece.action {
                Action::Copy => &self.block,
                Action::Swap { width } => {
                    self.converter.swap_raw_in_place(&mut self.block, width)?;
                    &self.block
                }
                Action::Convert { from, to } => {
                    self.converted.resize(piece.action.output_len(got) as usize, 0);
                    report +=
                        self.converter.transcode(&self.block, from, &mut self.converted, to)?;
                    &self.converted
                }
            })?;
            self.progress.inc(got);
            if got < wanted {
                break;
            }
        }
        Ok((done, report))
    }

    pub(crate) fn finish(self) -> Summary {
        self.summary
    }
}
