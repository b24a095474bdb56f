//! A model with all that its headers show. Every front end starts here, so all apply the same rules.

use std::collections::HashMap;
use std::path::Path;

use anyhow::Result;

use super::block::Block;
use super::findings::{Allowed, Finding, Kind, is_accident};
use super::layouts::{Reading, Refuse, Roles, Survey, find_roles};
use super::model::Model;
use super::tensor::Tensor;
use crate::Dtype;

/// What a job does with the quantised weights.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Need {
    /// It copies their bytes.
    Bytes,
    /// It needs the values of all.
    AllValues,
    /// It needs the values of those that it is asked for.
    SomeValues,
    /// It looks at their values if it can, and else at their bytes.
    AnyValues,
}

pub(crate) struct Opened {
    pub(crate) model: Model,
    pub(crate) survey: Survey,
    pub(crate) found: Roles,
    /// None of them is fatal.
    pub(crate) findings: Vec<Finding>,
    /// Why the values cannot be had, under `Need::AnyValues`.
    pub(crate) refusal: Option<anyhow::Error>,
}

impl Opened {
    /// `block` is the one that the user names.
    pub(crate) fn new(
        mut model: Model,
        need: Need,
        block: Option<Block>,
        allowed: Allowed,
    ) -> Result<Self> {
        let mut findings = std::mem::take(&mut model.findings);
        allowed.check(&findings)?;
        let survey = Survey::find(&model);
        let is_partial = need == Need::AnyValues
            && findings.iter().any(|finding| finding.kind == Kind::MissingShard);
        let when =
            if need == Need::SomeValues || is_partial { Refuse::WhenRead } else { Refuse::AtOnce };
        let found = match need {
            Need::Bytes => Ok(Roles::all_plain(&model)),
            _ => find_roles(&model, &survey, Reading { block, allowed, when }),
        };
        let (mut found, refusal) = match found {
            Err(error) if need != Need::AnyValues || is_accident(&error) => return Err(error),
            Err(error) => (Roles::all_plain(&model), Some(error)),
            Ok(found) => {
                let first =
                    found.refusals.first().filter(|_| is_partial).map(|it| it.error(&model));
                (found, first)
            }
        };
        findings.extend(found.ignored_block(block).filter(|_| refusal.is_none()));
        findings.append(&mut found.doubts);
        Ok(Self { model, survey, found, findings, refusal })
    }
}

/// The type that each network's quantised weights get unless the user names one.
pub(crate) struct PlainTypes(HashMap<Box<Path>, Dtype>);

impl PlainTypes {
    /// That is the config's, or else that of 16-bit scales, whose products it holds best.
    pub(crate) fn new(model: &Model, found: &Roles) -> Self {
        let scales = found.weights.iter().rev().map(|weight| &model.tensors[weight.scale]);
        let scales = scales.filter_map(|scale| {
            Some((
                model.network_of(scale),
                scale.storage.dtype().filter(|dtype| dtype.size() == 2)?,
            ))
        });
        let configs =
            model.configs().filter_map(|(file, config)| Some((file.network(), config.dtype?)));
        let types = HashMap::<_, _>::from_iter(scales.chain(configs));
        Self(types.into_iter().map(|(network, dtype)| (network.into(), dtype)).collect())
    }

    pub(crate) fn of(&self, model: &Model, tensor: &Tensor) -> Dtype {
        let usual = if tensor.has_blocks() { Dtype::F16 } else { Dtype::Bf16 };
        self.0.get(model.network_of(tensor)).copied().unwrap_or(usual)
    }
}
