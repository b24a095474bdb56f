//! Weights that have the names and the shapes of a known layout, but another order of their nibbles,
//! their scales or their axes. Their tensors do not show it.

use anyhow::{Result, bail};

use super::claims::Claims;
use super::conv1d::{self, is_conv1d};
use super::layout::{Layout, Method, Purpose, StorageSet};
use super::parts::Parts;
use super::survey::split;
use super::weight::Weight;
use crate::checkpoint::formats::safetensors::CONFIG_METADATA;
use crate::checkpoint::model::{Content, Model};
use crate::checkpoint::tensor::Tensor;
use crate::checkpoint::text::list;

fn is_modelopt_nvfp4(layout: &Layout) -> bool {
    layout.method == Method::ModelOpt && layout.ending(Purpose::Multiplier).is_some()
}

/// Only a module's name tells, and a miss would give wrong values, so a doubtful name counts.
/// GPT-NeoX's `embed_out` is a linear layer.
fn is_embedding(stem: &str) -> bool {
    let name = split(stem.trim_end_matches('.')).1;
    name.contains("embed") && !name.contains("proj") && name != "embed_out"
        || matches!(name, "wte" | "wpe" | "shared")
}

/// Refuses a weight if a config or its file's metadata says that it is reordered, or may be.
pub(super) fn check(model: &Model, claims: &Claims, parts: &Parts<'_>) -> Result<()> {
    const UNREAD: &str = "which dequantize does not read; take an export of the model without that";
    let has_config = |tensor: &Tensor| matches!(&model.file_of(tensor).content, Content::Safetensors(header) if header.has_config);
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
        conv1d::model_type(&claims.model_types).filter(|_| parts.layout.transposes_conv1d)
    {
        bail!(
            "a model of the type \"{name}\" has Conv1D layers, which {} stores transposed without \
             saying which they are",
            parts.layout.name
        );
    } else if parts.layout.transposes_conv1d
        && is_conv1d(split(parts.codes().name()).0, &claims.model_types)
    {
        bail!(
            "it may be a Conv1D layer, which {} stores transposed, and no config.json gives the \
             model's type; give the model's whole folder",
            parts.layout.name
        );
    } else if parts.layout.stores_transposed() && is_embedding(parts.stem) {
        bail!(
            "it seems to be an embedding, which GPTQModel stores with other axes than a linear layer"
        );
    }
    Ok(())
}

/// Takes the weights whose configs do not say that they hold NVFP4.
pub(super) fn doubt<'a>(
    model: &Model,
    unvouched: impl Iterator<Item = &'a Weight>,
) -> Option<String> {
    let doubtful = unvouched.filter(|weight| is_modelopt_nvfp4(weight.layout));
    let names = Vec::from_iter(doubtful.map(|weight| model.tensors[weight.codes].name()));
    (!names.is_empty()).then(|| {
        format!(
            "no config vouches for the NVFP4 layout of {}; files with swapped nibbles or tiled \
             scales look the same and give wrong values, so give the model's whole folder, or check \
             the result with `lanecast diff`",
            list(&names)
        )
    })
}
