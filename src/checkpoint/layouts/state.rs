//! Flattened weights whose codes index a table, and whose shape and block stand in a tensor of JSON.

use std::num::NonZeroU64;

use anyhow::{Context, Result, anyhow, ensure};
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::claims::Claims;
use super::layout::{Purpose, StorageSet};
use super::parts::{Decoding, Parts, check_shape, shown};
use super::small_tensors::read_json;
use super::weight::Nesting;
use crate::Code;
use crate::checkpoint::block::{Block, Fit};
use crate::checkpoint::reader::Reader;
use crate::checkpoint::tensor::{Tensor, count_elements};
use crate::checkpoint::text::shorten;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct State {
    quant_type: Option<String>,
    shape: Vec<u64>,
    blocksize: NonZeroU64,
    nested_blocksize: Option<NonZeroU64>,
    nested_offset: Option<f32>,
    #[serde(rename = "dtype")]
    _dtype: Option<IgnoredAny>,
    #[serde(rename = "nested_dtype")]
    _nested_dtype: Option<IgnoredAny>,
}

fn check_floats(tensor: &Tensor, count: u64) -> Result<()> {
    ensure!(StorageSet::Wide.holds(&tensor.storage), "{} holds no floats", tensor.quoted());
    check_shape(tensor, &[count])
}

/// `table` is the name that the layout has for the table.
pub(super) fn decode(
    parts: &Parts<'_>,
    table: &str,
    claims: &Claims,
    reader: &mut Reader<'_>,
) -> Result<Decoding> {
    let tensor = parts.require(Purpose::State, "state")?;
    let state: State = serde_json::from_slice(&read_json(tensor, reader)?).map_err(|error| {
        anyhow!("{} cannot be read: {}", tensor.quoted(), shorten(&error.to_string()))
    })?;
    let (name, shape, width) = (tensor.quoted(), state.shape, state.blocksize.get());
    ensure!(state.quant_type.is_none_or(|named| named == table), "{name} names another table");
    ensure!(width.is_multiple_of(2), "{name} has an odd block size");

    let codes = parts.codes();
    let fills_codes = |count: &u64| {
        count.div_ceil(2).checked_next_multiple_of(codes.storage.width() as u64) == codes.bytes.len
    };
    let count = count_elements(&shape).filter(fills_codes).with_context(|| {
        format!(
            "{name} gives the shape {}, which does not fit the size of the codes",
            shown(&shape)
        )
    })?;

    let (scale, blocks) = (parts.scale(), count.div_ceil(width));
    let nesting = match (state.nested_blocksize, state.nested_offset) {
        (Some(block), Some(offset)) => {
            ensure!(StorageSet::U8.holds(&scale.storage), "{} is not nested", scale.quoted());
            check_shape(scale, &[blocks])?;
            check_floats(parts.require(Purpose::NestedTable, "nested table")?, 256)?;
            let nested_blocks = blocks.div_ceil(block.get());
            check_floats(parts.require(Purpose::NestedScale, "nested scale")?, nested_blocks)?;
            Some(Nesting { block: block.get(), offset })
        }
        (block, offset) => {
            let nested = parts.get(Purpose::NestedTable).or(parts.get(Purpose::NestedScale));
            ensure!(
                nested.is_none() && block.is_none() && offset.is_none(),
                "its scales are nested, but {name} lacks nested_blocksize or nested_offset"
            );
            check_floats(scale, blocks)?;
            None
        }
    };

    let (table, mut values) = (parts.require(Purpose::Table, "table")?, [0.0; 16]);
    check_floats(table, 16)?;
    reader.read_singles(table, 0, &mut values)?;
    let code = Code::Table { values, high_first: true };
    ensure!(
        claims.blocks(parts.layout.method, code).is_none(),
        "the config quantises no weights to 4 bits"
    );
    // The last byte of an odd count has one code too many.
    let fit = Fit { shape: [1, 1, count.next_multiple_of(2)], block: [1, width] };
    Ok(Decoding { code, shape, block: Block::of(1, width), fit, integers: None, nesting })
}
