//! What a lone shard needs of its folder: the config, and the parts of its weights in other shards.

use std::collections::{BTreeSet, HashSet};
use std::fs;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result};

use super::paths::{
    FileKind, as_safetensors, kind_among_pickles, kind_of, parent, without_shard_number,
};
use super::{Content, File, Model};
use crate::checkpoint::container::Container;
use crate::checkpoint::families::files::{FIXED_STEMS, USUAL_STEMS};
use crate::checkpoint::families::tensors::{
    home_of, is_scale_name, is_weight_scale, owner_in_bitsandbytes, split,
};
use crate::checkpoint::findings::is_accident;
use crate::checkpoint::input::Input;
use crate::checkpoint::json::Document;
use crate::checkpoint::json::index::Index;
use crate::checkpoint::place::InFile;
use crate::checkpoint::tensor::Tensor;
use crate::checkpoint::text::{shorten, shown_path};

/// An adapter lies beside the config of another network.
fn has_standard_name(set: &str) -> bool {
    let stem = set.split('.').next().unwrap_or_default();
    USUAL_STEMS.contains(&stem) || FIXED_STEMS[1..].contains(&stem)
}

/// The first index that names the shard.
fn index_of<'n>(
    folder: &Path,
    indexes: impl Iterator<Item = &'n PathBuf>,
    shard: &Path,
) -> Result<Option<(PathBuf, Index)>> {
    for name in indexes {
        let path = folder.join(name);
        match Input::new(&path).and_then(|input| Index::parse(Document::read(&input.open()?)?)) {
            Ok(index) if index.paths_from(Path::new("")).any(|path| path == shard) => {
                return Ok(Some((name.clone(), index)));
            }
            Err(error) if is_accident(&error) => {
                return Err(error.context(InFile(shown_path(&path))));
            }
            _ => {}
        }
    }
    Ok(None)
}

impl Model {
    /// Does nothing unless an index names the file, or it has the name that a loader looks for, or a
    /// shard's number.
    pub(super) fn add_surroundings(&mut self, path: &Path) -> Result<()> {
        let (Some(own), Some(_)) = (path.file_name().map(Path::new), self.len()) else {
            return Ok(());
        };
        let folder = path.parent().unwrap_or(Path::new(""));
        let is_archive = self.files[0].container == Container::Archive;
        let kind_of = if is_archive { kind_among_pickles } else { kind_of };
        // A folder that cannot be listed shows nothing.
        let entries = fs::read_dir(parent(path)).into_iter().flatten().flatten();
        let names = entries.map(|entry| PathBuf::from(entry.file_name()));
        let mut names = Vec::from_iter(names.filter(|name| {
            kind_of(name) != FileKind::Other && name != own && folder.join(name).is_file()
        }));
        names.sort();
        let indexes = names.iter().filter(|name| kind_of(name) == FileKind::Index);
        let (set, index) = (without_shard_number(own), index_of(folder, indexes, own)?);
        let mut kinds = vec![FileKind::Shard];
        if index.is_some()
            || has_standard_name(
                &as_safetensors(own).map_or(set.0.clone(), |own| without_shard_number(&own).0),
            )
        {
            for name in names.iter().filter(|name| matches!(kind_of(name), FileKind::Config(_))) {
                self.add_neighbor(folder, name, kind_of(name))?;
                kinds.push(kind_of(name));
            }
        }

        let own_findings = self.findings.len();
        self.read_configs(&kinds)?;
        // A plain shard needs no sibling, and a model that is opened shard by shard has many.
        let is_quantized = self.files.iter().any(|file| matches!(&file.content, Content::Config(config) if config.mentions_quantization()));
        let may_be_part = |tensor: &Tensor| {
            tensor.storage.dtype().is_none_or(|dtype| dtype.size() == 1)
                || is_scale_name(tensor.name())
                || owner_in_bitsandbytes(tensor.name()).is_some()
        };
        match (index, set.1) {
            (Some((name, index)), _) => self.add_indexed_parts(folder, [own, &name], &index)?,
            (None, Some(count)) if is_quantized || self.tensors.iter().any(may_be_part) => {
                let siblings = names.iter().filter(|name| without_shard_number(name) == set);
                if self.add_parts(folder, siblings)? + 1 < count {
                    self.is_stray_shard = self.files.len() == 1;
                    self.suspect_missing_shards(&[0]);
                }
            }
            (None, _) => return Ok(()),
        }
        // GPTQ's own config counts only beside its codes, which may have come just now.
        self.findings.truncate(own_findings);
        self.read_configs(&kinds)
    }

    /// The modules of the lone file, and the names of its tensors.
    fn own_names(&self) -> [HashSet<Box<str>>; 2] {
        let names = || self.tensors_in(0).iter().map(|tensor| tensor.name());
        [names().map(|name| home_of(name).into()).collect(), names().map(Box::from).collect()]
    }

    /// Reads only the shards that share a module with the lone one.
    fn add_indexed_parts(
        &mut self,
        folder: &Path,
        [lone, name]: [&Path; 2],
        index: &Index,
    ) -> Result<()> {
        let (paths, mut elsewhere) =
            (Vec::from_iter(index.paths_from(Path::new(""))), HashSet::new());
        let [_, own] = self.own_names();
        index.for_each_name(|name, shard| {
            if own.contains(&*name) && paths[shard] != lone {
                elsewhere.insert(name);
            }
        })?;
        // Where two shards hold a tensor, the copy that the index names counts.
        self.tensors.retain(|tensor| !elsewhere.contains(tensor.name()));
        let [homes, own] = self.own_names();
        let (mut siblings, mut wanted, mut scale) = (BTreeSet::new(), Vec::new(), None);
        index.for_each_name(|name, shard| {
            if is_weight_scale(split(&name).1) && scale.is_none() {
                scale = Some(name.clone());
            }
            if homes.contains(home_of(&name)) && !own.contains(&*name) {
                siblings.insert(&paths[shard]);
                wanted.push(name.into_boxed_str());
            }
        })?;
        self.note_scale(scale.as_deref());
        let is_beside = |path: &&PathBuf| {
            path.components().all(|part| matches!(part, Component::Normal(_)))
                && folder.join(path).is_file()
        };
        self.add_parts(folder, siblings.into_iter().filter(is_beside))?;
        self.add_neighbor(folder, name, FileKind::Other)?;
        let found = HashSet::<&str>::from_iter(self.tensors.iter().map(|tensor| tensor.name()));
        wanted.retain(|name| !found.contains(&**name));
        self.absent = wanted.into_iter().map(|name| (self.files.len() - 1, name)).collect();
        Ok(())
    }

    /// Keeps the tensors of the `siblings` that share a module with the lone file's. Returns how many
    /// files are sound, since the others may still be arriving.
    fn add_parts<'s>(
        &mut self,
        folder: &Path,
        siblings: impl IntoIterator<Item = &'s PathBuf>,
    ) -> Result<usize> {
        let ([homes, own], before) = (self.own_names(), self.files.len());
        for name in siblings {
            let first = self.tensors.len();
            let read = self.add_neighbor(folder, name, FileKind::Shard);
            let mut new = self.tensors.split_off(first);
            match read {
                Err(error) if is_accident(&error) => return Err(error),
                Err(_) => continue,
                Ok(()) => {}
            }
            self.note_scale(
                new.iter().map(|tensor| tensor.name()).find(|name| is_weight_scale(split(name).1)),
            );
            new.retain(|tensor| {
                homes.contains(home_of(tensor.name())) && !own.contains(tensor.name())
            });
            self.tensors.append(&mut new);
        }
        Ok(self.files.len() - before)
    }

    fn note_scale(&mut self, name: Option<&str>) {
        let cause = name.map(|name| format!("its model has scales such as \"{}\"", shorten(name)));
        self.unseen_scales.extend(cause.map(|cause| (PathBuf::new(), cause)));
    }

    fn add_neighbor(&mut self, folder: &Path, name: &Path, kind: FileKind) -> Result<()> {
        let path = folder.join(name);
        let file = self
            .read_member(&path, name, kind, |_| None)
            .with_context(|| InFile(shown_path(&path)))?;
        self.files.push(File { network: PathBuf::new(), ..file });
        Ok(())
    }
}
