//! Each weight of a GGUF gets the type that a mix has for it.

use std::collections::HashMap;

use super::importance::{Importance, Importances};
use super::{Action, Step};
use crate::checkpoint::container::gguf::codec::U32;
use crate::checkpoint::container::gguf::{FILE_TYPE, GgmlType, GgufHeader, IMATRIX_KEYS, Metadata};
use crate::checkpoint::families::gguf::{Duty, WeightName};
use crate::checkpoint::families::mixes::{FALLBACKS, Mix, When};
use crate::checkpoint::model::Model;
use crate::checkpoint::tensor::{ByteRange, Storage, Tensor};
use crate::ggml::BlockType;
use crate::{Dtype, Endian, Format};

/// A weight that is written in ggml's blocks.
pub(crate) struct MixedWeight<'a> {
    pub(crate) from: Format,
    pub(crate) block_type: BlockType,
    pub(crate) importance: Importance<'a>,
    /// The widths of a block's fields, if the file is big-endian.
    pub(crate) swap: Option<Box<[usize]>>,
    /// It has the shape that the file gives it.
    pub(crate) result: Tensor,
}

/// What becomes of a tensor.
pub(crate) enum Fate<'a> {
    Blocks(Box<MixedWeight<'a>>),
    Floats([Format; 2]),
    Left(Spared),
}

/// Why a tensor is copied.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Spared {
    Kept,
    NoKnownWeight,
    SmallEnough,
    UnreadType,
}

/// What the user says of one weight.
pub(crate) enum Wish {
    Keep,
    Type(GgmlType),
}

/// Gives each of the model's tensors its fate.
pub(crate) fn choose<'a>(
    (model, header): (&'a Model, &GgufHeader),
    mix: &Mix,
    importances: &Importances<'a>,
    mut wish: impl FnMut(&str) -> Option<Wish>,
) -> Vec<Fate<'a>> {
    let types = types_in(mix, model, &header.metadata, importances.imatrix.is_some());
    let fates = model.tensors.iter().zip(types).map(|(tensor, usual)| {
        let Some((name, usual)) = usual else { return Fate::Left(Spared::NoKnownWeight) };
        let wanted = match wish(tensor.name()) {
            Some(Wish::Keep) => return Fate::Left(Spared::Kept),
            Some(Wish::Type(kind)) => kind,
            None => GgmlType::Blocks(usual),
        };
        let (stored, kind) = (tensor.as_stored(), fitting(wanted, tensor));
        let len =
            kind.map_or(tensor.count().map(|count| 2 * count), |kind| kind.len_of(tensor.count()?));
        let storage = kind.map_or(Storage::Float(Format::new(Dtype::F16, header.endian)), |kind| {
            kind.storage(header.endian)
        });
        match (&tensor.storage, kind, storage) {
            _ if tensor.has_blocks() && stored.bytes.len <= len => Fate::Left(Spared::SmallEnough),
            (&Storage::Float(from), Some(kind @ GgmlType::Blocks(block_type)), storage) => {
                Fate::Blocks(Box::new(MixedWeight {
                    from,
                    block_type,
                    importance: importances.of(tensor, name),
                    swap: kind.fields().filter(|_| header.endian == Endian::Big),
                    result: Tensor::new(
                        tensor.name(),
                        stored.extents(),
                        storage,
                        ByteRange { len, ..stored.bytes },
                    ),
                }))
            }
            (&Storage::Float(from), _, Storage::Float(to)) => Fate::Floats([from, to]),
            _ => Fate::Left(Spared::UnreadType),
        }
    });
    fates.collect()
}

/// The type or its fallback, if the tensor's rows are whole blocks of either.
fn fitting(wanted: GgmlType, tensor: &Tensor) -> Option<GgmlType> {
    let fallback = FALLBACKS.into_iter().find(|&(long, _)| GgmlType::Blocks(long) == wanted);
    let mut types = [wanted].into_iter().chain(fallback.map(|(_, short)| GgmlType::Blocks(short)));
    types.find(|kind| {
        tensor.as_stored().extents().last().is_some_and(|row| row.is_multiple_of(kind.block()[0]))
    })
}

/// For each tensor that is a known weight, its name and the type that the mix has for it.
fn types_in<'a>(
    mix: &Mix,
    model: &'a Model,
    metadata: &Metadata,
    has_imatrix: bool,
) -> Vec<Option<(WeightName<'a>, BlockType)>> {
    let names = model
        .tensors
        .iter()
        .enumerate()
        .filter_map(|(index, tensor)| Some((index, WeightName::of(tensor)?)));
    let mut names = Vec::from_iter(names);
    // The order in which llama.cpp counts them.
    names.sort_by_key(|&(index, name)| {
        (name.layer.filter(|_| name.start.starts_with("blk.")), model.tensors[index].name())
    });
    let count = |duty| names.iter().filter(|(_, name)| name.duty == duty).count() as u64;
    let (is_tied, values) = (count(Duty::Output) == 0, count(Duty::Value));
    let [layers, experts, heads] = ["block_count", "expert_count", "attention.head_count"]
        .map(|key| metadata.size(key).unwrap_or(0));
    let sharing =
        heads.checked_div(metadata.size("attention.head_count_kv").unwrap_or(heads)).unwrap_or(0);
    let (mut types, mut seen) = (vec![None; model.tensors.len()], HashMap::<Duty, u64>::new());
    for (index, mut name) in names {
        if is_tied && name.duty == Duty::Embedding {
            name.duty = Duty::Output;
        }
        let before = *seen.entry(name.duty).and_modify(|count| *count += 1).or_default();
        let (at, all) = match name.duty {
            Duty::Value => (before, values),
            _ => (name.layer.filter(|_| experts > 1).unwrap_or(before), layers),
        };
        let holds = |when| match when {
            When::First(count) => at < count,
            When::FirstShare(shares) => at < all / shares,
            When::Sensitive => {
                at < all / 8 || at >= all.saturating_mul(7) / 8 || (at - all / 8) % 3 == 2
            }
            When::Grouped => sharing >= 4,
            When::Large => layers == 80 && sharing > 1,
            When::EightExperts => experts == 8,
            When::Imatrix(wanted) => has_imatrix == wanted,
        };
        types[index] = Some((name, mix.type_of(name.duty, holds)));
    }
    types
}

pub(crate) fn recipe<'a>(model: &'a Model, fates: &'a [Fate<'a>]) -> Vec<Step<'a>> {
    let steps = model.tensors.iter().zip(fates).map(|(tensor, fate)| {
        let action = match *fate {
            Fate::Blocks(ref weight) => Action::Mix(weight),
            Fate::Floats([from, to]) => Action::Convert { from, to },
            Fate::Left(_) => Action::Copy,
        };
        Step { tensor, action }
    });
    steps.collect()
}

/// The imatrix is named without its folder, which may be private.
pub(crate) fn metadata(old: &Metadata, mix: &Mix, importances: &Importances<'_>) -> Metadata {
    let mut new = old.clone();
    new.set_number("general.quantization_version", U32, 2);
    new.set_number(FILE_TYPE, U32, mix.number.into());
    new.remove_all(IMATRIX_KEYS);
    if let Some(imatrix) = importances.imatrix {
        new.set_text(&format!("{IMATRIX_KEYS}file"), &imatrix.files[0].own_name());
        new.set_number(
            &format!("{IMATRIX_KEYS}entries_count"),
            U32,
            importances.measured.len() as u64,
        );
        if let Some(chunks) =
            imatrix.gguf().and_then(|header| header.metadata.number("imatrix.chunk_count"))
        {
            new.set_number(&format!("{IMATRIX_KEYS}chunks_count"), U32, chunks);
        }
    }
    new
}
