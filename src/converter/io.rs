//! Conversions from readers and to writers.

use std::io::{self, Read, Write};

use super::Converter;
use crate::types::dtype::Endian;
use crate::types::element::{CastTo, is_same_type};
use crate::types::error::{Error, ErrorKind};
use crate::types::view;

/// As large as the buffer of a `BufReader`, which is then passed by. A debug build has no stack to spare.
const BUFFER_BYTES: usize = if cfg!(unoptimised) { 1 << 10 } else { 8 << 10 };
/// A buffer has to be zeroed, so a few values get a small one.
const SMALL_BUFFER_BYTES: usize = 256;
/// Bytes that are read straight into the destination, and swapped while they are in the cache.
const DIRECT_BYTES: usize = 256 << 10;

type Transfer<'a> = &'a mut dyn FnMut(&mut [u8]) -> io::Result<()>;

/// Lends a buffer that suits `count` elements of `width` bytes.
fn with_buffer(count: usize, width: usize, work: Transfer<'_>) -> io::Result<()> {
    #[inline(never)]
    fn lend<const N: usize>(work: Transfer<'_>) -> io::Result<()> {
        work(&mut [0; N])
    }
    if count <= SMALL_BUFFER_BYTES / width {
        lend::<SMALL_BUFFER_BYTES>(work)
    } else {
        lend::<BUFFER_BYTES>(work)
    }
}

/// # Readers and writers
impl Converter {
    /// Reads values of type `S` and converts them into `dst`, as [`decode_from`](crate::decode_from)
    /// does with the default options.
    ///
    /// # Errors
    /// If the reader fails or ends early.
    pub fn decode_from<S: CastTo<D>, D>(
        self,
        mut reader: impl Read,
        order: Endian,
        dst: &mut [D],
    ) -> io::Result<()> {
        let width = size_of::<S>();
        if const { is_same_type::<S, S::CastTarget>() } {
            return S::as_cast_target(dst).chunks_mut(DIRECT_BYTES / width).try_for_each(|part| {
                reader.read_exact(view::slice_as_mut(part))?;
                if order != Endian::NATIVE {
                    self.swap_bytes_in_place(part);
                }
                Ok(())
            });
        }
        with_buffer(dst.len(), width, &mut |buffer| {
            dst.chunks_mut(buffer.len() / width).try_for_each(|part| {
                let bytes = &mut buffer[..part.len() * width];
                reader.read_exact(bytes)?;
                Ok(self.decode::<S, D>(bytes, order, part)?)
            })
        })
    }

    /// Converts `src` to type `D` and writes the results, as [`encode_to`](crate::encode_to) does with
    /// the default options.
    ///
    /// # Errors
    /// If the writer fails.
    pub fn encode_to<S: CastTo<D>, D>(
        self,
        src: &[S],
        order: Endian,
        mut writer: impl Write,
    ) -> io::Result<()> {
        if const { is_same_type::<S, S::CastTarget>() } && order == Endian::NATIVE {
            return writer.write_all(view::slice_as(src));
        }
        with_buffer(src.len(), size_of::<D>(), &mut |buffer| {
            src.chunks(buffer.len() / size_of::<D>()).try_for_each(|part| {
                let bytes = &mut buffer[..part.len() * size_of::<D>()];
                self.encode::<S, D>(part, order, bytes)?;
                writer.write_all(bytes)
            })
        })
    }
}

/// The kind is `InvalidData` for bytes of the wrong length, and else `InvalidInput`.
impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        let is_data = matches!(
            error.kind(),
            ErrorKind::ByteCountMismatch { .. } | ErrorKind::PartialElement { .. }
        );
        Self::new(
            if is_data { io::ErrorKind::InvalidData } else { io::ErrorKind::InvalidInput },
            error,
        )
    }
}
