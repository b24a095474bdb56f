//! The tensors that a model has once it is plain, and the stored tensors that they come from.

use anyhow::{Context, Result, anyhow};

use super::findings::Kind;
use super::layouts::{Role, Roles};
use super::model::Model;
use super::tensor::Tensor;

pub(super) struct Entry {
    pub(super) name: Box<str>,
    pub(super) shape: Box<[usize]>,
    /// The index of the tensor that holds its values or its codes.
    pub(super) stored: usize,
}

pub(super) struct Catalog {
    /// The entries are in the order of their data.
    pub(super) entries: Vec<Entry>,
    /// Indexes into the entries.
    by_name: Vec<usize>,
}

impl Catalog {
    pub(super) fn new(model: &Model, found: &Roles) -> Result<Self> {
        let listed = (0..model.own_tensors().len()).filter_map(|index| entry(model, found, index));
        let mut entries = listed.collect::<Result<Vec<_>>>()?;
        entries.sort_by_key(|entry| model.tensors[entry.stored].as_stored().bytes.position());
        let named = |index: usize| (&*entries[index].name, &model.tensors[entries[index].stored]);
        let by_name = sort_by_unique_name(model, entries.len(), named)?;
        Ok(Self { entries, by_name })
    }

    pub(super) fn find(&self, name: &str) -> Option<&Entry> {
        let at = self.by_name.binary_search_by_key(&name, |&index| &*self.entries[index].name);
        Some(&self.entries[self.by_name[at.ok()?]])
    }
}

/// Returns `None` for a tensor that the plain model lacks.
fn entry(model: &Model, found: &Roles, stored: usize) -> Option<Result<Entry>> {
    let tensor = &model.tensors[stored];
    let (name, extents) = match found.roles[stored] {
        Role::Companion(_) | Role::Leftover => return None,
        Role::Plain | Role::Bare => (tensor.name(), tensor.extents()),
        Role::Codes(weight) => {
            let result = &found.weights[weight].result;
            (result.name(), result.extents())
        }
        Role::Refused(refusal) => {
            let refusal = &found.refusals[refusal];
            match &refusal.result {
                Some(_) if refusal.tensor != stored => return None,
                result => (result.as_deref().unwrap_or(tensor.name()), tensor.extents()),
            }
        }
    };
    let shape = extents.iter().map(|&extent| usize::try_from(extent).ok()).collect::<Option<_>>();
    let shape = shape.context("its shape is too large for this platform");
    let entry = shape.map(|shape| Entry { name: name.into(), shape, stored });
    Some(entry.map_err(|cause| model.blame(tensor, cause)))
}

/// Refuses a model that stores two tensors under one name.
pub(super) fn check_stored_names(model: &Model) -> Result<()> {
    let named = |index: usize| (model.tensors[index].name(), &model.tensors[index]);
    sort_by_unique_name(model, model.own_tensors().len(), named).map(drop)
}

/// The indexes up to `count`, in the order of their names. `named` also gives the stored tensor.
fn sort_by_unique_name<'a>(
    model: &Model,
    count: usize,
    named: impl Fn(usize) -> (&'a str, &'a Tensor),
) -> Result<Vec<usize>> {
    let mut order = Vec::from_iter(0..count);
    order.sort_by_key(|&index| named(index).0);
    let Some(pair) = order.windows(2).find(|pair| named(pair[0]).0 == named(pair[1]).0) else {
        return Ok(order);
    };
    let [first, second] = [pair[0], pair[1]].map(|index| named(index).1);
    let cause = if first.name() == second.name() {
        let cause = format!("{} has a tensor of this name too", model.file_of(first).name);
        Kind::SecondCopy.because(cause).into()
    } else {
        anyhow!("once dequantised, it and {} would have the same name", first.quoted())
    };
    Err(model.blame(second, cause))
}
