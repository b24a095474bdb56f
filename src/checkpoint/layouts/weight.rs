//! One weight in a known layout, with its shapes checked.

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail, ensure};

use super::claims::Claims;
use super::table::{Combine, Layout, StorageSet};
use crate::checkpoint::block::{Block, Fit};
use crate::checkpoint::fault::{Advised, Remedy};
use crate::checkpoint::tensor::SINGLES;
use crate::checkpoint::tensor::{Storage, Tensor};
use crate::checkpoint::text::shorten;
use crate::{BlockEncoding, Code, Format, ScaleType};

/// Its parts are indexes into the model's tensors.
pub(crate) struct Weight {
    pub(crate) layout: &'static Layout,
    pub(crate) block: Block,
    pub(crate) codes: usize,
    pub(crate) code: Code,
    pub(crate) scale: usize,
    pub(crate) global_scale: Option<(usize, Format, Combine)>,
    /// Without the global scale, which has not been read.
    pub(crate) encoding: BlockEncoding,
    /// The stack of matrices that the values make in the order of their codes.
    pub(crate) shape: [u64; 3],
    /// The rows of each stored matrix and the blocks in one, if the result is their transposes.
    pub(crate) transposed: Option<[u64; 2]>,
    /// Its name and its shape, as f32s in the place of the codes.
    pub(crate) result: Tensor,
}

/// The tensors that have a layout's names and types.
pub(super) struct Parts<'a> {
    pub(super) layout: &'static Layout,
    pub(super) stem: &'a str,
    pub(super) codes: &'a Tensor,
    pub(super) scale: &'a Tensor,
    pub(super) global_scale: Option<(&'a Tensor, usize, Combine)>,
    /// Those of the codes and of the scale.
    pub(super) indexes: [usize; 2],
}

fn shown(shape: &[u64]) -> String {
    shorten(&format!("{shape:?}")).into()
}

impl Parts<'_> {
    /// `given` is the block that the user names.
    pub(super) fn check(self, claims: &Claims, given: Option<Block>) -> Result<Weight> {
        let Self { layout, stem, codes, scale, global_scale, indexes } = self;
        let code = layout.code(&codes.storage).context("it holds no codes")?;
        let global_scale = global_scale.map(|(tensor, index, combine)| match tensor.storage {
            Storage::Float(format)
                if StorageSet::Wide.holds(&tensor.storage) && tensor.count() == Some(1) =>
            {
                Ok((index, format, combine))
            }
            _ => bail!("its global scale \"{}\" is not one float", tensor.label()),
        });
        let global_scale = global_scale.transpose()?;
        let mut shape = self.value_shape(code).with_context(|| {
            format!("{} cannot have the shape {}", layout.name, shown(codes.extents()))
        })?;
        let (block, fit) = self.choose_block(&shape, claims.blocks(code), given)?;
        let scale_type = match scale.storage {
            Storage::Float(format) => ScaleType::Float(format),
            // The layout has allowed this type, and only for powers of two.
            Storage::Integer(_) | Storage::Opaque(_) | Storage::Untyped => ScaleType::E8M0,
        };
        let encoding = BlockEncoding::new(code, scale_type, fit.block);
        let transposed = layout.is_transposed.then(|| {
            shape.swap(1, 2);
            [codes.extents()[1], codes.extents()[2]]
        });
        let result = Tensor {
            name: Some([stem, layout.result].concat().into()),
            shape: Some(shape.into()),
            storage: Storage::Float(SINGLES),
            bytes: codes.bytes,
        };
        Ok(Weight {
            layout,
            block,
            codes: indexes[0],
            code,
            scale: indexes[1],
            global_scale,
            encoding,
            shape: fit.shape,
            transposed,
            result,
        })
    }

    /// Before any transposition.
    fn value_shape(&self, code: Code) -> Option<Vec<u64>> {
        let in_a_byte = code.values_in_a_byte() as u64;
        match (self.codes.extents(), self.layout.is_transposed) {
            (&[experts, rows, blocks, 16], true) => {
                Some(vec![experts, rows, blocks.checked_mul(32)?])
            }
            ([outer @ .., bytes], false) => {
                Some([outer, &[bytes.checked_mul(in_a_byte)?]].concat())
            }
            ([], false) if in_a_byte == 1 => Some(Vec::new()),
            _ => None,
        }
    }

    fn choose_block(
        &self,
        shape: &[u64],
        claimed: Option<&BTreeSet<Block>>,
        given: Option<Block>,
    ) -> Result<(Block, Fit)> {
        let (name, scale_shape) = (self.layout.name, self.scale.extents());
        let blocks = match (self.layout.block.or(given), claimed) {
            (Some(block), Some(claimed)) if !claimed.contains(&block) => {
                let cause = format!("{block}, which the config does not allow");
                ensure!(self.layout.block.is_some(), Advised(cause, Remedy::DropBlock));
                bail!("{name} means {cause}");
            }
            (Some(block), _) => vec![block],
            (None, Some(claimed)) => claimed.iter().copied().collect(),
            (None, None) => vec![Block::TENSOR, Block::ROW],
        };
        let mut fitting =
            blocks.iter().filter_map(|&block| Some((block, block.fit(shape, scale_shape)?)));
        let Some((block, fit)) = fitting.next() else {
            let expected = match (&*blocks, claimed) {
                ([], _) => "the config quantises no weights to that type".into(),
                ([block], _) => format!(
                    "{name} with {block} needs {}",
                    shown(&block.scale_shape(shape).unwrap_or_default())
                ),
                (_, Some(_)) => "that fits no group in the config".into(),
                (_, None) => format!("no config gives the blocks of this {name}"),
            };
            let cause = format!(
                "its values have the shape {} and its scale \"{}\" has {}, but {expected}",
                shown(shape),
                self.scale.label(),
                shown(scale_shape)
            );
            ensure!(blocks.len() < 2 || claimed.is_some(), Advised(cause, Remedy::GiveBlock));
            bail!(cause);
        };
        if let Some((other, _)) = fitting.find(|&(_, other)| other != fit) {
            bail!(Advised(
                format!("the config allows both {block} and {other}"),
                Remedy::ChooseBlock
            ));
        }
        Ok((block, fit))
    }
}

impl Weight {
    /// How many values it has.
    pub(crate) fn count(&self) -> u64 {
        self.result.count().unwrap_or(0)
    }

    pub(crate) fn parts(&self) -> impl Iterator<Item = usize> {
        [self.codes, self.scale].into_iter().chain(self.global_scale.map(|(index, ..)| index))
    }
}
