//! The fields of a record, as a byte swap sees them.

use super::error::{Error, ErrorKind};

/// Fields that follow each other. There is at least one, and none is empty.
#[derive(Clone, Copy)]
pub(crate) struct Record<'a> {
    pub(crate) widths: &'a [usize],
    /// Their sum, or `usize::MAX` if that is more.
    pub(crate) bytes: usize,
    pub(crate) widest: usize,
}

impl<'a> Record<'a> {
    #[inline]
    pub(crate) fn new(widths: &'a [usize]) -> Result<Self, Error> {
        let (mut bytes, mut widest, mut has_empty) = (0usize, 0, widths.is_empty());
        for &width in widths {
            (bytes, widest) = (bytes.saturating_add(width), widest.max(width));
            has_empty |= width == 0;
        }
        Error::unless(!has_empty, ErrorKind::ZeroWidth).map(|()| Self { widths, bytes, widest })
    }

    /// The width of all fields, if they have the same.
    #[inline]
    pub(crate) fn only_width(self) -> Option<usize> {
        (self.widest.checked_mul(self.widths.len()) == Some(self.bytes)).then_some(self.widest)
    }
}
