//! The shape of a block, as configs and `--block` give it, and the shapes of scales that go with it.

use std::fmt;
use std::str::FromStr;

use crate::checkpoint::tensor::count_elements;

/// The rows and the columns that share a scale.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Block(pub(crate) [u64; 2]);

impl Block {
    /// The extent of a whole axis.
    pub(crate) const ALL: u64 = u64::MAX;
    pub(crate) const TENSOR: Self = Self([Self::ALL; 2]);
    pub(crate) const ROW: Self = Self([1, Self::ALL]);

    /// Neither extent is 0.
    pub(crate) const fn of(rows: u64, columns: u64) -> Self {
        Self([rows, columns])
    }

    pub(crate) fn divides(self, shape: [u64; 2]) -> bool {
        (0..2).all(|axis| self.0[axis] == Self::ALL || shape[axis].is_multiple_of(self.0[axis]))
    }

    /// Blocks lie on the last two axes.
    pub(crate) fn scale_shape(self, shape: &[u64]) -> Option<Vec<u64>> {
        let (outer, &[rows, columns]) = shape.split_last_chunk()?;
        Some([outer, &[rows.div_ceil(self.0[0]), columns.div_ceil(self.0[1])]].concat())
    }
}

impl FromStr for Block {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let extent = |text: &str| match text {
            "-1" => Some(Self::ALL),
            _ => text.parse().ok().filter(|&extent| extent > 0),
        };
        let extents = text.split_once(['x', 'X', '×']);
        let block = extents.and_then(|(rows, columns)| Some([extent(rows)?, extent(columns)?]));
        block.map(Self).ok_or("it must be rows and columns, such as 128x128")
    }
}

impl fmt::Display for Block {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::TENSOR => f.write_str("one scale for the tensor"),
            Self::ROW => f.write_str("one scale for each row"),
            Self([rows, columns]) => {
                let shown = |extent| if extent == Self::ALL { -1 } else { i128::from(extent) };
                write!(f, "blocks of {}x{}", shown(rows), shown(columns))
            }
        }
    }
}

/// A stack of matrices and its block, which is no larger than a matrix. Two of one tensor are equal if
/// they give each value the same scale.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Fit {
    pub(crate) shape: [u64; 3],
    pub(crate) block: [u64; 2],
}

impl Block {
    /// Returns `None` unless `scale_shape` is what this block makes of `shape`.
    pub(crate) fn fit(self, shape: &[u64], scale_shape: &[u64]) -> Option<Fit> {
        let (count, expected) = (count_elements(shape)?, self.scale_shape(shape));
        let is_one = |shape: &[u64]| shape.iter().all(|&extent| extent == 1);
        let is_whole = is_one(scale_shape)
            && (self == Self::TENSOR || expected.as_deref().is_some_and(is_one));
        let fits = is_whole
            || expected? == scale_shape
            || self == Self::ROW && shape.len() == 2 && scale_shape == &shape[..1];
        fits.then(|| match shape.last_chunk() {
            Some(&[rows, columns]) if !is_whole && count > 0 => Fit {
                shape: [count / rows / columns, rows, columns],
                block: [self.0[0].min(rows), self.0[1].min(columns)],
            },
            _ => Fit { shape: [1, 1, count], block: Self::TENSOR.0 },
        })
    }
}
