//! Every plain float gets one type, unless it is kept.

use anyhow::{Result, bail};

use super::{Action, Step, copies};
use crate::checkpoint::globs::Globs;
use crate::checkpoint::layouts::Survey;
use crate::checkpoint::model::{Content, Model};
use crate::checkpoint::tensor::Storage;
use crate::{Dtype, Format};

/// Turns the copies among `steps` into conversions. `stays` takes the index of each step.
pub(crate) fn apply(
    model: &Model,
    steps: &mut [Step<'_>],
    to: Format,
    keep_types: &[Dtype],
    mut stays: impl FnMut(usize) -> bool,
) -> Result<()> {
    for (index, Step { tensor, action }) in steps.iter_mut().enumerate() {
        let file = model.file_of(tensor);
        let is_kept = stays(index) || file.is_kept || !matches!(action, Action::Copy);
        match (&tensor.storage, &file.content) {
            (&Storage::Float(from), _) if !is_kept && !keep_types.contains(&from.dtype()) => {
                *action = Action::Convert { from, to };
            }
            (_, Content::Npy(header)) => {
                bail!(
                    "{}: its type '{}' is not f64, f32, f16 or bf16, nor an 8-bit float",
                    file.name,
                    header.written_type()
                )
            }
            _ => {}
        }
    }
    Ok(())
}

pub(crate) fn recipe<'a>(
    model: &'a Model,
    survey: &Survey,
    to: Format,
    keep_types: &[Dtype],
    keep: &mut Globs<'_>,
) -> Result<Vec<Step<'a>>> {
    let mut steps = copies(model);
    apply(model, &mut steps, to, keep_types, |index| {
        let name = model.tensors[index].name.as_deref();
        name.is_some_and(|name| keep.matches(name)) || survey.tensors[index]
    })?;
    Ok(steps)
}
