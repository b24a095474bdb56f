//! One weight in a known layout, with all that is needed to read it.

use super::layout::{CodeStorage, Layout, Purpose};
use super::packing::Packing;
use crate::checkpoint::block::{Block, Fit};
use crate::checkpoint::tensor::Tensor;
use crate::{BlockEncoding, Code, ScaleType};

/// Its parts are indexes into the model's tensors.
pub(crate) struct Weight {
    pub(crate) layout: &'static Layout,
    pub(crate) block: Block,
    pub(crate) codes: usize,
    pub(crate) scale: usize,
    pub(super) others: Box<[(Purpose, usize)]>,
    /// What the codes and the scales are once they are unpacked.
    pub(crate) code: Code,
    pub(crate) scale_type: ScaleType,
    /// The stack of matrices that the values make before any transposition, and its blocks.
    pub(crate) fit: Fit,
    pub(crate) integers: Option<Box<IntegerWeight>>,
    pub(crate) nesting: Option<Nesting>,
    /// The rows of each stored matrix and the blocks in one, if the result is their transposes.
    pub(crate) transposed: Option<[u64; 2]>,
    /// Its name and its shape, as f32s in the place of the codes.
    pub(crate) result: Tensor,
}

/// How the parts of a weight of integers are unpacked.
pub(crate) struct IntegerWeight {
    pub(crate) codes: Packing,
    /// The engine cannot take the codes as they lie.
    pub(crate) unpacks_codes: bool,
    /// This is `None` if the scales lie in the order of their blocks.
    pub(crate) scales: Option<Packing>,
    /// `None` if there are none, or if each is a signed byte in the order of the scales.
    pub(crate) zeros: Option<Packing>,
    pub(crate) lowers_zeros: bool,
    /// The columns of a group do not lie together.
    pub(crate) is_shuffled: bool,
}

impl IntegerWeight {
    /// Whether any part is read in whole rows.
    pub(super) fn is_unpacked(&self) -> bool {
        self.unpacks_codes || self.zeros.is_some() || self.is_shuffled
    }
}

/// Scales that are quantised themselves: each is an entry of a table, times a scale, plus an offset.
#[derive(Clone, Copy)]
pub(crate) struct Nesting {
    /// How many of them share a scale.
    pub(crate) block: u64,
    pub(crate) offset: f32,
}

impl Weight {
    /// How many values it has.
    pub(crate) fn count(&self) -> u64 {
        self.result.count().unwrap_or(0)
    }

    /// It lacks any global scale, which has not been read.
    pub(crate) fn encoding(&self) -> BlockEncoding {
        BlockEncoding::new(self.code, self.scale_type, self.fit.block)
    }

    pub(crate) fn part(&self, wanted: Purpose) -> Option<usize> {
        self.others.iter().find(|(purpose, _)| *purpose == wanted).map(|&(_, index)| index)
    }

    pub(crate) fn parts(&self) -> impl Iterator<Item = usize> {
        [self.codes, self.scale].into_iter().chain(self.others.iter().map(|&(_, index)| index))
    }

    /// What summaries call its codes.
    pub(crate) fn code_name(&self) -> String {
        match (&self.integers, self.layout.codes.1) {
            (Some(integers), _) => format!("int{}", integers.codes.bits),
            (_, CodeStorage::Table(name)) => name.into(),
            _ if self.code == Code::I8 => "int8".into(),
            _ => self.code.name().into(),
        }
    }
}
