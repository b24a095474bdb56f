//! One file, or standard input, watched for changes.

use std::fs::File;
use std::io::{self, BufReader, Cursor, IsTerminal, Read, Seek, SeekFrom};
use std::path::{self, Component, Path, PathBuf, Prefix};
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result, anyhow, ensure};

use super::access::Access;
use super::findings::Kind;
use super::memory::make_room;
use super::stamp::Stamp;
use super::text::shown_path;

pub(crate) const OUT_OF_ORDER: &str =
    "its tensors are needed in another order than a stream gives them; save it to a file first";

pub(crate) fn is_standard_stream(path: &Path) -> bool {
    path.as_os_str() == "-"
}

/// Whether Windows takes the path for a device such as `NUL`, or for a named pipe. Only the path can
/// tell: a device has no metadata, and asking for a pipe's would use up its one connection.
pub(crate) fn is_windows_device(path: &Path) -> bool {
    if !cfg!(windows) {
        return false;
    }
    let Ok(path) = path::absolute(path) else { return false };
    let mut components = path.components();
    let Some(Component::Prefix(prefix)) = components.next() else { return false };
    match prefix.kind() {
        Prefix::DeviceNS(_) if components.all(|rest| rest == Component::RootDir) => true,
        Prefix::DeviceNS(name) | Prefix::Verbatim(name) | Prefix::UNC(_, name) => {
            name.eq_ignore_ascii_case("pipe")
        }
        _ => false,
    }
}

pub(crate) fn is_folder(path: &Path) -> bool {
    !is_standard_stream(path) && !is_windows_device(path) && path.is_dir()
}

/// What messages call the input.
pub(crate) fn name(path: &Path) -> String {
    if is_standard_stream(path) { "standard input".into() } else { shown_path(path) }
}

/// A pipe or a device, which has no length and cannot go back.
struct Stream {
    reader: Box<dyn Read + Send>,
    is_terminal: bool,
    position: u64,
    /// The length that the header claims.
    end: Option<u64>,
}

enum Origin {
    File(Stamp),
    Stream(Mutex<Stream>),
}

fn locked(stream: &Mutex<Stream>) -> MutexGuard<'_, Stream> {
    stream.lock().unwrap_or_else(PoisonError::into_inner)
}

/// An input keeps no file open, since a folder can have more files than a process may open.
pub(crate) struct Input {
    path: PathBuf,
    origin: Origin,
}

impl Input {
    pub(crate) fn new(path: &Path) -> Result<Self> {
        let stream = |is_terminal, reader| {
            Origin::Stream(Mutex::new(Stream { reader, is_terminal, position: 0, end: None }))
        };
        let origin = if is_standard_stream(path) {
            stream(io::stdin().is_terminal(), Box::new(io::stdin()) as Box<dyn Read + Send>)
        } else {
            ensure!(!is_folder(path), "is a folder, where a file is needed");
            let file = File::open(path).context("cannot open")?;
            if !is_windows_device(path) && file.metadata().context("cannot open")?.is_file() {
                Origin::File(Stamp::of(&file).context("cannot open")?)
            } else {
                stream(file.is_terminal(), Box::new(BufReader::with_capacity(64 << 10, file)))
            }
        };
        Ok(Self { path: path.to_owned(), origin })
    }

    /// A stream has no length.
    pub(crate) fn len(&self) -> Option<u64> {
        match &self.origin {
            Origin::File(stamp) => Some(stamp.len),
            Origin::Stream(_) => None,
        }
    }

    /// The length of a file, or the number of bytes that were read from a stream.
    pub(crate) fn total_bytes(&self) -> u64 {
        match &self.origin {
            Origin::File(stamp) => stamp.len,
            Origin::Stream(stream) => locked(stream).position,
        }
    }

    pub(crate) fn access(&self) -> Access {
        match &self.origin {
            Origin::File(stamp) => stamp.access,
            Origin::Stream(_) => Access::OPEN,
        }
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn open(&self) -> Result<Handle<'_>> {
        let opened = match &self.origin {
            Origin::File(stamp) => Opened::File(stamp.reopen(&self.path)?),
            Origin::Stream(stream) => Opened::Stream(stream),
        };
        Ok(Handle { input: self, opened })
    }

    /// Fails if a file has changed, or if a stream does not end where its header says.
    pub(crate) fn check_whole(&self) -> Result<()> {
        match &self.origin {
            Origin::File(stamp) => stamp.reopen(&self.path).map(drop),
            Origin::Stream(stream) => {
                let stream = &mut *locked(stream);
                let Some(end) = stream.end else { return Ok(()) };
                let rest = io::copy(&mut stream.reader, &mut io::sink());
                stream.position += rest.context("cannot read")?;
                check_end(end, stream.position)
            }
        }
    }
}

enum Opened<'a> {
    File(File),
    Stream(&'a Mutex<Stream>),
}

/// An input that one thread has open.
pub(crate) struct Handle<'a> {
    input: &'a Input,
    opened: Opened<'a>,
}

impl Handle<'_> {
    pub(crate) fn len(&self) -> Option<u64> {
        self.input.len()
    }

    /// Returns the first bytes without consuming them. A terminal gives none, so that nobody waits.
    pub(crate) fn peek(&self) -> Result<Vec<u8>> {
        let Opened::Stream(stream) = self.opened else { return self.read_up_to(0, 1024) };
        if locked(stream).is_terminal {
            return Ok(Vec::new());
        }
        let start = self.read_up_to(0, 1024)?;
        let mut stream = locked(stream);
        let rest = std::mem::replace(&mut stream.reader, Box::new(io::empty()));
        stream.reader = Box::new(Cursor::new(start.clone()).chain(rest));
        stream.position = 0;
        Ok(start)
    }

    /// `len` bytes from `offset`, or fewer if the input ends.
    pub(crate) fn read_up_to(&self, offset: u64, len: u64) -> Result<Vec<u8>> {
        // Memory is taken as the bytes arrive, whatever a header claims.
        let mut bytes = Vec::new();
        make_room(&mut bytes, len.min(self.len().unwrap_or(0)) as usize)?;
        let mut piece = vec![0; len.min(64 << 10) as usize];
        loop {
            let done = bytes.len() as u64;
            let wanted = (len - done).min(piece.len() as u64) as usize;
            match self.fill(offset + done, &mut piece[..wanted])? {
                0 => return Ok(bytes),
                got => bytes.extend(&piece[..got]),
            }
        }
    }

    /// The `len` bytes of a header that starts at `offset`, if it is within `limit` and the input.
    pub(crate) fn read_header(&self, offset: u64, len: u64, limit: u64) -> Result<Vec<u8>> {
        let megabytes = limit / 1_000_000;
        ensure!(len <= limit, "the header claims {len} bytes, over the limit of {megabytes} MB");
        let header = self.read_up_to(offset, len)?;
        let (end, present) = (offset + len, offset + header.len() as u64);
        ensure!(
            present == end,
            "truncated: the header ends at byte {end}, but there are {present}"
        );
        Ok(header)
    }

    /// Reads from `offset` until `bytes` is full or the input ends, and returns how many it read.
    pub(crate) fn fill(&self, offset: u64, bytes: &mut [u8]) -> Result<usize> {
        match &self.opened {
            Opened::File(file) => fill_by(bytes, |done, rest| read_at(file, offset + done, rest)),
            Opened::Stream(stream) => {
                let Stream { reader, position, .. } = &mut *locked(stream);
                let gap = offset.checked_sub(*position).context(OUT_OF_ORDER)?;
                io::copy(&mut reader.take(gap), &mut io::sink()).and_then(|skipped| {
                    let got = fill_by(bytes, |_, rest| reader.read(rest))?;
                    *position += skipped + got as u64;
                    Ok(got)
                })
            }
        }
        .context("cannot read")
    }

    /// Reads from the start, for a parser that cannot know how far. A stream cannot do that.
    pub(crate) fn scan(&self) -> Result<BufReader<Scan<'_>>> {
        let len = self
            .len()
            .context("such a file cannot be read from a stream; save it to a file first")?;
        Ok(BufReader::new(Scan { handle: self, position: 0, len }))
    }

    /// Checks that the input ends where its header says. `check_whole` does that for a stream.
    pub(crate) fn expect_end(&self, expected: u64) -> Result<()> {
        match &self.input.origin {
            Origin::File(stamp) => return check_end(expected, stamp.len),
            Origin::Stream(stream) => locked(stream).end = Some(expected),
        }
        Ok(())
    }

    /// Fails unless the file is as it was when the model was read.
    pub(crate) fn check_unchanged(&self) -> Result<()> {
        match self.opened {
            Opened::File(_) => self.input.check_whole(),
            Opened::Stream(_) => Ok(()),
        }
    }

    /// The error for data that ends too soon.
    pub(crate) fn ended_early(&self) -> anyhow::Error {
        let likelier = self.input.check_whole().err();
        likelier.unwrap_or_else(|| Kind::Changed.because("the file was truncated").into())
    }
}

pub(crate) struct Scan<'a> {
    handle: &'a Handle<'a>,
    position: u64,
    len: u64,
}

impl Read for Scan<'_> {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        let got = self.handle.fill(self.position.min(self.len), bytes);
        let got = got.map_err(|error| error.downcast().unwrap_or_else(io::Error::other))?;
        self.position += got as u64;
        Ok(got)
    }
}

impl Seek for Scan<'_> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::End(step) => self.len.checked_add_signed(step),
            SeekFrom::Current(step) => self.position.checked_add_signed(step),
        };
        self.position = position.ok_or(io::ErrorKind::UnexpectedEof)?;
        Ok(self.position)
    }
}

/// A file that ends too soon is damaged, and no fault of the system.
pub(crate) fn scan_error(error: io::Error) -> anyhow::Error {
    match error.kind() {
        io::ErrorKind::UnexpectedEof => anyhow!("truncated: the file ends within its headers"),
        _ => anyhow::Error::from(error).context("cannot read"),
    }
}

/// `read` takes the number of bytes so far, and the room that is left.
fn fill_by(
    bytes: &mut [u8],
    mut read: impl FnMut(u64, &mut [u8]) -> io::Result<usize>,
) -> io::Result<usize> {
    let mut done = 0;
    while done < bytes.len() {
        match read(done as u64, &mut bytes[done..]) {
            Ok(0) => break,
            Ok(got) => done += got,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    Ok(done)
}

/// On macOS, all handles of `/dev/fd/N` share one position, so a read must not depend on it.
#[cfg(unix)]
fn read_at(file: &File, offset: u64, bytes: &mut [u8]) -> io::Result<usize> {
    std::os::unix::fs::FileExt::read_at(file, bytes, offset)
}

#[cfg(not(unix))]
fn read_at(mut file: &File, offset: u64, bytes: &mut [u8]) -> io::Result<usize> {
    file.seek(SeekFrom::Start(offset))?;
    file.read(bytes)
}

fn check_end(expected: u64, len: u64) -> Result<()> {
    ensure!(
        expected <= len,
        "truncated: the header describes {expected} bytes, but there are {len}"
    );
    ensure!(expected == len, "{} bytes follow the data that the header describes", len - expected);
    Ok(())
}
