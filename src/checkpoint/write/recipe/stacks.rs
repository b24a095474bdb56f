//! Experts that are stored one by one become one tensor for each layer, where transformers reads no other form.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::ptr;

use super::{Action, Step};
use crate::checkpoint::families::layers::{EXPERT_STACKS, experts_of};
use crate::checkpoint::families::types::Quirk;
use crate::checkpoint::model::Model;
use crate::checkpoint::tensor::{ByteRange, Storage, Tensor};
use crate::{Dtype, Endian, Format};

pub(crate) struct Stack<'a> {
    pub(crate) result: Tensor,
    pub(crate) to: Format,
    /// Each gives a matrix of the `shape` in that format. Those of one expert stand together.
    pub(crate) members: Vec<Step<'a>>,
    pub(crate) shape: [u64; 2],
    /// How many members lie side by side, if they are transposed.
    pub(crate) abreast: Option<u64>,
}

/// The stacks that can be made of a folder's `recipe`. `dtype` gives the type of a tensor's stack, and `is_plain`
/// whether a network is left with no quantisation.
pub(crate) fn find<'a>(
    model: &Model,
    recipe: &[Step<'a>],
    dtype: impl Fn(&Tensor) -> Dtype,
    is_plain: impl Fn(&Path) -> bool,
) -> Vec<Stack<'a>> {
    let networks =
        model.configs().filter(|_| model.folders.is_some()).filter_map(|(file, config)| {
            let has = |quirk| config.model_types.with(quirk).is_some();
            let is_wanted = has(Quirk::FusedExperts)
                && (is_plain(file.network()) || !has(Quirk::SplitsExperts));
            is_wanted.then_some((file.network(), has(Quirk::TransposedExperts)))
        });
    let (transposes, mut groups) =
        (HashMap::<_, _>::from_iter(networks), BTreeMap::<_, Vec<_>>::new());
    for &step in recipe {
        let network = model.network_of(step.tensor);
        if let Some((stack, place)) =
            place_of(step.result()).filter(|_| transposes.contains_key(network))
        {
            groups.entry((network, stack)).or_default().push((place, step));
        }
    }
    let stacks = groups.into_iter().filter_map(|((network, (experts, row)), mut members)| {
        let ((name, parts), first) = (EXPERT_STACKS[row], members[0].1);
        let (to, abreast) = (Format::new(dtype(first.tensor), Endian::Little), parts.len() as u64);
        let shape @ [rows, columns] = first.result().extents().try_into().ok()?;
        members.sort_by_key(|&(place, _)| place);
        let members = members.into_iter().zip(0..).map(|((place, step), wanted)| {
            let action = match (step.action, &step.tensor.storage) {
                (Action::Dequantize { weight, .. }, _) if weight.transposed.is_none() => {
                    step.action
                }
                (Action::Convert { from, .. }, _) => Action::Convert { from, to },
                (Action::Copy, &Storage::Float(from)) if from.dtype().size() > 1 => {
                    Action::Convert { from, to }
                }
                _ => return None,
            };
            let fits = place == wanted
                && step.result().extents() == shape
                && !model.file_of(step.tensor).is_kept;
            fits.then_some(Step { action, ..step })
        });
        let members = members
            .collect::<Option<Vec<_>>>()
            .filter(|all| all.len().is_multiple_of(parts.len()))?;
        let mut extents = [members.len() as u64 / abreast, abreast * rows, columns];
        extents[1..].rotate_left(transposes[network].into());
        let len = members.iter().map(Step::output_len).fold(0, u64::saturating_add);
        let result = Tensor::new(
            format!("{experts}.{name}"),
            extents,
            Storage::Float(to),
            ByteRange { len: Some(len), ..first.tensor.bytes },
        );
        Some(Stack { result, to, members, shape, abreast: transposes[network].then_some(abreast) })
    });
    stacks.collect()
}

/// The module of an expert's weight and its row of `EXPERT_STACKS`, and its place in that stack.
fn place_of(tensor: &Tensor) -> Option<((&str, usize), u64)> {
    let experts = experts_of(tensor)?;
    let (number, layer) =
        tensor.name()[experts.len() + 1..].strip_suffix(".weight")?.split_once('.')?;
    EXPERT_STACKS.iter().enumerate().find_map(|(row, (_, parts))| {
        let part = parts.iter().position(|part| *part == layer)?;
        Some((
            (experts, row),
            u64::from(number.parse::<u32>().ok()?) * parts.len() as u64 + part as u64,
        ))
    })
}

/// Each stack takes the place of its first member, and the others go.
pub(crate) fn apply<'a>(stacks: &'a [Stack<'a>], recipe: &mut Vec<Step<'a>>) {
    let members = stacks.iter().flat_map(|stack| {
        stack
            .members
            .iter()
            .zip(0..)
            .map(move |(step, at)| (ptr::from_ref(step.tensor), (at == 0).then_some(stack)))
    });
    let members = HashMap::<_, _>::from_iter(members);
    recipe.retain_mut(|step| match members.get(&ptr::from_ref(step.tensor)) {
        Some(&Some(stack)) => {
            step.action = Action::Stack(stack);
            true
        }
        member => member.is_none(),
    });
}
