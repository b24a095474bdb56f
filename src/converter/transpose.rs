//! Transposed conversions. A patch of the matrix is converted into a buffer on the stack, and a kernel
//! transposes that into the destination.

use super::Converter;
use crate::dispatch::backend::Backend;
use crate::dispatch::routes::Routes;
use crate::dispatch::transpose::{self, TransposeRoute};
use crate::types::dtype::{Dtype, Format};
use crate::types::element::Float;
use crate::types::encoding::Foreign;
use crate::types::error::{Error, ErrorKind};
use crate::types::request::Request;
use crate::types::transposition::Transposition;
use crate::types::view::{self, OutputByte, Sink};

/// The bytes of a patch of a small matrix. Each call clears its buffer, so that had better be small too.
const SMALL: usize = 1 << 10;
/// The bytes of any other patch. Builds that are not made for speed save the stack.
const LARGE: usize = if cfg!(all(vector, not(unoptimised))) { 32 << 10 } else { 2 << 10 };
/// The bytes of the rows that are converted in one call. A row of a patch has at most `SMALL`.
const GATHERED: usize = if LARGE > 8 * SMALL { 4 * SMALL } else { SMALL };
/// The most columns in a patch.
const WIDEST: usize = 128;
/// The kernel may read this far into a row that is shorter.
const SLACK: usize = 16;
/// How many rows of the source lie between one that is read and one that is prefetched.
const ROWS_AHEAD: usize = 8;
/// How many times as long it takes as a plain conversion.
#[cfg(feature = "rayon")]
const SLOWNESS: usize = 2;

/// # Transposing
impl Converter {
    /// Converts and transposes a matrix, as [`convert_transposed`](crate::convert_transposed) does with
    /// the default options.
    ///
    /// # Errors
    /// If either slice is not the size of the matrix.
    #[inline]
    pub fn convert_transposed<S: Float, D: Float>(
        self,
        src: &[S],
        shape: [usize; 2],
        dst: &mut [D],
    ) -> Result<(), Error> {
        let ([rows, columns], actual) = (shape, src.len());
        let expected =
            rows.checked_mul(columns).ok_or(Error::new(ErrorKind::ShapeOverflow { shape }))?;
        Error::unless(actual == expected, ErrorKind::ValueCountMismatch { expected, actual })?;
        Error::check_lengths(actual, dst.len())?;
        let job = Transposing {
            convert: &|converter, src, dst| converter.cast::<S, D>(src, dst, Request::CACHED),
            is_copy: const { Dtype::of::<S>().is(Dtype::of::<D>()) },
            transpose: const { transpose::route(size_of::<D>()) },
        };
        let matrix = Transposition::new(shape, [size_of::<S>(), size_of::<D>()], [columns, rows]);
        job.run(self, view::slice_as(src), Sink::of(dst), matrix);
        Ok(())
    }

    /// As [`convert_transposed`](Self::convert_transposed), between formats that are known only at run
    /// time, and with rows that need not follow each other. Calling this links the kernels of all pairs.
    ///
    /// `strides` are the values from the start of one row to that of the next, in `src` and in `dst`.
    /// Bytes between and after the rows of `dst` stay as they are. A format to itself keeps every bit,
    /// so it transposes any elements of its size.
    ///
    /// ```
    /// use lanecast::{Converter, Dtype, Endian, Format};
    ///
    /// // The first two columns of a matrix with three.
    /// let (bytes, mut dst) = (Format::new(Dtype::F8E4M3, Endian::NATIVE), [0; 4]);
    /// Converter::new().convert_bytes_transposed(&[1, 2, 3, 4, 5, 6], bytes, &mut dst, bytes, [2, 2], [3, 2])?;
    /// assert_eq!(dst, [1u8, 4, 2, 5]);
    /// # Ok::<(), lanecast::Error>(())
    /// ```
    ///
    /// # Errors
    /// If either slice ends before its last value, or the rows of `dst` would overlap.
    #[inline]
    pub fn convert_bytes_transposed(
        self,
        src: &[u8],
        from: Format,
        dst: &mut [impl OutputByte],
        to: Format,
        shape: [usize; 2],
        strides: [usize; 2],
    ) -> Result<(), Error> {
        let widths = [from.dtype().size(), to.dtype().size()];
        let matrix = Transposition::new(shape, widths, strides);
        matrix.check([src.len(), dst.len()])?;
        let routes = Routes::between(from.dtype(), to.dtype());
        let request =
            Request { foreign: Foreign::new(from.endian(), to.endian()), ..Request::CACHED };
        let job = Transposing {
            convert: &|converter, src, dst| converter.pick_route(routes, 0, src, dst, request),
            is_copy: from == to,
            transpose: transpose::route(widths[1]),
        };
        job.run(self, src, Sink::of_output(dst), matrix);
        Ok(())
    }
}

type Convert<'a> = &'a (dyn Fn(&Converter, &[u8], &mut [Sink]) + Sync);

/// The part of a transposition that depends on the types.
#[derive(Clone, Copy)]
struct Transposing<'a> {
    convert: Convert<'a>,
    is_copy: bool,
    transpose: TransposeRoute,
}

/// Some rows and columns of the source, from the first one's byte on.
#[derive(Clone, Copy, Default)]
struct Patch<'a> {
    src: &'a [u8],
    rows: usize,
    row_bytes: usize,
}

impl<'a> Patch<'a> {
    #[inline(always)]
    fn row(self, index: usize, pitch: usize) -> &'a [u8] {
        if index < self.rows { &self.src[index * pitch..][..self.row_bytes] } else { &[] }
    }
}

impl Transposing<'_> {
    /// The slices hold the matrix.
    fn run(self, converter: Converter, src: &[u8], dst: &mut [Sink], matrix: Transposition) {
        if matrix.rows == 0 || matrix.columns == 0 {
            return;
        }
        #[cfg(feature = "rayon")]
        let (team, converter) = {
            let moved =
                (matrix.rows * matrix.columns).saturating_mul(matrix.widths[0] + matrix.widths[1]);
            let team = converter.threads.team(moved.saturating_mul(SLOWNESS));
            (team.filter(|_| matrix.columns > WIDEST), converter.alone())
        };
        #[cfg(feature = "rayon")]
        if let Some(team) = team {
            let len = team.part_len(matrix.columns).next_multiple_of(WIDEST);
            let parts = dst[..matrix.spans()[1]].chunks_mut(len.saturating_mul(matrix.pitches[1]));
            return super::parallel::tally(team, (0..).step_by(len).zip(parts), |(first, dst)| {
                let (src, columns) =
                    (&src[first * matrix.widths[0]..], len.min(matrix.columns - first));
                self.run(converter, src, dst, Transposition { columns, ..matrix });
            });
        }
        let backend = converter.backend_and_tuning().0;
        let bytes = matrix.rows * matrix.columns * matrix.widths[1];
        if self.is_copy && bytes <= LARGE && matrix.columns >= SLACK {
            (self.transpose)(src, dst, &matrix, backend);
        } else if bytes <= 2 * SMALL {
            self.with_buffers::<{ SMALL + SLACK }, SMALL>((&converter, backend), src, dst, matrix);
        } else {
            self.with_buffers::<{ LARGE + SLACK }, GATHERED>(
                (&converter, backend),
                src,
                dst,
                matrix,
            );
        }
    }

    #[inline(never)]
    fn with_buffers<const CONVERTED: usize, const RUN: usize>(
        self,
        way: (&Converter, Backend),
        src: &[u8],
        dst: &mut [Sink],
        matrix: Transposition,
    ) {
        #[repr(align(64))]
        struct Aligned<T>(T);
        // Unless they are constants, a debug build takes room for several copies of each.
        let mut converted = const { Aligned([0; CONVERTED]) };
        let mut gathered = const { Aligned([0; RUN]) };
        self.in_patches(way, src, dst, matrix, [&mut converted.0, &mut gathered.0]);
    }

    fn in_patches(
        self,
        way @ (_, backend): (&Converter, Backend),
        src: &[u8],
        dst: &mut [Sink],
        matrix: Transposition,
        [converted, gathered]: [&mut [u8]; 2],
    ) {
        let ([src_width, width], room) = (matrix.widths, converted.len() - SLACK);
        // A patch is about as many values high as wide, so that both sides move whole cache lines.
        let columns = matrix.columns.min(WIDEST).min(1 << ((2 * room / width).ilog2() / 2));
        let rows = 1 << (room / (columns * width)).ilog2();
        let patch_at = |row: usize, column: usize| match row < matrix.rows {
            true => Patch {
                src: &src[matrix.offsets(row, column)[0]..],
                rows: rows.min(matrix.rows - row),
                row_bytes: columns.min(matrix.columns - column) * src_width,
            },
            false => Patch::default(),
        };
        for row in (0..matrix.rows).step_by(rows) {
            for column in (0..matrix.columns).step_by(columns) {
                let next = match column + columns < matrix.columns {
                    true => patch_at(row, column + columns),
                    false => patch_at(row + rows, 0),
                };
                let patch = patch_at(row, column);
                let columns = patch.row_bytes / src_width;
                let results = Sink::of(&mut converted[..patch.rows * columns * width]);
                self.convert_patch(way, [patch, next], matrix.pitches[0], gathered, results);
                let (widths, pitches) = ([width; 2], [columns * width, matrix.pitches[1]]);
                let held = Transposition { rows: patch.rows, columns, widths, pitches };
                (self.transpose)(
                    converted,
                    &mut dst[matrix.offsets(row, column)[1]..],
                    &held,
                    backend,
                );
            }
        }
    }

    /// Rows are gathered first, since a conversion of so few values would be mostly its setting up.
    fn convert_patch(
        self,
        (converter, backend): (&Converter, Backend),
        [patch, next]: [Patch<'_>; 2],
        pitch: usize,
        gathered: &mut [u8],
        results: &mut [Sink],
    ) {
        if pitch == patch.row_bytes {
            return (self.convert)(converter, &patch.src[..patch.rows * pitch], results);
        }
        let (together, result_bytes) =
            (gathered.len() / patch.row_bytes, results.len() / patch.rows);
        for (first, results) in
            (0..).step_by(together).zip(results.chunks_mut(together * result_bytes))
        {
            let gathered = &mut gathered[..together.min(patch.rows - first) * patch.row_bytes];
            let places = if self.is_copy { &mut *results } else { Sink::of(gathered) };
            for (row, place) in (first..).zip(places.chunks_mut(patch.row_bytes)) {
                // The hardware's prefetchers cannot follow so many short runs.
                backend.prefetch(match (row + ROWS_AHEAD).checked_sub(patch.rows) {
                    None => patch.row(row + ROWS_AHEAD, pitch),
                    Some(row) => next.row(row, pitch),
                });
                Sink::copy(patch.row(row, pitch), place);
            }
            if !self.is_copy {
                (self.convert)(converter, gathered, results);
            }
        }
    }
}
