//! The files of a folder that hold no tensors of the model: which are left out, and which may not be copied.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::plan::FilePlan;
use super::recipe::Step;
use crate::checkpoint::families::files::{
    FIXED_STEMS, PRIVATE_FOLDERS, USUAL_STEMS, has_other_format, is_copy_of_model,
    is_part_of_a_model,
};
use crate::checkpoint::findings::Kind;
use crate::checkpoint::model::paths::{as_safetensors, folder_of, without_shard_number};
use crate::checkpoint::model::{Content, File, Model};
use crate::checkpoint::text::shown_path;

/// What all forms of the same weights have in their names, and whether this one has another format.
fn stem_of(path: &Path) -> (String, bool) {
    let name = without_shard_number(path).0;
    let name = Path::new(name.split_once(".index.").map_or(&*name, |(name, _)| name));
    let stem = name.file_stem().unwrap_or_default().to_string_lossy();
    // A variant such as `.fp16` follows only the usual names.
    let usual = stem
        .split('.')
        .next()
        .filter(|stem| USUAL_STEMS.contains(stem) || FIXED_STEMS.contains(stem));
    (usual.unwrap_or(&stem).into(), has_other_format(name))
}

/// Takes the other copies of the weights that change out of the plan, and returns them. A loader could
/// prefer one, and read it under the new config.
pub(crate) fn leave_out<'m>(model: &'m Model, plan: &mut Vec<FilePlan<'_>>) -> Vec<&'m File> {
    let mut stems = HashMap::<&Path, HashSet<String>>::new();
    for file in plan.iter().filter(|file| file.steps.iter().any(Step::changes_values)) {
        let source = &model.files[file.source].relative;
        stems
            .entry(folder_of(source))
            .or_default()
            .insert(stem_of(as_safetensors(source).as_ref().unwrap_or(source)).0);
    }
    let changes =
        |folder: &Path, stem: &str| stems.get(folder).is_some_and(|stems| stems.contains(stem));
    let is_copy = |File { relative, content, is_kept, .. }: &File| {
        let (stem, has_other_format) = stem_of(relative);
        let of_the_model = |folder: &Path| {
            changes(folder, USUAL_STEMS[0])
                && relative.strip_prefix(folder).is_ok_and(is_copy_of_model)
        };
        matches!(content, Content::Other)
            && !is_kept
            && (has_other_format && changes(folder_of(relative), &stem)
                || relative.ancestors().any(of_the_model))
    };
    let copies = plan.extract_if(.., |file| is_copy(&model.files[file.source]));
    copies.map(|file| &model.files[file.source]).collect()
}

/// The model's subfolders, but for those that held nothing but files which are `left_out`.
pub(crate) fn folders(all: &[PathBuf], plan: &[FilePlan<'_>], left_out: &[&File]) -> Vec<PathBuf> {
    let emptied =
        HashSet::<_>::from_iter(left_out.iter().flat_map(|file| file.relative.ancestors()));
    let untouched = all.iter().filter(|folder| !emptied.contains(folder.as_path()));
    let needed = HashSet::<_>::from_iter(
        plan.iter().map(|file| &file.relative).chain(untouched).flat_map(|path| path.ancestors()),
    );
    all.iter().filter(|folder| needed.contains(folder.as_path())).cloned().collect()
}

/// Refuses to copy the content of a link that may lead to something private. `root` is the model's folder.
pub(crate) fn check_links(model: &Model, root: &Path, plan: &[FilePlan<'_>]) -> Result<()> {
    // Some file systems of Windows cannot resolve a path, and have no links either.
    let Ok(root) = root.canonicalize() else { return Ok(()) };
    let sources = plan.iter().map(|file| &model.files[file.source]);
    // Shards and indexes have shown what they are by being parsed.
    for file in
        sources.filter(|file| !matches!(file.content, Content::Shard(_) | Content::Index(_)))
    {
        let target = file.input.path().canonicalize().with_context(|| file.context())?;
        let way = target.ancestors().take_while(|folder| !root.starts_with(folder));
        let is_private = way
            .filter_map(Path::file_name)
            .any(|name| PRIVATE_FOLDERS.iter().any(|private| name == *private));
        let is_link = target != root.join(&file.relative);
        let is_known = target.starts_with(&root)
            || is_part_of_a_model(&target)
            || is_in_a_cache(&root, &target);
        ensure!(
            !is_link || is_known && !is_private,
            Kind::ForeignLink.because(format!(
                "{}: it is a link to {}, which is no part of a model and may be private",
                file.name,
                shown_path(&target)
            ))
        );
    }
    Ok(())
}

/// Hugging Face keeps each file in `blobs`, under its hash, and links to it from `snapshots`.
fn is_in_a_cache(root: &Path, target: &Path) -> bool {
    let mut caches =
        target.ancestors().filter(|folder| folder.ends_with("blobs")).filter_map(Path::parent);
    caches.any(|cache| {
        cache.file_name().is_some_and(|name| name.to_string_lossy().starts_with("models--"))
            || root
                .strip_prefix(cache)
                .is_ok_and(|inside| inside.iter().any(|name| name == "snapshots"))
    })
}
