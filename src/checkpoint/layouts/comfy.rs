//! ComfyUI's markers, which stand in a file in place of a config.

use std::collections::{BTreeMap, HashSet};

use anyhow::{Context, Result};
use serde::Deserialize;

use super::fields::check_known;
use super::small_tensors::read_json;
use super::survey::split;
use super::table::COMFY_MARKER;
use crate::checkpoint::fault::InTensor;
use crate::checkpoint::formats::safetensors::QUANTIZATION_METADATA;
use crate::checkpoint::reader::Reader;
use crate::checkpoint::tensor::Tensor;

/// Its `nvfp4` and `mxfp8` have ModelOpt's names, with swapped nibbles and shuffled scales.
const FORMATS: &[&str] =
    &["float8_e4m3fn", "float8_e5m2", "float8_e4m3fn_rowwise", "float8_e5m2_rowwise", "fp8"];
/// How many leading words of a module's name, as in `model.diffusion_model.`, a list may leave out.
const PREFIX_WORDS: usize = 4;

#[derive(Deserialize)]
struct Metadata {
    layers: BTreeMap<String, Layer>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "a layer's format")]
enum Layer {
    Format(String),
    Described { format: String },
}

/// The modules that one file says are quantised.
pub(super) struct Listed(HashSet<String>);

pub(super) fn is_marker(tensor: &Tensor) -> bool {
    matches!(split(tensor.name()).1, "scaled_fp8" | COMFY_MARKER)
}

impl Listed {
    /// Returns `None` if the file has no marker.
    pub(super) fn read(
        metadata: Option<&str>,
        tensors: &[Tensor],
        reader: &mut Reader<'_>,
    ) -> Result<Option<Self>> {
        let parse = |text| {
            anyhow::Ok(serde_json::from_str::<Metadata>(&serde_json::from_str::<String>(text)?)?)
        };
        let parsed = metadata.map(parse).transpose().context(QUANTIZATION_METADATA)?;
        let mut layers = Vec::from_iter(parsed.into_iter().flat_map(|metadata| metadata.layers));
        for tensor in tensors {
            if let (module, COMFY_MARKER) = split(tensor.name()) {
                let layer = read_marker(tensor, reader);
                layers.push((module.into(), layer.with_context(|| InTensor::from(tensor))?));
            }
        }
        for (module, Layer::Format(format) | Layer::Described { format }) in &layers {
            check_known("ComfyUI format", format, FORMATS)
                .with_context(|| InTensor(format!("{module}.weight")))?;
        }
        let is_marked = metadata.is_some() || tensors.iter().any(is_marker);
        Ok(is_marked.then(|| Self(layers.into_iter().map(|(module, _)| module).collect())))
    }

    pub(super) fn has(&self, module: &str) -> bool {
        let endings = std::iter::successors(Some(module), |name| Some(name.split_once('.')?.1));
        endings.take(1 + PREFIX_WORDS).any(|name| self.0.contains(name))
    }
}

fn read_marker(tensor: &Tensor, reader: &mut Reader<'_>) -> Result<Layer> {
    serde_json::from_slice(&read_json(tensor, reader)?).context("it names no format")
}
