//! A model folder: safetensors shards, their indexes, config.json, and anything else.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use super::listing::{Listing, Scope};
use super::paths::{
    FileKind, as_safetensors, folder_of, lies_in_match, without_case, without_shard_number,
};
use super::{Content, File, Model};
use crate::checkpoint::container::{Container, Stated};
use crate::checkpoint::findings::{Finding, Kind};
use crate::checkpoint::globs::Globs;
use crate::checkpoint::input::Input;
use crate::checkpoint::json::Document;
use crate::checkpoint::json::config::{Config, ConfigFile};
use crate::checkpoint::json::index::Index;
use crate::checkpoint::place::InFile;
use crate::checkpoint::stamp::is_same_file;
use crate::checkpoint::text::{shorten, shown_path};

impl Model {
    /// Reads and checks every header, but for the networks whose shards `keep` all matches. Their
    /// files are only bytes, so they may have any content.
    pub(crate) fn read_folder(
        root: &Path,
        scope: Scope,
        stated: Stated,
        exclude: &mut Globs<'_>,
        keep: &mut Globs<'_>,
    ) -> Result<Self> {
        let listing = Listing::new(root, scope, exclude)?;
        let files = &listing.files;
        check_has_shards(&listing, scope).with_context(|| InFile(shown_path(root)))?;
        let kept = Vec::from_iter(files.iter().map(|file| lies_in_match(file, false, keep)));
        let changing = kept.contains(&true).then(|| listing.changing_folders(root, &kept));
        let kinds =
            Vec::from_iter(files.iter().zip(&listing.kinds).map(|(file, &kind)| match &changing {
                Some(folders) if !folders.contains(folder_of(file)) => FileKind::Other,
                _ => kind,
            }));
        let shards = (0..files.len()).filter(|&index| kinds[index] == FileKind::Shard);
        let shards: HashMap<&Path, usize> = shards.map(|index| (&*files[index], index)).collect();

        let caseless: HashMap<String, usize> =
            shards.iter().map(|(path, &index)| (without_case(path), index)).collect();
        // An index may spell a name in another case, and load where the file system ignores case.
        let find_shard = |path: &Path| {
            let is_same =
                |&&index: &&usize| is_same_file(&root.join(&files[index]), &root.join(path));
            shards.get(path).or_else(|| caseless.get(&without_case(path)).filter(is_same)).copied()
        };

        let mut model = Self { stated, ..Self::default() };
        for ((file, &kind), &is_kept) in files.iter().zip(&kinds).zip(&kept) {
            let path = root.join(file);
            let read = model.read_member(&path, file, kind, find_shard);
            let file = read.with_context(|| InFile(shown_path(&path)))?;
            model.files.push(File { is_kept, ..file });
        }
        join_networks(&mut model.files);
        model.read_configs(&kinds)?;
        model.check_completeness()?;
        model.check_key();
        Ok(Self { folders: Some(listing.folders), ..model })
    }

    /// Reads those that lie beside weights. `kinds` has an entry for each file.
    pub(super) fn read_configs(&mut self, kinds: &[FileKind]) -> Result<()> {
        let shards = self.files.iter().filter(|file| matches!(file.content, Content::Shard(_)));
        let networks: HashSet<PathBuf> = shards.map(|shard| shard.network.clone()).collect();
        let codes = self.tensors.iter().filter(|tensor| tensor.name().ends_with("qweight"));
        let with_codes: HashSet<PathBuf> =
            codes.map(|codes| self.network_of(codes).into()).collect();
        for (file, &kind) in self.files.iter_mut().zip(kinds) {
            if let (FileKind::Config(kind), true) = (kind, networks.contains(&file.network)) {
                let has_codes = with_codes.contains(&file.network);
                read_config(file, kind, has_codes, &mut self.findings)
                    .with_context(|| file.context())?;
            }
        }
        Ok(())
    }

    /// Reads the next of the model's files. The content of a config is read later.
    pub(super) fn read_member(
        &mut self,
        path: &Path,
        relative: &Path,
        kind: FileKind,
        find_shard: impl Fn(&Path) -> Option<usize>,
    ) -> Result<File> {
        let (input, name) = (Input::new(path)?, shown_path(path));
        if kind == FileKind::Shard {
            let container = if as_safetensors(path).is_some() {
                Container::Archive
            } else {
                Container::Safetensors
            };
            return self.read_weights(input, container, name, relative);
        }
        let (folder, handle) = (folder_of(relative), input.open()?);
        let content = match kind {
            FileKind::Index => {
                let mut index = Index::parse(Document::read(&handle)?)?;
                let missing = index.resolve(folder, find_shard);
                if let (Some(path), false) = (missing.first(), index.shards.is_empty()) {
                    let cause = |path: &Path| {
                        format!("the shard {} is missing", shorten(&path.to_string_lossy()))
                    };
                    // Only numbered shards are known to arrive one by one.
                    if let Some(path) =
                        missing.iter().find(|path| without_shard_number(path).1.is_none())
                    {
                        bail!(cause(path));
                    }
                    self.findings
                        .push(Kind::MissingShard.because(format!("{name}: {}", cause(path))));
                }
                if index.shards.is_empty() && !missing.is_empty() {
                    self.findings.push(Kind::Remark.because(format!(
                        "{name}: none of the shards that it names is there, so it is left as it is; delete it if it is stale"
                    )));
                    Content::Other
                } else {
                    Content::Index(index)
                }
            }
            _ => Content::Other,
        };
        handle.check_unchanged()?;
        Ok(self.next_file(input, content, name, relative))
    }
}

fn check_has_shards(Listing { files, kinds, .. }: &Listing, scope: Scope) -> Result<()> {
    let find = |wanted| kinds.iter().position(|&kind| kind == wanted).map(|at| &files[at]);
    if find(FileKind::Shard).is_none() {
        let hint = find(FileKind::OtherWeights).map(|file| {
            format!("; if {} holds the weights, give that file itself", shown_path(file))
        });
        let place = if scope == Scope::TopNetwork {
            " at its top, and a subfolder must be opened by itself"
        } else {
            ""
        };
        bail!(
            "the folder has no .safetensors file and no pytorch_model.bin{place}{}",
            hint.unwrap_or_default()
        );
    }
    Ok(())
}

/// A subfolder belongs to the network of the outermost index that names a shard in it.
fn join_networks(files: &mut [File]) {
    let mut indexes = Vec::from_iter(files.iter().filter_map(|file| match &file.content {
        Content::Index(index) => Some((&file.network, index)),
        _ => None,
    }));
    indexes.sort_by_key(|(folder, _)| folder.components().count());
    let mut joined = HashMap::<PathBuf, PathBuf>::new();
    for (folder, index) in indexes {
        let network = joined.get(folder).unwrap_or(folder).clone();
        for &shard in &index.shards {
            joined.entry(files[shard].network.clone()).or_insert_with(|| network.clone());
        }
    }
    for file in files {
        if let Some(network) = joined.get(&file.network) {
            file.network.clone_from(network);
        }
    }
}

/// `has_codes` says that the network has tensors of GPTQ or AWQ.
fn read_config(
    file: &mut File,
    kind: ConfigFile,
    has_codes: bool,
    findings: &mut Vec<Finding>,
) -> Result<()> {
    // Many programs write files of these names, which matter only if they show a sign.
    let is_vague = kind == ConfigFile::Params
        || !has_codes && matches!(kind, ConfigFile::Sidecar("gptq" | "awq"));
    if is_vague && file.input.len() > Some(Document::LIMIT) {
        return Ok(());
    }
    let config = Config::parse(Document::read(&file.input.open()?)?, kind);
    if let (ConfigFile::Main, Some(cause)) = (kind, &config.fault) {
        let name = &file.name;
        findings.push(
            Kind::Remark.because(format!(
                "{name} cannot be read, so check the dtype in it yourself: {cause}"
            )),
        );
    }
    let has_sign = || match kind {
        ConfigFile::Params => config.mentions_quantization(),
        _ => {
            config.quantizations.iter().any(|text| text.json.contains("\"weight_scale_semantics\""))
        }
    };
    if !is_vague || has_sign() {
        file.content = Content::Config(config);
    }
    file.input.check_whole()
}
