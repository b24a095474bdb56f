//! One weight in a known layout, with its shapes checked.

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail};

use super::claims::Claims;
use super::table::{Combine, Kind, Layout};
use crate::checkpoint::blocks::{Block, Fit, SINGLES};
use crate::checkpoint::tensor::{Storage, Tensor};
use crate::checkpoint::text::shorten;
use crate::{BlockEncoding, Code, Format, ScaleType};

pub(crate) struct Weight<'a> {
    pub(crate) layout: &'static Layout,
    pub(crate) block: Block,
    pub(crate) codes: &'a Tensor,
    pub(crate) code: Code,
    pub(crate) scale: &'a Tensor,
    pub(crate) global_scale: Option<(&'a Tensor, Format, Combine)>,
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
    pub(super) global_scale: Option<(&'a Tensor, Combine)>,
}

fn shown(shape: &[u64]) -> String {
    shorten(&format!("{shape:?}")).into()
}

impl<'a> Parts<'a> {
    /// `given` is `--block`.
    pub(super) fn check(self, claims: &Claims, given: Option<Block>) -> Result<Weight<'a>> {
        let Self { layout, stem, codes, scale, global_scale } = self;
        let code = layout.code(&codes.storage).context("it holds no codes")?;
        let global_scale = global_scale.map(|(tensor, combine)| match tensor.storage {
            Storage::Float(format)
                if Kind::Wide.holds(&tensor.storage) && tensor.count() == Some(1) =>
            {
                Ok((tensor, format, combine))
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
            codes,
            code,
            scale,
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
                let source = if self.layout.block.is_some() { name } else { "--block" };
                bail!("{source} means {block}, which the config does not allow");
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
                (_, None) => format!(
                    "no config gives the blocks of this {name}; say which, such as --block 128x128"
                ),
            };
            bail!(
                "its values have the shape {} and its scale \"{}\" has {}, but {expected}",
                shown(shape),
                self.scale.label(),
                shown(scale_shape)
            );
        };
        if let Some((other, _)) = fitting.find(|&(_, other)| other != fit) {
            bail!("the config allows both {block} and {other}; say which with --block");
        }
        Ok((block, fit))
    }
}

impl<'a> Weight<'a> {
    pub(crate) fn tensors(&self) -> impl Iterator<Item = &'a Tensor> {
        [self.codes, self.scale].into_iter().chain(self.global_scale.map(|(tensor, ..)| tensor))
    }
}
