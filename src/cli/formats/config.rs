//! `config.json`: the type that a model is loaded in, and how it was quantised.

use std::ops::Range;

use anyhow::Result;
use regex::bytes::Regex;

use super::json::{Document, edited, for_each_member};
use crate::Dtype;
use crate::cli::names::torch_name;

/// How deep in sub-configs, such as `text_config`, a quantisation is looked for.
const NESTING: usize = 3;

#[derive(Default)]
pub(crate) struct Config {
    text: Vec<u8>,
    pub(crate) quant_method: Option<String>,
    /// The types named in these describe the quantised tensors, which stay.
    quantization_configs: Vec<Range<usize>>,
    /// For a transformers config that has no dtype: the text to replace, and what goes before one.
    missing_dtype: Option<(Range<usize>, String)>,
}

impl Config {
    /// One that cannot be parsed comes with the cause. A dtype that is legible in it is still set.
    pub(super) fn parse(document: Document) -> (Self, Result<()>) {
        let mut config = Self::default();
        let (mut model_type, mut null_dtype, mut has_dtype) = (None, None, false);
        let parsed = document.for_each_member(|key, value| {
            match (key.as_str(), value) {
                ("model_type", _) => model_type = Some(document.span(value)),
                ("dtype" | "torch_dtype", "null") => null_dtype = Some(document.span(value)),
                ("dtype" | "torch_dtype", _) => has_dtype = true,
                _ => {}
            }
            config.find_quantization(&document, &key, value, NESTING)
        });
        if let Some(model_type) = model_type.filter(|_| parsed.is_ok() && !has_dtype) {
            let after_brace = document.text.iter().skip_while(|&&byte| byte != b'{').skip(1);
            let indent: String = after_brace
                .map(|&byte| char::from(byte))
                .take_while(char::is_ascii_whitespace)
                .collect();
            // Every version of transformers reads this key; only the newer ones read `dtype`.
            let added = (model_type.end..model_type.end, format!(",{indent}\"torch_dtype\": "));
            config.missing_dtype = Some(null_dtype.map_or(added, |span| (span, String::new())));
        }
        (Self { text: document.text, ..config }, parsed)
    }

    fn find_quantization(
        &mut self,
        document: &Document,
        key: &str,
        value: &str,
        depth: usize,
    ) -> Result<()> {
        if !value.starts_with('{') || depth == 0 {
            return Ok(());
        }
        let is_quantization = matches!(key, "quantization_config" | "compression_config");
        if is_quantization {
            self.quantization_configs.push(document.span(value));
        }
        for_each_member(key, value.as_bytes(), |key, value| {
            if !is_quantization {
                return self.find_quantization(document, &key, value, depth - 1);
            }
            if key == "quant_method" {
                self.quant_method = serde_json::from_str(value).ok();
            }
            Ok(())
        })
    }

    /// Sets `torch_dtype` and its newer name `dtype`, in nested configs too.
    pub(super) fn with_dtype(&self, dtype: Option<Dtype>) -> Result<Vec<u8>> {
        let Some(name) = dtype.map(torch_name) else { return Ok(self.text.clone()) };
        let present =
            Regex::new(r#""(?:torch_)?dtype"\s*:\s*"(?:torch\.)?(b?float(?:16|32|64))""#)?;
        let spans =
            present.captures_iter(&self.text).filter_map(|found| Some(found.get(1)?.range()));
        let is_free = |span: &Range<usize>| {
            let next = self.quantization_configs.partition_point(|config| config.end <= span.start);
            self.quantization_configs.get(next).is_none_or(|config| span.start < config.start)
        };
        let mut edits: Vec<_> = spans.filter(is_free).map(|span| (span, name)).collect();
        let added =
            self.missing_dtype.as_ref().map(|(span, key)| (span, format!("{key}\"{name}\"")));
        edits.extend(added.as_ref().map(|(span, text)| ((*span).clone(), &**text)));
        Ok(edited(&self.text, edits))
    }
}
