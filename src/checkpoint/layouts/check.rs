//! Makes a weight of its parts, if they agree with each other and with the config.

use anyhow::{Context, Result, ensure};

use super::claims::Claims;
use super::layout::{CodeStorage, Purpose, StorageSet};
use super::parts::{Decoding, Parts};
use super::small_tensors::read_integers;
use super::weight::Weight;
use super::{integers, state};
use crate::checkpoint::block::Block;
use crate::checkpoint::reader::Reader;
use crate::checkpoint::tensor::{SINGLES, Storage, Tensor};
use crate::{Code, ScaleType};

/// `given` is the block that the user names.
pub(super) fn check_parts(
    parts: &Parts<'_>,
    claims: &Claims,
    given: Option<Block>,
    reader: &mut Reader<'_>,
) -> Result<Weight> {
    let (layout, codes) = (parts.layout, parts.codes());
    let Decoding { code, mut shape, block, fit, integers, nesting } = match layout.codes.1 {
        CodeStorage::Integers(storage) => integers::decode(parts, storage, claims, given, reader)?,
        CodeStorage::Table(name) => state::decode(parts, name, claims, reader)?,
        CodeStorage::Fp8 => {
            let code = codes.storage.dtype().and_then(Code::from_dtype);
            decode_bytes(parts, code.context("it holds no codes")?, claims, given)?
        }
        CodeStorage::Bytes(_, code) => decode_bytes(parts, code, claims, given)?,
        CodeStorage::Fp4Blocks => decode_bytes(parts, Code::F4x2, claims, given)?,
    };
    check_global_scale(parts, &shape)?;
    if let Some(tiling) = parts.get(Purpose::Tiling) {
        ensure!(
            read_integers(tiling, 1, reader)? == [0],
            "{} says that its codes lie in tiles for a GPU, which dequantize does not read",
            tiling.quoted()
        );
    }
    let scale_type = match parts.scale().storage {
        _ if nesting.is_some() => ScaleType::Float(SINGLES),
        Storage::Float(format) => ScaleType::Float(format),
        // The layout has allowed this type, and only for powers of two.
        Storage::Integer(_) | Storage::Opaque(_) | Storage::Untyped => ScaleType::E8M0,
    };
    let transposed = layout.transposes_result.then(|| {
        shape.swap(1, 2);
        [codes.extents()[1], codes.extents()[2]]
    });
    let result = Tensor::new(
        [parts.stem, layout.result].concat(),
        shape,
        Storage::Float(SINGLES),
        codes.bytes,
    );
    Ok(Weight {
        layout,
        block,
        codes: parts.codes,
        scale: parts.scale,
        others: parts.others[..].into(),
        code,
        scale_type,
        fit,
        integers,
        nesting,
        transposed,
        result,
    })
}

/// It is one float, or one for each matrix of a stack.
fn check_global_scale(parts: &Parts<'_>, shape: &[u64]) -> Result<()> {
    let purposes = [Purpose::Multiplier, Purpose::Divisor].into_iter();
    for purpose in purposes.filter(|&purpose| parts.layout.ending(purpose).is_some()) {
        let tensor = parts.require(purpose, "global scale")?;
        let fits = tensor.count() == Some(1) || shape.len() == 3 && tensor.extents() == &shape[..1];
        ensure!(
            fits && StorageSet::Wide.holds(&tensor.storage),
            "its global scale \"{}\" is not one float, or one for each expert",
            tensor.label()
        );
    }
    Ok(())
}

/// Takes only codes that lie in the order of their values.
fn decode_bytes(
    parts: &Parts<'_>,
    code: Code,
    claims: &Claims,
    given: Option<Block>,
) -> Result<Decoding> {
    let (in_a_byte, stored) = (code.values_in_a_byte() as u64, parts.codes().extents());
    let shape = match (stored, matches!(parts.layout.codes.1, CodeStorage::Fp4Blocks)) {
        (&[experts, rows, blocks, 16], true) => {
            blocks.checked_mul(32).map(|columns| vec![experts, rows, columns])
        }
        ([outer @ .., bytes], false) => {
            bytes.checked_mul(in_a_byte).map(|columns| [outer, &[columns]].concat())
        }
        ([], false) if in_a_byte == 1 => Some(Vec::new()),
        _ => None,
    };
    let shape = shape.with_context(|| parts.misshapen())?;
    let scale_shape = match *parts.scale().extents() {
        // ModelOpt keeps the axes that it has reduced each block along.
        [rows, 1, columns, 1] if shape.len() == 2 => &[rows, columns],
        _ => parts.scale().extents(),
    };
    let claimed = claims.blocks(parts.layout.method, code);
    let (block, fit) = parts.choose_block([&shape, scale_shape], claimed, given)?;
    Ok(Decoding { code, shape, block, fit, integers: None, nesting: None })
}
