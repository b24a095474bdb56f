//! Every element's bytes are reversed.

use std::num::NonZeroUsize;

use anyhow::{Context, Result, bail};

use super::{Action, Step};
use crate::checkpoint::formats::{Content, Model};
use crate::cli::args::Usage;

pub(crate) fn recipe(model: &Model, claimed: Option<NonZeroUsize>) -> Result<Vec<Step<'_>>> {
    let file = &model.files[0];
    let width = width(&file.content, claimed.map(NonZeroUsize::get)).context(file.name.clone())?;
    Ok(model.tensors.iter().map(|tensor| Step { tensor, action: Action::Swap { width } }).collect())
}

fn width(content: &Content, claimed: Option<usize>) -> Result<usize> {
    match (content, claimed) {
        (Content::Npy(header), _) => {
            let (descr, width) = (&header.descr, header.swap_width()?);
            if let Some(claimed) = claimed.filter(|&claimed| claimed != width) {
                bail!(
                    "--width says {claimed}, but the header's '{descr}' is swapped in groups of {width}"
                );
            }
            Ok(width)
        }
        (Content::Raw, Some(width)) => Ok(width),
        (Content::Raw, None) => {
            bail!(Usage("raw data needs --width, the bytes in each element".into()))
        }
        _ => bail!("safetensors is always little-endian, so no reader could use a swapped file"),
    }
}
