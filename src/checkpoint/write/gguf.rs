//! The files of a GGUF after a recipe.

use std::num::NonZeroU64;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::plan::FilePlan;
use super::recipe::{Action, Quantization, Step};
use super::reshard::cut;
use crate::checkpoint::container::gguf::codec::{Encoder, I32, U16, U32};
use crate::checkpoint::container::gguf::{
    FILE_TYPE, GgmlType, GgufHeader, IMATRIX_KEYS, MAGIC, Metadata, SPLIT, split_name,
};
use crate::checkpoint::families::mixes::PLAIN_NUMBERS;
use crate::checkpoint::model::Model;
use crate::checkpoint::model::paths::without_shard_number;
use crate::{Endian, Format};

/// One file, unless `limit` cuts it into a set that is named after `output`. The byte order stays, unless all is swapped.
pub(crate) fn plan<'a>(
    model: &Model,
    recipe: &[Step<'a>],
    quantization: Quantization<'_>,
    (output, limit): (&Path, Option<NonZeroU64>),
) -> Result<Vec<FilePlan<'a>>> {
    let old = model.gguf().context("only a GGUF becomes a GGUF")?;
    let mut metadata = metadata_after(old, recipe, quantization);
    let endian = match (quantization, old.endian) {
        (Quantization::Swap, Endian::Big) => Endian::Little,
        (Quantization::Swap, Endian::Little) => Endian::Big,
        (_, own) => own,
    };
    let steps = recipe.iter().map(|&Step { tensor, action }| match action {
        Action::Convert { from, to } => {
            Step { tensor, action: Action::Convert { from, to: Format::new(to.dtype(), endian) } }
        }
        Action::Copy | Action::Swap { .. } => Step { tensor: tensor.as_stored(), action },
        _ => Step { tensor, action },
    });
    let parts = cut(&Vec::from_iter(steps), limit.map_or(u64::MAX, NonZeroU64::get));
    let (count, name) = (parts.len() as u64, without_shard_number(output).0);
    ensure!(count <= u16::MAX.into(), "there would be {count} files, over GGUF's limit of 65535");
    let stem = Path::new(&name).file_stem().unwrap_or_default().to_string_lossy();
    let plans = parts.into_iter().zip(0..).map(|(steps, index)| {
        // Only the first file describes the model.
        let (mut metadata, mut relative) = (std::mem::take(&mut metadata), Default::default());
        if count > 1 {
            let values = [(U16, index), (U16, count), (I32, recipe.len() as u64)];
            SPLIT
                .iter()
                .zip(values)
                .for_each(|(key, (kind, value))| metadata.set_number(key, kind, value));
            relative = split_name(&stem, index, count).into();
        }
        let (header, alignment) =
            (header(old.version, endian, &metadata, &steps)?, metadata.alignment()?);
        let whole = model.lone_file(header.into(), steps);
        Ok(FilePlan {
            relative,
            alignment,
            input_len: whole.input_len.filter(|_| index == 0).or(Some(0)),
            ..whole
        })
    });
    plans.collect()
}

fn metadata_after(
    old: &GgufHeader,
    recipe: &[Step<'_>],
    quantization: Quantization<'_>,
) -> Metadata {
    let mut metadata =
        if let Quantization::Mix(new) = quantization { new } else { &old.metadata }.clone();
    metadata.remove_all("split.");
    let is_quantized = recipe.iter().any(|step| {
        matches!(step.action, Action::Mix(_)) || step.target().is_none() && step.tensor.has_blocks()
    });
    let to = recipe.iter().find_map(Step::target).filter(|_| !is_quantized).map(Format::dtype);
    if let Some(&(_, number)) = PLAIN_NUMBERS.iter().find(|&&(dtype, _)| Some(dtype) == to) {
        metadata.set_number(FILE_TYPE, U32, number.into());
        metadata.remove_all(IMATRIX_KEYS);
    }
    metadata
}

fn header(
    version: u32,
    endian: Endian,
    metadata: &Metadata,
    steps: &[Step<'_>],
) -> Result<Vec<u8>> {
    let (mut header, mut offset, alignment) = (Encoder::new(endian), 0, metadata.alignment()?);
    header.bytes.extend(MAGIC);
    header.number(version.into(), 4);
    header.number(steps.len() as u64, 8);
    metadata.write(&mut header)?;
    for step in steps {
        let (shape, storage) = (step.tensor.as_stored().extents(), step.storage());
        let kind = GgmlType::of(&storage)
            .with_context(|| format!("GGUF has no type for {}", storage.name()))?;
        header.string(step.tensor.name().as_bytes());
        header.number(shape.len() as u64, 4);
        shape.iter().rev().for_each(|&extent| header.number(extent, 8));
        header.number(kind.number().into(), 4);
        header.number(offset, 8);
        offset += step.output_len().next_multiple_of(alignment);
    }
    header.bytes.resize(header.bytes.len().next_multiple_of(alignment as usize), 0);
    Ok(header.bytes)
}
