//! Which of a folder's files belong to its model.

use std::collections::{HashMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use walkdir::WalkDir;

use super::paths::{FileKind, folder_of, is_matched, is_never_read, kind_among_pickles, kind_of};
use crate::checkpoint::globs::Globs;
use crate::checkpoint::input::Input;
use crate::checkpoint::json::Document;
use crate::checkpoint::json::index::Index;
use crate::checkpoint::text::shown_path;

/// How many paths may lead to one folder. Links that fan out would multiply the files without end.
const MOST_WAYS: usize = 16;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Scope {
    /// Every file, as a copy of the folder needs.
    Everything,
    /// What a loader reads: the weights and configs at the top, and in the subfolders that an index
    /// there names.
    TopNetwork,
}

/// Paths relative to the model's folder. Parents come first.
#[derive(Default)]
pub(super) struct Listing {
    pub(super) folders: Vec<PathBuf>,
    pub(super) files: Vec<PathBuf>,
    /// What each file is.
    pub(super) kinds: Vec<FileKind>,
}

impl Listing {
    pub(super) fn new(root: &Path, scope: Scope, exclude: &mut Globs<'_>) -> Result<Self> {
        if scope == Scope::Everything {
            return Self::walk(root, exclude, |_, _| true);
        }
        let top = Self::walk(root, exclude, |path, is_folder| {
            !is_folder && kind_of(path) == FileKind::Index
        })?;
        let mut named = HashSet::from([PathBuf::new()]);
        named.extend(top.indexed_folders(root).flatten());
        let on_the_way: HashSet<&Path> = named.iter().flat_map(|path| path.ancestors()).collect();
        Self::walk(root, exclude, |path, is_folder| match is_folder {
            true => on_the_way.contains(path),
            false => named.contains(folder_of(path)) && kind_of(path) != FileKind::Other,
        })
    }

    /// `is_wanted` takes a path, and whether it is a folder.
    fn walk(
        root: &Path,
        exclude: &mut Globs<'_>,
        is_wanted: impl Fn(&Path, bool) -> bool,
    ) -> Result<Self> {
        let (mut listing, mut ways) = (Self::default(), HashMap::<PathBuf, usize>::new());
        let mut walk =
            WalkDir::new(root).min_depth(1).follow_links(true).sort_by_file_name().into_iter();
        while let Some(entry) = walk.next() {
            let path = entry
                .as_ref()
                .map_or_else(|error| error.path().unwrap_or(root), |entry| entry.path());
            let relative = path.strip_prefix(root)?.to_owned();
            let is_folder = entry.as_ref().is_ok_and(|entry| entry.file_type().is_dir());
            let is_left_out = is_matched(&relative, is_folder, exclude)
                || is_never_read(&relative)
                || !is_wanted(&relative, is_folder);
            if path != root && is_left_out {
                if is_folder {
                    walk.skip_current_dir();
                }
                continue;
            }
            // The message of this error includes its cause already.
            let entry = entry.map_err(|error| {
                let kind = error.io_error().map_or(io::ErrorKind::Other, io::Error::kind);
                io::Error::new(kind, error.to_string())
            })?;
            if is_folder {
                // Some file systems of Windows cannot resolve a path, and have no links either.
                let count = ways
                    .entry(entry.path().canonicalize().unwrap_or_else(|_| entry.path().into()))
                    .or_default();
                *count += 1;
                ensure!(
                    *count <= MOST_WAYS,
                    "{}: links lead to this folder in more than {MOST_WAYS} ways",
                    shown_path(entry.path())
                );
                listing.folders.push(relative);
            } else if entry.file_type().is_file() {
                listing.files.push(relative);
            } else {
                bail!("{} is neither a file nor a folder", shown_path(entry.path()));
            }
        }
        listing.kinds = kinds_of(&listing.files);
        Ok(listing)
    }

    /// For each index, its folder and those of its shards. One that cannot be read names none, and
    /// gets its error when the model is read.
    fn indexed_folders(&self, root: &Path) -> impl Iterator<Item = HashSet<PathBuf>> {
        let indexes =
            self.files.iter().zip(&self.kinds).filter(|(_, kind)| **kind == FileKind::Index);
        indexes.filter_map(|(file, _)| {
            let input = Input::new(&root.join(file)).ok()?;
            let index = Index::parse(Document::read(&input.open().ok()?).ok()?).ok()?;
            let paths = index.paths_from(folder_of(file)).chain([file.clone()]);
            Some(paths.map(|path| folder_of(&path).to_owned()).collect())
        })
    }

    /// The folders of the networks that have a shard which is not `kept`.
    pub(super) fn changing_folders(&self, root: &Path, kept: &[bool]) -> HashSet<PathBuf> {
        let changing = (0..kept.len()).filter(|&at| !kept[at] && self.kinds[at] == FileKind::Shard);
        let mut folders =
            HashSet::from_iter(changing.map(|at| folder_of(&self.files[at]).to_owned()));
        let mut groups = Vec::from_iter(self.indexed_folders(root));
        while let Some(at) = groups.iter().position(|group| !group.is_disjoint(&folders)) {
            folders.extend(groups.swap_remove(at));
        }
        folders
    }
}

/// PyTorch's files count in the folders that have no safetensors, unless safetensors hold the main model.
fn kinds_of(files: &[PathBuf]) -> Vec<FileKind> {
    let with_shards = |kind_of: fn(&Path) -> FileKind| {
        HashSet::<_>::from_iter(
            files
                .iter()
                .filter(|file| kind_of(file) == FileKind::Shard)
                .map(|file| folder_of(file)),
        )
    };
    let (safe, pickled, top) =
        (with_shards(kind_of), with_shards(kind_among_pickles), Path::new(""));
    let is_pickled = safe.is_empty() || pickled.contains(top) && !safe.contains(top);
    let kinds = files.iter().map(|file| match folder_of(file) {
        folder if is_pickled && pickled.contains(folder) && !safe.contains(folder) => {
            kind_among_pickles(file)
        }
        _ => kind_of(file),
    });
    kinds.collect()
}
