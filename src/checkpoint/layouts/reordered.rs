//! Weights that have the names and the shapes of a known layout, but another order of their nibbles,
//! their scales or their axes. Their tensors do not show it.

use anyhow::{Result, bail};

use super::claims::Claims;
use super::layout::{Layout, Method, Purpose, StorageSet};
use super::parts::Parts;
use crate::checkpoint::container::safetensors::CONFIG_METADATA;
use crate::checkpoint::families::tensors::{may_be_embedding, split};
use crate::checkpoint::families::types::Quirk;
use crate::checkpoint::model::{Content, Model};
use crate::checkpoint::tensor::Tensor;

pub(super) fn is_modelopt_nvfp4(layout: &Layout) -> bool {
    layout.method == Method::ModelOpt && layout.ending(Purpose::Multiplier).is_some()
}

/// Refuses a weight if a config or its file's metadata says that it is reordered, or may be.
pub(super) fn check(model: &Model, claims: &Claims, parts: &Parts<'_>) -> Result<()> {
    const UNREAD: &str = "which dequantize does not read; take an export of the model without that";
    let has_config = |tensor: &Tensor| matches!(&model.file_of(tensor).content, Content::Shard(header) if header.has_config);
    let is_packed = !StorageSet::Fp8.holds(&parts.codes().storage);
    // A scale for the tensor, or one for each row, is never tiled.
    let has_blocks =
        is_packed || matches!(parts.scale().extents(), [.., _, (2..)] | [_, 1, (2..), 1]);
    if let Some(key) = claims.swapped_nibbles.as_ref().filter(|_| is_packed) {
        bail!("{key} in the config says that its nibbles are swapped, {UNREAD}");
    } else if let Some(key) = claims.tiled_scales.as_ref().filter(|_| has_blocks) {
        bail!("{key} in the config says that its scales are swizzled into tiles, {UNREAD}");
    } else if is_modelopt_nvfp4(parts.layout)
        && (has_config(parts.codes()) || has_config(parts.scale()))
    {
        bail!(
            "its file's metadata has a {CONFIG_METADATA}, so ModelOpt may have padded this NVFP4 or \
             swizzled its scales into tiles, {UNREAD}"
        );
    } else if let Some(name) =
        parts.layout.transposes_conv1d.then(|| claims.model_types.with(Quirk::Conv1d)).flatten()
    {
        bail!(
            "a model of the type \"{name}\" has Conv1D layers, which {} stores transposed without \
             saying which they are",
            parts.layout.name
        );
    } else if parts.layout.transposes_conv1d
        && claims.model_types.is_conv1d(split(split(parts.codes().name()).0).1)
    {
        bail!(
            "it may be a Conv1D layer, which {} stores transposed, and no config.json gives the \
             model's type; give the model's whole folder",
            parts.layout.name
        );
    } else if parts.layout.stores_transposed()
        && may_be_embedding(split(parts.stem.trim_end_matches('.')).1)
    {
        bail!(
            "it seems to be an embedding, which GPTQModel stores with other axes than a linear layer"
        );
    }
    Ok(())
}
