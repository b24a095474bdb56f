//! Which of a pickle's tensors are the weights, and what they are called.

use std::borrow::Cow;

use anyhow::{Context, Result, bail, ensure};

use super::views::{TorchStorage, is_tensor};
use crate::checkpoint::container::LONE_NAME;
use crate::checkpoint::container::pickle::{Id, Object, Pickle};
use crate::checkpoint::families::files::WEIGHT_ENTRIES;
use crate::checkpoint::findings::Kind;
use crate::checkpoint::text::{list, shorten};

const MOST_LEVELS: usize = 32;
/// An object counts for each way that leads to it.
const MOST_ENTRIES: usize = 2_000_000;
const MOST_NAME_BYTES: usize = 100_000_000;

pub(super) struct Entries {
    pub(super) tensors: Vec<(String, Id)>,
    /// The entry that was taken, and the others that hold tensors, unless all were taken.
    pub(super) choice: Option<(String, Vec<String>)>,
    /// What lies among the weights and holds values, but is no tensor.
    pub(super) passed_over: Vec<String>,
    /// For each object, whether it holds a tensor.
    pub(super) holders: Vec<bool>,
}

struct Walk<'p> {
    pickle: &'p Pickle,
    found: Entries,
    /// For each object, whether it holds one of NumPy's arrays.
    array_holders: Vec<bool>,
    entries: usize,
    name_bytes: usize,
}

/// The keys and values of a mapping or a list. A key that is neither text nor an integer is `None`.
type Children<'p> = Vec<(Option<Cow<'p, str>>, Id)>;

fn joined(path: &str, key: &str) -> String {
    if path.is_empty() { key.into() } else { format!("{path}.{key}") }
}

impl Entries {
    /// `key` is the entry that the user names, which is empty for all.
    pub(super) fn find(pickle: &Pickle, key: Option<&str>) -> Result<Self> {
        let holders =
            pickle.reaching(|id| is_tensor(pickle, id) || TorchStorage::of(pickle, id).is_some());
        let array_holders = pickle.reaching(|id| {
            pickle.call(id).is_some_and(|([module, name], _)| {
                module.starts_with("numpy") && matches!(name, "_reconstruct" | "_frombuffer")
            })
        });
        let found = Self { tensors: Vec::new(), choice: None, passed_over: Vec::new(), holders };
        let mut walk = Walk { pickle, found, array_holders, entries: 0, name_bytes: 0 };
        let (path, weights) = walk.choose(key)?;
        walk.visit("", weights, &path, 0)?;
        let is_empty_mapping =
            pickle.items(weights).is_some_and(|mut items| items.next().is_none());
        ensure!(
            !walk.found.tensors.is_empty() || is_empty_mapping,
            "this PyTorch file holds no tensor{}",
            if path.is_empty() { "" } else { " under that key" }
        );
        Ok(walk.found)
    }
}

impl<'p> Walk<'p> {
    fn holds_tensors(&self, id: Id) -> bool {
        self.found.holders[id as usize]
    }

    fn children(&mut self, id: Id) -> Result<Option<Children<'p>>> {
        let pickle = self.pickle;
        let name = |key| match pickle.get(key) {
            Object::Text(text) => Some(Cow::from(&**text)),
            Object::Integer(integer) => Some(integer.to_string().into()),
            _ => None,
        };
        let children = match (pickle.items(id), pickle.list(id)) {
            (Some(items), _) => Vec::from_iter(items.map(|[key, value]| (name(key), value))),
            (_, Some(items)) => Vec::from_iter(
                items.iter().zip(0u64..).map(|(&item, at)| (Some(at.to_string().into()), item)),
            ),
            _ => return Ok(None),
        };
        self.entries += children.len();
        ensure!(
            self.entries <= MOST_ENTRIES,
            "it has more than {MOST_ENTRIES} entries, which is the limit"
        );
        Ok(Some(children))
    }

    fn name(&mut self, path: &str, key: &str) -> Result<String> {
        self.name_bytes += path.len() + key.len();
        ensure!(self.name_bytes <= MOST_NAME_BYTES, "its names are over the limit of 100 MB");
        Ok(joined(path, key))
    }

    /// Goes down to the entry that the user names, or else through those that usually hold the weights.
    fn choose(&mut self, mut wanted: Option<&str>) -> Result<(String, Id)> {
        let (mut path, mut id, mut others) = (String::new(), self.pickle.root, Vec::new());
        for _ in 0..MOST_LEVELS {
            if wanted == Some("") {
                break;
            }
            let children = self.children(id)?.unwrap_or_default().into_iter();
            let children = children.filter(|&(_, child)| self.holds_tensors(child));
            let children =
                Vec::from_iter(children.map(|(key, child)| (key.unwrap_or_default(), child)));
            let fits = |(key, child): &&(Cow<'_, str>, Id)| match wanted {
                Some(wanted) => wanted.strip_prefix(&**key).is_some_and(|rest| {
                    rest.is_empty() || rest.starts_with('.') && self.pickle.items(*child).is_some()
                }),
                None => WEIGHT_ENTRIES.contains(&&**key) && self.pickle.items(*child).is_some(),
            };
            let has_own_tensors = !path.is_empty()
                && children.iter().any(|&(_, child)| is_tensor(self.pickle, child));
            let names = |entries: &[&(Cow<'_, str>, Id)]| {
                list(&Vec::from_iter(
                    entries.iter().take(100).map(|(key, _)| joined(&shorten(&path), key)),
                ))
            };
            let (key, child) = match (&Vec::from_iter(children.iter().filter(fits))[..], wanted) {
                ([], Some(wanted)) => bail!(Kind::UnknownKey.because(format!(
                    "it has no tensors under \"{}\", but under: {}",
                    shorten(&joined(&path, wanted)),
                    names(&Vec::from_iter(&children))
                ))),
                ([], None) => break,
                (_, None) if has_own_tensors => break,
                (several @ [_, _, ..], None) => {
                    bail!(Kind::UnknownKey.because(format!(
                        "several entries could hold the weights: {}",
                        names(several)
                    )))
                }
                ([first, rest @ ..], _) => rest.iter().fold(*first, |longest, next| {
                    if next.0.len() > longest.0.len() { next } else { longest }
                }),
            };
            for (other, _) in children.iter().filter(|(other, _)| other != key) {
                others.push(self.name(&path, other)?);
            }
            wanted = wanted.map(|wanted| wanted.get(key.len() + 1..).unwrap_or_default());
            (path, id) = (joined(&path, key), *child);
        }
        self.found.choice = (id != self.pickle.root).then(|| (path.clone(), others));
        Ok((path, id))
    }

    /// `name` leads from the `chosen` entry to the object.
    fn visit(&mut self, name: &str, id: Id, chosen: &str, level: usize) -> Result<()> {
        ensure!(
            level <= MOST_LEVELS,
            "its entries lie more than {MOST_LEVELS} levels deep, or hold themselves"
        );
        let whole_name = || if name.is_empty() { chosen.into() } else { joined(chosen, name) };
        let class = self.pickle.call(id).map(|(class, _)| class);
        if is_tensor(self.pickle, id) {
            let own = [name, chosen, LONE_NAME].into_iter().find(|name| !name.is_empty());
            self.found.tensors.push((own.unwrap_or_default().into(), id));
        } else if !self.holds_tensors(id) || class == Some(["argparse", "Namespace"]) {
            let holds_values = self.holds_tensors(id) || self.array_holders[id as usize];
            self.found.passed_over.extend(holds_values.then(|| name.into()));
        } else if let Some(children) = self.children(id)? {
            for (key, child) in children {
                if self.holds_tensors(child) || self.array_holders[child as usize] {
                    let key = key.with_context(|| {
                        format!(
                            "a key in \"{}\" is neither text nor an integer",
                            shorten(&whole_name())
                        )
                    })?;
                    let name = self.name(name, &key)?;
                    self.visit(&name, child, chosen, level + 1)?;
                }
            }
        } else {
            let class = class
                .map_or("an unknown class".into(), |class| shorten(&class.join(".")).into_owned());
            let what = if self.is_module(id) {
                "a pickled module"
            } else {
                "an object that holds tensors"
            };
            let cause = format!(
                "{what}, of {class}, which only its own code can read; save its state_dict() instead"
            );
            match whole_name() {
                name if name.is_empty() => bail!("this is {cause}"),
                name => {
                    bail!(Kind::OtherEntry.because(format!("\"{}\" is {cause}", shorten(&name))))
                }
            }
        }
        Ok(())
    }

    fn is_module(&self, id: Id) -> bool {
        let Object::Call(call) = self.pickle.get(id) else { return false };
        let mut attributes =
            call.state.first().and_then(|&state| self.pickle.items(state)).into_iter().flatten();
        attributes.any(|[key, _]| self.pickle.text(key) == Some("_modules"))
    }
}
