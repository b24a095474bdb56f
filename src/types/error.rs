//! Why a call was refused.

/// A refused call. The destination is untouched.
///
/// ```
/// use lanecast::{ErrorKind, F16};
///
/// let error = lanecast::convert(&[1f32; 3], &mut [F16::ZERO; 2]).unwrap_err();
/// assert_eq!(error.kind(), ErrorKind::LengthMismatch { src: 3, dst: 2 });
/// assert_eq!(error.to_string(), "the source has 3 elements but the destination has 2");
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Error(ErrorKind);

/// The cause of an [`Error`], with the numbers involved.
///
/// ```
/// use lanecast::ErrorKind;
///
/// let error = lanecast::swap_raw_in_place(&mut [0; 7], 3).unwrap_err();
/// assert_eq!(error.kind(), ErrorKind::PartialElement { bytes: 7, width: 3 });
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// Two slices differ in length.
    LengthMismatch {
        /// Elements in the source.
        src: usize,
        /// Elements in the destination.
        dst: usize,
    },
    /// A byte slice is not the size of the values that it should hold.
    ByteCountMismatch {
        /// Bytes that the values take, or `usize::MAX` if they take more.
        expected: usize,
        /// Bytes in the slice.
        actual: usize,
    },
    /// A byte slice is not a whole number of elements.
    PartialElement {
        /// Bytes in the slice.
        bytes: usize,
        /// Bytes in one element.
        width: usize,
    },
    /// An element or a field has a width of 0, or a record has no field.
    ZeroWidth,
    /// No backend has this name.
    UnknownBackend,
    /// The backend is for another architecture, or this build has no SIMD.
    BackendNotBuilt {
        /// The backend's name.
        backend: &'static str,
    },
    /// The CPU cannot run the backend.
    MissingCpuFeature {
        /// The backend's name.
        backend: &'static str,
        /// A feature that it needs, as `target_feature` spells it.
        feature: &'static str,
    },
    /// No float type has this name.
    UnknownDtype,
    /// A block has no rows or no columns.
    EmptyBlock {
        /// The block's rows and columns.
        block: [usize; 2],
    },
    /// A matrix has more values than a `usize` can count.
    ShapeOverflow {
        /// The matrix's rows and columns.
        shape: [usize; 2],
    },
    /// With two codes in a byte, a row or a block would end inside a byte.
    OddWidth {
        /// Values in a row of the matrix.
        columns: usize,
        /// Values in a row of a block.
        block_columns: usize,
    },
    /// A slice of values is not the size of its matrix.
    ValueCountMismatch {
        /// Values in the matrix.
        expected: usize,
        /// Elements in the slice.
        actual: usize,
    },
    /// A slice of codes is not the size of its matrix.
    CodeCountMismatch {
        /// Elements that the matrix takes. An [`F4x2`](crate::F4x2) is one element.
        expected: usize,
        /// Elements in the slice.
        actual: usize,
    },
    /// A slice of scales does not have one for each block.
    ScaleCountMismatch {
        /// Blocks in the matrix.
        expected: usize,
        /// Elements in the slice.
        actual: usize,
    },
    /// A slice of zero points does not have one for each scale of integer codes.
    ZeroPointCountMismatch {
        /// Scales of the piece, or 0 if its codes are no integers.
        expected: usize,
        /// Bytes in the slice.
        actual: usize,
    },
    /// A tensor has more values than a `u64` can count.
    TooManyValues,
    /// A part does not lie within its piece, or splits a byte of codes.
    UnusablePart {
        /// The index of the part's first value.
        start: u64,
        /// The index after its last value.
        end: u64,
    },
    /// A piece has only a part of a block whose scale is to be chosen.
    SplitBlock {
        /// The index of the piece's first value.
        start: u64,
        /// The index after its last value.
        end: u64,
    },
    /// Values cannot be quantised to a [table](crate::Code::Table).
    TableIsReadOnly,
    /// [`ScaleRule::Search`](crate::ScaleRule::Search) does not take these codes or blocks, or lacks
    /// their values.
    CannotSearch,
    /// Scales are to be chosen under a global scale that is not positive and finite.
    UnusableGlobalScale,
    /// No rounding direction has this name.
    UnknownRounding,
    /// No NaN policy has this name.
    UnknownNanPolicy,
    /// No rule for scales has this name.
    UnknownScaleRule,
    /// The rows of a destination would overlap.
    OverlappingRows {
        /// Values from the start of one row to that of the next.
        stride: usize,
        /// Values in a row.
        row: usize,
    },
    /// There is no memory for the scales of blocks that are quantised in two passes.
    OutOfMemory,
    /// No type of ggml's that can be read has this name.
    UnknownBlockType,
    /// Values cannot be quantised to this type of ggml's.
    BlockTypeIsReadOnly,
    /// The values are not whole blocks of ggml's.
    PartialBlock {
        /// Values in the slice.
        values: usize,
        /// Values in a block.
        block: usize,
    },
    /// A value is a NaN, or beyond what a type of ggml's can hold.
    UnreachableValue {
        /// The index of the first such value.
        index: usize,
    },
    /// The importances are not those of whole rows, or a row is not whole blocks.
    ImportanceCountMismatch {
        /// Importances in their slice.
        columns: usize,
        /// Values in theirs.
        values: usize,
        /// Values in a block.
        block: usize,
    },
    /// An importance is negative, or not finite.
    UnusableImportance {
        /// The index of the first such importance.
        index: usize,
    },
}

impl Error {
    #[inline]
    pub(crate) const fn new(kind: ErrorKind) -> Self {
        Self(kind)
    }

    /// The cause.
    #[inline]
    pub const fn kind(&self) -> ErrorKind {
        self.0
    }

    #[inline]
    pub(crate) fn unless(is_fine: bool, kind: ErrorKind) -> Result<(), Self> {
        if is_fine { Ok(()) } else { Err(Self(kind)) }
    }

    #[inline]
    pub(crate) fn check_lengths(src: usize, dst: usize) -> Result<(), Self> {
        if src == dst { Ok(()) } else { Err(Self(ErrorKind::LengthMismatch { src, dst })) }
    }

    #[inline]
    pub(crate) fn check_bytes(actual: usize, count: usize, width: usize) -> Result<(), Self> {
        // No slice is `usize::MAX` bytes long, so a saturated product never matches.
        let expected = count.saturating_mul(width);
        if actual == expected {
            Ok(())
        } else {
            Err(Self(ErrorKind::ByteCountMismatch { expected, actual }))
        }
    }

    #[inline]
    pub(crate) fn count_elements(bytes: usize, width: usize) -> Result<usize, Self> {
        match bytes.checked_rem(width) {
            Some(0) => Ok(bytes / width),
            Some(_) => Err(Self(ErrorKind::PartialElement { bytes, width })),
            None => Err(Self(ErrorKind::ZeroWidth)),
        }
    }
}
