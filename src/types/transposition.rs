//! Where the rows of a matrix and of its transpose lie.

use super::error::{Error, ErrorKind};

/// Each pair is for the source and for the destination.
#[derive(Clone, Copy)]
pub(crate) struct Transposition {
    /// The source's rows, which are the destination's columns.
    pub(crate) rows: usize,
    pub(crate) columns: usize,
    /// Bytes in a value.
    pub(crate) widths: [usize; 2],
    /// Bytes from the start of a row to that of the next.
    pub(crate) pitches: [usize; 2],
}

impl Transposition {
    /// `strides` count values.
    #[inline]
    pub(crate) fn new(
        [rows, columns]: [usize; 2],
        widths: [usize; 2],
        strides: [usize; 2],
    ) -> Self {
        // A single row has no use for its stride, which may be anything.
        let strides = [
            if rows > 1 { strides[0] } else { columns },
            if columns > 1 { strides[1] } else { rows },
        ];
        let pitches = [0, 1].map(|side| strides[side].saturating_mul(widths[side]));
        Self { rows, columns, widths, pitches }
    }

    /// Bytes from the first value to the end of the last, or `usize::MAX` if they are more.
    #[inline]
    pub(crate) fn spans(self) -> [usize; 2] {
        [(0, self.rows, self.columns), (1, self.columns, self.rows)].map(|(side, rows, columns)| {
            let before_last = rows.saturating_sub(1).saturating_mul(self.pitches[side]);
            let last = columns.saturating_mul(self.widths[side]);
            if rows == 0 || columns == 0 { 0 } else { before_last.saturating_add(last) }
        })
    }

    /// Refuses slices of these `lengths` if they are too short, and a destination whose rows overlap.
    pub(crate) fn check(self, lengths: [usize; 2]) -> Result<(), Error> {
        let (stride, row) = (self.pitches[1] / self.widths[1], self.rows);
        Error::unless(
            self.columns < 2 || stride >= row,
            ErrorKind::OverlappingRows { stride, row },
        )?;
        self.spans().into_iter().zip(lengths).try_for_each(|(expected, actual)| {
            Error::unless(actual >= expected, ErrorKind::ByteCountMismatch { expected, actual })
        })
    }

    /// Where a value of the source lies, and where it goes.
    #[inline(always)]
    pub(crate) fn offsets(self, row: usize, column: usize) -> [usize; 2] {
        [
            row * self.pitches[0] + column * self.widths[0],
            column * self.pitches[1] + row * self.widths[1],
        ]
    }
}
