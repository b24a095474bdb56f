//! How a matrix of codes, scales or zero points lies in its tensor.
//!
//! A *field* is one element of the matrix, and a *cell* one element of the tensor. A *bit stream* is
//! cells of 32 bits laid end to end, the lowest bit first, in which a field may cross cells.

/// The lines of a matrix that are bit streams. Each starts in a cell of its own.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Streams {
    /// There is no bit stream: each field has a cell to itself.
    None,
    Rows,
    Columns,
    /// Columns of nibbles, where a cell holds the rows 0, 2, 4, 6, 1, 3, 5 and 7 of its eight.
    DealtColumns,
}

#[derive(Clone, Copy)]
pub(crate) struct Packing {
    /// The rows and the columns of one matrix. A tensor may hold a stack of them.
    pub(crate) shape: [u64; 2],
    /// The bits in a field.
    pub(crate) bits: u32,
    pub(crate) streams: Streams,
    /// The tensor has the columns as its first axis. It then holds only one matrix.
    pub(crate) is_transposed: bool,
}

impl Streams {
    /// The axis of the matrix that the streams run along.
    pub(super) fn axis(self) -> Option<usize> {
        match self {
            Self::None => None,
            Self::Rows => Some(1),
            Self::Columns | Self::DealtColumns => Some(0),
        }
    }
}

impl Packing {
    /// The rows and the columns of one matrix in cells, before any transposition.
    pub(crate) fn cells(self) -> [u64; 2] {
        let mut cells = self.shape;
        if let Some(axis) = self.streams.axis() {
            cells[axis] = (u128::from(cells[axis]) * u128::from(self.bits)).div_ceil(32) as u64;
        }
        cells
    }

    /// The shape of a tensor that has these `outer` axes before its matrices.
    pub(super) fn stored_shape(self, outer: &[u64]) -> Vec<u64> {
        let mut cells = self.cells();
        cells.rotate_left(self.is_transposed.into());
        [outer, &cells].concat()
    }

    /// Whether the tensor's bytes are all the fields in row-major order, with no gaps.
    pub(crate) fn is_dense(self) -> bool {
        let fills_cells = (self.shape[1] % 32 * u64::from(self.bits)).is_multiple_of(32);
        !self.is_transposed
            && (self.streams == Streams::None || self.streams == Streams::Rows && fills_cells)
    }
}
