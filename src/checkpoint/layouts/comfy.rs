//! ComfyUI's markers, which stand in a file in place of a config.

use std::collections::{BTreeMap, HashMap};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::fields::{Fields, check_known, is_on};
use super::harmless;
use super::small_tensors::read_json;
use super::table::COMFY_MARKER;
use crate::checkpoint::container::safetensors::QUANTIZATION_METADATA;
use crate::checkpoint::families::tensors::split;
use crate::checkpoint::place::InTensor;
use crate::checkpoint::reader::Reader;
use crate::checkpoint::tensor::Tensor;

const INT8: &str = "int8_tensorwise";
/// Its `nvfp4` and `mxfp8` have ModelOpt's names, with swapped nibbles and shuffled scales.
const FORMATS: &[&str] =
    &["float8_e4m3fn", "float8_e5m2", "float8_e4m3fn_rowwise", "float8_e5m2_rowwise", "fp8", INT8];
/// How many leading words of a module's name, as in `model.diffusion_model.`, a list may leave out.
const PREFIX_WORDS: usize = 4;

#[derive(Deserialize)]
struct Metadata {
    layers: BTreeMap<String, Box<RawValue>>,
}

/// The modules that one file says are quantised, and whether each has integers.
pub(super) struct Listed(HashMap<String, bool>);

pub(super) fn is_marker(tensor: &Tensor) -> bool {
    matches!(split(tensor.name()).1, "scaled_fp8" | COMFY_MARKER)
}

/// The names under which a list may have a module.
pub(crate) fn listed_names(module: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(module), |name| Some(name.split_once('.')?.1)).take(1 + PREFIX_WORDS)
}

impl Listed {
    /// Returns `None` if the file has no marker. The keys that are not known are added to `unknown`.
    pub(super) fn read(
        metadata: Option<&str>,
        tensors: &[Tensor],
        reader: &mut Reader<'_>,
        unknown: &mut Vec<String>,
    ) -> Result<Option<Self>> {
        let parse = |text| {
            anyhow::Ok(serde_json::from_str::<Metadata>(&serde_json::from_str::<String>(text)?)?)
        };
        let parsed = metadata.map(parse).transpose().context(QUANTIZATION_METADATA)?;
        let mut layers = Vec::from_iter(parsed.into_iter().flat_map(|metadata| metadata.layers));
        for tensor in tensors {
            if let (module, COMFY_MARKER) = split(tensor.name()) {
                let layer = read_json(tensor, reader)
                    .and_then(|json| serde_json::from_slice(&json).context("it names no format"));
                layers.push((module.into(), layer.with_context(|| InTensor::from(tensor))?));
            }
        }
        let layers = layers.into_iter().map(|(module, json)| {
            let format = format_of(&module, json.get(), unknown)
                .with_context(|| InTensor(format!("{module}.weight")))?;
            Ok((module, format == INT8))
        });
        let listed = Self(layers.collect::<Result<_>>()?);
        Ok((metadata.is_some() || tensors.iter().any(is_marker)).then_some(listed))
    }

    /// Whether a module has integers, if it is listed.
    pub(super) fn has_integers(&self, module: &str) -> Option<bool> {
        listed_names(module).find_map(|name| self.0.get(name).copied())
    }
}

/// A layer is described by its format alone, or by an object.
fn format_of(module: &str, json: &str, unknown: &mut Vec<String>) -> Result<String> {
    let mut format = serde_json::from_str(json).ok();
    if format.is_none() {
        let mut fields = Fields::parse(module.into(), json)?;
        format = fields.take("format")?;
        let params = fields.take_object("params")?;
        for mut fields in [fields].into_iter().chain(params) {
            ensure!(
                !fields.take_text("convrot").is_some_and(is_on),
                "convrot in its marker says that it is rotated, which dequantize cannot undo"
            );
            unknown.extend(fields.unknown(&[harmless::COMFYUI]));
        }
    }
    let format: String = format.context("it names no format")?;
    check_known("ComfyUI format", &format, FORMATS).map(|()| format)
}
