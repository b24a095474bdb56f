//! Every plain float gets one type, unless it is kept.

use anyhow::{Result, bail};

use super::{Action, Step};
use crate::checkpoint::globs::Globs;
use crate::checkpoint::layouts::Survey;
use crate::checkpoint::model::{Content, Model};
use crate::checkpoint::tensor::Storage;
use crate::{Dtype, Format};

pub(crate) fn recipe<'a>(
    model: &'a Model,
    survey: &Survey,
    to: Format,
    keep_types: &[Dtype],
    keep: &mut Globs<'_>,
) -> Result<Vec<Step<'a>>> {
    let steps = model.tensors.iter().zip(&survey.tensors).map(|(tensor, &is_quantized)| {
        let kept = tensor.name.as_deref().is_some_and(|name| keep.matches(name)) || is_quantized;
        let file = model.file_of(tensor);
        let action = match (&tensor.storage, &file.content) {
            (&Storage::Float(from), _)
                if !kept && !file.is_kept && !keep_types.contains(&from.dtype()) =>
            {
                Action::Convert { from, to }
            }
            (_, Content::Npy(header)) => {
                bail!(
                    "{}: its type '{}' is not f64, f32, f16 or bf16, nor an 8-bit float",
                    file.name,
                    header.written_type()
                )
            }
            _ => Action::Copy,
        };
        Ok(Step { tensor, action })
    });
    steps.collect()
}
