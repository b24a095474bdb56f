//! The deflated members of a zip archive, which can only be read from their start.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use anyhow::{Context, Result, anyhow, ensure};
use flate2::{Crc, Decompress, FlushDecompress};

use crate::checkpoint::input::Handle;
use crate::checkpoint::ranges::{cut, len};

const BUFFER_BYTES: usize = 64 << 10;
/// There is one for each thread that reads.
const MOST_PARKED: usize = 64;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Deflated {
    pub(crate) offset: u64,
    pub(crate) compressed_len: u64,
    pub(crate) len: u64,
    pub(crate) crc: u32,
}

pub(crate) struct Inflater {
    member: Deflated,
    state: Decompress,
    crc: Crc,
    compressed: Vec<u8>,
    /// Those of its bytes that the state has not taken yet.
    unused: Range<usize>,
}

impl Inflater {
    pub(crate) fn new(member: Deflated) -> Self {
        let compressed = vec![0; member.compressed_len.min(BUFFER_BYTES as u64) as usize];
        Self { member, state: Decompress::new(false), crc: Crc::new(), compressed, unused: 0..0 }
    }

    /// Fills `bytes` with the next ones.
    pub(crate) fn read(&mut self, input: &Handle<'_>, bytes: &mut [u8]) -> Result<()> {
        let Self { member, state, crc, compressed, unused } = self;
        let (start, damaged) =
            (state.total_out(), || anyhow!("the archive's compressed data is damaged"));
        while state.total_out() - start < bytes.len() as u64 {
            let before = (state.total_in(), state.total_out());
            if Range::is_empty(unused) {
                let wanted =
                    (member.compressed_len - before.0).min(compressed.len() as u64) as usize;
                *unused = 0..input.fill(member.offset + before.0, &mut compressed[..wanted])?;
            }
            let rest = &mut bytes[(before.1 - start) as usize..];
            state
                .decompress(&compressed[unused.clone()], rest, FlushDecompress::None)
                .map_err(|_| damaged())?;
            ensure!((state.total_in(), state.total_out()) != before, damaged());
            unused.start += (state.total_in() - before.0) as usize;
        }
        crc.update(bytes);
        ensure!(state.total_out() < member.len || crc.sum() == member.crc, damaged());
        Ok(())
    }

    fn is_before(&self, member: Deflated, offset: u64) -> bool {
        self.member == member && self.state.total_out() <= offset
    }
}

/// What the readers of one file share.
#[derive(Default)]
pub(super) struct Inflation {
    parked: Mutex<Vec<Inflater>>,
    /// A file with no name, and where the members that were inflated into it start.
    scratch: Mutex<Option<(File, HashMap<Deflated, u64>)>>,
}

impl Inflation {
    pub(super) fn park(&self, inflater: Inflater) {
        let mut parked = self.parked.lock().unwrap_or_else(PoisonError::into_inner);
        if parked.len() == MOST_PARKED {
            parked.remove(0);
        }
        parked.extend(Some(inflater).filter(|it| it.state.total_out() < it.member.len));
    }

    /// Goes on with the reader's `own` inflater, or else with the parked one that has least to skip.
    pub(super) fn read_on(
        &self,
        input: &Handle<'_>,
        member: Deflated,
        own: &mut Option<Inflater>,
        offset: u64,
        bytes: &mut [u8],
    ) -> Result<()> {
        if let Some(other) = own.take_if(|own| !own.is_before(member, offset)) {
            self.park(other);
        }
        let mut inflater = own.take().unwrap_or_else(|| {
            let mut parked = self.parked.lock().unwrap_or_else(PoisonError::into_inner);
            let usable = (0..parked.len()).filter(|&at| parked[at].is_before(member, offset));
            let nearest = usable.max_by_key(|&at| parked[at].state.total_out());
            nearest.map_or_else(|| Inflater::new(member), |at| parked.remove(at))
        });
        let gap = inflater.state.total_out()..offset;
        let mut skipped = vec![0; (gap.end - gap.start).min(BUFFER_BYTES as u64) as usize];
        cut(gap, BUFFER_BYTES as u64)
            .try_for_each(|part| inflater.read(input, &mut skipped[..len(&part)]))?;
        inflater.read(input, bytes).map(|()| *own = Some(inflater))
    }

    /// Reads from a copy of the member, which is made at the first call.
    pub(super) fn read_anywhere(
        &self,
        input: &Handle<'_>,
        member: Deflated,
        offset: u64,
        bytes: &mut [u8],
    ) -> Result<()> {
        const FAILED: &str = "cannot use a scratch file in the system's temporary folder";
        let mut scratch = self.scratch.lock().unwrap_or_else(PoisonError::into_inner);
        let (file, starts) = match &mut *scratch {
            Some(scratch) => scratch,
            none => none.insert((tempfile::tempfile().context(FAILED)?, HashMap::new())),
        };
        if let Entry::Vacant(entry) = starts.entry(member) {
            let start = file.seek(SeekFrom::End(0)).context(FAILED)?;
            let (mut inflater, mut buffer) = (Inflater::new(member), vec![0; BUFFER_BYTES]);
            for part in cut(0..member.len, BUFFER_BYTES as u64) {
                inflater.read(input, &mut buffer[..len(&part)])?;
                file.write_all(&buffer[..len(&part)]).context(FAILED)?;
            }
            entry.insert(start);
        }
        file.seek(SeekFrom::Start(starts[&member] + offset))
            .and_then(|_| file.read_exact(bytes))
            .context(FAILED)
    }
}
