//! The tensors of one weight, and the block that their shapes fit.

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail, ensure};

use super::layout::{Layout, Purpose};
use super::weight::{IntegerWeight, Nesting};
use crate::Code;
use crate::checkpoint::block::{Block, Fit};
use crate::checkpoint::findings::Kind;
use crate::checkpoint::tensor::Tensor;
use crate::checkpoint::text::shorten;

/// The tensors that have a layout's names, as indexes into the model's.
pub(super) struct Parts<'a> {
    pub(super) tensors: &'a [Tensor],
    pub(super) layout: &'static Layout,
    pub(super) stem: &'a str,
    pub(super) codes: usize,
    pub(super) scale: usize,
    pub(super) others: Vec<(Purpose, usize)>,
}

/// What the codes of a weight turn out to be.
pub(super) struct Decoding {
    pub(super) code: Code,
    /// The values have it before any transposition.
    pub(super) shape: Vec<u64>,
    pub(super) block: Block,
    pub(super) fit: Fit,
    pub(super) integers: Option<Box<IntegerWeight>>,
    pub(super) nesting: Option<Nesting>,
}

pub(super) fn shown(shape: &[u64]) -> String {
    shorten(&format!("{shape:?}")).into()
}

pub(super) fn check_shape(tensor: &Tensor, wanted: &[u64]) -> Result<()> {
    let (name, actual) = (tensor.quoted(), tensor.extents());
    ensure!(actual == wanted, "{name} has the shape {}, not {}", shown(actual), shown(wanted));
    Ok(())
}

impl<'a> Parts<'a> {
    pub(super) fn codes(&self) -> &'a Tensor {
        &self.tensors[self.codes]
    }

    pub(super) fn scale(&self) -> &'a Tensor {
        &self.tensors[self.scale]
    }

    pub(super) fn indexes(&self) -> impl Iterator<Item = usize> {
        [self.codes, self.scale].into_iter().chain(self.others.iter().map(|&(_, index)| index))
    }

    pub(super) fn get(&self, wanted: Purpose) -> Option<&'a Tensor> {
        let (_, index) = self.others.iter().find(|(purpose, _)| *purpose == wanted)?;
        Some(&self.tensors[*index])
    }

    /// `what` is its name in the error.
    pub(super) fn require(&self, purpose: Purpose, what: &str) -> Result<&'a Tensor> {
        self.get(purpose).with_context(|| {
            let name = [self.stem, self.layout.ending(purpose).unwrap_or_default()].concat();
            format!("its {what} \"{}\" is missing", shorten(&name))
        })
    }

    pub(super) fn misshapen(&self) -> String {
        format!("{} cannot have the shape {}", self.layout.name, shown(self.codes().extents()))
    }

    pub(super) fn choose_block(
        &self,
        [shape, scale_shape]: [&[u64]; 2],
        claimed: Option<&BTreeSet<Block>>,
        given: Option<Block>,
    ) -> Result<(Block, Fit)> {
        let Layout { name, blocks: fixed, extra_block, .. } = *self.layout;
        let unclaimed = |block| format!("{block}, which the config does not allow");
        let mut blocks = match (fixed, given, claimed) {
            (&[block], _, Some(claimed)) if !claimed.contains(&block) => {
                bail!("{name} means {}", unclaimed(block))
            }
            ([], Some(block), Some(claimed)) if !claimed.contains(&block) => {
                bail!(Kind::ForbiddenBlock.because(unclaimed(block)))
            }
            ([], Some(block), _) => vec![block],
            ([], None, Some(claimed)) => claimed.iter().copied().collect(),
            ([], None, None) => vec![Block::TENSOR, Block::ROW],
            (fixed, ..) => fixed.to_vec(),
        };
        blocks.extend(extra_block);
        let mut fitting =
            blocks.iter().filter_map(|&block| Some((block, block.fit(shape, scale_shape)?)));
        let Some((block, fit)) = fitting.next() else {
            let is_open = fixed.is_empty() && given.is_none() && claimed.is_none();
            let expected = match &*blocks {
                [] => "the config quantises no weights to that type".into(),
                [block] => {
                    let mut needed = block.scale_shape(shape).unwrap_or_default();
                    if self.layout.stores_transposed() {
                        needed.reverse();
                    }
                    format!("{name} with {block} needs {}", shown(&needed))
                }
                _ if is_open => format!("no config gives the blocks of this {name}"),
                _ if claimed.is_some() => "that fits no group in the config".into(),
                _ => format!("that fits no block of {name}"),
            };
            let cause = format!(
                "its values have the shape {} and its scale \"{}\" has {}, but {expected}",
                shown(shape),
                self.scale().label(),
                shown(self.scale().extents())
            );
            ensure!(!is_open, Kind::UnknownBlock.because(cause));
            bail!(cause);
        };
        if let Some((other, _)) = fitting.find(|&(_, other)| other != fit) {
            bail!(
                Kind::AmbiguousBlock.because(format!("the config allows both {block} and {other}"))
            );
        }
        Ok((block, fit))
    }
}
