//! What `torch.save` writes: a pickle whose tensors are views of storages, which lie beside it.

mod entries;
mod views;

use std::collections::HashMap;
use std::io::{Read, Seek, SeekFrom};

use anyhow::{Context, Result, bail, ensure};

use super::archive::Archive;
use super::pickle::{BYTE_LIMIT, Pickle};
use super::safetensors::ShardHeader;
use super::{Inventory, Stated};
use crate::checkpoint::findings::Kind;
use crate::checkpoint::input::{Handle, scan_error};
use crate::checkpoint::place::InTensor;
use crate::checkpoint::signatures::refuse_other_format;
use crate::checkpoint::source::Store;
use crate::checkpoint::text::{list, shorten};
use entries::Entries;
use views::{TorchStorage, View};

/// The number that the first pickle of the old format holds.
const MAGIC: &[u8] = b"\x8A\x0A\x6C\xFC\x9C\x46\xF9\x20\x6A\xA8\x50\x19";

/// Whether it has the format from before PyTorch 1.6. From protocol 4 on, a frame stands before the number.
pub(super) fn is_legacy(start: &[u8]) -> bool {
    matches!(start, [0x80, 2 | 3, rest @ ..] | [0x80, 4 | 5, 0x95, _, _, _, _, _, _, _, _, rest @ ..] if rest.starts_with(MAGIC))
}

/// The one folder that holds all its members, with a final slash.
fn folder_in<'a>(archive: &'a Archive<'_>) -> Option<&'a str> {
    let mut folders =
        archive.members.iter().filter_map(|member| member.name.strip_suffix("data.pkl"));
    folders.find(|folder| folder.find('/').is_some_and(|slash| slash + 1 == folder.len()))
}

pub(super) fn is_in(archive: &Archive<'_>) -> bool {
    folder_in(archive).is_some()
}

pub(super) fn read_zip(
    archive: &Archive<'_>,
    stated: &Stated,
    found: &mut Inventory<'_>,
) -> Result<ShardHeader> {
    let folder = folder_in(archive).unwrap_or_default();
    let member = |name: &str| archive.find(&format!("{folder}{name}"));
    ensure!(
        member("constants.pkl").is_none(),
        "this is TorchScript, which is a program; save its state_dict() with torch.save instead"
    );
    let pickle = member("data.pkl").filter(|pickle| pickle.len <= BYTE_LIMIT);
    let pickle =
        archive.start_of(pickle.context("its pickle is over the limit of 100 MB")?, BYTE_LIMIT)?;
    let pickle = Pickle::read(&pickle[..])?;
    let is_big =
        match member("byteorder").map(|order| archive.start_of(order, 8)).transpose()?.as_deref() {
            None | Some(b"little") => false,
            Some(b"big") => true,
            Some(_) => bail!("its byte order is neither little nor big"),
        };
    let storage =
        |key: &str| member(&format!("data/{key}")).map(|member| (member.store, member.len));
    add_tensors(&pickle, storage, is_big, stated, found)
}

/// Three pickles about the writer come first, and a list of the storages follows the object's own. Then
/// each storage has its count of elements, and those, which are little-endian whoever wrote them.
pub(super) fn read_legacy(
    input: &Handle<'_>,
    stated: &Stated,
    found: &mut Inventory<'_>,
) -> Result<ShardHeader> {
    let start = input.peek()?;
    if !is_legacy(&start) {
        refuse_other_format(&start)?;
        bail!("this is neither a PyTorch file nor an .npz file");
    }
    let mut scan = input.scan().context("this is a PyTorch file")?;
    (0..3).try_for_each(|_| Pickle::read(&mut scan).map(drop))?;
    let (pickle, keys) = (Pickle::read(&mut scan)?, Pickle::read(&mut scan)?);
    let all = (0..pickle.objects.len() as u32).filter_map(|id| TorchStorage::of(&pickle, id));
    let widths = HashMap::<_, _>::from_iter(all.map(|storage| (storage.key, storage.width())));
    let (mut storages, mut end) = (HashMap::new(), scan.stream_position().map_err(scan_error)?);
    for &key in keys.list(keys.root).context("it has no list of storages")? {
        let key = keys.text(key).unwrap_or_default();
        let width = widths.get(key).copied().flatten();
        let width = width
            .with_context(|| format!("the type of its storage \"{}\" is unknown", shorten(key)))?;
        let mut count = [0; 8];
        scan.seek(SeekFrom::Start(end))
            .and_then(|_| scan.read_exact(&mut count))
            .map_err(scan_error)?;
        let (offset, len) = (end + 8, u64::from_le_bytes(count).saturating_mul(width as u64));
        end = offset.saturating_add(len);
        ensure!(
            Some(end) <= input.len(),
            "truncated: its storage \"{}\" ends beyond the file",
            shorten(key)
        );
        storages.insert(key, (Store::Plain { offset }, len));
    }
    add_tensors(&pickle, |key| storages.get(key).copied(), false, stated, found)
}

/// `storage` gives the bytes under a key, and their number.
fn add_tensors(
    pickle: &Pickle,
    storage: impl Fn(&str) -> Option<(Store, u64)>,
    is_big: bool,
    stated: &Stated,
    found: &mut Inventory<'_>,
) -> Result<ShardHeader> {
    let Entries { tensors, choice, passed_over, holders } =
        Entries::find(pickle, stated.key.as_deref())?;
    for (name, id) in tensors {
        let added = View::of(pickle, id, &holders).and_then(|view| {
            let (store, len) = storage(view.key).context("the file lacks its storage")?;
            let source = view.source(store, len, is_big)?;
            found.add(name.as_str().into(), view.shape.clone().into(), view.storage(), source)?;
            found.tensors.last_mut().into_iter().try_for_each(views::count_half_bytes)
        });
        added.with_context(|| InTensor(name))?;
    }
    found.findings.extend((!passed_over.is_empty()).then(|| {
        Kind::Remark.because(format!(
            "these hold arrays but are no tensors, and are left out: {}",
            list(&passed_over)
        ))
    }));
    Ok(ShardHeader {
        metadata: Some((r#"{"format":"pt"}"#.into(), 0)),
        choice,
        ..ShardHeader::default()
    })
}
