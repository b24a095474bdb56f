//! A model's files, or standard input, read in blocks and watched for changes.

use std::fs::{self, File, Metadata};
use std::io::{self, BufReader, Cursor, IsTerminal, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result, bail, ensure};
use indicatif::ProgressBar;

use crate::checkpoint::tensor::ByteRange;

/// Small enough that a block and its result stay in the L2 cache between the read and the write.
const BLOCK_BYTES: usize = 256 << 10;

/// Codes, scales and a global scale can each lie in a shard of their own.
const OPEN_FILES: usize = 3;
pub(crate) const OUT_OF_ORDER: &str =
    "its tensors are needed in another order than a stream gives them; save it to a file first";

pub(crate) fn is_standard_stream(path: &Path) -> bool {
    path.as_os_str() == "-"
}

/// What messages call the input.
pub(crate) fn name(path: &Path) -> String {
    if is_standard_stream(path) { "standard input".into() } else { path.display().to_string() }
}

/// What tells a file from its replacement, and from an earlier state of itself.
#[derive(PartialEq)]
struct Stamp {
    identity: (u64, u64),
    len: u64,
    modified: Option<SystemTime>,
}

impl Stamp {
    fn of(metadata: &Metadata) -> Self {
        #[cfg(unix)]
        let identity = {
            use std::os::unix::fs::MetadataExt;
            (metadata.dev(), metadata.ino())
        };
        #[cfg(not(unix))]
        let identity = (0, 0);
        Self { identity, len: metadata.len(), modified: metadata.modified().ok() }
    }

    fn check(&self, now: io::Result<Metadata>) -> Result<()> {
        const CHANGED: &str = "the file changed during the run; try again once nothing writes it";
        ensure!(Self::of(&now.context(CHANGED)?) == *self, CHANGED);
        Ok(())
    }
}

enum Source {
    /// `reader` is `None` while it is closed: a folder can have more files than a process may open.
    File { stamp: Stamp, reader: Option<BufReader<File>> },
    /// A pipe or a device, which has no length and cannot go back. `end` is what its header claims.
    Stream { reader: Box<dyn Read>, is_terminal: bool, end: Option<u64> },
}

pub(crate) struct Input {
    path: PathBuf,
    source: Source,
    position: u64,
}

fn buffered(file: File) -> BufReader<File> {
    BufReader::with_capacity(64 << 10, file)
}

fn reopened<'r>(
    reader: &'r mut Option<BufReader<File>>,
    path: &Path,
    stamp: &Stamp,
    position: &mut u64,
) -> Result<&'r mut BufReader<File>> {
    if let Some(reader) = reader {
        return Ok(reader);
    }
    let file = File::open(path).context("cannot open it again")?;
    stamp.check(file.metadata())?;
    *position = 0;
    Ok(reader.insert(buffered(file)))
}

impl Input {
    pub(crate) fn open(path: &Path) -> Result<Self> {
        let stream = |is_terminal, reader| Source::Stream { reader, is_terminal, end: None };
        let source = if is_standard_stream(path) {
            stream(io::stdin().is_terminal(), Box::new(io::stdin()) as Box<dyn Read>)
        } else {
            let file = File::open(path).context("cannot open")?;
            let metadata = file.metadata().context("cannot open")?;
            ensure!(!metadata.is_dir(), "is a folder, where a file is needed");
            if metadata.is_file() {
                Source::File { stamp: Stamp::of(&metadata), reader: Some(buffered(file)) }
            } else {
                stream(file.is_terminal(), Box::new(buffered(file)))
            }
        };
        Ok(Self { path: path.to_owned(), source, position: 0 })
    }

    pub(crate) fn len(&self) -> Option<u64> {
        match &self.source {
            Source::File { stamp, .. } => Some(stamp.len),
            Source::Stream { .. } => None,
        }
    }

    /// The first bytes, which stay unread. Nobody is kept waiting at a terminal for them.
    pub(crate) fn peek(&mut self) -> Result<Vec<u8>> {
        let mut start = Vec::new();
        if !matches!(self.source, Source::Stream { is_terminal: true, .. }) {
            self.read_up_to(0, 1024, &mut start)?;
        }
        if let Source::Stream { reader, .. } = &mut self.source {
            let rest = std::mem::replace(reader, Box::new(io::empty()));
            *reader = Box::new(Cursor::new(start.clone()).chain(rest));
            self.position = 0;
        }
        Ok(start)
    }

    /// Replaces the content of `block` with `len` bytes from `offset`, or fewer if the input ends.
    pub(crate) fn read_up_to(&mut self, offset: u64, len: u64, block: &mut Vec<u8>) -> Result<()> {
        block.clear();
        match &mut self.source {
            Source::File { stamp, reader } => {
                let reader = reopened(reader, &self.path, stamp, &mut self.position)?;
                // A relative seek keeps what is buffered, which tiny tensors need. Through the
                // concrete type, a large block is read in one call and not zeroed first.
                let moved = reader.seek_relative(offset.wrapping_sub(self.position).cast_signed());
                self.position = offset;
                moved.and_then(|()| reader.take(len).read_to_end(block))
            }
            Source::Stream { reader, .. } => {
                let gap = offset.checked_sub(self.position).context(OUT_OF_ORDER)?;
                io::copy(&mut reader.take(gap), &mut io::sink()).and_then(|skipped| {
                    self.position += skipped;
                    reader.take(len).read_to_end(block)
                })
            }
        }
        .context("cannot read")?;
        self.position += block.len() as u64;
        Ok(())
    }

    /// Reads nothing ahead, since the next read is likely to be somewhere else.
    fn read_at(&mut self, offset: u64, bytes: &mut [u8]) -> Result<()> {
        let Source::File { stamp, reader } = &mut self.source else { bail!(OUT_OF_ORDER) };
        let reader = reopened(reader, &self.path, stamp, &mut self.position)?;
        let read =
            reader.seek(SeekFrom::Start(offset)).and_then(|_| reader.get_mut().read_exact(bytes));
        self.position = offset + bytes.len() as u64;
        // A file that has changed is the likelier cause.
        read.or_else(|error| self.close().and(Err(error).context("cannot read")))
    }

    /// Checks that the input ends where its header says. A stream is checked when it is closed.
    pub(crate) fn expect_end(&mut self, expected: u64) -> Result<()> {
        match &mut self.source {
            Source::File { stamp, .. } => return check_end(expected, stamp.len),
            Source::Stream { end, .. } => *end = Some(expected),
        }
        Ok(())
    }

    /// Fails unless all that was read belongs to one whole, unchanged input.
    pub(crate) fn close(&mut self) -> Result<()> {
        match &mut self.source {
            Source::File { stamp, reader } => {
                reader.take().map_or(Ok(()), |_| stamp.check(fs::metadata(&self.path)))
            }
            Source::Stream { reader, end: Some(end), .. } => {
                self.position += io::copy(reader, &mut io::sink()).context("cannot read")?;
                check_end(*end, self.position)
            }
            Source::Stream { end: None, .. } => Ok(()),
        }
    }

    fn next_block(
        &mut self,
        rest: &mut ByteRange,
        width: usize,
        most: u64,
        block: &mut Vec<u8>,
    ) -> Result<()> {
        let check_whole = |bytes: u64| {
            ensure!(
                bytes.is_multiple_of(width as u64),
                "{bytes} bytes are not a whole number of {width}-byte elements; is it truncated?"
            );
            Ok(())
        };
        check_whole(rest.len.unwrap_or(0))?;
        let wanted = rest.len.map_or(most, |len| len.min(most));
        self.read_up_to(rest.offset, wanted, block)?;
        let got = block.len() as u64;
        rest.offset += got;
        match &mut rest.len {
            Some(_) if got < wanted => {
                self.close()?;
                bail!("it was truncated while being read");
            }
            Some(len) => *len -= got,
            None if got < wanted => {
                check_whole(rest.offset)?;
                rest.len = Some(0);
            }
            None => {}
        }
        Ok(())
    }
}

fn check_end(expected: u64, len: u64) -> Result<()> {
    ensure!(
        expected <= len,
        "truncated: the header describes {expected} bytes, but there are {len}"
    );
    ensure!(expected == len, "{} bytes follow the data that the header describes", len - expected);
    Ok(())
}

/// How many elements of `width` bytes to read at a time.
pub(crate) fn block_elements(width: usize) -> usize {
    (BLOCK_BYTES / width).max(1)
}

/// The inputs of one model, in the order of its files. Only a few are open.
pub(crate) struct Inputs {
    all: Vec<Input>,
    /// The last to be used comes last.
    open: Vec<usize>,
    block: Vec<u8>,
    pub(crate) progress: ProgressBar,
}

impl Inputs {
    /// Only the first may be open.
    pub(crate) fn new(all: Vec<Input>) -> Self {
        let block = Vec::with_capacity(BLOCK_BYTES);
        Self { all, open: vec![0], block, progress: ProgressBar::hidden() }
    }

    /// Takes up to `count` elements of `width` bytes off the front of `rest`. `None` at its end.
    pub(crate) fn next_block(
        &mut self,
        rest: &mut ByteRange,
        width: usize,
        count: usize,
    ) -> Result<Option<&mut [u8]>> {
        if rest.len == Some(0) {
            return Ok(None);
        }
        self.make_room_for(rest.file)?;
        let input = &mut self.all[rest.file];
        let read = input.next_block(rest, width, (count * width) as u64, &mut self.block);
        read.with_context(|| name(&input.path))?;
        self.progress.inc(self.block.len() as u64);
        Ok(Some(&mut self.block[..]).filter(|block| !block.is_empty()))
    }

    /// Fills `bytes` from `offset` within `tensor`. A stream cannot do that.
    pub(crate) fn read_at(
        &mut self,
        tensor: ByteRange,
        offset: u64,
        bytes: &mut [u8],
    ) -> Result<()> {
        self.make_room_for(tensor.file)?;
        self.progress.inc(bytes.len() as u64);
        let input = &mut self.all[tensor.file];
        input.read_at(tensor.offset + offset, bytes).with_context(|| name(&input.path))
    }

    fn make_room_for(&mut self, file: usize) -> Result<()> {
        self.open.retain(|&open| open != file);
        self.open.push(file);
        self.close_all_but(OPEN_FILES)
    }

    /// No result counts until this has succeeded.
    pub(crate) fn close(&mut self) -> Result<()> {
        self.close_all_but(0)
    }

    fn close_all_but(&mut self, latest: usize) -> Result<()> {
        self.open.drain(..self.open.len().saturating_sub(latest)).try_for_each(|file| {
            let input = &mut self.all[file];
            input.close().with_context(|| name(&input.path))
        })
    }

    /// Of a stream, as many as were read.
    pub(crate) fn total_bytes(&self) -> u64 {
        self.all.iter().map(|input| input.len().unwrap_or(input.position)).sum()
    }
}
