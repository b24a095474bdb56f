//! A model's tensors, looked up by name within each network. A name may stand in many files.

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::Path;

use anyhow::{Result, ensure};

use crate::checkpoint::findings::Kind;
use crate::checkpoint::model::Model;
use crate::checkpoint::tensor::Tensor;
use crate::checkpoint::text::shorten;

/// Some tensors' indices in the model, in the order of their names and then of their files.
pub(super) struct Directory<'a> {
    model: &'a Model,
    networks: HashMap<&'a Path, Vec<usize>>,
    /// For the first copies of a weight and of a companion, the companion that the copies share.
    shared: RefCell<HashMap<[usize; 2], Option<usize>>>,
}

impl<'a> Directory<'a> {
    pub(super) fn new(model: &'a Model, is_listed: impl Fn(usize) -> bool) -> Self {
        let mut networks = HashMap::<_, Vec<usize>>::new();
        for (index, tensor) in model.tensors.iter().enumerate().filter(|(at, _)| is_listed(*at)) {
            networks.entry(model.network_of(tensor)).or_default().push(index);
        }
        networks.values_mut().for_each(|all| all.sort_by_key(|&at| model.tensors[at].name()));
        Self { model, networks, shared: RefCell::default() }
    }

    /// The names from `start` on, for as long as they are `wanted`.
    fn run(&self, network: &Path, start: &str, wanted: impl Fn(&str) -> bool) -> &[usize] {
        let name = |index: &usize| self.model.tensors[*index].name();
        let all = self.networks.get(network).map_or(&[][..], Vec::as_slice);
        let later = &all[all.partition_point(|index| name(index) < start)..];
        &later[..later.partition_point(|index| wanted(name(index)))]
    }

    pub(super) fn named(&self, network: &Path, name: &str) -> &[usize] {
        self.run(network, name, |other| other == name)
    }

    pub(super) fn starting_with(&self, network: &Path, start: &str) -> &[usize] {
        self.run(network, start, |other| other.starts_with(start))
    }

    /// It may lie in another shard, but not in a file with another copy of the weight.
    pub(super) fn companion(&self, codes: &Tensor, name: &str) -> Result<Option<usize>> {
        let file_of = |index: &usize| self.model.tensors[*index].bytes.file;
        let network = self.model.network_of(codes);
        let candidates = self.named(network, name);
        let Some(&first) = candidates.first() else { return Ok(None) };
        if let Ok(own) = candidates.binary_search_by_key(&codes.bytes.file, file_of) {
            return Ok(Some(candidates[own]));
        }
        let (copies, mut shared) = (self.named(network, codes.name()), self.shared.borrow_mut());
        if let Some(&found) = shared.get(&[copies[0], first]) {
            return Ok(found);
        }
        let is_free =
            |index: &&usize| copies.binary_search_by_key(&file_of(index), file_of).is_err();
        let mut free = candidates.iter().filter(is_free).copied();
        let found = free.next();
        let several = || format!("several files hold \"{}\"", shorten(name));
        ensure!(free.next().is_none(), Kind::OtherModels.because(several()));
        shared.insert([copies[0], first], found);
        Ok(found)
    }
}
