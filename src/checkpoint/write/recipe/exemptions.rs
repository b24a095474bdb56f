//! Tells the configs of a model that stays quantised which of its modules have become plain. A loader
//! would otherwise make up scales for them.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use anyhow::Result;
use serde_json::{Map, Value, json};

use crate::checkpoint::families::files::{EXEMPTIONS, Exemption, OTHER_LISTS, USUAL_EXEMPTION};
use crate::checkpoint::json::config::{Config, ConfigFile};
use crate::checkpoint::json::{for_each_member, indent, span_in};
use crate::checkpoint::layouts::listed_names;

#[derive(Default, PartialEq)]
pub(crate) struct Exempted<'a> {
    pub(super) modules: BTreeSet<&'a str>,
    pub(super) has_quantized_head: bool,
}

fn members(object: &str) -> Result<BTreeMap<String, &str>> {
    let mut members = BTreeMap::new();
    for_each_member("its quantisation", object.as_bytes(), |key, value| {
        members.insert(key, value);
        Ok(())
    })?;
    Ok(members)
}

impl Exempted<'_> {
    /// What to replace in the text of a config.
    pub(crate) fn edits(&self, config: &Config) -> Result<Vec<(Range<usize>, String)>> {
        let mut edits = Vec::new();
        for text in config.quantizations.iter().filter(|_| !self.modules.is_empty()) {
            // ModelOpt's own file has its settings one level down.
            let object = members(&text.json)?.get("quantization").copied().unwrap_or(&text.json);
            let (members, pad) = (members(object)?, indent(object.as_bytes()));
            let usual = if let ConfigFile::Sidecar(method) = config.file { method } else { "" };
            let method = members.get("quant_method").map_or(usual, |name| name.trim_matches('"'));
            let row = EXEMPTIONS
                .iter()
                .find(|(sign, _)| sign.eq_ignore_ascii_case(method) || members.contains_key(*sign));
            let others = OTHER_LISTS
                .into_iter()
                .filter(|key| members.get(*key).is_some_and(|list| list.starts_with('[')));
            let own = row.map_or(&[USUAL_EXEMPTION][..], |(_, keys)| keys).iter().copied();
            for (key, exemption) in
                BTreeMap::from_iter(others.map(|key| (key, Exemption::Names)).chain(own))
            {
                let old = members.get(key).copied();
                let new = self.added_to(
                    old.map(serde_json::from_str).transpose()?.unwrap_or_default(),
                    exemption,
                );
                let new = if pad.contains('\n') {
                    format!("{new:#}").replace('\n', &pad)
                } else {
                    new.to_string()
                };
                let start = span_in(&text.json, object).start
                    + object.find('{').map_or(0, |brace| brace + 1);
                let (span, new) = match old {
                    Some(old) => (span_in(&text.json, old), new),
                    None => (start..start, format!("{pad}\"{key}\": {new},")),
                };
                edits.push((text.span.start + span.start..text.span.start + span.end, new));
            }
        }
        Ok(edits)
    }

    fn added_to(&self, old: Value, exemption: Exemption) -> Value {
        let entry = |module: &&str| match exemption {
            Exemption::NegativePatterns => (format!("-:{}$", regex::escape(module)), json!({})),
            _ => ((*module).to_owned(), json!({"bits": 16, "data_type": "fp"})),
        };
        let names = self.modules.iter().map(|&module| Value::from(module));
        match (exemption, old) {
            (Exemption::Names | Exemption::NamesWithHead, Value::Array(old)) => {
                old.into_iter().chain(names).collect()
            }
            (Exemption::NamesWithHead, _) if !self.has_quantized_head => {
                names.chain(["lm_head".into()]).collect()
            }
            (Exemption::Names | Exemption::NamesWithHead, _) => names.collect(),
            // The first pattern that matches counts.
            (_, old) => {
                let mut new = Map::from_iter(self.modules.iter().map(entry));
                for (key, value) in old.as_object().into_iter().flatten() {
                    new.entry(key).or_insert_with(|| value.clone());
                }
                new.into()
            }
        }
    }

    /// ComfyUI's list of quantised layers, which is JSON within a string.
    pub(crate) fn without_them(&self, metadata: &str) -> Result<String> {
        let mut parsed: Value = serde_json::from_str(&serde_json::from_str::<String>(metadata)?)?;
        let plain = BTreeSet::from_iter(self.modules.iter().flat_map(|module| {
            listed_names(module).find(|name| parsed["layers"].get(name).is_some())
        }));
        if let Some(layers) = parsed.get_mut("layers").and_then(Value::as_object_mut) {
            layers.retain(|name, _| !plain.contains(&**name));
        }
        Ok(Value::from(parsed.to_string()).to_string())
    }
}
