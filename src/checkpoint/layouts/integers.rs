//! Weights of integers: their width, their zero points and the groups of their columns.

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail, ensure};

use super::claims::{Claims, IntegerClaim};
use super::layout::{IntegerStorage, Purpose, StorageSet};
use super::packing::{Packing, Streams};
use super::parts::{Decoding, Parts, check_shape, shown};
use super::small_tensors::read_integers;
use super::weight::IntegerWeight;
use crate::Code;
use crate::checkpoint::block::{Block, Fit};
use crate::checkpoint::reader::{Reader, chunk_elements};
use crate::checkpoint::tensor::Tensor;

/// Rows are unpacked whole, so this bounds the memory. No published model has rows as long.
const MOST_COLUMNS: u64 = 1 << 19;
/// The most numbers in a tensor of shapes, which has two for each expert.
const MOST_EXTENTS: u64 = 1 << 14;

pub(super) fn decode(
    parts: &Parts<'_>,
    storage: IntegerStorage,
    claims: &Claims,
    given: Option<Block>,
    reader: &mut Reader<'_>,
) -> Result<Decoding> {
    let claimed = claims.integers.as_ref();
    let stated = stated_shape(parts, storage, reader)?;
    let (codes, shape) = choose_width(parts, storage, claimed, stated)?;
    let claimed = claimed.map(|claimed| blocks_for(parts, codes, claimed, reader)).transpose()?;
    check_padding(parts, codes, reader)?;
    let mut scale_shape = parts.scale().extents().to_vec();
    if storage.is_transposed {
        scale_shape.reverse();
    }
    let (block, fit) = parts.choose_block([&shape, &scale_shape], claimed.as_ref(), given)?;

    let of_blocks =
        |bits, streams| Some(Packing { shape: *scale_shape.last_chunk()?, bits, streams, ..codes });
    let mut scales = None;
    if storage.is_transposed {
        // A lone scale fits any shape, but the other parts go by this one.
        let bits = 8 * parts.scale().storage.width() as u32;
        scales = of_blocks(bits, Streams::None).filter(|_| scale_shape.len() == 2);
        ensure!(scales.is_some(), "{} is no matrix", parts.scale().quoted());
    }
    let zeros = match parts.get(Purpose::Zeros) {
        None => None,
        Some(zeros) if StorageSet::I8.holds(&zeros.storage) && !storage.is_transposed => {
            check_shape(zeros, &scale_shape).map(|()| None)?
        }
        Some(zeros) => {
            let is_packed = StorageSet::I32.holds(&zeros.storage) && storage.zeros != Streams::None;
            let packing = of_blocks(codes.bits, storage.zeros).filter(|_| is_packed);
            let packing =
                packing.with_context(|| format!("{} has the wrong type", zeros.quoted()))?;
            check_shape(zeros, &packing.stored_shape(&scale_shape[..scale_shape.len() - 2]))?;
            Some(packing)
        }
    };
    let is_shuffled = match parts.get(Purpose::Groups) {
        Some(groups) => is_shuffled(groups, codes, fit, reader)?,
        None => false,
    };
    let columns = codes.shape[1];
    // The kernels for two codes in a byte are the fastest.
    let has_pairs =
        columns.is_multiple_of(2) && (fit.block[1].is_multiple_of(2) || fit.block[1] == u64::MAX);
    let code = match codes.streams {
        Streams::None => Code::I8,
        _ if codes.bits <= 4 && has_pairs => Code::U4x2,
        _ => Code::U8,
    };
    let unpacks_codes = !codes.is_dense() || codes.bits * code.values_in_a_byte() as u32 != 8;
    let integers = IntegerWeight {
        codes,
        unpacks_codes,
        scales,
        zeros,
        lowers_zeros: storage.lowers_zeros,
        is_shuffled,
    };
    ensure!(
        columns <= MOST_COLUMNS || !integers.is_unpacked(),
        "its rows have {columns} values, over the limit of {MOST_COLUMNS}"
    );
    Ok(Decoding { code, shape, block, fit, integers: Some(integers.into()), nesting: None })
}

/// The rows and the columns of a matrix, as far as another tensor than the codes states them.
fn stated_shape(
    parts: &Parts<'_>,
    storage: IntegerStorage,
    reader: &mut Reader<'_>,
) -> Result<[Option<u64>; 2]> {
    let is_needed = storage.codes != Streams::None && parts.layout.ending(Purpose::Shape).is_some();
    if !is_needed && parts.get(Purpose::Shape).is_none() {
        let groups = parts.get(Purpose::Groups).filter(|_| storage.codes != Streams::None);
        return Ok([None, groups.and_then(|groups| groups.extents().last().copied())]);
    }
    let (tensor, stored) = (parts.require(Purpose::Shape, "shape")?, parts.codes().extents());
    let numbers = read_integers(tensor, MOST_EXTENTS, reader)?;
    let numbers: Option<Vec<u64>> = numbers.into_iter().map(|n| n.try_into().ok()).collect();
    let outer = &stored[..stored.len().saturating_sub(2)];
    // A stack has its whole shape, or that of a matrix once or for each matrix.
    let matrix = numbers.and_then(|numbers| {
        let (before, matrix) = numbers.split_last_chunk::<2>()?;
        let is_repeated = tensor.extents() == [outer, &[2]].concat()
            && before.chunks(2).all(|other| other == matrix);
        (before.is_empty() || before == outer || is_repeated).then_some(*matrix)
    });
    Ok(matrix
        .with_context(|| format!("{} holds no shape of this weight", tensor.quoted()))?
        .map(Some))
}

/// The one width under which the shapes agree. Also returns the shape of the values.
fn choose_width(
    parts: &Parts<'_>,
    storage: IntegerStorage,
    claimed: Option<&BTreeSet<IntegerClaim>>,
    stated: [Option<u64>; 2],
) -> Result<(Packing, Vec<u64>)> {
    let stored = parts.codes().extents();
    let split = stored.split_last_chunk::<2>();
    let split = split.filter(|(outer, _)| outer.is_empty() || !storage.is_transposed);
    let (outer, &(mut cells)) = split.with_context(|| parts.misshapen())?;
    cells.rotate_left(storage.is_transposed.into());
    let widths = match claimed {
        _ if storage.codes == Streams::None => BTreeSet::from([8]),
        Some(claimed) => claimed.iter().map(|claim| claim.bits).collect(),
        None => (2..=8).collect(),
    };
    let packing = |&bits: &u32| {
        let mut shape = cells;
        if let Some(axis) = storage.codes.axis() {
            let all = cells[axis].checked_mul(32)?;
            // Unless its length is stated, a stream must fill its cells.
            shape[axis] =
                stated[axis].or(all.is_multiple_of(bits.into()).then(|| all / u64::from(bits)))?;
        }
        let is_stated = (0..2).all(|axis| stated[axis].is_none_or(|extent| extent == shape[axis]));
        let packing =
            Packing { shape, bits, streams: storage.codes, is_transposed: storage.is_transposed };
        (is_stated && packing.cells() == cells).then_some(packing)
    };
    let mut fitting = Vec::from_iter(widths.iter().filter_map(packing));
    if let Some(zeros) =
        parts.get(Purpose::Zeros).filter(|_| fitting.len() > 1 && storage.is_transposed)
    {
        let cells = |packing: &Packing| Packing { streams: storage.zeros, ..*packing }.cells()[0];
        fitting.retain(|packing| zeros.extents().last() == Some(&cells(packing)));
    }
    let packing = match *fitting {
        [packing] => packing,
        [] if widths.is_empty() => bail!("the config quantises no weights to that type"),
        [] => {
            let widths = Vec::from_iter(widths.iter().map(u32::to_string)).join(" or ");
            let beside = [Purpose::Shape, Purpose::Groups, Purpose::Zeros].into_iter();
            let beside = beside.filter_map(|purpose| parts.get(purpose)).next();
            let beside = beside.map(|tensor| format!(", beside {}", tensor.quoted()));
            bail!("{} with codes of {widths} bits{}", parts.misshapen(), beside.unwrap_or_default())
        }
        [a, b, ..] => bail!("its shapes fit codes of both {} and {} bits", a.bits, b.bits),
    };
    // Before compressed-tensors 0.17 no field crossed cells.
    let columns = packing.shape[1];
    let fits_in_the_old_way = |&&bits: &&u32| {
        let in_a_cell = u64::from(32 / bits);
        let is_the_same = bits == packing.bits && columns <= in_a_cell;
        32 % bits != 0 && !is_the_same && columns.div_ceil(in_a_cell) == cells[1]
    };
    let mut suspects = widths.iter().filter(|&&bits| claimed.is_some() || bits == packing.bits);
    if let Some(bits) = suspects.find(fits_in_the_old_way).filter(|_| !storage.is_transposed) {
        bail!(
            "its shape {} does not show whether its codes of {bits} bits cross words, as only newer files' do",
            shown(stored)
        );
    }
    Ok((packing, [outer, &packing.shape].concat()))
}

/// The blocks that the config allows for a weight with such codes and such parts.
fn blocks_for(
    parts: &Parts<'_>,
    codes: Packing,
    claimed: &BTreeSet<IntegerClaim>,
    reader: &mut Reader<'_>,
) -> Result<BTreeSet<Block>> {
    // A byte can hold an integer of any width.
    let has_width =
        |claim: &&IntegerClaim| codes.streams == Streams::None || claim.bits == codes.bits;
    let mut claimed = Vec::from_iter(claimed.iter().filter(has_width));
    ensure!(!claimed.is_empty(), "the config quantises no weights to that type");
    let has_zeros = match parts.get(Purpose::Zeros) {
        // Early versions of compressed-tensors saved these for symmetric weights too.
        Some(zeros) if claimed.iter().all(|claim| !claim.has_zeros) => !is_all_zero(zeros, reader)?,
        zeros => zeros.or(parts.get(Purpose::Nothing)).is_some(),
    };
    claimed.retain(|claim| claim.has_zeros == has_zeros);
    if claimed.is_empty() {
        let zeros = parts.require(Purpose::Zeros, "zero point")?;
        bail!("the config says that it is symmetric, but {} holds zero points", zeros.quoted());
    }
    claimed.retain(|claim| !claim.needs_groups || parts.get(Purpose::Groups).is_some());
    if claimed.is_empty() {
        parts
            .require(Purpose::Groups, "group index")
            .context("the config says that its columns are shuffled")?;
    }
    Ok(claimed.iter().map(|claim| claim.block).collect())
}

/// Whether they are signed bytes, and each is 0.
fn is_all_zero(zeros: &Tensor, reader: &mut Reader<'_>) -> Result<bool> {
    let (mut rest, mut is_zero) = (zeros.bytes, StorageSet::I8.holds(&zeros.storage));
    while is_zero && let Some(chunk) = reader.next_chunk(&mut rest, 1, chunk_elements(1))? {
        is_zero = chunk.iter().all(|&byte| byte == 0);
    }
    Ok(is_zero)
}

/// In GPTQ only the group index gives the number of columns, so a short one would cut codes off.
fn check_padding(parts: &Parts<'_>, codes: Packing, reader: &mut Reader<'_>) -> Result<()> {
    let used = codes.shape[1] % 32 * u64::from(codes.bits) % 32;
    let Some(groups) = parts.get(Purpose::Groups).filter(|_| codes.is_transposed && used > 0)
    else {
        return Ok(());
    };
    let (mut rest, row) = (parts.codes().bytes, 4 * codes.shape[0]);
    (rest.offset, rest.len) = (rest.offset + rest.len.unwrap_or(row) - row, Some(row));
    while let Some(cells) = reader.next_chunk(&mut rest, 4, chunk_elements(4))? {
        let is_padded =
            cells.as_chunks().0.iter().all(|&cell| u32::from_le_bytes(cell) >> used == 0);
        ensure!(
            is_padded,
            "{} is short: it has {} columns, and the codes have more",
            groups.quoted(),
            codes.shape[1]
        );
    }
    Ok(())
}

fn is_shuffled(groups: &Tensor, codes: Packing, fit: Fit, reader: &mut Reader<'_>) -> Result<bool> {
    let (columns, width) = (codes.shape[1], fit.block[1]);
    check_shape(groups, &[columns])?;
    let indices = read_integers(groups, MOST_COLUMNS, reader)?;
    // compressed-tensors ignores an index that has a -1, which it leaves in one that it has not used.
    let is_unused = indices
        .iter()
        .zip(0..)
        .all(|(&group, column)| group == -1 || group as u64 == column / width);
    if is_unused && !codes.is_transposed {
        return Ok(false);
    }
    let indices = check_groups(groups, indices, width)?;
    ensure!(
        columns <= width || indices.iter().any(|&group| group != indices[0]),
        "{} puts all {columns} columns in one group, but a group has {width}",
        groups.quoted()
    );
    let is_natural =
        indices.iter().zip(0..).all(|(&group, column)| u64::from(group) == column / width);
    ensure!(is_natural || fit.block[0] == 1, "{} shuffles blocks of several rows", groups.quoted());
    Ok(!is_natural)
}

/// The group of each column, in a weight whose groups have `width` columns.
pub(crate) fn read_groups(
    groups: &Tensor,
    width: u64,
    reader: &mut Reader<'_>,
) -> Result<Vec<u32>> {
    check_groups(groups, read_integers(groups, MOST_COLUMNS, reader)?, width)
}

fn check_groups(groups: &Tensor, indices: Vec<i64>, width: u64) -> Result<Vec<u32>> {
    let count = (indices.len() as u64).div_ceil(width);
    if let Some(index) = indices.iter().find(|index| !(0..count as i64).contains(*index)) {
        bail!("{} names the group {index}, but there are {count}, counted from 0", groups.quoted());
    }
    Ok(indices.into_iter().map(|index| index as u32).collect())
}
