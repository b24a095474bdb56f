//! What a model's configs say of its quantisation.

use std::collections::{BTreeMap, BTreeSet};

use super::layout::Method;
use crate::Code;
use crate::checkpoint::block::Block;
use crate::checkpoint::families::types::ModelTypes;

/// One kind of integer weight that a config allows.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct IntegerClaim {
    pub(super) bits: u32,
    pub(super) block: Block,
    pub(super) has_zeros: bool,
    /// Its columns are shuffled, so it cannot be read without the group of each.
    pub(super) needs_groups: bool,
}

#[derive(Default)]
pub(super) struct Claims {
    /// There are two where ModelOpt has quantised some of an FP8 model further.
    pub(super) methods: BTreeSet<Method>,
    /// For a method and a number of codes in a byte, the blocks that are allowed, if any are named.
    blocks: BTreeMap<(Method, usize), BTreeSet<Block>>,
    /// This is `None` if no config speaks of integer weights.
    pub(super) integers: Option<BTreeSet<IntegerClaim>>,
    /// ModelOpt's config names an algorithm that has NVFP4 weights.
    pub(super) has_nvfp4: bool,
    /// The key that says so, if any does.
    pub(super) swapped_nibbles: Option<String>,
    pub(super) tiled_scales: Option<String>,
    /// The types of model that the configs name, at any depth.
    pub(super) model_types: ModelTypes,
    /// GPTQ's config says that each zero point is the middle code.
    pub(super) is_symmetric: bool,
    /// The config names GPTQModel as its writer, whose way with zero points is known.
    pub(super) is_from_gptqmodel: bool,
}

impl Claims {
    /// How many settings a weight may have.
    pub(super) fn count(&self) -> usize {
        self.blocks.values().map(BTreeSet::len).sum::<usize>()
            + self.integers.as_ref().map_or(0, BTreeSet::len)
    }

    /// Returns `None` if no config names a block for this method and code.
    pub(super) fn blocks(&self, method: Method, code: Code) -> Option<&BTreeSet<Block>> {
        self.blocks.get(&(method, code.values_in_a_byte()))
    }

    /// From now on, codes of this width may have only the blocks that are added to the result.
    pub(super) fn restrict(&mut self, method: Method, code: Code) -> &mut BTreeSet<Block> {
        self.blocks.entry((method, code.values_in_a_byte())).or_default()
    }

    pub(super) fn allow(&mut self, method: Method, code: Code, block: Option<Block>) {
        if let Some(block) = block {
            self.restrict(method, code).insert(block);
        }
    }
}
