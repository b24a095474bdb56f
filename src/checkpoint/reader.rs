//! One thread's way to the bytes of a model.

use std::ops::Range;

use anyhow::{Context, Result, bail, ensure};
use bytemuck::cast_slice_mut;

use super::input::{Handle, OUT_OF_ORDER};
use super::memory::resize;
use super::model::Model;
use super::ranges::len;
use super::source::Lookahead;
use super::tensor::{ByteRange, SINGLES, Storage, Tensor};
use crate::Converter;

/// Small enough that a chunk and its result stay in the L2 cache between the read and the write.
const CHUNK_BYTES: usize = 256 << 10;
/// The parts of a weight can each lie in a shard of their own, and a piece needs up to four.
const OPEN_FILES: usize = 4;

/// It is told of the bytes as they are read.
pub(crate) type Progress<'a> = &'a (dyn Fn(u64) + Sync);

/// How many elements of `width` bytes to read at a time.
pub(crate) fn chunk_elements(width: usize) -> usize {
    (CHUNK_BYTES / width).max(1)
}

pub(crate) struct Reader<'m> {
    model: &'m Model,
    /// The open files with their indexes into the model's files. The one used most recently comes last.
    open: Vec<(usize, Handle<'m>)>,
    chunk: Vec<u8>,
    ahead: Lookahead,
    progress: Progress<'m>,
}

impl<'m> Reader<'m> {
    pub(crate) fn new(model: &'m Model) -> Self {
        Self {
            model,
            open: Vec::new(),
            chunk: Vec::new(),
            ahead: Lookahead::default(),
            progress: &|_| {},
        }
    }

    pub(crate) fn with_progress(self, progress: Progress<'m>) -> Self {
        Self { progress, ..self }
    }

    pub(crate) fn model(&self) -> &'m Model {
        self.model
    }

    /// Replaces `bytes` by a few of a tensor's stored `elements`.
    pub(crate) fn read_elements(
        &mut self,
        tensor: &Tensor,
        elements: Range<u64>,
        bytes: &mut Vec<u8>,
    ) -> Result<()> {
        let width = tensor.storage.width();
        resize(bytes, len(&elements) * width)?;
        self.read_at(tensor.bytes, elements.start * width as u64, bytes)
    }

    /// Fills `singles` with a few values of a tensor of floats, from the one with the index `first`.
    pub(crate) fn read_singles(
        &mut self,
        tensor: &Tensor,
        first: u64,
        singles: &mut [f32],
    ) -> Result<()> {
        let Storage::Float(format) = tensor.storage else {
            bail!("{} holds no floats", tensor.quoted())
        };
        let mut stored = Vec::new();
        self.read_elements(tensor, first..first + singles.len() as u64, &mut stored)?;
        Ok(Converter::new()
            .convert_bytes(&stored, format, cast_slice_mut(singles), SINGLES)
            .map(drop)?)
    }

    /// Takes up to `count` elements of `width` bytes off the front of `rest`. `None` at its end.
    pub(crate) fn next_chunk(
        &mut self,
        rest: &mut ByteRange,
        width: usize,
        count: usize,
    ) -> Result<Option<&mut [u8]>> {
        if rest.len == Some(0) {
            return Ok(None);
        }
        let latest = self.open(rest.file)?;
        let (handle, sources) = (&self.open[latest].1, &self.model.files[rest.file].sources);
        let fill = |offset, bytes: &mut [u8]| sources.fill(handle, &mut self.ahead, offset, bytes);
        let got = take(handle, fill, rest, [width, count], &mut self.chunk);
        let got = got.with_context(|| self.model.files[rest.file].context())?;
        (self.progress)(got as u64);
        Ok(Some(&mut self.chunk[..got]).filter(|chunk| !chunk.is_empty()))
    }

    /// Fills `bytes` from `offset` within `tensor`. A stream cannot do that.
    pub(crate) fn read_at(
        &mut self,
        tensor: ByteRange,
        offset: u64,
        bytes: &mut [u8],
    ) -> Result<()> {
        let latest = self.open(tensor.file)?;
        (self.progress)(bytes.len() as u64);
        let handle = &self.open[latest].1;
        let mut read = || {
            ensure!(handle.len().is_some(), OUT_OF_ORDER);
            ensure!(
                offset.checked_add(bytes.len() as u64).is_some_and(|end| Some(end) <= tensor.len),
                "a read lies beyond its tensor"
            );
            let got = self.model.files[tensor.file].sources.fill(
                handle,
                &mut self.ahead,
                tensor.offset + offset,
                bytes,
            )?;
            if got == bytes.len() { Ok(()) } else { Err(handle.ended_early()) }
        };
        read().with_context(|| self.model.files[tensor.file].context())
    }

    /// Returns where the file's handle is.
    fn open(&mut self, file: usize) -> Result<usize> {
        self.ahead.turn_to(file, |file| &self.model.files[file].sources);
        if let Some(at) = self.open.iter().position(|(open, _)| *open == file) {
            self.open[at..].rotate_left(1);
        } else {
            self.close_all_but(OPEN_FILES - 1)?;
            let opened = &self.model.files[file];
            self.open.push((file, opened.input.open().with_context(|| opened.context())?));
        }
        Ok(self.open.len() - 1)
    }

    /// Nothing that was read counts until this has succeeded.
    pub(crate) fn close(&mut self) -> Result<()> {
        self.ahead.release(|file| &self.model.files[file].sources);
        self.close_all_but(0)
    }

    fn close_all_but(&mut self, latest: usize) -> Result<()> {
        self.open.drain(..self.open.len().saturating_sub(latest)).try_for_each(|(file, handle)| {
            handle.check_unchanged().with_context(|| self.model.files[file].context())
        })
    }
}

/// Reads into the front of `chunk`, and returns the number of bytes.
fn take(
    handle: &Handle<'_>,
    fill: impl FnOnce(u64, &mut [u8]) -> Result<usize>,
    rest: &mut ByteRange,
    [width, count]: [usize; 2],
    chunk: &mut Vec<u8>,
) -> Result<usize> {
    let check_whole = |bytes: u64| {
        ensure!(
            bytes.is_multiple_of(width as u64),
            "{bytes} bytes are not a whole number of {width}-byte elements; is it truncated?"
        );
        Ok(())
    };
    check_whole(rest.len.unwrap_or(0))?;
    let wanted = rest.len.unwrap_or(u64::MAX).min((count * width) as u64) as usize;
    let got = if rest.len.is_none() && wanted > CHUNK_BYTES {
        // The elements of a swap can be wider than all that a stream has.
        *chunk = handle.read_up_to(rest.offset, wanted as u64)?;
        chunk.len()
    } else {
        resize(chunk, wanted.max(chunk.len()))?;
        fill(rest.offset, &mut chunk[..wanted])?
    };
    rest.offset += got as u64;
    match &mut rest.len {
        Some(_) if got < wanted => bail!(handle.ended_early()),
        Some(len) => *len -= got as u64,
        None if got < wanted => {
            check_whole(rest.offset)?;
            rest.len = Some(0);
        }
        None => {}
    }
    Ok(got)
}
