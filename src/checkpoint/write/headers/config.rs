//! A config after a change of its model's type or quantisation.

use std::ops::Range;

use anyhow::{Context, Result};
use regex::bytes::Regex;
use serde_json::Value;

use crate::Dtype;
use crate::checkpoint::families::layers::SUB_CONFIGS;
use crate::checkpoint::json::config::{Config, ConfigFile, KEYS};
use crate::checkpoint::json::{Document, edited, indent};
use crate::checkpoint::write::recipe::Quantization;

/// PyTorch's name for a type of 16 bits or more.
pub(crate) fn torch_name(dtype: Dtype) -> &'static str {
    match dtype {
        Dtype::F64 => "float64",
        Dtype::F32 => "float32",
        Dtype::F16 => "float16",
        _ => "bfloat16",
    }
}

/// The new text, or `None` if the file is to go. `dtype` is that of the new weights.
pub(crate) fn after(
    config: &Config,
    dtype: Option<Dtype>,
    quantization: Quantization<'_>,
) -> Result<Option<Vec<u8>>> {
    let mut edits = Vec::new();
    match quantization {
        _ if matches!(config.file, ConfigFile::Sidecar(_)) && quantization.removes_old() => {
            return Ok(None);
        }
        Quantization::Keep | Quantization::Mix(_) | Quantization::Swap => {}
        Quantization::Exempt(modules) => edits = modules.edits(config)?,
        _ if config.file != ConfigFile::Main && !quantization.removes_old() => {}
        Quantization::Remove | Quantization::Set { .. } => {
            edits.extend(config.cuts.iter().map(|cut| (cut.clone(), String::new())));
        }
    }
    if config.file != ConfigFile::Main {
        return Ok(Some(edited(&config.text, edits)));
    }
    let keeps = matches!(quantization, Quantization::Keep | Quantization::Exempt(_));
    if let Some(name) = dtype.map(torch_name) {
        edits.extend(dtypes(config, !keeps)?.into_iter().map(|span| (span, name.into())));
        let adds = keeps || matches!(quantization, Quantization::Set { adds_dtype: true, .. });
        if let Some((span, key)) = config.missing_dtype.as_ref().filter(|_| adds) {
            // It goes before a cut that starts at the same place.
            edits.insert(0, (span.clone(), format!("{key}\"{name}\"")));
        }
    }
    let text = edited(&config.text, edits);
    match quantization {
        Quantization::Set { new, .. } => with_quantizations(text, new).map(Some),
        _ => Ok(Some(text)),
    }
}

/// The values of `torch_dtype` and its newer name `dtype`, in nested configs too, and the type of
/// Qwen3.8's sharded embedding. Those in a quantisation describe its tensors, and are left out. So
/// are those that name codes, unless the model `loses_its_codes`.
fn dtypes(config: &Config, loses_its_codes: bool) -> Result<Vec<Range<usize>>> {
    let codes = if loses_its_codes { r"|(?:float|fp)[468](?:_\w+)?" } else { "" };
    let present = Regex::new(&format!(
        r#""(?:torch_|ple_embedding_)?dtype"\s*:\s*"(?:torch\.)?(b?float(?:16|32|64){codes})""#
    ))?;
    let spans = present.captures_iter(&config.text).filter_map(|found| Some(found.get(1)?.range()));
    let is_free = |span: &Range<usize>| {
        let next = config.quantizations.partition_point(|text| text.span.end <= span.start);
        config.quantizations.get(next).is_none_or(|text| span.start < text.span.start)
    };
    Ok(spans.filter(is_free).collect())
}

/// Adds it to the config, and to those of its towers.
fn with_quantizations(text: Vec<u8>, value: &Value) -> Result<Vec<u8>> {
    let (document, mut edits) = (Document::new(text)?, Vec::new());
    document.for_each_member(|key, member| {
        if SUB_CONFIGS.contains(&&*key) && member.starts_with('{') {
            let span = document.span(member);
            edits.push((
                span.clone(),
                String::from_utf8(with_quantization(&document.text[span], value)?)?,
            ));
        }
        Ok(())
    })?;
    with_quantization(&edited(&document.text, edits), value)
}

/// As the last member, on lines of its own if the others have theirs.
fn with_quantization(text: &[u8], value: &Value) -> Result<Vec<u8>> {
    let members =
        text.trim_ascii_end().strip_suffix(b"}").context("it is no object")?.trim_ascii_end();
    let (comma, indent) = (if members.ends_with(b"{") { "" } else { "," }, indent(text));
    let json = if indent.contains('\n') {
        format!("{value:#}").replace('\n', &indent)
    } else {
        value.to_string()
    };
    let member = format!("{comma}{indent}\"{}\": {json}", KEYS[0]);
    Ok(edited(text, vec![(members.len()..members.len(), &member)]))
}
