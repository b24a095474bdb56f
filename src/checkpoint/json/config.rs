//! `config.json`: the type that a model is loaded in, and how it was quantised. Other files can
//! say the latter too.

use std::ops::Range;

use anyhow::{Result, anyhow, ensure};
use regex::Regex;
use serde_json::value::RawValue;

use super::{Document, for_each_member, indent, members_to_cut};
use crate::Dtype;
use crate::checkpoint::families::types::ModelTypes;
use crate::checkpoint::text::shorten;

/// How deep in sub-configs, such as `text_config`, a quantisation may lie.
const NESTING: usize = 16;
pub(crate) const KEYS: [&str; 2] = ["quantization_config", "compression_config"];

#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum ConfigFile {
    /// `config.json`.
    #[default]
    Main,
    /// A file that is all about the quantisation, with the method that it has unless it names one.
    Sidecar(&'static str),
    /// Mistral's `params.json`.
    Params,
}

impl ConfigFile {
    fn keys(self) -> &'static [&'static str] {
        if self == Self::Params { &[KEYS[0], "quantization"] } else { &KEYS }
    }
}

pub(crate) struct QuantizationText {
    /// The keys that lead to it, with dots between them.
    pub(crate) path: String,
    /// Strict JSON.
    pub(crate) json: String,
    pub(crate) span: Range<usize>,
}

#[derive(Default)]
pub(crate) struct Config {
    pub(crate) text: Vec<u8>,
    pub(crate) file: ConfigFile,
    /// Those of its sub-configs too.
    pub(crate) model_types: ModelTypes,
    /// The type that it is loaded in, if it names one that a model can have.
    pub(crate) dtype: Option<Dtype>,
    /// It has the configs of several networks, such as a `vision_config`.
    pub(crate) is_composite: bool,
    pub(crate) is_for_diffusers: bool,
    /// Why it cannot be parsed. A dtype that is legible in it is still set.
    pub(crate) fault: Option<String>,
    pub(crate) quant_method: Option<String>,
    pub(crate) quantizations: Vec<QuantizationText>,
    /// Where those stand, with their keys and commas.
    pub(crate) cuts: Vec<Range<usize>>,
    /// For a transformers config that has no dtype: the text to replace, and what goes before one.
    pub(crate) missing_dtype: Option<(Range<usize>, String)>,
}

fn model_dtype(json: &str) -> Option<Dtype> {
    json.trim_matches('"').parse().ok().filter(|dtype: &Dtype| matches!(dtype.size(), 2 | 4))
}

impl Config {
    pub(crate) fn parse(document: Document, file: ConfigFile) -> Self {
        let quant_method =
            if let ConfigFile::Sidecar(method) = file { Some(method.into()) } else { None };
        let mut config = Self { file, quant_method, ..Self::default() };
        let fault = config.read(&document).err().map(|cause| format!("{cause:#}"));
        Self { text: document.text, fault, ..config }
    }

    fn read(&mut self, document: &Document) -> Result<()> {
        let (mut model_type, mut null_dtype, mut has_dtype) = (None, None, false);
        let mut text_config = None;
        document.for_each_member(|key, value| {
            match (key.as_str(), value) {
                ("model_type", _) => model_type = Some(value),
                ("dtype" | "torch_dtype", "null") => null_dtype = Some(document.span(value)),
                ("dtype" | "torch_dtype", _) => {
                    has_dtype = true;
                    // The newer key counts.
                    self.dtype = self.dtype.filter(|_| key != "dtype").or(model_dtype(value));
                }

                ("_diffusers_version" | "_class_name", _) => self.is_for_diffusers = true,
                (key, _) => {
                    text_config = text_config.or((key == "text_config").then_some(value));
                    self.is_composite |=
                        key.ends_with("_config") && !KEYS.contains(&key) && value.starts_with('{');
                }
            }
            Ok(())
        })?;
        // One that is no object has no keys.
        _ = for_each_member("it", text_config.unwrap_or_default().as_bytes(), |key, value| {
            self.dtype = self
                .dtype
                .or(model_dtype(value).filter(|_| matches!(&*key, "dtype" | "torch_dtype")));
            Ok(())
        });
        let whole = document.strict()?;
        if let ConfigFile::Sidecar(_) = self.file {
            self.add_quantization(document, String::new(), whole);
            return Ok(());
        }
        self.find_quantizations(document, "", whole.trim_ascii(), NESTING)?;
        let types = Regex::new(r#""model_type"(?-u:\s)*:(?-u:\s)*"([^"]*)""#)?;
        self.model_types.0.extend(types.captures_iter(whole).map(|found| found[1].to_owned()));
        if let Some(model_type) = model_type {
            // Every version of transformers reads this key; only the newer ones read `dtype`.
            let key = format!(",{}\"torch_dtype\": ", indent(&document.text));
            let end = document.span(model_type).end;
            let missing = null_dtype.map_or((end..end, key), |span| (span, String::new()));
            self.missing_dtype = Some(missing).filter(|_| !has_dtype);
        }
        Ok(())
    }

    /// `path` leads to `value`, and ends in a dot unless it is empty.
    fn find_quantizations(
        &mut self,
        document: &Document,
        path: &str,
        value: &str,
        depth: usize,
    ) -> Result<()> {
        // Each quantisation keeps its path, so a long key must not stand in all of them.
        let (keys, path) = (self.file.keys(), shorten(path));
        if !value.starts_with(['{', '[']) || !keys.iter().any(|key| value.contains(key)) {
            return Ok(());
        }
        ensure!(depth > 0, "its quantisation lies more than {NESTING} levels deep");
        if value.starts_with('[') {
            let items: Vec<&RawValue> = serde_json::from_str(value)?;
            return items.iter().enumerate().try_for_each(|(index, item)| {
                self.find_quantizations(document, &format!("{path}{index}."), item.get(), depth - 1)
            });
        }
        let start = document.span(value).start;
        let cuts = members_to_cut(value, |key| keys.contains(&key))?;
        self.cuts.extend(cuts.into_iter().map(|cut| start + cut.start..start + cut.end));
        for_each_member("it", value.as_bytes(), |key, value| {
            if !keys.contains(&&*key) {
                return self.find_quantizations(
                    document,
                    &format!("{path}{key}."),
                    value,
                    depth - 1,
                );
            }
            // `null` and `{}` have no quotes.
            if value.contains('"') {
                self.add_quantization(document, format!("{path}{key}"), value);
            }
            Ok(())
        })
    }

    fn add_quantization(&mut self, document: &Document, path: String, json: &str) {
        // What cannot be read here is refused by those who need its content.
        _ = for_each_member(&path, json.as_bytes(), |key, value| {
            if key == "quant_method"
                && matches!(self.file, ConfigFile::Main | ConfigFile::Sidecar("gptq" | "awq"))
            {
                self.quant_method = serde_json::from_str(value).ok().or(self.quant_method.take());
            }
            Ok(())
        });
        let span = document.span(json);
        self.quantizations.push(QuantizationText { path, json: json.into(), span });
    }

    /// It has a quantisation, or else it cannot be read and seems to have one.
    pub(crate) fn mentions_quantization(&self) -> bool {
        !self.quantizations.is_empty()
            || self.fault.is_some()
                && String::from_utf8_lossy(&self.text).contains("\"quantization")
    }

    /// Whether it tells transformers the name of the weights' file or of their index.
    pub(crate) fn names_the_weights(&self) -> bool {
        String::from_utf8_lossy(&self.text).contains("\"transformers_weights\"")
    }

    pub(crate) fn quantizations(&self) -> Result<&[QuantizationText]> {
        match &self.fault {
            Some(fault) => Err(anyhow!("it cannot be read: {fault}")),
            None => Ok(&self.quantizations),
        }
    }
}
