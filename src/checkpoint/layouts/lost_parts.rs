//! Weights that have lost a part, as an index shows. Read without it, they would be wrong in silence.

use std::collections::HashMap;

use anyhow::{Result, anyhow};

use super::layout::StorageSet;
use super::roles::{Refusal, Refuse, Roles};
use super::survey::{Survey, scales_no_weight};
use super::table::PART_NAMES;
use crate::checkpoint::families::tensors::{
    home_of, is_bias, is_cache_part, is_scale_name, is_unrelated_scale, owner_in_bitsandbytes,
    split,
};
use crate::checkpoint::model::Model;
use crate::checkpoint::text::shorten;

/// The most absent tensors of one module that are looked at.
const TENSORS_IN_A_MODULE: usize = 16;

/// Whether the tensor can be a part of a weight at all.
pub(super) fn may_be_part(name: &str) -> bool {
    let leaf = split(name).1;
    leaf != "weight" && !is_bias(leaf) && !is_unrelated_scale(leaf) && !is_cache_part(name)
}

/// Refuses the codes of each such weight.
pub(super) fn refuse(
    model: &Model,
    survey: &Survey,
    when: Refuse,
    found: &mut Roles,
) -> Result<()> {
    let mut absent = HashMap::<_, Vec<&str>>::new();
    for (file, name) in model
        .absent
        .iter()
        .filter(|(_, name)| may_be_part(name) && !scales_no_weight(split(name).1))
    {
        let names = absent.entry((model.files[*file].network(), home_of(name))).or_default();
        names.extend(Some(&**name).filter(|_| names.len() < TENSORS_IN_A_MODULE));
    }
    for (index, tensor) in model.tensors.iter().enumerate().filter(|_| !absent.is_empty()) {
        let (name, leaf) = (tensor.name(), split(tensor.name()).1);
        let are_codes = survey.tensors[index] && !StorageSet::Wide.holds(&tensor.storage);
        let is_its_part = |lost: &&&str| {
            owner_in_bitsandbytes(lost) == Some(name)
                || are_codes
                    && (PART_NAMES.codes.contains(leaf)
                        || is_scale_name(lost) && !is_scale_name(leaf))
        };
        let names = absent.get(&(model.network_of(tensor), home_of(name)));
        if let Some(lost) = names.into_iter().flatten().find(is_its_part) {
            let cause = anyhow!(
                "the index names its part \"{}\", but no shard holds that; fetch the model again",
                shorten(lost)
            );
            found.roles[index] = found.refuse(model, when, Refusal::new(index, None, cause)?)?;
        }
    }
    Ok(())
}
