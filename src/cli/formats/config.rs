//! `config.json`: the type that a model is loaded in, and how it was quantised. ModelOpt can put the
//! latter in a sidecar, `hf_quant_config.json`.

use std::ops::Range;

use anyhow::{Context, Result, anyhow};
use regex::bytes::Regex;
use serde_json::Value;

use super::Quantization;
use super::json::{Document, edited, for_each_member, indent, members_to_cut};
use crate::Dtype;
use crate::cli::names::torch_name;

/// How deep in sub-configs, such as `text_config`, a quantisation is looked for.
const NESTING: usize = 3;
const KEYS: [&str; 2] = ["quantization_config", "compression_config"];

#[derive(Default)]
pub(crate) struct Config {
    text: Vec<u8>,
    pub(crate) is_sidecar: bool,
    /// It has the configs of several networks, such as a `vision_config`.
    pub(crate) is_composite: bool,
    /// Why it cannot be parsed. A dtype that is legible in it is still set.
    pub(super) fault: Option<String>,
    pub(crate) quant_method: Option<String>,
    /// Where each quantisation stands, and its text as strict JSON.
    quantizations: Vec<(Range<usize>, String)>,
    /// The same, with their keys and commas.
    cuts: Vec<Range<usize>>,
    /// For a transformers config that has no dtype: the text to replace, and what goes before one.
    missing_dtype: Option<(Range<usize>, String)>,
}

impl Config {
    pub(super) fn parse(document: Document) -> Self {
        let mut config = Self::default();
        let (mut model_type, mut null_dtype, mut has_dtype) = (None, None, false);
        let parsed = document.for_each_member(|key, value| {
            match (key.as_str(), value) {
                ("model_type", _) => model_type = Some(document.span(value)),
                ("dtype" | "torch_dtype", "null") => null_dtype = Some(document.span(value)),
                ("dtype" | "torch_dtype", _) => has_dtype = true,
                (key, _) => {
                    config.is_composite |=
                        key.ends_with("_config") && !KEYS.contains(&key) && value.starts_with('{');
                }
            }
            Ok(())
        });
        let parsed =
            parsed.and_then(|()| config.find_quantizations(&document, document.strict()?, NESTING));
        if let Some(model_type) = model_type.filter(|_| parsed.is_ok() && !has_dtype) {
            // Every version of transformers reads this key; only the newer ones read `dtype`.
            let key = format!(",{}\"torch_dtype\": ", indent(&document.text));
            let added = (model_type.end..model_type.end, key);
            config.missing_dtype = Some(null_dtype.map_or(added, |span| (span, String::new())));
        }
        Self {
            text: document.text,
            fault: parsed.err().map(|cause| format!("{cause:#}")),
            ..config
        }
    }

    pub(super) fn parse_sidecar(document: Document) -> Self {
        let mut nested = None;
        let parsed = document.for_each_member(|key, value| {
            nested = nested.or(Some(value).filter(|_| key == "quantization"));
            Ok(())
        });
        let json = parsed.and_then(|()| nested.map_or_else(|| document.strict(), Ok));
        Self {
            is_sidecar: true,
            fault: json.as_ref().err().map(|cause| format!("{cause:#}")),
            quant_method: Some("modelopt".into()),
            quantizations: Vec::from_iter(json.map(|json| (document.span(json), json.into()))),
            text: document.text,
            ..Self::default()
        }
    }

    fn find_quantizations(
        &mut self,
        document: &Document,
        object: &str,
        depth: usize,
    ) -> Result<()> {
        let start = document.span(object).start;
        let cuts = members_to_cut(object, |key| KEYS.contains(&key))?;
        self.cuts.extend(cuts.into_iter().map(|cut| start + cut.start..start + cut.end));
        for_each_member("it", object.as_bytes(), |key, value| {
            // `null` and `{}` have no quotes.
            if KEYS.contains(&&*key) && value.contains('"') {
                self.quantizations.push((document.span(value), value.into()));
                _ = for_each_member(&key, value.as_bytes(), |key, value| {
                    if key == "quant_method" {
                        self.quant_method = serde_json::from_str(value).ok();
                    }
                    Ok(())
                });
            } else if value.starts_with('{') && depth > 1 {
                self.find_quantizations(document, value, depth - 1)?;
            }
            Ok(())
        })
    }

    /// The text of each that it has.
    pub(crate) fn quantizations(&self) -> Result<impl Iterator<Item = &str>> {
        match &self.fault {
            Some(fault) => Err(anyhow!("it cannot be read: {fault}")),
            None => Ok(self.quantizations.iter().map(|(_, json)| &**json)),
        }
    }

    /// The new text, or `None` if the file is to go. `dtype` is that of the new weights.
    pub(super) fn after(
        &self,
        dtype: Option<Dtype>,
        quantization: Quantization<'_>,
    ) -> Result<Option<Vec<u8>>> {
        let keeps = quantization == Quantization::Keep;
        if self.is_sidecar {
            return Ok(keeps.then(|| self.text.clone()));
        }
        let (mut edits, added);
        edits = Vec::from_iter(self.cuts.iter().filter(|_| !keeps).map(|cut| (cut.clone(), "")));
        if let Some(name) = dtype.map(torch_name) {
            edits.extend(self.dtypes()?.into_iter().map(|span| (span, name)));
            if let Some((span, key)) = self.missing_dtype.as_ref().filter(|_| keeps) {
                added = format!("{key}\"{name}\"");
                edits.push((span.clone(), &added));
            }
        }
        let text = edited(&self.text, edits);
        match quantization {
            Quantization::Set(value) => with_quantization(&text, value).map(Some),
            Quantization::Keep | Quantization::Remove => Ok(Some(text)),
        }
    }

    /// The values of `torch_dtype` and its newer name `dtype`, in nested configs too. Those in a
    /// quantisation describe its tensors, and are left out.
    fn dtypes(&self) -> Result<Vec<Range<usize>>> {
        let present =
            Regex::new(r#""(?:torch_)?dtype"\s*:\s*"(?:torch\.)?(b?float(?:16|32|64))""#)?;
        let spans =
            present.captures_iter(&self.text).filter_map(|found| Some(found.get(1)?.range()));
        let is_free = |span: &Range<usize>| {
            let next = self.quantizations.partition_point(|(config, _)| config.end <= span.start);
            self.quantizations.get(next).is_none_or(|(config, _)| span.start < config.start)
        };
        Ok(spans.filter(is_free).collect())
    }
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
