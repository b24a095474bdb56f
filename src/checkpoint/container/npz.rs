//! NumPy's .npz: a zip archive of .npy files.

use anyhow::{Context, Result, ensure};
use npyz::TypeChar;

use super::archive::{Archive, Member};
use super::npy::{self, HEADER_LIMIT};
use super::npy_type::ObjectArray;
use super::safetensors::ShardHeader;
use super::{Inventory, Stated};
use crate::checkpoint::findings::Kind;
use crate::checkpoint::place::InTensor;
use crate::checkpoint::text::list;

pub(super) fn read(
    archive: &Archive<'_>,
    stated: &Stated,
    found: &mut Inventory<'_>,
) -> Result<ShardHeader> {
    let arrays = Vec::from_iter(
        archive
            .members
            .iter()
            .filter_map(|member| Some((member.name.strip_suffix(".npy")?, member))),
    );
    ensure!(
        !arrays.is_empty() || archive.members.is_empty(),
        "this is a zip archive, but neither a PyTorch file nor an .npz file; unpack it first"
    );
    let mut others = Vec::new();
    for (name, member) in arrays {
        let holds_numbers =
            add(archive, member, name, stated, found).with_context(|| InTensor(name.into()))?;
        others.extend((!holds_numbers).then_some(name));
    }
    found.findings.extend((!others.is_empty()).then(|| {
        Kind::Remark.because(format!(
            "these arrays hold text or objects, and are left out: {}",
            list(&others)
        ))
    }));
    Ok(ShardHeader::default())
}

/// Returns whether the array holds numbers. Otherwise it is no tensor, and is not added.
fn add(
    archive: &Archive<'_>,
    member: &Member,
    name: &str,
    stated: &Stated,
    found: &mut Inventory<'_>,
) -> Result<bool> {
    let text_at = |offset, len| {
        ensure!(
            len <= HEADER_LIMIT && offset + len <= member.len,
            "its header claims {len} bytes, which is too many"
        );
        Ok(archive.start_of(member, offset + len)?.split_off(offset as usize))
    };
    let (header, tensor) = match npy::parse(&archive.start_of(member, 12)?, text_at, stated) {
        Err(error) if error.is::<ObjectArray>() => return Ok(false),
        parsed => parsed?,
    };
    if matches!(header.descr.type_char(), TypeChar::UnicodeStr | TypeChar::ByteStr) {
        return Ok(false);
    }
    let end = tensor.bytes.offset + tensor.bytes.len.unwrap_or(0);
    ensure!(
        end == member.len,
        "its header describes {end} bytes, but the archive has {} for it",
        member.len
    );
    let (storage, width, source) = header.as_in_safetensors(&tensor, member.store)?;
    found.add(name.into(), tensor.extents().into(), (storage, width), source).map(|()| true)
}
