//! Holds a folder's shards against their indexes and their numbers.

use std::collections::{HashMap, HashSet};

use anyhow::{Context, Result};

use super::{Content, Model};
use crate::checkpoint::findings::Kind;
use crate::checkpoint::text::list;

const INCOMPLETE: &str = "some shards of its set are missing";

impl Model {
    /// Notes what is missing. Where two shards hold a tensor, only the copy that the index names stays.
    pub(super) fn check_completeness(&mut self) -> Result<()> {
        let mut is_stale = vec![false; self.tensors.len()];
        let (mut absent, mut findings) = (Vec::new(), Vec::new());
        for (at, file) in self.files.iter().enumerate() {
            let Content::Index(index) = &file.content else { continue };
            let mut copies = HashMap::<&str, Vec<usize>>::new();
            for &shard in &index.shards {
                let first = self.tensors.partition_point(|tensor| tensor.bytes.file < shard);
                for (tensor, place) in self
                    .tensors_in(shard)
                    .iter()
                    .zip(first..)
                    .filter(|&(_, place)| !is_stale[place])
                {
                    copies.entry(tensor.name()).or_default().push(place);
                }
            }
            let known = absent.len();
            let visited = index.for_each_name(|name, shard| match copies.get_mut(&*name) {
                None => absent.push((at, name.into())),
                Some(copies) => {
                    let is_named =
                        |place: &usize| Some(self.tensors[*place].bytes.file) == index.found[shard];
                    if let Some(named) = copies.iter().copied().find(is_named) {
                        copies.drain(..).for_each(|place| is_stale[place] = place != named);
                    }
                }
            });
            visited.with_context(|| file.context())?;
            let names =
                Vec::from_iter(absent[known..].iter().map(|(_, name): &(_, Box<str>)| name));
            findings.extend((!names.is_empty()).then(|| {
                Kind::Remark.because(format!(
                    "{}: it names tensors that no shard holds: {}",
                    file.name,
                    list(&names)
                ))
            }));
        }
        let mut is_stale = is_stale.into_iter();
        self.tensors.retain(|_| is_stale.next() == Some(false));
        self.absent = absent;
        self.findings.extend(findings);

        let incomplete =
            self.unindexed_sets().filter(|(count, shards)| Some(shards.len()) < *count);
        let shards = Vec::from_iter(incomplete.map(|(_, shards)| shards[0]));
        for &shard in &shards {
            let cause = format!("{}: {INCOMPLETE}", self.files[shard].name);
            self.findings.push(Kind::MissingShard.because(cause));
        }
        self.suspect_missing_shards(&shards);
        Ok(())
    }

    /// Each of the `shards` lacks siblings, which no index describes. Those may hold scales, unless a
    /// config shows that there are none.
    pub(super) fn suspect_missing_shards(&mut self, shards: &[usize]) {
        let configured = HashSet::<_>::from_iter(self.configs().map(|(file, _)| &file.network));
        let networks = shards.iter().map(|&shard| &self.files[shard].network);
        let suspects = networks.filter(|network| !configured.contains(network)).cloned();
        let suspects = Vec::from_iter(suspects.map(|network| (network, INCOMPLETE.to_owned())));
        self.unseen_scales.extend(suspects);
    }
}
