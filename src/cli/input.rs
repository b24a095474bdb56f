//! A file or standard input, read in blocks.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek};
use std::path::Path;

use anyhow::{Context, Result, ensure};

pub(crate) fn is_standard_stream(path: &Path) -> bool {
    path.as_os_str() == "-"
}

/// What messages call the input.
pub(crate) fn name(path: &Path) -> String {
    if is_standard_stream(path) { "standard input".into() } else { path.display().to_string() }
}

pub(crate) enum Input {
    File {
        reader: BufReader<File>,
        len: u64,
    },
    /// A pipe or a device, which has no length and cannot seek.
    Stream(Box<dyn BufRead>),
}

impl Input {
    pub(crate) fn open(path: &Path) -> Result<Self> {
        if is_standard_stream(path) {
            return Ok(Self::Stream(Box::new(io::stdin().lock())));
        }
        let file = File::open(path).context("cannot open")?;
        let metadata = file.metadata().context("cannot open")?;
        ensure!(!metadata.is_dir(), "is a folder, where a file is needed");
        let reader = BufReader::with_capacity(64 << 10, file);
        Ok(match metadata.is_file() {
            true => Self::File { reader, len: metadata.len() },
            false => Self::Stream(Box::new(reader)),
        })
    }

    pub(crate) fn len(&self) -> Option<u64> {
        match self {
            Self::File { len, .. } => Some(*len),
            Self::Stream(_) => None,
        }
    }

    fn reader(&mut self) -> &mut dyn BufRead {
        match self {
            Self::File { reader, .. } => reader,
            Self::Stream(reader) => reader,
        }
    }

    /// The next few bytes, which stay unread.
    pub(crate) fn peek(&mut self) -> Result<&[u8]> {
        self.reader().fill_buf().context("cannot read")
    }

    /// Replaces the content of `block` with the next `len` bytes, or fewer if the input ends.
    pub(crate) fn read_block(&mut self, block: &mut Vec<u8>, len: u64) -> Result<()> {
        block.clear();
        match self {
            // Through the concrete type, a large block is read in one call and not zeroed first.
            Self::File { reader, .. } => reader.take(len).read_to_end(block),
            Self::Stream(reader) => reader.take(len).read_to_end(block),
        }
        .context("cannot read")?;
        Ok(())
    }

    /// A stream stays where it is.
    pub(crate) fn seek(&mut self, offset: u64) -> Result<()> {
        if let Self::File { reader, .. } = self {
            // A relative seek keeps what is buffered, which tiny tensors need.
            let distance = offset.wrapping_sub(reader.stream_position()?).cast_signed();
            reader.seek_relative(distance).context("cannot read")?;
        }
        Ok(())
    }
}
